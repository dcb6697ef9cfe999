"""Tell whether a project has a checker's settings and never runs it. Its code then seldom passes that checker."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gaterunner.util import tables

from .finders import npm
from .finders.common import Use, row
from .project import Project


def is_unused(use: Use, workspace: Project) -> bool:
    """Only a project with CI counts: without, its people may well run the checker by hand."""
    facts, table = row(use.tool), tables.load("starters")
    is_checker = facts["gate"] in ("lint", "types") and ("called_as" in facts or "command" in facts)
    if not (is_checker and workspace.at(*table["ci_files"])):
        return False
    # Not a section of settings, as in [tool.mypy], and not another package, as flake8-bugbear is.
    mention = rf"(?<![\w\[])(?<!tool\.){facts['program']}(?![\w\]]|-(?!action|check|pre-commit))"
    return not any(re.search(mention, text) for project in (use.project, workspace) for text in _commands(project))


def _commands(project: Project) -> list[str]:
    """Return the text in which a project may start its tools."""
    table = tables.load("starters")
    found = list(npm.scripts(project).values())
    for file in project.at(*table["command_files"], *table["ci_files"], *table["hook_files"]):
        text = project.read(file)
        if file in ("pyproject.toml", "Pipfile"):  # where a name alone, or with a version, is a dependency
            text = re.sub(r"""(?m)["'][\w.-]+(\[.*?\])? *([<>=~!;@][^"'\n]*)?["']|^[\w.-]+ *=|#.*""", "", text)
        found.append(text)
    return found + list(_tasks(project.section("pyproject.toml", "tool")))


def _tasks(table: object) -> Iterator[str]:
    """Yield the text of each table of tasks, such as poe's or hatch's. There a name alone is a command."""
    for key, value in table.items() if isinstance(table, dict) else ():
        if key in ("tasks", "scripts", "commands"):
            yield str(value)
        else:
            yield from _tasks(value)
