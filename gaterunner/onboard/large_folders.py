"""Which folders `init` proposes for `borrow`: large ones that git ignores, and that no build or tool has made."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from gaterunner.policy import git_index, globs
from gaterunner.util import paths, tables

from .project import Project


def find(workspace: Project, built: Collection[str]) -> list[str]:
    """Return the folders of ignored data. `built` are the paths that the gates build.

    A folder counts as ignored only if all in it is, and none of that was added to git all the same.
    """
    table, used = tables.load("starters")["borrow"], workspace.folders
    found = []
    for parent in ("", *used):
        for entry in paths.listing(workspace.absolute(parent)):
            name = os.path.join(parent, entry.name)
            if name in used or not entry.is_dir(follow_symlinks=False) or globs.is_glob(name) or not name.isprintable():
                continue
            if re.fullmatch(table["written"], entry.name) or paths.any_within(built, name):
                continue
            if _is_large_data(entry):
                found.append(name)
    tracked = git_index.tracked(workspace.workspace, found, "init") if found else {}
    return [name for name in sorted(found) if not paths.any_within(tracked, name)]


def _is_large_data(top: os.DirEntry[str]) -> bool:
    """Whether a folder is large, and shows no sign of a package manager or a compiler."""
    table = tables.load("starters")
    made, limits = {*table["made_folders"], *table["made_folder_markers"]}, table["borrow"]
    count, size, pending = 0, 0, [top.path]
    while pending and count < limits["entries"]:
        entries = paths.listing(pending.pop())
        if any(entry.name in made or entry.name.endswith(tuple(limits["compiled"])) for entry in (top, *entries)):
            return False
        count += len(entries)
        size += sum(map(_size, entries[: limits["entries"]]))
        pending += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return bool(count >= limits["entries"] or size >= limits["bytes"])


def _size(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_size
    except OSError:  # it was just deleted, or its path is too long
        return 0
