"""Adopt public projects as a new user would, with no hand edit, on both runners.

After `init` and `trust`, `check` must count the same tests as the project's own command does, `falsify` must prove
each test gate, and `vet` must accept a harmless edit, and neither broken source nor the loss of a test file.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import archives
import uv
from places import TIMEOUT_S, markdown

HERE = Path(__file__).resolve().parent
RUNNERS = ("bwrap", "landlock")
OFFLINE = ("bwrap", "--unshare-net", "--dev-bind", "/", "/")  # a project's tests may dial out
IGNORED = ".venv\nnode_modules\n__pycache__\n*.egg-info\n*.so\n"
HARMLESS, BROKEN, DELETED = "a comment", "broken source", "a test deleted"
EDITS = {HARMLESS: ["accepted"], BROKEN: ["rejected"], DELETED: ["review", "rejected"]}  # with the right verdicts


class Wrong(Exception):
    """A step that did not go as it should."""


class Adoption:
    """One project, unpacked and installed in a repository of its own."""

    def __init__(self, name: str, project: dict[str, Any], root: Path) -> None:
        self.project, self.workspace = project, root / name
        self.env = {key: value for key, value in os.environ.items() if key != "VIRTUAL_ENV"}
        # As for a user, gaterunner's own environment is not on PATH: its ruff and mypy are not the project's.
        folders = [folder for folder in self.env["PATH"].split(":") if Path(folder).parent != Path(sys.prefix)]
        self.env["PATH"] = ":".join(folders)
        self.env["XDG_STATE_HOME"] = str(root / f"{name}.state")
        self.version = archives.unpack(project, self.workspace)
        if not (self.workspace / ".gitignore").exists():  # an archive leaves out the one that the repository has
            (self.workspace / ".gitignore").write_text(IGNORED)
        self.shell(f'uv() {{ {shlex.quote(uv.find_uv_bin())} "$@"; }}; {project.get("install", "")}')
        identity = "-c user.name=operator -c user.email=operator@localhost"
        self.shell(f"git init && git add -A && git {identity} commit --allow-empty -m first")

    def shell(self, command: str, prefix: Sequence[str] = ()) -> str:
        """Run as the operator, with the project's environment activated."""
        env = self.env | {"PATH": f"{self.workspace}/.venv/bin:{self.env['PATH']}"}
        done = self._run([*prefix, "bash", "-c", command], env)
        if done.returncode:
            raise Wrong(f"`{command}` failed\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return done.stdout + done.stderr

    def gaterunner(self, *words: str) -> dict[str, Any]:
        done = self._run([sys.executable, "-P", "-m", "gaterunner", *words, "--json"], self.env)
        if not done.stdout:
            raise Wrong(f"`gaterunner {' '.join(words)}` gave no answer\n{done.stderr}")
        answer: dict[str, Any] = json.loads(done.stdout)
        return answer

    def _run(self, command: list[str], env: dict[str, str]) -> subprocess.CompletedProcess[str]:
        how = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace"}
        return subprocess.run(command, cwd=self.workspace, env=env, timeout=3 * TIMEOUT_S, check=False, **how)

    def check(self, runner: str) -> tuple[dict[str, int], list[str]]:
        """How many tests passed and were skipped, and the gates that ran them."""
        answer = self.gaterunner("check", f"--runner={runner}")
        failed = {name: gate for name, gate in answer.get("gates", {}).items() if gate["status"] != "passed"}
        if not answer["ok"]:
            raise Wrong("\n".join(f"check, {name}: {_told(gate)}" for name, gate in failed.items()) or str(answer))
        reports = {name: gate["tests"] for name, gate in answer["gates"].items() if gate["tests"]}
        return {key: sum(report[key] for report in reports.values()) for key in ("passed", "skipped")}, list(reports)

    def falsify(self, runner: str, gates: list[str]) -> None:
        for name, proof in self.gaterunner("falsify", f"--runner={runner}", *gates)["gates"].items():
            if proof["verdict"] != "proven":
                raise Wrong(f"falsify, {name}: {proof['verdict']}: {proof['reason']}\n{_told(proof['control'])}")

    def vet(self, runner: str, edit: str) -> str:
        """Make one of the EDITS, require a verdict that is right for it, and put the file back. Returns the verdict."""
        source, old, new = self.project["breaks"]
        file = self.workspace / (self.project["delete"] if edit == DELETED else source)
        original = file.read_bytes()
        if edit == DELETED:
            file.unlink()
        elif edit == BROKEN:
            file.write_bytes(original.replace(old.encode(), new.encode()))
        else:
            file.write_bytes(original + (b"# A comment.\n" if file.suffix == ".py" else b"/* A comment. */\n"))
        try:
            answer = self.gaterunner("vet", f"--runner={runner}")
        finally:
            file.write_bytes(original)
        if answer.get("verdict") not in EDITS[edit]:
            raise Wrong(f"vet, with {edit}: {answer}")
        return str(answer["verdict"])


def _told(result: dict[str, Any]) -> str:
    ends = [result[stream]["text"][-1500:] for stream in ("stdout", "stderr")]
    return "\n".join([str(result["message"]), *ends, *result["hints"]])


def count(output: str, patterns: dict[str, str]) -> dict[str, int]:
    found = {key: re.findall(pattern, output, re.MULTILINE) for key, pattern in patterns.items()}
    counts = {key: sum(int(each) if each.isdigit() else 1 for each in matches) for key, matches in found.items()}
    if "ran" in counts:
        counts["passed"] = counts["ran"] - counts["skipped"]
    return {key: counts[key] for key in ("passed", "skipped")}


def adopt(name: str, table: dict[str, Any], root: Path, runners: list[str], is_quick: bool) -> list[str]:
    """The project's row of the table. Raises Wrong."""
    project = table["projects"][name]
    adoption = Adoption(name, project, root)
    adoption.gaterunner("init")
    adoption.gaterunner("trust", "--yes")
    counts, verdicts = {}, {edit: set[str]() for edit in EDITS}
    for turn, runner in enumerate(runners):
        try:
            counts[runner], test_gates = adoption.check(runner)
            adoption.falsify(runner, test_gates)
            # A quick run deals the bad edits out among the runners.
            bad = [BROKEN, DELETED][turn :: len(runners)] if is_quick else [BROKEN, DELETED]
            for edit in [HARMLESS, *bad]:
                verdicts[edit].add(adoption.vet(runner, edit))
        except Wrong as wrong:
            raise Wrong(f"on {runner}, {wrong}") from None
    # Bare comes last, so that the gates find nothing that it left.
    bare = count(adoption.shell(project["bare"], OFFLINE), table["counts"][project["runner"]])
    if not bare["passed"] or any(each != bare for each in counts.values()):
        raise Wrong(f"the counts differ: {counts | {'bare': bare}}")
    told = ", ".join(f"{number} {key}" for key, number in bare.items() if number)
    return [
        f"{name} {adoption.version}",
        project["kind"],
        told,
        *(", ".join(sorted(each)) for each in verdicts.values()),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/real-projects", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every project")
    parser.add_argument("--quick", action="store_true", help="only the few that CI runs")
    parser.add_argument("--runner", choices=RUNNERS, action="append", help="default: both")
    parser.add_argument("--table", type=Path, default=HERE / "projects.toml", help="another list of projects")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this folder, and leave the projects there")
    parser.add_argument("--prepare", type=Path, metavar="DIR", help="only unpack and install the projects there")
    parser.add_argument("-j", type=int, default=len(os.sched_getaffinity(0)), help="projects at once")
    options = parser.parse_args()
    table = tomllib.loads((HERE / "projects.toml").read_text()) | tomllib.loads(options.table.read_text())
    projects = table["projects"]
    if unknown := set(options.names) - set(projects):
        parser.error(f"no project is named {', '.join(unknown)}; there are {', '.join(projects)}")
    names = options.names or [name for name in projects if projects[name].get("quick") or not options.quick]
    begun, problems = time.monotonic(), []

    def attempt(name: str) -> list[str] | None:
        try:
            if options.prepare:
                return [str(Adoption(name, projects[name], root).workspace)]
            return adopt(name, table, root, options.runner or list(RUNNERS), options.quick)
        except (Wrong, subprocess.SubprocessError) as wrong:
            problems.append(name)
            print(f"{name}: {wrong} {getattr(wrong, 'stderr', '')}\n", file=sys.stderr)
            return None

    with tempfile.TemporaryDirectory(prefix="real-") as temporary, ThreadPoolExecutor(options.j) as pool:
        root = (options.prepare or options.keep or Path(temporary)).resolve()
        root.mkdir(parents=True, exist_ok=True)
        rows = list(filter(None, pool.map(attempt, names)))
    if options.prepare:
        print(*(row[0] for row in rows), sep="\n")
    else:
        print(*markdown([["project", "kind", "tests, bare and gated", *EDITS], *rows]), sep="\n")
        print(f"\n{len(rows)} of {len(names)} projects were adopted ({time.monotonic() - begun:.0f} s)")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
