"""The files that decide a gate's verdict, wherever its tool looks for them.

A tool reads settings in the gate's folder, and often in the folders below and above it. Those files name more, by
`extends` or by an import. A wrapper such as make runs tools that have settings of their own.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from typing import Any

from gaterunner.policy import globs
from gaterunner.util import tables

from .finders.common import Use, lies_in, row, test_folder
from .project import Project

_MODULE_ENDS = ("", ".json", ".js", ".cjs", ".mjs", ".ts", ".mts", "/tsconfig.json", "/index.js")


def of(use: Use, workspace: Project) -> list[str]:
    """Return globs, from the workspace, for all that decides this gate's verdict."""
    project = use.project
    patterns = list(use.judges)
    for facts in _rows(use):
        nested = [
            *facts.get("nested", ()),
            *(name for name, sign in facts.get("nested_if", {}).items() if project.at(sign)),
        ]
        upward = [*nested, *facts.get("above", ())]
        ups = ["../" * depth for depth in range(1, len(project.folder.split("/")) + 1)] if project.folder else []
        patterns += [*facts.get("judges", ()), *facts.get("above", ()), *_generated(project, facts)]
        patterns += [pattern for name in nested for pattern in _below(project, name)]
        patterns += [up + name for up in ups for name in upward]
    placed = [os.path.normpath(os.path.join(glob.escape(project.folder), pattern)) for pattern in patterns]
    return placed + [glob.escape(file) for file in _referenced(workspace, placed)]


def _rows(use: Use) -> Iterator[dict[str, Any]]:
    """Yield the tool's own row, and one for each checker that its commands start."""
    yield row(use.tool)
    table = tables.load("starters")
    for program, facts in table["wrapped"].items():
        if re.search(rf"(?<![\w-]){program}(?![\w-])", use.wraps, re.IGNORECASE):
            yield row(facts["like"]) if "like" in facts else facts


def _generated(project: Project, facts: dict[str, Any]) -> list[str]:
    """A file that installing the project writes is no judge where git ignores it: a fresh worktree would lack it."""
    patterns = [pattern for pattern in facts.get("generated", ()) if not project.ignores(pattern.replace("*", "a"))]
    return [pattern for pattern in patterns if not glob.glob(pattern, root_dir=project.absolute("."))]


def _below(project: Project, name: str) -> list[str]:
    """Return globs for a name at any depth, except where such files are not settings.

    Some projects keep them as data among their tests, and a caller must be able to add to those. Builds often write
    a package.json.
    """
    avoided = {folder for file in project.named(name) if (folder := test_folder(file))}
    if name == "package.json":
        avoided |= {os.path.join(os.path.dirname(file), "dist") for file in project.named(name)}

    def within(folder: str) -> Iterator[str]:
        if not any(lies_in(other, folder) for other in avoided):
            yield os.path.join(glob.escape(folder), "**", name)
        elif folder not in avoided:
            yield os.path.join(glob.escape(folder), name)
            for inner in sorted(project.folders):
                if os.path.dirname(inner) == folder and not os.path.basename(inner).startswith("."):
                    yield from within(inner)

    return list(within(""))


def _referenced(workspace: Project, patterns: list[str]) -> list[str]:
    """Return the project's files that these settings take in, directly or not."""
    table = tables.load("starters")
    candidates = workspace.named(*{os.path.basename(pattern) for pattern in patterns})
    known = [file for file in candidates if any(globs.covers(pattern, file) for pattern in patterns)]
    pending, found = list(known), []
    while pending:
        file = pending.pop()
        source = workspace.read(file)
        values = re.findall(table["references"]["extends"], source)
        values += re.findall(table["references"]["projects"], source) if "tsconfig" in file else []
        extended = [name for value in values for name in re.findall(r"[\w@./-]+", value)]
        imported = re.findall(table["references"]["imports"], source) if re.search(r"\.[cm]?[jt]s$", file) else []
        for name in [*extended, *imported]:
            for other in _resolve(workspace, os.path.dirname(file), name):
                # Settings may also import the code under test, as those of a linter's own plugin do.
                is_settings = name in extended or re.fullmatch(table["helper_files"], other)
                if is_settings and other not in known and other not in found and not test_folder(other):
                    found.append(other)
                    pending.append(other)
    return found


def _resolve(workspace: Project, folder: str, name: str) -> list[str]:
    """Return the file that a path names, or the files of a workspace member that holds shared settings."""
    path = os.path.normpath(os.path.join(folder, name))
    if files := [path + end for end in _MODULE_ENDS if workspace.has(path + end)]:
        return files[:1]
    for manifest in workspace.named("package.json") if re.search("config|preset", name) else ():
        member = (workspace.section(manifest) or {}).get("name")
        if isinstance(member, str) and re.search("config|preset", member) and "/" in manifest and lies_in(name, member):
            inside = workspace.inside(os.path.dirname(manifest))
            return [inside.from_workspace(file) for file in inside.named("*.json", "*.[jt]s", "*.[cm][jt]s")]
    return []
