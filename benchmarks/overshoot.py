"""How far past a limit a fast hog gets before it is stopped. Usage: python benchmarks/overshoot.py [ROUNDS]

Each hog has a fixed bound, and prints how much it holds after every step. Its last line is the measure.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import gaterunner

RUNNERS = ("bwrap", "landlock")
HOG = """
import os, time
def idle():
    if not os.fork():
        time.sleep(30)
        os._exit(0)
held, block = [], b"x" * (1 << 20)
{setup}
for count in range(1, {bound} + 1):
    {step}
    os.write(1, b"%d\\n" % count)
time.sleep(30)
"""
CROWD = "for _ in range(200): idle()\ntime.sleep(1)"
GROW, WRITE = "held.append(bytearray(block))", "file.write(block)"
# A title, the limit's key and value, the hog's bound, the mode, the hog's set-up and its step.
CASES = [
    ("memory, MiB", "memory", 256, 2048, "read-only", "", GROW),
    ("memory, MiB, beside 200 idle processes", "memory", 256, 2048, "read-only", CROWD, GROW),
    ("processes", "processes", 64, 1000, "read-only", "", "idle()"),
    ("`$TMPDIR`, MiB", "tmp_bytes", 64, 1024, "read-only", "file = open(os.environ['TMPDIR'] + '/x', 'wb', 0)", WRITE),
    ("scratch writes, MiB", "tmp_bytes", 64, 1024, "scratch", "file = open('x', 'wb', 0)", WRITE),
]


def reached(gates: gaterunner.Runner, key: str) -> int:
    result = gates.run("hog.py")
    if f"limits.{key}" not in (result.message or ""):
        sys.exit(f"the hog was not stopped by limits.{key}: {result.status}, {result.message}\n{result.stderr.text}")
    return int(["0", *result.stdout.text.split()][-1])


def main(rounds: int) -> None:
    print(f"| hog | limit | its own bound | {' | '.join(RUNNERS)} |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        os.environ["XDG_STATE_HOME"] = f"{root}/state"
        workspace, policy = Path(root, "workspace"), Path(root, "policy.toml")
        workspace.mkdir()
        for title, key, limit, bound, mode, setup, step in CASES:
            (workspace / "hog.py").write_text(HOG.format(setup=setup, bound=bound, step=step))
            policy.write_text(f"limits.{key} = {limit if key == 'processes' else limit << 20}")
            cells = []
            for runner in RUNNERS:
                with gaterunner.Runner(workspace, policy, mode, runner=runner) as gates:
                    counts = [reached(gates, key) for _ in range(rounds)]
                cells.append(f"{statistics.median(counts):.0f} ({max(counts)})")
            print(f"| {title} | {limit} | {bound} | {' | '.join(cells)} |", flush=True)
    print(f"\nWhat the hog held when it was stopped: the median of {rounds} runs, and the most.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 9)
