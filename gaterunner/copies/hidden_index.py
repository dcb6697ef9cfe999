"""Keeping git content when a file that it tracks is hidden, as a committed .env is.

git would report that file as changed or deleted. So the gate gets an index in which it is marked "assume
unchanged", and git does not look at it. The real index is never written.
"""

from __future__ import annotations

import hashlib
import os

from gaterunner.kernel import Places
from gaterunner.policy import git_index
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, state

_ASSUME_UNCHANGED = 0x80  # in the first byte of an entry's flags


def tracked_hidden(plan: Plan) -> list[int]:
    """Return the offsets in git's index of the hidden files that it tracks."""
    workspace, caches = plan.access.workspace, plan.judges.caches if plan.judges else ()
    hidden = [path for path in plan.guards.hidden if paths.within(path, workspace) and path not in caches]
    if not hidden or plan.staging.source or not plan.staging.borrows:
        return []
    return list(git_index.tracked(workspace, [paths.shown(path, workspace) for path in hidden], "hidden").values())


def assuming_unchanged(workspace: str, offsets: list[int]) -> bytes:
    """Return the index as `git update-index --assume-unchanged` would leave it for the entries at these offsets."""
    size = git_index.id_bytes(workspace)
    try:
        body = bytearray(git_index.read(git_index.locate(workspace))[:-size])
    except OSError:
        body = bytearray()
    for offset in offsets:
        if offset < len(body):
            body[offset] |= _ASSUME_UNCHANGED
    return bytes(body) + hashlib.new("sha1" if size == 20 else "sha256", body).digest()


def for_mounting(plan: Plan, places: Places, tracked_hidden: list[int]) -> tuple[str, str] | None:
    """Write that index, and return its path with the real one's.

    None where a copy has its own, or the gate may write the real one: git replaces it by a rename, which a mount
    would stop.
    """
    from . import slots  # a plain `run` imports this module, and needs no slot

    access, real = plan.access, git_index.locate(plan.access.workspace)
    is_in_the_copy = places.copy and paths.within(real, access.workspace)
    is_writable = access.can_write(real) and not paths.within_any(real, plan.guards.protected)
    if is_in_the_copy or is_writable or not access.shows(real):
        return None
    try:
        folder = slots.make_area(plan.policy.state, access.workspace)
        name = "index-" + slots.short(repr((paths.stamp(real), tracked_hidden)))
        if not os.path.exists(f"{folder}/{name}"):
            _remove_old(folder)
            state.write(f"{folder}/{name}", assuming_unchanged(access.workspace, tracked_hidden), durable=False)
    except OSError:
        return None
    return f"{folder}/{name}", real


def _remove_old(folder: str) -> None:
    """Remove the older indexes. The last few stay, since another run may be about to mount one."""
    old = [(paths.stamp(entry.path), entry.path) for entry in paths.listing(folder) if entry.name.startswith("index-")]
    for _, path in sorted(((stamp[2], path) for stamp, path in old if stamp), reverse=True)[3:]:
        os.unlink(path)
