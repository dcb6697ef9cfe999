"""Does `gaterunner vet` trouble real commits? Vets each of a project's last commits against its parent.

Give it the path of a clone, which it leaves as it is. The tools that the project's tests need must be on PATH,
or be put in `.venv` or `node_modules` by the command given as --install.
For each commit, `gaterunner init` writes a policy for the parent, and that policy is committed onto both.
A commit whose gates fail by themselves is counted apart. Where a commit changes only source, it also times `vet`
beside `check`: `vet` once the parent's results are known, and `check` with the caches that the parent's left.
It exits 1 if a commit whose gates pass is rejected.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

from gaterunner.policy import globs

INSTALLED = (".venv", "node_modules")


class Clone:
    def __init__(self, original, root):
        self.folder = root / "workspace"
        identity = {f"GIT_{who}_{what}": "history" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        self.env = os.environ | identity | {"XDG_STATE_HOME": str(root / "state"), "GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(["git", "clone", "-q", original, self.folder], check=True)
        (self.folder / ".git/info/exclude").write_text("\n".join(INSTALLED))

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.folder, env=self.env, text=True).strip()

    def gaterunner(self, *words):
        """What it printed, and how many seconds it took."""
        argv, begun = [sys.executable, "-P", "-m", "gaterunner", *words, "--json"], time.perf_counter()
        done = subprocess.run(argv, cwd=self.folder, env=self.env, input="", capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"{words[0]} exited {done.returncode}: {done.stdout}{done.stderr}")
        return json.loads(done.stdout), time.perf_counter() - begun

    def prepare(self, commit):
        """Check out the commit with its parent's policy. Returns the id of the parent with that policy."""
        self.git("checkout", "-qf", "--detach", f"{commit}^")
        self.git("clean", "-qfdx", *(f"--exclude={name}" for name in INSTALLED))
        self.gaterunner("init")
        self.git("add", "-f", "gaterunner.toml", "gates")
        self.git("commit", "-qm", "Add a policy")
        approved = self.git("rev-parse", "HEAD")
        self.git("cherry-pick", "--allow-empty", "--keep-redundant-commits", "-m", "1", commit)
        return approved

    def changes_source_alone(self, approved):
        policy = tomllib.loads((self.folder / "gaterunner.toml").read_text())
        paths = self.git("diff", "--name-only", "--no-renames", approved).splitlines()
        guarded = policy.get("tests", []) + policy.get("judges", [])
        return bool(paths) and not any(globs.covers(pattern, path) for pattern in guarded for path in paths)


def vet_all(clone, commits, most_timed):
    verdicts, causes, times = Counter(), Counter(), []
    for commit in commits:
        approved = clone.prepare(commit)
        title = clone.git("log", "-1", "--format=%h %<(50,trunc)%s", commit)
        checked, check_s = clone.gaterunner("check")
        if not checked["ok"]:
            verdicts["its own gates fail"] += 1
            print(f"{title:58} its own gates fail", flush=True)
            continue
        answer, _ = clone.gaterunner("vet", "--against", approved)
        cause = " and ".join(sorted({finding["kind"] for finding in answer["findings"]}))
        verdicts[answer["verdict"]] += 1
        print(f"{title:58} {answer['verdict']} {cause}", flush=True)
        for finding in answer["findings"][:3]:
            print(f"    {finding['message'][:300]}")
        if answer["verdict"] == "review":
            causes[cause] += 1
        if answer["ok"] and commit != commits[0] and len(times) < most_timed and clone.changes_source_alone(approved):
            times.append((check_s, clone.gaterunner("vet", "--against", approved)[1]))
    return verdicts, causes, times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--commits", type=int, default=40, help="how many, along first parents")
    parser.add_argument("--last", default="HEAD", help="the newest of them")
    parser.add_argument("--timed", type=int, default=5, help="how many changes to source alone to time")
    parser.add_argument("--install", metavar="COMMAND", help="a shell command, run once in the newest commit")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        clone = Clone(options.clone, Path(root))
        if options.install:
            subprocess.run(options.install, shell=True, cwd=clone.folder, check=True)
        commits = clone.git("rev-list", "--first-parent", "--min-parents=1", f"-{options.commits}", options.last)
        verdicts, causes, times = vet_all(clone, commits.split()[::-1], options.timed)

    passing = verdicts.total() - verdicts["its own gates fail"]
    print(f"\n{verdicts.total()} commits, of which {passing} pass their own gates")
    rows = [(name, verdicts[name]) for name in ("accepted", "rejected", "review")]
    for name, count in rows + [(f"  {cause}", count) for cause, count in causes.most_common()]:
        print(f"{count:4} {count / max(passing, 1):4.0%}  {name}")
    if times:
        check, vet = (statistics.median(column) for column in zip(*times, strict=True))
        print(f"source alone, median of {len(times)}: check {check:.2f} s, vet {vet:.2f} s ({vet / check:.2f} times)")
    return 1 if verdicts["rejected"] else 0


if __name__ == "__main__":
    sys.exit(main())
