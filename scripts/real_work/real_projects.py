"""Run two real projects' own test suites bare, and in every mode on both runners. The counts must be the same.

Each is unpacked from its sdist, and installed in editable mode into a .venv of its own. There is no policy.
"""

import argparse
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from places import BARE, GATE, PLACES, markdown, run

DOWNLOADS = Path(__file__).resolve().parents[2] / ".cache/real-projects"
PYTEST = ["pytest==8.4.*", "pytest-xdist==3.*"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


class Project(NamedTuple):
    name: str
    version: str
    command: str
    passes: int

    @property
    def stem(self) -> str:
        return f"{self.name.replace('-', '_')}-{self.version}"


PROJECTS = [
    Project("more-itertools", "10.8.0", "pytest -q -n2 tests/test_more.py", 556),
    Project("click", "8.3.0", "pytest -q -k 'not test_echo_via_pager'", 1225),
]


def prepare(project: Project, root: Path) -> Path:
    sdist = DOWNLOADS / f"{project.stem}.tar.gz"
    if not sdist.exists():
        wanted = ["--no-binary", project.name, f"{project.name}=={project.version}"]
        subprocess.run([*PIP, "download", "--no-deps", "--dest", DOWNLOADS, *wanted], check=True)
    with tarfile.open(sdist) as archive:
        archive.extractall(root, filter="data")
    workspace = root / project.stem
    venv.create(workspace / ".venv", symlinks=True)
    subprocess.run([*PIP, "--python", workspace / ".venv", "install", *PYTEST, "--editable", workspace], check=True)
    (workspace / GATE).write_text(project.command + "\n")
    return workspace


def counts(output: str) -> dict[str, int]:
    """From pytest's last line."""
    summary = "".join(re.findall(r"(?m)^\d+ \w+.* in [\d.]+s.*$", output)[-1:])
    return {kind: int(number) for number, kind in re.findall(r"(\d+) ([a-z]+)", summary)}


def measure(project: Project, root: Path) -> tuple[list[str], list[str]]:
    """The project's column of the table, and what is wrong in it."""
    workspace = prepare(project, root)
    env = os.environ | {"XDG_STATE_HOME": str(root / "state")}
    column, problems, found = [], [], {}
    # Bare comes last, so that the gates find no cache that it left.
    for place in sorted(PLACES, key=lambda place: place == BARE):
        found[place] = run(place, workspace, env)
    bare = counts(found[BARE].output)
    for place in PLACES:
        outcome = found[place]
        got = counts(outcome.output)
        column.append(", ".join(f"{number} {kind}" for kind, number in got.items()) or outcome.status)
        if outcome.status != "passed" or got != bare or got.get("passed") != project.passes:
            heading = f"{project.name} ({place}): {outcome.status}; wanted {project.passes} passed, and bare's counts"
            problems.append("\n".join([heading, outcome.output, *outcome.hints]))
    return column, problems


def main() -> int:
    argparse.ArgumentParser(prog="scripts/real-projects", description=__doc__).parse_args()
    begun = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="real-") as root, ThreadPoolExecutor() as pool:
        columns, problems = zip(*pool.map(lambda project: measure(project, Path(root)), PROJECTS), strict=True)
    head = ["where", *(f"{project.name} {project.version}" for project in PROJECTS)]
    print(*markdown([head, *map(list, zip(map(str, PLACES), *columns, strict=True))]), sep="\n")
    wrong = [problem for found in problems for problem in found]
    for problem in wrong:
        print(f"\n{problem}", file=sys.stderr)
    print(f"\n{len(wrong)} of {len(PLACES) * len(PROJECTS)} runs differ ({time.monotonic() - begun:.0f} s)")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
