"""Run real tools on tiny projects, bare and in every mode on both runners, and write the table in docs/tools.md.

A missing tool is an error, unless its row in tools.toml is optional: that row is then named, and left as it is.
"""

import argparse
import difflib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from places import CONFINED, GATE, MODES, PLACES, Outcome, Place, markdown, run

HERE = Path(__file__).resolve().parent
PAGE = HERE.parents[1] / "docs/tools.md"
BEGIN, END = "<!-- scripts/tool-table writes from here -->\n", "<!-- to here -->\n"


class Wrong(Exception):
    """A run that neither passed nor explained itself."""


class Project:
    """One tool's workspace and the operator's caches for it. Every run starts from the same state of both."""

    def __init__(self, tool: dict[str, Any], root: Path) -> None:
        self.tool, self.root = tool, root
        self.live, self.workspace = root / "live", root / "live/workspace"
        caches = ("UV_CACHE_DIR", "CARGO_HOME", "GOMODCACHE", "GOCACHE", "npm_config_cache")
        self.env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        self.env |= {name: str(self.live / name.lower()) for name in caches}
        self.env |= {"XDG_STATE_HOME": str(root / "state"), "npm_config_update_notifier": "false"}
        self.env |= {"GIT_CONFIG_GLOBAL": str(root / "gitconfig"), "WARM": str(HERE / "warm.py")}
        for name, text in (tool["files"] | {GATE: tool["gate"] + "\n"}).items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_text(text)
        (root / "gitconfig").write_text("[user]\nname = operator\nemail = operator@localhost\n")
        setup = ["bash", "-c", tool.get("setup", "")]
        done = subprocess.run(setup, cwd=self.workspace, env=self.env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Wrong(f"{tool['name']}: the set-up failed\n{done.stdout}{done.stderr}")
        shutil.copytree(self.live, root / "prepared", symlinks=True)

    def run(self, place: Place, policy_line: str = "") -> Outcome:
        shutil.rmtree(self.live)
        shutil.copytree(self.root / "prepared", self.live, symlinks=True)
        policy = self.root / "policy.toml"
        policy.write_text(policy_line)
        place = place._replace(mode=tomllib.loads(policy_line).get("mode", place.mode))
        return run(place, self.workspace, self.env, policy if policy_line else None)

    def passes(self, outcome: Outcome) -> bool:
        proven = re.search(self.tool["proof"], outcome.output, re.MULTILINE)
        return outcome.status == "passed" and bool(proven) and not outcome.hints

    def handle(self, place: Place) -> str:
        if self.passes(outcome := self.run(place)):
            return "passes"
        remedy = self.tool.get("remedy")
        remedy = remedy.get(place.mode) if isinstance(remedy, dict) else remedy
        hinted = remedy and outcome.status == "failed" and [remedy in hint for hint in outcome.hints] == [True]
        if place in CONFINED and hinted and (" = " not in remedy or self.passes(outcome := self.run(place, remedy))):
            return f"hint: `{remedy}`"
        hints = [f"hint: {hint}" for hint in outcome.hints]
        raise Wrong("\n".join([f"{self.tool['name']} ({place}): {outcome.status}", outcome.output, *hints]))


def measure(tool: dict[str, Any], problems: list[str]) -> list[str]:
    """Return the tool's row, with a cell for each confined mode. Bare and unconfined, it must simply pass."""
    cells = {}
    with tempfile.TemporaryDirectory(prefix="tool-") as root:
        project = Project(tool, Path(root).resolve())
        for place in PLACES:
            try:
                cells[place] = project.handle(place)
            except Wrong as wrong:
                cells[place] = "WRONG"
                problems.append(str(wrong))
    row = [tool["name"]]
    for mode in MODES:
        bwrap, landlock = cells[Place(mode, "bwrap")], cells[Place(mode, "landlock")]
        row.append(bwrap if bwrap == landlock else f"{bwrap}; on Landlock, {landlock}")
    return row


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/tool-table", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if the runs disagree with the page")
    parser.add_argument("--only", default="", metavar="WORD", help="run only the rows whose name holds this")
    options = parser.parse_args()
    begun = time.monotonic()
    tools = tomllib.loads((HERE / "tools.toml").read_text())["tool"]
    chosen = []
    for tool in tools:
        absent = ", ".join(program for program in tool["needs"] if not shutil.which(program))
        if options.only not in tool["name"]:
            continue
        if not absent:
            chosen.append(tool)
        elif tool.get("optional") and not options.only:
            print(f"NOT RUN, as {absent} is not on PATH: {tool['name']}", file=sys.stderr)
        else:
            sys.exit(f"{absent} is not on PATH, and is needed for the row {tool['name']}")
    if not chosen:
        parser.error(f"no row's name holds {options.only!r}")

    problems: list[str] = []
    try:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            rows = {row[0]: row for row in pool.map(lambda tool: measure(tool, problems), chosen)}
    except Wrong as wrong:
        sys.exit(str(wrong))
    before, _, rest = PAGE.read_text().partition(BEGIN)
    written, _, after = rest.partition(END)
    old = [line.strip("| ").split(" | ") for line in written.splitlines()]
    rows = {row[0]: row for row in old} | rows
    table = markdown([["tool", *MODES], *(rows[tool["name"]] for tool in tools if tool["name"] in rows)])
    print(*table, sep="\n")
    if not options.check and not problems:
        PAGE.write_text(before + BEGIN + "".join(line + "\n" for line in table) + END + after)
    elif options.check and table != written.splitlines():
        problems.append(
            "\n".join(difflib.unified_diff(written.splitlines(), table, "the page", "the runs", lineterm=""))
        )
    for problem in problems:
        print(f"\n{problem}", file=sys.stderr)
    took = time.monotonic() - begun
    print(f"\nran {len(chosen)} of {len(tools)} rows in {took:.0f} s: {len(problems)} problems")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
