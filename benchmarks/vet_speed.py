"""How much longer than `check` does `vet` take, for a new function with its test?

    python benchmarks/vet_speed.py                 small pytest, Go and jest projects that it makes itself
    python benchmarks/vet_speed.py --clone PATH    a clone of a real project, which it leaves as it is

Each project is set up by `init` and `trust`, and vetted once, so that the approved tree is known. In each round a new
function and a test of it replace those of the round before, and `check` and `vet` are timed by turns. A real project's
tools must be on PATH, or in its own node_modules. It prints medians, and exits 1 if a ratio is over 3 or a change is
not accepted. It takes about a minute.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NODE_MODULES = Path(__file__).resolve().parents[1] / "tests/tools/node_modules"
MODULES, FUNCTIONS = 8, 5
MOST_RATIO = 3

# For each kind of project: its fixed files, and then for the source and for the tests a path, a head, and one function.
KINDS = {
    "pytest": {
        "files": {"pytest.ini": "[pytest]\n", ".gitignore": "__pycache__\n"},
        "source": ("MODULE.py", "", "def NAME(count):\n    return count * FACTOR + 1\n"),
        "tests": (
            "tests/test_MODULE.py",
            "import MODULE\n",
            "def test_NAME():\n    assert MODULE.NAME(10) == RESULT\n",
        ),
    },
    "go": {
        "files": {"go.mod": "module example.org/shop\n\ngo 1.19\n"},
        "source": ("MODULE.go", "package shop\n", "func NAME(count int) int {\n\treturn count*FACTOR + 1\n}\n"),
        "tests": (
            "MODULE_test.go",
            'package shop\n\nimport "testing"\n',
            'func Test_NAME(t *testing.T) {\n\tif got := NAME(10); got != RESULT {\n\t\tt.Fatal("got", got)\n\t}\n}\n',
        ),
    },
    "jest": {
        "files": {"package.json": '{"name": "shop", "scripts": {"test": "jest"}}', ".gitignore": "node_modules\n"},
        "source": ("MODULE.js", "", "exports.NAME = (count) => count * FACTOR + 1;\n"),
        "tests": (
            "test/MODULE.test.js",
            'const MODULE = require("../MODULE");\n',
            'test("NAME", () => {\n  expect(MODULE.NAME(10)).toBe(RESULT);\n});\n',
        ),
    },
}


class Project:
    def __init__(self, root, kind):
        self.folder, self.kind, self.package = root / "workspace", kind, "shop"
        identity = {f"GIT_{who}_{what}": "speed" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        self.env = os.environ | identity | {"XDG_STATE_HOME": str(root / "state"), "GIT_CONFIG_GLOBAL": os.devnull}
        self.env["PATH"] = f"{os.path.dirname(sys.executable)}:{self.env['PATH']}"

    def write(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(content)

    def write_module(self, module, factors):
        for path, head, function in (KINDS[self.kind]["source"], KINDS[self.kind]["tests"]):
            pieces = [head.replace("package shop", f"package {self.package}")]
            for factor in factors:
                named = function.replace("NAME", f"{module}_times_{factor}")
                pieces.append(named.replace("FACTOR", str(factor)).replace("RESULT", str(10 * factor + 1)))
            self.write(path.replace("MODULE", module), "\n".join(pieces).replace("MODULE", module))

    def make(self):
        for name, content in KINDS[self.kind]["files"].items():
            self.write(name, content)
        for number in range(1, MODULES):
            self.write_module(f"prices{number}", range(2, 2 + FUNCTIONS))
        if self.kind == "jest":
            shutil.copytree(NODE_MODULES, self.folder / "node_modules", symlinks=True)
        self.git("init", "-q")

    def copy(self, clone):
        shutil.copytree(clone, self.folder, symlinks=True)
        if self.kind == "go":
            first = min(path for path in self.folder.glob("*.go") if not path.name.endswith("_test.go"))
            self.package = re.search(r"(?m)^package (\w+)", first.read_text())[1]

    def git(self, *words):
        subprocess.run(["git", *words], cwd=self.folder, env=self.env, check=True)

    def gaterunner(self, *words):
        """Return what it printed, and how many seconds it took."""
        argv, begun = [sys.executable, "-P", "-m", "gaterunner", *words, "--json"], time.perf_counter()
        done = subprocess.run(argv, cwd=self.folder, env=self.env, input="", capture_output=True, text=True)
        seconds = time.perf_counter() - begun
        if done.returncode:
            sys.exit(f"{words[0]} exited {done.returncode}: {done.stdout[-3000:]}{done.stderr}")
        return json.loads(done.stdout), seconds

    def measure(self, rounds):
        """Return the median seconds of `check` and of `vet`, the median of their ratios, and `vet`'s runs of gates."""
        old = list(range(2, 2 + FUNCTIONS))
        self.write_module("prices", old)
        self.gaterunner("init")
        self.git("add", "-A")
        self.git("commit", "-qm", "Approve")
        self.gaterunner("trust", "--yes")
        times = []
        for number in range(rounds + 1):
            self.write_module("prices", [*old, 20 + number])
            check_s = self.gaterunner("check")[1]
            last = self.gaterunner("log", "--limit", "1")[0]["runs"][0]["run_id"]
            times.append((check_s, self.gaterunner("vet")[1]))
        ids = [run["run_id"] for run in self.gaterunner("log", "--limit", "50")[0]["runs"]]
        times = times[1:]  # the first round makes the caches
        medians = [statistics.median(column) for column in zip(*times, strict=True)]
        return *medians, statistics.median(vet / check for check, vet in times), ids.index(last)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--clone", action="append", default=[], type=Path, metavar="PATH")
    parser.add_argument("--rounds", type=int, default=5)
    chosen = parser.parse_args()
    jobs = [(kind, kind, None) for kind in chosen.kinds or ([] if chosen.clone else KINDS)]
    for clone in chosen.clone:
        kind = "go" if (clone / "go.mod").exists() else "jest" if (clone / "package.json").exists() else "pytest"
        jobs.append((clone.name, kind, clone))
    print(
        f"{len(os.sched_getaffinity(0))} processors, load {os.getloadavg()[0]:.1f}, medians of {chosen.rounds} rounds"
    )
    print("| project | `check` | `vet` | ratio | `vet`'s runs of gates |\n|---|---|---|---|---|")
    ratios = []
    for name, kind, clone in jobs:
        with tempfile.TemporaryDirectory(prefix="speed-") as root:
            project = Project(Path(root).resolve(), kind)
            project.copy(clone) if clone else project.make()
            check_s, vet_s, ratio, runs = project.measure(chosen.rounds)
        print(f"| {name} | {check_s:.2f} s | {vet_s:.2f} s | {ratio:.1f} | {runs} |", flush=True)
        ratios.append(ratio)
    return 1 if max(ratios) > MOST_RATIO else 0


if __name__ == "__main__":
    sys.exit(main())
