"""How `vet` of many candidates grows, and what Dask adds. Usage: candidates.py [--dask] [COUNT]...

The project is a node:test suite of ten small files. Of every four patches, one mends its failing test and three
do not, as in an evaluation. "Gates" is the sum of every run's own time, from the ledger. With --dask, run this in a
network namespace of its own, with loopback up: whoever can reach a scheduler can run code.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GATERUNNER = [sys.executable, "-m", "gaterunner"]
CORES = len(os.sched_getaffinity(0))
FILES = {
    "package.json": '{"scripts": {"test": "node --test"}}\n',
    "double.js": "exports.double = (n) => n + 2;\n",
    "test/double.test.js": """\
const assert = require("node:assert");
const { test } = require("node:test");
const { double } = require("../double.js");

test("two", () => {
  assert.strictEqual(double(2), 4);
});
test("large", () => {
  assert.strictEqual(double(4321), 8642);
});
""",
}
FILES |= {
    f"test/other-{number}.test.js": 'require("node:test").test("loads", () => require("../double.js"));\n'
    for number in range(9)
}
PATCH = """\
--- a/double.js
+++ b/double.js
@@ -1 +1 @@
-exports.double = (n) => n + 2;
+exports.double = (n) => {body}; // {number}
"""


def make(root, count):
    workspace = root / "workspace"
    for name, content in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(content)
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost"]
    for argv in ([*git, "init"], [*GATERUNNER, "init"], [*git, "add", "-A"], [*git, "commit", "-m", "approved"]):
        subprocess.run(argv, cwd=workspace, check=True, capture_output=True)
    for number in range(count):
        (root / f"{number}.patch").write_text(PATCH.format(body="n * n" if number % 4 else "n * 2", number=number))
    return workspace


def measure(count, dask):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        root = Path(folder)
        os.environ["XDG_STATE_HOME"] = str(root / "state")
        workspace = make(root, count)
        argv = [*GATERUNNER, "vet", "--json", "--against", "HEAD", *(f"--patch={root}/{n}.patch" for n in range(count))]
        if dask:
            from distributed import LocalCluster

            cluster = LocalCluster(n_workers=CORES, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
            argv += ["--scheduler", stack.enter_context(cluster).scheduler_address]
        begun = time.monotonic()
        with subprocess.Popen(argv, cwd=workspace, stdout=subprocess.PIPE) as process:
            peak = 0
            os.set_blocking(process.stdout.fileno(), False)
            printed = b""
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, int([*status.partition("VmHWM:")[2].split(), 0][0]))
                printed += process.stdout.read() or b""
                time.sleep(0.05)
            printed += process.stdout.read() or b""
        took = time.monotonic() - begun
        verdicts = [each["verdict"] for each in json.loads(printed)["candidates"].values()]
        assert verdicts == ["rejected" if number % 4 else "accepted" for number in range(count)], printed[:2000]
        log = subprocess.run([*GATERUNNER, "log", "--json", "-n", "0"], cwd=workspace, capture_output=True, check=True)
        gates = sum(run["duration_s"] for run in json.loads(log.stdout)["runs"])
    print(
        f"{count:4} candidates{' on Dask' if dask else ''}: {took:6.1f} s, {took / count:.3f} s each, "
        f"{peak / 1024:.0f} MiB; gates {gates:.1f} s, "
        f"so {took / (gates / CORES):.2f} x their time divided by {CORES} cores",
        flush=True,
    )


if __name__ == "__main__":
    for count in [int(word) for word in sys.argv[1:] if word != "--dask"] or [20, 200]:
        measure(count, "--dask" in sys.argv)
