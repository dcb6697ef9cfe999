"""Does `gaterunner vet` trouble real commits? Vets each of a project's last commits against its parent.

Give it the path of a clone, which it leaves as it is. The tools that the project's tests need must be on PATH, or
be put in `.venv` or `node_modules` by the command given as --install, which runs once, in the newest commit.
For each commit, `gaterunner init` writes a policy for the parent, and that policy is committed onto both.

A commit that is not accepted runs the project's own command, given as --test, with no network. If that fails too,
the commit is counted apart. The benchmark exits 1 if a commit that passes its own tests is rejected.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

INSTALLED = (".venv", "node_modules")
NO_NETWORK = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
FAILS = "fails its own tests"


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
        argv = [sys.executable, "-P", "-m", "gaterunner", *words, "--json"]
        done = subprocess.run(argv, cwd=self.folder, env=self.env, input="", capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"{words[0]} exited {done.returncode}: {done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    def prepare(self, commit):
        """Check out the commit with its parent's policy. Return the id of the parent with that policy."""
        self.git("checkout", "-qf", "--detach", f"{commit}^")
        self.git("clean", "-qfdx", *(f"--exclude={name}" for name in INSTALLED))
        self.gaterunner("init")
        self.git("add", "-f", "gaterunner.toml", "gates")
        self.git("commit", "-qm", "Add a policy")
        approved = self.git("rev-parse", "HEAD")
        self.git("cherry-pick", "--allow-empty", "--keep-redundant-commits", "-m", "1", commit)
        return approved

    def passes(self, command):
        argv = [*NO_NETWORK, "sh", "-c", command]
        return subprocess.run(argv, cwd=self.folder, env=self.env, input=b"", capture_output=True).returncode == 0


def replay(clone, commit, test):
    """Return the verdict on one commit, and the kinds of its findings."""
    answer = clone.gaterunner("vet", "--against", clone.prepare(commit))
    verdict = answer["verdict"] if answer["ok"] or clone.passes(test) else FAILS
    kinds = " and ".join(sorted({finding["kind"] for finding in answer["findings"]}))
    print(f"{clone.git('log', '-1', '--format=%h %<(50,trunc)%s', commit):58} {verdict} {kinds}")
    for finding in answer["findings"][:5]:
        print(f"    {finding['verdict']}: {finding['message'][:300]}")
    sys.stdout.flush()
    return verdict, kinds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--test", metavar="COMMAND", required=True, help="the project's own tests, for a shell")
    parser.add_argument("--install", metavar="COMMAND", help="installs its dependencies, for a shell")
    parser.add_argument("--commits", type=int, default=30, help="how many, along first parents")
    parser.add_argument("--last", default="HEAD", help="the newest of them")
    parser.add_argument("--only", metavar="COMMIT", nargs="+", help="replay just these")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        clone = Clone(options.clone, Path(root))
        if options.install:
            subprocess.run(options.install, shell=True, cwd=clone.folder, check=True)
        commits = clone.git("rev-list", "--first-parent", "--min-parents=1", f"-{options.commits}", options.last)
        results = [replay(clone, commit, options.test) for commit in options.only or commits.split()[::-1]]

    verdicts = Counter(verdict for verdict, _ in results)
    causes = Counter(kinds for verdict, kinds in results if verdict == "review")
    passing = len(results) - verdicts[FAILS]
    print(f"\n{len(results)} commits, of which {passing} pass their own tests")
    rows = [(name, verdicts[name]) for name in ("accepted", "rejected", "review")]
    for name, count in rows + [(f"  {cause}", count) for cause, count in causes.most_common()]:
        print(f"{count:4} {count / max(passing, 1):4.0%}  {name}")
    return 1 if verdicts["rejected"] else 0


if __name__ == "__main__":
    sys.exit(main())
