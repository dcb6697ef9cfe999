"""Make seeded random edits to a small project of each toolchain. After each, `check` and `vet` must agree with a cold,
bare run in a fresh clone.

    scripts/random-edits                          every toolchain, 12 edits each
    scripts/random-edits make go --edits 40 --seed 7

Each project is built once by hand and then set up with `init` and `trust`. It is built by hand again now and then, so
that old products lie about. A toolchain whose first bare run fails is not installed, and is skipped. Run this with the
project's Python. It exits 1 on a disagreement, or if a toolchain that was named is skipped.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
NODE_MODULES = HERE.parents[1] / "tests/tools/node_modules"
TOTAL = 6  # every project's test wants its parts to add up to this
EDITS = ["change", "add", "delete", "rename", "put_back", "switch_branch"]


def toolchains():
    rows = tomllib.loads((HERE / "toolchains.toml").read_text())
    for name, row in rows.items():
        base = rows.get(row.get("like"), {})
        rows[name] = base | row | {"files": base.get("files", {}) | row.get("files", {})}
    return rows


class Project:
    def __init__(self, row, root, chance, chosen):
        self.row, self.root, self.chance, self.chosen = row, root, chance, chosen
        self.folder = root / "workspace"
        self.older = []  # versions that were replaced or deleted: each with its path, and where it lies now
        self.count = 0
        identity = {f"GIT_{who}_{what}": "edits" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        self.env = os.environ | identity | {"XDG_STATE_HOME": str(root / "state"), "GIT_CONFIG_GLOBAL": os.devnull}

    def set_up(self):
        """Return None, or why this toolchain cannot be tried."""
        for name, content in self.row["files"].items():
            self.write(self.folder / name, content)
        for value in (1, 2, 3):
            self.write_part(self.new_path(), value)
        self.write_index()
        if self.row.get("node_modules"):
            if not self.chosen.node_modules.is_dir():
                return f"there is no {self.chosen.node_modules}"
            shutil.copytree(self.chosen.node_modules, self.folder / "node_modules", symlinks=True)
        self.git("init", "-q", "-b", "main")
        if (done := self.run_bare(self.folder)).returncode:
            return " ".join(done.stdout.split())[-200:]
        self.commit()
        self.gaterunner("init")
        self.commit()
        self.git("branch", "other")
        self.gaterunner("trust", "--yes")
        return None

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.folder, env=self.env, text=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Edit")

    def gaterunner(self, *words):
        options = ["--runner", self.chosen.runner] if words[0] in ("check", "vet") else []
        argv = [sys.executable, "-P", "-m", "gaterunner", *words, *options, "--json"]
        done = subprocess.run(argv, cwd=self.folder, env=self.env, input="", capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"{words[0]} exited {done.returncode}: {done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    def run_bare(self, folder):
        with tempfile.TemporaryDirectory(dir=self.root) as cache:
            env = self.env | {"TMPDIR": cache, "XDG_CACHE_HOME": cache, "GOCACHE": cache, "GOPROXY": "off"}
            env["PATH"] = f"{folder}/node_modules/.bin:{env['PATH']}"
            argv = ["bash", "-c", self.row["bare"]]
            return subprocess.run(
                argv, cwd=folder, env=env, input="", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )

    def passes_in_a_fresh_clone(self):
        with tempfile.TemporaryDirectory(dir=self.root) as clone:
            for name in self.git("ls-files", "--cached", "--others", "--exclude-standard").splitlines():
                if (self.folder / name).exists():
                    self.write(Path(clone, name), (self.folder / name).read_text())
            if self.row.get("node_modules"):
                os.symlink(self.folder / "node_modules", f"{clone}/node_modules")
            return self.run_bare(clone).returncode == 0

    def parts(self):
        """Return each part's value, by its path."""
        found = sorted(self.folder.glob(self.row["path"].replace("NAME", "part*")))
        return {path: int(re.search(r"worth (-?\d+)", path.read_text())[1]) for path in found}

    def new_path(self):
        self.count += 1
        return self.folder / self.row["path"].replace("NAME", f"part{self.count}")

    def write_part(self, path, value):
        self.write(path, self.row["part"].replace("NAME", path.stem).replace("VALUE", str(value)))

    def write_index(self):
        """Some languages find no file by themselves, and need a list of them."""
        if index := self.row.get("index"):
            names = [path.stem for path in self.parts()]
            lines = [
                line.replace("NAME", name) for line in index["lines"] for name in (names if "NAME" in line else [""])
            ]
            path, content = self.folder / index["path"], "\n".join(lines) + "\n"
            if not path.exists() or path.read_text() != content:
                self.write(path, content)

    def some_difference(self):
        """Mostly mend a project that is broken, so that passes and failures both come often."""
        lacking = TOTAL - sum(self.parts().values())
        return lacking if lacking and self.chance.random() < 0.8 else self.chance.choice([0, 1, 2])

    def set_aside(self, path):
        kept = self.root / f"older-{len(self.older)}-{os.urandom(4).hex()}"
        shutil.copy2(path, kept)
        self.older.append((path, kept))

    def change(self):
        path, value = self.chance.choice(list(self.parts().items()))
        self.set_aside(path)
        self.write_part(path, value + (self.some_difference() or 1))

    def add(self):
        self.write_part(self.new_path(), self.some_difference())

    def delete(self):
        if len(self.parts()) == 1:
            return self.add()
        self.set_aside(path := self.chance.choice(list(self.parts())))
        return path.unlink()

    def rename(self):
        self.chance.choice(list(self.parts())).rename(self.new_path())

    def put_back(self):
        """The file keeps its old time, as with `mv`, `cp -p` and `tar`."""
        if not self.older:
            return self.change()
        path, kept = self.older.pop()
        return kept.replace(path)

    def switch_branch(self):
        self.commit()
        self.git("checkout", "-q", "other" if self.git("branch", "--show-current").strip() == "main" else "main")


def disagreements(name, project, count):
    """Make the edits, each kind as often as the others. Print a line for each, and return how many went wrong."""
    chance, wrong = project.chance, 0
    edits = [edit for _ in range(0, count, len(EDITS)) for edit in chance.sample(EDITS, len(EDITS))]
    for number, edit in enumerate(edits[:count], 1):
        if chance.random() < 0.25:
            project.run_bare(project.folder)
        getattr(project, edit)()
        project.write_index()
        passes = project.passes_in_a_fresh_clone()
        checked, vetted = project.gaterunner("check"), project.gaterunner("vet")
        agrees = (checked["ok"], vetted["verdict"]) == (passes, "accepted" if passes else "rejected")
        said = f"fresh clone {'passes' if passes else 'fails'}, check {'passes' if checked['ok'] else 'fails'}"
        print(f"{'ok' if agrees else 'WRONG':5} {name} {number} {edit}: {said}, vet {vetted['verdict']}", flush=True)
        if not agrees:
            wrong += 1
            for finding in vetted["findings"]:
                print(f"      {finding['kind']}: {finding['message']}")
    return wrong


def main():
    rows = toolchains()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="TOOLCHAIN", help=", ".join(rows))
    parser.add_argument("--edits", type=int, default=12)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--runner", default="auto")
    parser.add_argument("--node-modules", type=Path, default=NODE_MODULES, help="with jest, vitest, mocha and tsc")
    chosen = parser.parse_args()
    if unknown := set(chosen.names) - rows.keys():
        parser.error(f"no toolchain is named {unknown.pop()}")
    wrong, skipped = 0, 0
    for name in chosen.names or rows:
        with tempfile.TemporaryDirectory(prefix="edits-") as root:
            project = Project(rows[name], Path(root).resolve(), random.Random(f"{chosen.seed} {name}"), chosen)
            if problem := project.set_up():
                print(f"skip  {name}: {problem}", flush=True)
                skipped += 1
            else:
                wrong += disagreements(name, project, chosen.edits)
    print(f"{wrong} disagreements, {skipped} toolchains skipped")
    return 1 if wrong or (skipped and chosen.names) else 0


if __name__ == "__main__":
    sys.exit(main())
