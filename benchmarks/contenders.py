"""Ways to run one Python script: bare, through gaterunner, and through each peer. Each checks that it passed."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import gaterunner

PLAIN_BWRAP = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
SYSTEM = [path for path in ("/usr", "/lib", "/lib64", "/bin", "/etc", sys.base_prefix) if os.path.exists(path)]
GATERUNNER = str(Path(sys.executable).with_name("gaterunner"))
NODE_MODULES = Path(sys.prefix, "node_modules")


def command(workspace, script):
    return [str(workspace / ".venv/bin/python3"), str(workspace / script)]


def spawning(argv, workspace):
    return lambda: subprocess.run(argv, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, check=True)


def bare(workspace, script="gate.py"):
    return spawning(command(workspace, script), workspace)


def plain_bwrap(workspace):
    return spawning([*PLAIN_BWRAP, *command(workspace, "gate.py")], workspace)


def sandlock(workspace):
    from sandlock import Sandbox

    def call():
        result = Sandbox(fs_readable=[*SYSTEM, str(workspace)]).run(command(workspace, "gate.py"), timeout=60)
        assert result.success, result

    return call


def nono(workspace):
    from nono_py import AccessMode, CapabilitySet, sandboxed_exec

    allowed = CapabilitySet()
    for path in [*SYSTEM, str(workspace)]:
        allowed.allow_path(path, AccessMode.READ)
    allowed.block_network()

    def call():
        result = sandboxed_exec(allowed, command(workspace, "gate.py"), cwd=str(workspace))
        assert result.exit_code == 0, result.stderr

    return call


def codex(workspace):
    (native,) = NODE_MODULES.glob("@openai/codex-*/vendor/*/bin/codex")
    return spawning([native, "sandbox", "-P", ":workspace", "--", *command(workspace, "gate.py")], workspace)


def srt(workspace):
    return spawning([NODE_MODULES / ".bin/srt", *command(workspace, "gate.py")], workspace)


def cli(workspace, runner, program=GATERUNNER):
    return spawning([program, "run", "--runner", runner, "gate.py"], workspace)


@contextlib.contextmanager
def library(workspace, runner, script="gate.py", **settings):
    with gaterunner.Runner(workspace, runner=runner, **settings) as opened:

        def call():
            result = opened.run(script)
            assert result.status == "passed" and result.sandbox.enforcement == "full", result
            return result

        yield call


@contextlib.contextmanager
def mcp(workspace, runner, program=GATERUNNER):
    """A client that only writes and reads lines, so that the time is the server's."""
    argv = [program, "serve", "--workspace", workspace, "--runner", runner]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        numbers = iter(range(1 << 30))

        def send(method, **message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **message}).encode() + b"\n")
            server.stdin.flush()

        def ask(method, **params):
            send(method, id=next(numbers), params=params)
            return json.loads(server.stdout.readline())["result"]

        def call():
            answer = ask("tools/call", name="run_gate", arguments={"script": "gate.py"})
            assert answer["structuredContent"]["status"] == "passed", answer

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "speed", "version": "1"})
        send("notifications/initialized")
        yield call
