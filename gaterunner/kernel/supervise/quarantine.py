"""Moving aside a protected path that a gate created. No mount can guard a path that does not exist."""

from __future__ import annotations

import fcntl
import os
import stat
from binascii import crc32

from gaterunner.policy.access import protected_names
from gaterunner.policy.model import DANGER
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, state, text


class AbsentPathWatch:
    """The protected paths that are absent as a run starts, or were as an overlapping run started.

    Otherwise one gate could plant a path, and a second, which finds it there, keep it. Runs that overlap
    share a file of such paths, and a run that finds itself alone empties it.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._absent = plan, set(plan.guards.absent)
        self._fd: int | None = None
        if plan.access.writable:
            try:
                self._absent |= self._share().intersection(plan.guards.protected)
            except OSError:
                pass  # without a state folder, a run knows only what it saw itself

    def _share(self) -> set[str]:
        policy = self._plan.policy
        path = os.path.join(state.make(policy.state, "writers"), f"{crc32(os.fsencode(policy.workspace)):08x}")
        self._fd = fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(fd, 0)
        except BlockingIOError:
            pass
        fcntl.flock(fd, fcntl.LOCK_SH)
        theirs = set(os.fsdecode(os.pread(fd, os.fstat(fd).st_size, 0)).split("\0"))
        os.write(fd, os.fsencode("".join(path + "\0" for path in self._absent - theirs)))
        return theirs

    def sweep(self, run_id: str) -> str | None:
        """After the run, move aside those that have appeared. Returns the message, if there were any."""
        try:
            return _sweep(self._plan, self._absent, run_id)
        finally:
            if self._fd is not None:
                fcntl.flock(self._fd, fcntl.LOCK_UN)  # closing would leave it held in a fork of the host program
                os.close(self._fd)


def _sweep(plan: Plan, suspects: set[str], run_id: str) -> str | None:
    guards, access = plan.guards, plan.access
    if not access.writable or access.mode == DANGER:
        return None
    if plan.policy.judges or plan.policy.protect:  # globs can have new matches
        known = guards.protected + guards.hidden + guards.immovable
        names = [name for name in protected_names(plan.policy, plan.call) if access.can_write(name)]
        suspects.update(name for name in names if name not in known and _is_new(name, plan))
    found = paths.outermost(filter(None, (_planted(path, plan) for path in suspects)))
    if not found:
        return None
    moves = [f"{paths.shown(path, access.workspace)} ({_move(path, plan, run_id)})" for path in found]
    return f"the gate created a protected path: {text.listed(moves)}; naming a path under `write` frees it"


def _is_new(name: str, plan: Plan) -> bool:
    guards = plan.guards
    steps = [name, *paths.ancestors(name)]
    behind_old_link = any(step in guards.immovable and os.path.islink(step) for step in steps)
    return not (behind_old_link or paths.within_any(name, guards.protected + guards.hidden))


def _planted(path: str, plan: Plan) -> str | None:
    """The entry through which `path` now exists. A link on the way counts, and is never followed."""
    for step in [*reversed(paths.ancestors(path)), path]:
        if not plan.access.can_write(step):
            continue
        try:
            mode = os.lstat(step).st_mode
        except OSError:
            return None
        if step == path or stat.S_ISLNK(mode):
            return step
        if stat.S_ISDIR(mode) and not os.access(step, os.X_OK):
            _unlock(step)  # or a gate could hide its work until the operator mends the mode
    return None


def _unlock(folder: str) -> None:
    try:
        os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | 0o700)
    except OSError:
        pass  # not ours, so not the gate's either


def _move(path: str, plan: Plan, run_id: str) -> str:
    """Rename it where it lies, which is sure and at once; then take it out of the workspace, if that works."""
    import shutil

    aside = f"{path}.{run_id}.moved"
    if not os.access(os.path.dirname(path), os.W_OK):
        _unlock(os.path.dirname(path))
    try:
        os.rename(path, aside)
    except OSError as error:
        return f"it could NOT be moved, so remove it: {error.strerror}"
    try:
        name = paths.shown(path, plan.access.workspace).strip("/")
        folder = state.make(plan.policy.state, "quarantine", run_id, *name.split("/")[:-1])
        aside = shutil.move(aside, os.path.join(folder, os.path.basename(name)))
    except (OSError, RecursionError):
        pass
    return f"moved to {aside}"
