"""gaterunner beside its peers: all contenders take turns, round after round. `benchmarks/run` sets this up."""

import contextlib
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import contenders as c

RUNNERS = ("bwrap", "landlock")
FLOOD = """\
import os
block = (b"x" * 63 + b"\\n") * (1 << 14)
for _ in range(1024):
    os.write(1, block)
"""


def race(title, calls, rounds, *, pause_s=0.1, burst=1, sync=False):
    """Print each contender's median time for a call, and its ratio to the first's.

    With `sync`, what one call wrote is on the disk before the next is timed.
    """
    times = {name: [] for name in calls}
    turns = list(calls.items())
    for _ in range(rounds + 1):
        turns.append(turns.pop(0))  # so that none is always first
        for name, call in turns:
            if sync:
                os.sync()
            time.sleep(pause_s)
            begun = time.perf_counter()
            for _ in range(burst):
                call()
            times[name].append((time.perf_counter() - begun) / burst)
    times = {name: taken[1:] for name, taken in times.items()}  # the first round warms up
    base = next(iter(times.values()))
    print(f"\n{title} ({rounds} rounds)")
    for name, taken in times.items():
        median = statistics.median(taken)
        row = f"  {name:32} {median * 1000:9.2f} ms {median / statistics.median(base):6.2f} x"
        print(row if taken is base else f"{row}   round by round {by_round(taken, base)}", flush=True)


def by_round(taken, base):
    """The median of each round's ratio, with its 95% interval. Unlike a ratio of medians, it ignores slow drift."""
    ratios = sorted(ours / theirs for ours, theirs in zip(taken, base, strict=True))
    # How many ratios fall below the true median is a count of coin tosses, whose deviation is half the root.
    outside = max(int(len(ratios) / 2 - 0.98 * math.sqrt(len(ratios)) - 0.5), 0)
    return f"{statistics.median(ratios):.3f} x ({ratios[outside]:.3f} to {ratios[-1 - outside]:.3f})"


def make_workspace(folder):
    venv.create(folder / ".venv", symlinks=True)  # with no packages, so that a bare start is as quick as can be
    (folder / "gate.py").write_text("pass\n")
    return folder


def libraries(workspace, stack):
    peers = {"bare": c.bare, "plain bwrap": c.plain_bwrap, "sandlock": c.sandlock, "nono-py": c.nono}
    ours = {f"Runner.run, {runner}": stack.enter_context(c.library(workspace, runner)) for runner in RUNNERS}
    return {name: make(workspace) for name, make in peers.items()} | ours


def paced(workspace, stack):
    served = {f"MCP, {runner}": stack.enter_context(c.mcp(workspace, runner)) for runner in RUNNERS}
    race("Calls 100 ms apart", libraries(workspace, stack) | served, 60)


def burst(workspace, stack):
    race("Back to back, 30 calls a round", libraries(workspace, stack), 15, burst=30)


def process(workspace, stack):
    calls = {"bare": c.bare(workspace), "codex": c.codex(workspace), "srt": c.srt(workspace)}
    race("One process a call", calls | {f"gaterunner run, {name}": c.cli(workspace, name) for name in RUNNERS}, 40)


def real_project(workspace):
    """more-itertools' own tests, from its source distribution."""
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run(
        [*pip, "download", "--no-deps", "--no-binary", "more-itertools", "more-itertools==10.8.0"],
        cwd=workspace,
        check=True,
    )
    shutil.unpack_archive(next(workspace.glob("*.tar.gz")), workspace)
    project = make_workspace(workspace / "more_itertools-10.8.0")
    (project / "gate.py").write_text("import unittest\nunittest.main('tests.test_more')\n")
    return project


def suite(workspace, stack):
    project = real_project(workspace)
    ours = {f"Runner.run, {runner}": stack.enter_context(c.library(project, runner)) for runner in RUNNERS}
    race("A real test suite", {"bare": c.bare(project)} | ours, 7)


def flood(workspace, stack):
    (workspace / "gate.py").write_text(FLOOD)
    policy = workspace.with_name("flood.toml")
    policy.write_text('[limits]\nspill_bytes = "2GiB"\n')
    file, spills, peaks = workspace.with_name("output"), workspace.with_name("state") / "gaterunner/spills", {}

    def piped():
        subprocess.run(["sh", "-c", '"$1" "$2" | cat > "$0"', file, *c.command(workspace, "gate.py")], check=True)
        file.unlink()

    def ours(runner):
        argv = ["time", "-f", "%M", c.GATERUNNER, "run", "--policy", policy, "--runner", runner, "gate.py"]
        peaks[runner] = max(peaks.get(runner, 0), int(c.spawning(argv, workspace)().stderr.split()[-1]))
        shutil.rmtree(spills)

    calls = {f"gaterunner run, {runner}": lambda runner=runner: ours(runner) for runner in RUNNERS}
    race("1 GiB of output", {"a pipe to a file": piped} | calls, 5, sync=True)
    for runner, peak in peaks.items():
        print(f"  {'largest process, ' + runner:32} {peak / 1024:9.1f} MiB")


def crowded_workspace(workspace):
    crowded = make_workspace(workspace.with_name("crowded"))
    for number in range(100_000):
        folder = crowded / f"d{number // 10_000}" / f"d{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.py").touch()
    os.sync()
    return crowded


def large(workspace, stack):
    crowded = crowded_workspace(workspace)
    for runner, mode in [("bwrap", "read-only"), ("bwrap", "scratch"), ("landlock", "read-only")]:
        folders = {"empty": workspace, "100,000 files": crowded}
        calls = {name: stack.enter_context(c.library(folder, runner, mode=mode)) for name, folder in folders.items()}
        race(f"Workspace size, {runner}, {mode}", calls, 40)


WORK = {work.__name__: work for work in (paced, burst, process, suite, flood, large)}


def main(work):
    if unknown := set(sys.argv[1:]) - set(work):
        sys.exit(f"unknown: {', '.join(unknown)}; choose from: {', '.join(work)}")
    for name in sys.argv[1:] or work:
        with tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as stack:
            os.environ |= {"XDG_STATE_HOME": f"{root}/state", "CODEX_HOME": f"{root}/codex"}
            os.mkdir(f"{root}/codex")
            work[name](make_workspace(Path(root, "workspace")), stack)


if __name__ == "__main__":
    main(WORK)
