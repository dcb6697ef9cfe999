"""make and pre-commit, which wrap other tools, and say little about what they run."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from gaterunner.onboard.project import Project
from gaterunner.util import tables

from .common import Use, file_to_break, folder_globs, row, scripts_among, source_globs, test_folder
from .makefiles import Makefile

_FIXING = (
    r"--(fix|write|in-place)\b|\b(gofmt|clang-format|sed)\b.*\s-[wi]\b|\b(black|isort|ruff format|(go|cargo) fmt)\b"
)


def find(workspace: Project, taken: Collection[str]) -> Iterator[Use]:
    """Yield a gate for each job that is not among those `taken`. make is the last resort, since it reports no tests."""
    if workspace.has(".pre-commit-config.yaml"):
        yield Use("pre-commit", workspace, keep=source_globs(workspace))
    makefile = Makefile(workspace)
    for tool in ("make-test", "make-check", "make-lint", "make-format"):
        facts = row(tool)
        target = makefile.target(facts["target"])
        if not target or facts["gate"] in taken or (tool == "make-check" and "tests" in taken):
            continue
        recipe = makefile.recipe(target)
        is_fixer = any(re.search(_FIXING, line) and not re.search("--(check|diff)", line) for line in recipe)
        if is_fixer and tool in ("make-check", "make-lint"):  # it would pass on code that it had mended first
            continue
        use = Use(tool, workspace, fill={"target": target}, wraps="\n".join(recipe))
        named = [*scripts_among(workspace, use.wraps.split()), *makefile.included, *makefile.others(recipe)]
        # A list among the tests is where a caller registers a new one, so it stays a test.
        use.judges = [file for file in named if not test_folder(file)]
        if facts.get("manual"):
            use.keep = source_globs(workspace)
        elif tool != "make-lint":
            shapes = tables.load("starters")["unguarded"]["tests"]
            use.tests = folder_globs(workspace.files) + [f"**/{shape}" for shape in shapes if workspace.named(shape)]
            use.fault = file_to_break(workspace, makefile.source)
            if workspace.named("*.c", "*.cc", "*.cpp") and workspace.ignores("any.o") and not workspace.named("*.o"):
                use.prepare.append(tables.load("starters")["build"]["make"]["script"])
        yield use
