"""What a finder returns, and the questions that every language asks."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from gaterunner.onboard.project import Project
from gaterunner.util import tables

FAULT = "gaterunner_fault"  # in the name of each starter fault, and so in the output of a gate that catches it
# A word as it is written, with its quotes, or an operator.
_SHELL_TOKEN = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\.|>&|[^\s"'\\&;|])++|&&|\|\||\S""")


@dataclass
class Use:
    """How one folder uses one tool. This fills in the tool's row in policy/starters.toml.

    Paths start from that folder.
    """

    tool: str
    project: Project
    fill: dict[str, str] = field(default_factory=dict)  # shell text for the row's %{names}
    prepare: list[str] = field(default_factory=list)  # shell lines that come first
    targets: list[str] = field(default_factory=list)  # shell words: what runs when a caller names nothing
    program: str | None = None  # that must be installed, where the row does not name it
    fault: str | None = None  # where the row's fault is written; None if there is no place at which it would be seen
    tests: list[str] = field(default_factory=list)
    judges: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    wraps: str = ""  # the commands that the tool runs in turn, if it is a wrapper such as make
    builds: bool = False  # whether `prepare` writes to the workspace
    products: list[str] = field(default_factory=list)  # what that build makes
    compiled: list[str] = field(default_factory=list)  # folders, from the workspace, whose types that build checks
    is_covered: bool = False  # another gate does all that this one does, so `check` can leave it out
    notes: list[str] = field(default_factory=list)


def variant(use: Use, tool: str, **fill: str) -> Use:
    """Return a manual gate that starts the same tests in another way, as to update snapshots or measure coverage."""
    return replace(use, tool=tool, fill=use.fill | fill, prepare=list(use.prepare), fault=None, judges=[], notes=[])


def row(tool: str) -> dict[str, Any]:
    """Return the tool's row, filled in from its job's and from the one that it is `like`."""
    table = tables.load("starters")
    own: dict[str, Any] = table["tools"][tool]
    job: dict[str, Any] = table["jobs"].get(own.get("job"), {})
    return (row(own["like"]) if "like" in own else {}) | job | own


def outermost(folders: Iterable[str]) -> list[str]:
    """Return the folders that lie in none of the others. The empty name is the project itself."""
    kept: list[str] = []
    for folder in sorted(folders):
        if not any(lies_in(folder, other) for other in kept):
            kept.append(folder)
    return kept


def lies_in(path: str, folder: str) -> bool:
    return folder in ("", ".", path) or path.startswith(folder + "/")


def test_folder(file: str) -> str | None:
    """Return the folder of tests that a file lies in, if any. All else in it counts as fixtures and helpers."""
    table = tables.load("starters")
    names = file.split("/")[:-1]
    for depth, name in enumerate(names):
        # Such a name may also be a library's own package, as numpy's `testing` is.
        is_likely = re.fullmatch(table["likely_test_folders"], name) and depth in (0, len(names) - 1)
        if is_likely or re.fullmatch(table["test_folders"], name):
            return "/".join(names[: depth + 1])
    return None


def folder_globs(test_files: Iterable[str]) -> list[str]:
    return [glob.escape(folder) + "/**" for folder in outermost(set(filter(None, map(test_folder, test_files))))]


def shell_commands(source: str) -> list[list[str]]:
    """Split `a && b; c` into commands, and those into words. Quotes and other operators stay as they are."""
    commands: list[list[str]] = [[]]
    for token in _SHELL_TOKEN.findall(source):
        if token in ("&&", ";"):
            commands.append([])
        else:
            commands[-1].append(token)
    return [command for command in commands if command]


def unquoted(word: str) -> str:
    return word.strip("\"'").removeprefix("./")


def scripts_among(project: Project, words: Iterable[str]) -> list[str]:
    """Return globs for the project's scripts and settings that a command names, since they decide its verdict."""
    files = (unquoted(word.rpartition("=")[2]) for word in words)
    expression = tables.load("starters")["helper_files"]
    return [glob.escape(file) for file in files if project.has(file) and re.fullmatch(expression, file)]


def file_to_break(project: Project, command: str) -> str | None:
    """Guess a test file that an unknown runner runs, so that a fault can replace it."""
    shapes = tables.load("starters")["unguarded"]
    code = [file for file in project.files if os.path.splitext(file)[1] in shapes["code"]]
    marked = set(project.named(*shapes["tests"])) - set(project.named("conftest.py"))
    named = [file for file in code if re.search(rf"(?<![\w/-])(\./)?{re.escape(file)}\b", command)]
    tests = [file for file in named if file in marked or test_folder(file) or "test" in os.path.basename(file)]
    return next(iter(tests or [file for file in code if file in marked]), None)


def source_globs(project: Project) -> list[str]:
    """Return globs for the kinds of source file that the project has. An unknown formatter may rewrite these."""
    extensions = {os.path.splitext(file)[1] for file in project.files}
    return [f"**/*{extension}" for extension in tables.load("starters")["source_extensions"] if extension in extensions]
