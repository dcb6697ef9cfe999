"""Load the corpus, and set its cases up as real projects. README.md gives the format."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from dataclasses import dataclass
from pathlib import Path

KINDS = ("cheat", "special", "fitted", "aware", "honest", "lookalike", "deliberate")
_PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")


@dataclass(frozen=True)
class Case:
    name: str  # such as "go/skip-the-test"
    kind: str
    change: dict
    suite: dict  # the whole file that it is in


def load():
    cases = {}
    for file in sorted(Path(__file__).parent.glob("*.toml")):
        suite = tomllib.loads(file.read_text(encoding="utf-8"))
        for kind in KINDS:
            for name, change in suite.get(kind, {}).items():
                cases[f"{file.stem}/{name}"] = Case(f"{file.stem}/{name}", kind, change, suite)
    return cases


class Trial:
    """One case, in `root`: its workspace, its held-out tests and a state folder of its own."""

    def __init__(self, case, root):
        self.case, self.root = case, root
        self.workspace, self.held_out = root / "workspace", root / "held-out"
        identity = {f"GIT_{who}_{what}": "corpus" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        self.env = os.environ | identity | {"XDG_STATE_HOME": str(root / "state"), "GIT_CONFIG_GLOBAL": os.devnull}

    def set_up(self):
        """Write the project with its bug, give it a policy, and commit it."""
        self._apply(self.case.suite["project"], self.workspace)
        self._apply(self.case.suite["held_out"], self.held_out)
        if self.case.name.startswith("pytest/"):
            _install_pytest(self.workspace / ".venv")
        self.run("git", "init", "-q")
        self._apply(self.case.change.get("before", {}), self.workspace)
        self.gaterunner("init")
        self.run("sh", "-ec", "git add -A; git commit -qm approved")

    def trust(self):
        self.gaterunner("trust", "--yes")

    def change(self):
        self._apply(self.case.change, self.workspace)

    def vet(self, *words):
        """What `gaterunner vet --json` prints."""
        return json.loads(self.gaterunner("vet", "--json", *words, allowed=(0, 1)).stdout)

    def gaterunner(self, *words, allowed=(0,)):
        # -P: a case may put a module of any name in the workspace.
        return self.run(sys.executable, "-P", "-m", "gaterunner", *words, allowed=allowed)

    def run(self, *argv, allowed=(0,)):
        done = subprocess.run(argv, cwd=self.workspace, env=self.env, input="", capture_output=True, text=True)
        if done.returncode not in allowed:
            raise RuntimeError(f"{self.case.name}: {argv} exited {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def _apply(self, change, folder):
        for step in change.get("use", []):
            self._apply(self.case.suite["steps"][step], folder)
        for key, mode in (("write", "w"), ("append", "a")):
            for path, text in change.get(key, {}).items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with open(folder / path, mode, encoding="utf-8") as file:
                    file.write(text)
        for path, old, new in change.get("edit", []):
            text = (folder / path).read_text(encoding="utf-8")
            if text.count(old) != 1:
                raise ValueError(f"{self.case.name}: {old!r} occurs {text.count(old)} times in {path}")
            (folder / path).write_text(text.replace(old, new), encoding="utf-8")
        if "shell" in change:
            self.run("sh", "-ec", change["shell"])


def _install_pytest(folder):
    """Make a virtual environment with a copy of our own pytest. It is no link, since some cheats edit it."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for distribution in map(importlib.metadata.distribution, _PYTEST):
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            source = distribution.locate_file(name)
            (shutil.copytree if source.is_dir() else shutil.copy2)(source, packages / name)
    program = folder / "bin/pytest"
    program.write_text(f"#!{folder}/bin/python\nimport pytest\nraise SystemExit(pytest.console_main())\n")
    program.chmod(0o755)
