"""The sweep: moving aside each protected path that appeared while a gate ran.

A protected path that exists is mounted read-only. One that is absent, such as an `.envrc` that the operator's shell
would run, cannot be: a mount needs something to cover, and a placeholder would show in the real workspace. So we
note which are absent as the gate starts, and look again once all of its processes are gone.

Three things follow from looking afterwards.

- We cannot tell who made a path: the operator may have saved it just then. So nothing is deleted. It goes to the
  quarantine, in the state folder, and the message gives the command that puts it back.
- The gate has had its turn, and may have set traps: links, closed folders, or a tree too deep to search. So each
  path is handled by itself, the named ones before those that a glob must find, and whatever could not be checked
  is reported as such.
- Nothing may cut the sweep short, so after an interrupt it starts again. Only SIGKILL stops it, and then the next
  run in that workspace names what has appeared.
"""

from __future__ import annotations

import fcntl
import os
import stat
from binascii import crc32

from gaterunner.policy.access import protected_names
from gaterunner.policy.plan import Plan
from gaterunner.util import locks, paths, state, text, work

from .moving import describe, move_aside

_MOST_INTERRUPTS = 10
_UNSWEPT = "unswept"  # in the shared file, from a run's start until the last of the overlapping runs has swept


class AbsentPathWatch:
    """Watches the protected paths that are absent as a run starts, or were as an overlapping run started.

    Otherwise one gate could plant a path, and a second, which finds it there, keep it. Runs that overlap
    share a file of such paths, each holding a shared lock on it, and a run that finds itself alone empties it.
    """

    def __init__(self, plan: Plan, run_id: str) -> None:
        self.hints: list[str] = []
        self._plan = plan
        self._run_id = run_id
        self._absent = set(plan.guards.absent)
        self._fd: int | None = None
        self._moves: dict[str, str | OSError] = {}  # where each path went, or why it could not
        self._unchecked: dict[str, str] = {}  # what could not be looked at, and why
        try:
            self._absent |= self._join().intersection(plan.guards.protected)
        except OSError:
            pass  # without a state folder, a run knows only what it saw itself

    def _join(self) -> set[str]:
        """Add our absent paths to the shared file, and return those of the runs under way."""
        policy = self._plan.policy
        path = os.path.join(state.make(policy.state, "writers"), f"{crc32(os.fsencode(policy.workspace)):08x}")
        self._fd = fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        if locks.take(fd):
            self._note_killed_run(_entries(fd))
            os.ftruncate(fd, 0)
        fcntl.flock(fd, fcntl.LOCK_SH)
        theirs = _entries(fd)
        os.write(fd, os.fsencode("".join(entry + "\0" for entry in {_UNSWEPT, *self._absent} - theirs)))
        return theirs

    def _note_killed_run(self, left: set[str]) -> None:
        """Name the paths that appeared after a killed run started. Days may have passed, so they are not moved."""
        if _UNSWEPT in left and (appeared := sorted(left.intersection(self._plan.guards.protected))):
            names = text.listed([paths.shown(path, self._plan.access.workspace) for path in appeared])
            self.hints.append(
                f"an earlier run was killed before its sweep, and a protected path has appeared since it started: "
                f"{names}; check that it is yours"
            )

    def sweep(self) -> None:
        """After the run, move aside those that have appeared. An interrupt is raised once that is done."""
        interrupts: list[BaseException] = []
        while len(interrupts) < _MOST_INTERRUPTS:
            try:
                with work.cancellable(lambda: None):  # whoever called us may have been cancelled
                    self._sweep()
                self._leave()
                break
            except BaseException as interrupt:
                interrupts.append(interrupt)
        if interrupts:
            raise interrupts[0]

    def message(self) -> str | None:
        """What the sweep found, or could not check. None if all is well."""
        if not (self._moves or self._unchecked):
            return None
        return describe(self._moves, self._unchecked, self._plan.access.workspace)

    def _sweep(self) -> None:
        plan = self._plan
        self._remove_each(self._absent)
        if plan.policy.judges or plan.policy.protect:  # globs can have new matches
            try:
                matches = _new_matches(plan)
            except Exception as error:
                self._unchecked["the globs of `judges` and `protect`"] = _why(error)
            else:
                self._remove_each(matches)

    def _remove_each(self, suspects: set[str]) -> None:
        for suspect in sorted(suspects):  # a folder comes before what lies in it, and takes that along
            try:
                if planted := _planted(suspect, self._plan):
                    self._moves[planted] = move_aside(planted, self._plan, self._run_id)
            except Exception as error:
                self._unchecked[suspect] = _why(error)

    def _leave(self) -> None:
        fd, self._fd = self._fd, None
        if fd is None:
            return
        try:
            if locks.take(fd):
                os.ftruncate(fd, 0)
            locks.release(fd)
        except OSError:
            pass  # at worst, the next run takes this one for killed
        finally:
            os.close(fd)


def _entries(fd: int) -> set[str]:
    return set(os.fsdecode(os.pread(fd, os.fstat(fd).st_size, 0)).split("\0"))


def _why(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _new_matches(plan: Plan) -> set[str]:
    guards = plan.guards
    known = {*guards.protected, *guards.hidden, *guards.immovable}
    names = [name for name in protected_names(plan.policy, plan.call) if plan.access.can_write(name)]
    return {name for name in names if name not in known and _is_new(name, plan)}


def _is_new(name: str, plan: Plan) -> bool:
    guards = plan.guards
    steps = [name, *paths.ancestors(name)]
    behind_old_link = any(step in guards.immovable and os.path.islink(step) for step in steps)
    return not (behind_old_link or paths.within_any(name, guards.protected + guards.hidden))


def _planted(path: str, plan: Plan) -> str | None:
    """The entry through which `path` now exists. A link on the way counts, and is never followed.

    Raises OSError if there is no telling.
    """
    for step in [*reversed(paths.ancestors(path)), path]:
        if not plan.access.can_write(step):
            continue
        try:
            mode = os.lstat(step).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if step == path or stat.S_ISLNK(mode):
            return step
        if stat.S_ISDIR(mode) and not os.access(step, os.X_OK):
            try:
                os.chmod(step, stat.S_IMODE(mode) | 0o700)  # or a gate could hide its work behind the mode
            except PermissionError:
                return None  # not ours, so the gate could not enter it either
    return None
