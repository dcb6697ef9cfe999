"""speed.py's measures, by turns with the last release. `benchmarks/run --release` sets this up."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import contenders as c
import speed

HOMES = {"the release": Path(sys.prefix + "-release"), "this checkout": Path(sys.prefix)}
# Each version's Runner lives in a process of its own, and makes a call for each line of arguments that it is sent.
CALLER = """
import sys, gaterunner
with gaterunner.Runner(sys.argv[1], runner=sys.argv[2], mode=sys.argv[3]) as runner:
    for line in sys.stdin:
        print(runner.run("gate.py", line.split()).status, flush=True)
"""
PARTS = 10
PART_OF_THE_SUITE = f"""
import sys, unittest
classes = list(unittest.defaultTestLoader.loadTestsFromName("tests.test_more"))
result = unittest.TextTestRunner().run(unittest.TestSuite(classes[int(sys.argv[1]) :: {PARTS}]))
sys.exit(not (result.testsRun and result.wasSuccessful()))
"""


@contextlib.contextmanager
def own_state(home):
    """Each has its own ledger and caches."""
    shared = os.environ["XDG_STATE_HOME"]
    os.environ["XDG_STATE_HOME"] = f"{shared}-{home.name}"
    try:
        yield os.environ["XDG_STATE_HOME"]
    finally:
        os.environ["XDG_STATE_HOME"] = shared


def library(home, workspace, runner, stack, mode="read-only"):
    argv = [home / "bin/python", "-I", "-c", CALLER, workspace, runner, mode]
    with own_state(home):
        process = stack.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))

    def call(arguments=""):
        process.stdin.write(f"{arguments}\n".encode())
        assert process.stdout.read(64).startswith(b"passed")

    return call


def server(home, workspace, runner, stack):
    with own_state(home):
        return stack.enter_context(c.mcp(workspace, runner, home / "bin/gaterunner"))


def command(home, workspace, runner, *options):
    spawn = c.spawning([home / "bin/gaterunner", "run", "--runner", runner, *options, "gate.py"], workspace)

    def call():
        with own_state(home) as state:
            spawn()
        shutil.rmtree(f"{state}/gaterunner/spills", ignore_errors=True)

    return call


def race(title, make, rounds, runners=speed.RUNNERS, **pace):
    for runner in runners:
        speed.race(f"{title}, {runner}", {name: make(home, runner) for name, home in HOMES.items()}, rounds, **pace)


def paced(workspace, stack):
    race("Runner.run, paced", lambda home, runner: library(home, workspace, runner, stack), 300, pause_s=0.05)
    race("MCP, paced", lambda home, runner: server(home, workspace, runner, stack), 300, pause_s=0.05)


def burst(workspace, stack):
    def several(home, runner):
        """Five processes share the rounds: two of the same code can differ by 2% for as long as they live."""
        callers = [library(home, workspace, runner, stack) for _ in range(5)]
        turns = itertools.cycle([caller for caller in callers for _ in range(10)])
        return lambda: next(turns)()

    race("Back to back", several, 200, burst=10, pause_s=0.02)


def process(workspace, stack):
    race("One process a call", lambda home, runner: command(home, workspace, runner), 150, pause_s=0.02)


def suite(workspace, stack):
    """A round is a part of the suite: in the time that the whole takes, a shared machine's speed drifts by a fifth."""
    project = speed.real_project(workspace)
    (project / "gate.py").write_text(PART_OF_THE_SUITE)

    def part_by_part(home, runner):
        call, parts = library(home, project, runner, stack), itertools.cycle(range(PARTS))
        return lambda: call(next(parts))

    race("A real test suite, a part at a time", part_by_part, 10 * PARTS)


def flood(workspace, stack):
    (workspace / "gate.py").write_text(speed.FLOOD)
    policy = workspace.with_name("flood.toml")
    policy.write_text('[limits]\nspill_bytes = "2GiB"\n')
    race("1 GiB of output", lambda home, runner: command(home, workspace, runner, "--policy", policy), 21, sync=True)


def large(workspace, stack):
    crowded = speed.crowded_workspace(workspace)
    race("100,000 files", lambda home, runner: library(home, crowded, runner, stack), 300, pause_s=0.05)
    overlay = lambda home, runner: library(home, crowded, runner, stack, "scratch")  # noqa: E731
    race("100,000 files in scratch mode", overlay, 300, ["bwrap"], pause_s=0.05)


if __name__ == "__main__":
    speed.main({work.__name__: work for work in (paced, burst, process, suite, flood, large)})
