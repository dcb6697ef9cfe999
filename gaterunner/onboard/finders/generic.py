"""make and pre-commit, which wrap other tools, and say little about what they run."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from gaterunner.onboard.project import Project
from gaterunner.util import tables

from .common import Use, file_to_break, folder_globs, row, scripts_among, source_globs, test_folder

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_FIXING = (
    r"--(fix|write|in-place)\b|\b(gofmt|clang-format|sed)\b.*\s-[wi]\b|\b(black|isort|ruff format|(go|cargo) fmt)\b"
)


def find(workspace: Project, taken: Collection[str]) -> Iterator[Use]:
    """`taken` has the gates that other tools gave. make is the last resort for each, since it reports no tests."""
    if workspace.has(".pre-commit-config.yaml"):
        yield Use("pre-commit", workspace, keep=source_globs(workspace))
    source = "".join(map(workspace.read, workspace.at(*_MAKEFILES)[:1]))
    for tool in ("make-test", "make-check", "make-lint", "make-format"):
        facts = row(tool)
        rule = re.search(rf"^({facts['target']})\s*:(?!=).*\n?((?:\t.*\n?)*)", source, re.MULTILINE)
        if not rule or facts["gate"] in taken or (tool == "make-check" and "tests" in taken):
            continue
        recipe = rule[2].splitlines()
        is_fixer = any(re.search(_FIXING, line) and not re.search("--(check|diff)", line) for line in recipe)
        if is_fixer and not facts.get("manual"):
            continue
        use = Use(tool, workspace, fill={"target": rule[1]})
        named = scripts_among(workspace, [word.lstrip("@-") for word in rule[0].split()])
        use.judges = [file for file in named if not test_folder(file)]
        if facts.get("manual"):
            use.keep = source_globs(workspace)
        elif tool != "make-lint":
            shapes = tables.load("starters")["unguarded"]["tests"]
            use.tests = folder_globs(workspace.files) + [f"**/{shape}" for shape in shapes if workspace.named(shape)]
            use.fault = file_to_break(workspace, source)
        yield use
