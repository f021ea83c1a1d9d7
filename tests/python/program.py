"""The command line, as the tests drive it."""

import json
import re
import subprocess

READY = re.compile("^weir: ready .*\n", re.MULTILINE)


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
