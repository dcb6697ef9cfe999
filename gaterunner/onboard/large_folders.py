"""Which folders `init` proposes for `borrow`: large ones that git ignores, and that no tool is known to write."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from gaterunner.kernel import git_index
from gaterunner.policy import globs
from gaterunner.util import paths, tables

from .project import Project


def find(workspace: Project, outputs: Iterable[str]) -> list[str]:
    """A folder counts as ignored only if all in it is, and none of that was added to git all the same."""
    table, used = tables.load("starters")["borrow"], workspace.folders
    found = []
    for parent in ("", *used):
        for entry in paths.listing(workspace.absolute(parent)):
            name = os.path.join(parent, entry.name)
            if name in used or not entry.is_dir(follow_symlinks=False) or globs.is_glob(name) or not name.isprintable():
                continue
            if re.fullmatch(table["written"], entry.name) or paths.any_within(outputs, name):
                continue
            if _is_large_and_plain(entry, table["entries"]):
                found.append(name)
    tracked = git_index.tracked(workspace.workspace, found, "init") if found else {}
    return [name for name in sorted(found) if not paths.any_within(tracked, name)]


def _is_large_and_plain(top: os.DirEntry[str], large: int) -> bool:
    """Plain is what no package manager or build has made."""
    table = tables.load("starters")
    made = {*table["made_folders"], *table["made_folder_markers"]}
    count, pending = 0, [top.path]
    while pending and count < large:
        entries = paths.listing(pending.pop())
        if any(entry.name in made for entry in (top, *entries)):
            return False
        count += len(entries)
        pending += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return count >= large
