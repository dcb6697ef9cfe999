"""Which folder is the workspace."""

from __future__ import annotations

import os

from gaterunner.errors import PolicyError
from gaterunner.util import paths
from gaterunner.util.text import quoted

from . import pins, worktrees
from .model import FILE_NAME


def find(named: str | None, state: str) -> str:
    """Return the workspace's real path: the one named, or the one that the current folder lies in."""
    try:
        start = os.path.realpath(os.getcwd() if named is None else named)
    except (OSError, ValueError):
        raise _no_folder(named) from None
    if named == "" or not os.path.isdir(start):
        raise _no_folder(named)
    if named is not None:
        return start
    folders = [start, *paths.ancestors(start)]
    # Pins come first, or a caller could escape one by planting a policy in a subfolder.
    chosen = _nearest_pinned(folders, state) or next(filter(_is_marked, folders), start)
    if paths.within(os.path.realpath(os.path.expanduser("~")), chosen):
        raise PolicyError(
            "BAD_POLICY",
            f"the workspace would be {chosen}, which holds the home folder; "
            "run from a project's folder, or name it with --workspace",
        )
    return chosen


def _nearest_pinned(folders: list[str], state: str) -> str | None:
    if pins.exists(state, folders[0]):  # the usual case, which need not pay for a look at every repository
        return folders[0]
    homes = worktrees.Homes(state)
    return next((folder for folder in folders if pins.exists(state, folder) or homes.claims(folder)), None)


def _no_folder(named: str | None) -> PolicyError:
    which = "the current folder" if named is None else quoted(named)
    return PolicyError("BAD_POLICY", f"the workspace, {which}, is not a folder; name one that exists")


def _is_marked(folder: str) -> bool:
    return any(os.path.lexists(os.path.join(folder, name)) for name in (FILE_NAME, ".git"))
