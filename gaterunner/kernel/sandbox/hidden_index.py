"""Keeping git content when a file that it tracks is hidden, as a committed .env is.

git would report that file as changed or deleted. So the gate gets an index in which it is marked "assume
unchanged", and git does not look at it. The real index is never written.
"""

from __future__ import annotations

import os

from gaterunner.kernel import git_index
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, state

from . import store
from .places import Places


def for_mounting(plan: Plan, places: Places, tracked_hidden: list[int]) -> tuple[str, str] | None:
    """Write that index, and return its path with the real one's.

    None where a copy has its own, or the gate may write the real one: git replaces it by a rename, which a mount
    would stop.
    """
    access, real = plan.access, git_index.locate(plan.access.workspace)
    is_in_the_copy = places.copy and paths.within(real, access.workspace)
    is_writable = access.can_write(real) and not paths.within_any(real, plan.guards.protected)
    if is_in_the_copy or is_writable or not access.shows(real):
        return None
    try:
        folder = store.make_area(plan.policy.state, access.workspace)
        name = "index-" + store.short(repr((paths.stamp(real), tracked_hidden)))
        if not os.path.exists(f"{folder}/{name}"):
            _remove_old(folder)
            state.write(
                f"{folder}/{name}", git_index.assuming_unchanged(access.workspace, tracked_hidden), durable=False
            )
    except OSError:
        return None
    return f"{folder}/{name}", real


def _remove_old(folder: str) -> None:
    """The last few stay, since another run may be about to mount one."""
    old = [(paths.stamp(entry.path), entry.path) for entry in paths.listing(folder) if entry.name.startswith("index-")]
    for _, path in sorted(((stamp[2], path) for stamp, path in old if stamp), reverse=True)[3:]:
        os.unlink(path)
