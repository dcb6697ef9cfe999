"""What does `falsify --changed` find in real commits, and how long does it take?

Give it the path of a clone, which it leaves as it is. It takes the last commits that add tests and change source.
For each, `init` and `trust` set the parent up, and the commit becomes the workspace's change. A commit whose tests
fail, or that takes no fault, is passed over. Each tool is timed with the parent's results and caches at hand.
The tools that the tests need must be on PATH, or be put in `.venv` or `node_modules` by --install.
Run it with no network, since a project's tests may dial out.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from gaterunner.languages import is_code
from gaterunner.vet.faults.reading import DOES_NOT_BUILD

TEST_FILE = re.compile(r"(^|/)tests?/|[._](test|spec)\.|(^|/)test[_.]")
INSTALLED = (".venv", "node_modules")


class Project:
    def __init__(self, original, root):
        self.folder = root / "workspace"
        identity = {f"GIT_{who}_{what}": "replay" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        self.env = os.environ | identity | {"XDG_STATE_HOME": str(root / "state"), "GIT_CONFIG_GLOBAL": os.devnull}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        subprocess.run(["git", "clone", "-q", original, self.folder], check=True)
        (self.folder / ".git/info/exclude").write_text("\n".join([*INSTALLED, ".irradiate", "mutants"]))

    def timed(self, *argv):
        begun = time.perf_counter()
        done = subprocess.run(argv, cwd=self.folder, env=self.env, input="", capture_output=True, text=True)
        return done, time.perf_counter() - begun

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.folder, env=self.env, text=True).strip()

    def gaterunner(self, *words):
        done, seconds = self.timed(sys.executable, "-P", "-m", "gaterunner", *words, "--json")
        return json.loads(done.stdout or "{}"), seconds

    def commits_that_add_tests(self):
        for commit in self.git("rev-list", "--no-merges", "--min-parents=1", "HEAD").split():
            rows = [
                row.split("\t")
                for row in self.git("show", "--numstat", "--no-renames", "--format=", commit).splitlines()
            ]
            code = [
                (int(added) - int(removed), path) for added, removed, path in rows if added != "-" and is_code(path)
            ]
            adds_tests = any(growth > 2 and TEST_FILE.search(path) for growth, path in code)
            if adds_tests and any(not TEST_FILE.search(path) for _, path in code):
                yield commit

    def prepare(self, commit):
        """Approve the commit's parent, and put the commit's change on top of it."""
        self.git("checkout", "-qf", "--detach", f"{commit}^")
        self.git("clean", "-qfd")
        self.gaterunner("init")
        if not (self.folder / "gates").exists():
            sys.exit(f"init finds no gate in the parent of {commit}; ask for fewer commits")
        self.git("add", "-f", "gaterunner.toml", "gates")
        self.git("commit", "-qm", "Add a policy")
        self.gaterunner("trust", "--yes")
        self.gaterunner("check")
        self.gaterunner("falsify", "--changed")  # with no change yet, this only learns the parent's results
        self.git("cherry-pick", commit)

    def irradiate(self, program, source):
        """Return the lines on which irradiate finds a fault that no test notices, and its seconds."""
        report = self.folder / ".irradiate/report.json"
        report.unlink(missing_ok=True)
        options = ["--diff", "HEAD^", "--no-cache", "--python", ".venv/bin/python", "--report", "json", "-o", report]
        _, seconds = self.timed(program, "run", source, *options)
        if not report.exists():
            return None, seconds
        lines = {
            (path if (self.folder / path).exists() else f"{source}/{path}", mutant["location"]["start"]["line"])
            for path, file in json.loads(report.read_text())["files"].items()
            for mutant in file["mutants"]
            if mutant["status"] in ("Survived", "NoCoverage")
        }
        return lines, seconds

    def changed_lines(self):
        lines, path = set(), None
        for row in self.git("diff", "-U0", "HEAD^").splitlines():
            if row.startswith("+++ "):
                path = row[6:]
            elif hunk := re.match(r"@@ \S+ \+(\d+)(?:,(\d+))?", row):
                lines.update((path, int(hunk[1]) + offset) for offset in range(int(hunk[2] or 1)))
        return lines


def replay(project, commit, options, counts, times):
    """Add one commit's figures to `counts` and `times`, unless it is passed over."""
    project.prepare(commit)
    check_s = project.gaterunner("check")[1]
    budget = ["--budget", options.budget] if options.budget else []
    found, falsify_s = project.gaterunner("falsify", "--changed", *budget)
    title = project.git("log", "-1", "--format=%h %<(46,trunc)%s", commit)
    if not found.get("faults") or found["problem"]:
        print(f"{title} passed over: {found.get('problem') or found.get('message') or 'no fault'}"[:200], flush=True)
        return
    counts.update(found["counts"])
    counts["of those, for not building"] += sum(fault["reason"] == DOES_NOT_BUILD for fault in found["faults"])
    times.append({"check": check_s, "falsify": falsify_s})
    print(f"{title} {found['counts']} check {check_s:.1f} s, falsify {falsify_s:.1f} s", flush=True)
    for fault in found["faults"]:
        if fault["outcome"] != "caught":
            print("    {outcome} {path}:{line}: {original!r:.70} -> {replacement!r:.70} {reason}".format(**fault))
    if options.irradiate:
        theirs, seconds = project.irradiate(options.irradiate, options.source)
        print(f"    irradiate {seconds:.1f} s" + (", and no report" if theirs is None else ""))
        if theirs is not None:
            ours = {(fault["path"], fault["line"]) for fault in found["faults"] if fault["outcome"] == "missed"}
            changed = project.changed_lines()
            times[-1]["irradiate"] = seconds
            for name, lines in {
                "untested changed lines that both find": ours & theirs,
                "that only falsify finds": ours - theirs,
                "that only irradiate finds": (theirs - ours) & changed,
                "unchanged lines that irradiate finds": theirs - changed,
            }.items():
                counts[name] += len(lines)
                if lines:
                    print(f"    {name}: {' '.join(f'{path}:{line}' for path, line in sorted(lines)[:8])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--commits", type=int, default=5, help="how many that count")
    parser.add_argument("--skip", type=int, default=0, help="leave out this many of the newest")
    parser.add_argument("--budget", metavar="SECONDS", help="in place of the default")
    parser.add_argument("--install", metavar="COMMAND", help="a shell command, run once in the newest commit")
    parser.add_argument("--irradiate", metavar="PROGRAM", help="time `PROGRAM run --diff` too; it runs unconfined")
    parser.add_argument("--source", default="src", help="the folder that irradiate takes")
    options = parser.parse_args()
    counts, times = Counter(), []
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        project = Project(options.clone, Path(root))
        if options.install:
            subprocess.run(options.install, shell=True, cwd=project.folder, check=True)
        for number, commit in enumerate(project.commits_that_add_tests()):
            if number >= options.skip:
                replay(project, commit, options, counts, times)
            if len(times) == options.commits:
                break
    print(f"\n{len(times)} commits", *(f"{count:5} {name}" for name, count in counts.items()), sep="\n")
    for other in ("check", "irradiate"):
        if pairs := [(each["falsify"], each[other]) for each in times if other in each]:
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            print(f"median of {len(pairs)}: falsify {ours:.2f} s, {other} {theirs:.2f} s ({ours / theirs:.2f} times)")


if __name__ == "__main__":
    main()
