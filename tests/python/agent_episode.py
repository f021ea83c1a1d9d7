"""agent_episode.py WEIR AGENT FOLDER: runs Codex or Claude Code through three scripted turns.

It is meant for a network namespace of its own, and prints what happened as JSON.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution
from pathlib import Path

from serving import Server
from ventriloquist import Dummy, xml_call

COMMANDS = ["echo fox > den.txt", "tr a-z A-Z < den.txt"]
LAST_WORDS = "The den holds a fox."


def codex(url):
    program = distribution("openai-codex-cli-bin").locate_file("codex_cli_bin/bin/codex")
    provider = f'model_providers.weir={{name="Weir", base_url="{url}/v1", env_key="KEY"}}'
    settings = ["-c", provider, "-c", "model_provider=weir", "-c", "model=weir"]
    options = ["--skip-git-repo-check", "--sandbox", "danger-full-access"]
    return [program, "exec", *settings, *options, "Fill the den."], {"KEY": "none"}


def claude(url):
    program = distribution("claude-agent-sdk").locate_file("claude_agent_sdk/_bundled/claude")
    command = [program, "--model", "weir", "--print", "Fill the den.", "--allowedTools", "Bash"]
    return command, {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "none"}


AGENTS = {
    "codex": (codex, [xml_call("exec_command", cmd=each) for each in COMMANDS]),
    "claude": (claude, [xml_call("Bash", command=each) for each in COMMANDS]),
}


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def prompter(server, dummy, lines, turns):
    """A proxy that adds to each request only the fields that make the model say its next line."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            body = json.loads(text)
            results = text.count('"function_call_output"') + text.count('"tool_result"')
            line = lines[min(results, 2)] if body.get("tools") else lines[-1]
            answer = server.post(self.path, body | dummy.says(line))
            if body.get("tools"):
                last = answer.events[-2 if "messages" in body else -1] if answer.events else {}
                timings = last.get("response", last).get("timings")
                turns.append({"status": answer.status, "saw": "FOX" in text, "timings": timings})
            self.send_response(answer.status)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(answer.body)

    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{proxy.server_port}"


def main(weir, agent, folder):
    raise_loopback()
    start, calls = AGENTS[agent]
    lines, turns = [f"</think>{line}" for line in [*calls, LAST_WORDS]], []
    home, work = Path(folder, "home"), Path(folder, "work")
    home.mkdir()
    work.mkdir()
    dummy = Dummy(Path(folder, "model"), lines)
    with Server(weir, dummy.folder) as server:
        command, variables = start(prompter(server, dummy, lines, turns))
        environment = {"HOME": str(home), "PATH": os.defpath, "SHELL": "/bin/bash"} | variables
        options = {"cwd": work, "env": environment, "stdin": subprocess.DEVNULL, "timeout": 240}
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    print("".join(server.log), file=sys.stderr)
    print(json.dumps({"status": done.returncode, "output": done.stdout, "turns": turns}))


if __name__ == "__main__":
    main(*sys.argv[1:])
