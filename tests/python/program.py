"""The command line, as the tests drive it."""

import bisect
import json
import re
import resource
import subprocess

READY = re.compile("^weir: ready .*\n", re.MULTILINE)


def within(memory):
    """Arguments for Popen that give the program so many bytes to plan for."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_RSS, (memory, memory))}


def memory_for_experts(weir, count, *arguments):
    """The least in which a plan holds so many of each layer's experts, or all of them."""

    def holds(memory):
        plan = subprocess.run(
            [weir, "inspect", *map(str, arguments)], capture_output=True, **within(memory)
        )
        found = re.search(rb"resident_experts=(\d+)", plan.stdout)
        return plan.returncode == 0 and (not found or int(found[1]) >= count)

    return bisect.bisect(range(1 << 18), False, lo=90 << 10, key=lambda kib: holds(kib << 10)) << 10


class Program:
    """Runs weir, knowing no hub but the mock. Its `log` is all but its `ready` lines."""

    def __init__(self, path, hub):
        self.path = path
        self.environment = hub.environment()

    def start(self, *arguments, **streams):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen([self.path, *arguments], env=self.environment, **pipes | streams)

    def __call__(self, *arguments, input=b"", status=0, timeout=120, **streams):
        with self.start(*arguments, **streams) as process:
            try:
                output, log = process.communicate(input, timeout=timeout)
            finally:
                process.kill()
        self.ready = re.findall(READY, log.decode())
        self.log = re.sub(READY, "", log.decode())
        assert process.returncode == status, self.log
        return (output or b"").decode()

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))

    def error(self, status, *arguments, after_notices=False, **options):
        assert self(*arguments, status=status, **options) == ""
        (line,) = self.log.splitlines()[-1 if after_notices else 0 :]
        assert line.startswith("weir: error: ")
        return line
