"""Measuring a folder that a gate writes to, while it writes.

The gate chooses the tree's shape, so the walk goes by descriptor and climbs back by "..": no path grows too long, no
recursion too deep, and only two descriptors are open at any depth. It is a generator, so that a large tree can be
measured over several samples.
"""

from __future__ import annotations

import os
import stat
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    Entries = Generator[os.stat_result | None, None, None]

ENTRY_BYTES = 1024  # the least that an entry counts as: about what Linux keeps in memory for an empty file
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW


class Usage:
    """How much has been written below one folder. `skip` names an entry of that folder to leave out.

    With `since_ns`, entries that have not changed since then are free: they are a copy that the gate started from.
    """

    def __init__(self, folder: str, *, since_ns: int = 0, skip: str | None = None) -> None:
        self.folder = folder
        self._since_ns = since_ns
        self._skip = skip
        self._walk: Entries | None = None
        self._linked: set[int] = set()
        self._last_total = 0
        self._so_far = 0
        self._may_unlock = False

    def measure(self, seconds: float, *, may_unlock: bool) -> int:
        """Walk on for at most so long. Returns the last whole walk's total, or this walk's if that is more."""
        self._may_unlock = may_unlock
        if self._walk is None:
            self._walk = entries(self.folder, self._skip, lambda: self._may_unlock)
            self._so_far, self._linked = 0, set()
        deadline = time.thread_time() + seconds
        for count, found in enumerate(self._walk):
            self._so_far += self._size(found) if found else ENTRY_BYTES
            if count % 256 == 255 and time.thread_time() > deadline:
                return max(self._last_total, self._so_far)
        self._walk, self._last_total = None, self._so_far
        return self._last_total

    def _size(self, found: os.stat_result) -> int:
        if found.st_ctime_ns < self._since_ns:
            return 0
        if found.st_nlink > 1 and not stat.S_ISDIR(found.st_mode):
            if found.st_ino in self._linked:
                return ENTRY_BYTES
            self._linked.add(found.st_ino)
        return max(found.st_blocks * 512, ENTRY_BYTES)

    def reset(self) -> None:
        """Give up the walk under way, and forget the last one."""
        if self._walk:
            self._walk.close()
        self._walk, self._last_total = None, 0


def entries(root: str, skip: str | None = None, may_unlock: Callable[[], bool] = lambda: False) -> Entries:
    """Every entry below `root`, through no link. None stands for the content of a folder that cannot be entered.

    If `may_unlock` says so, a closed folder is opened for as long as the walk is in it.
    """
    try:
        top = os.open(root, os.O_RDONLY | _FOLDER)
    except OSError:
        return
    try:
        for name in (yield from _list(top, skip)):
            yield from _descend(top, name, may_unlock)
    finally:
        os.close(top)


def _descend(top: int, first: str, may_unlock: Callable[[], bool]) -> Entries:
    here = os.dup(top)
    # For each folder from `top` down to `here`: how it was found, and the folders in it that are still to walk.
    trail = [(os.fstat(top), [first])]
    try:
        while trail[-1][1] or len(trail) > 1:
            if trail[-1][1]:
                try:
                    below, found = _enter(here, trail[-1][1].pop(), may_unlock())
                except OSError:
                    yield None
                    continue
                here, above = below, here
                os.close(above)
                trail.append((found, (yield from _list(here, None))))
            else:
                here, below = os.open("..", os.O_RDONLY | _FOLDER, dir_fd=here), here
                _leave(below, trail.pop()[0])
                if not os.path.samestat(os.fstat(here), trail[-1][0]):
                    return  # the folder was moved meanwhile; the next walk finds it in its new place
    except OSError:
        return  # or it was removed, or closed
    finally:
        os.close(here)


def _is_closed(found: os.stat_result) -> bool:
    return found.st_mode & 0o500 != 0o500


def _enter(parent: int, name: str, may_unlock: bool) -> tuple[int, os.stat_result]:
    handle = os.open(name, os.O_PATH | _FOLDER, dir_fd=parent)
    try:
        found = os.fstat(handle)
        if _is_closed(found):
            if not may_unlock:
                raise PermissionError(name)
            os.chmod(f"/proc/self/fd/{handle}", stat.S_IMODE(found.st_mode) | 0o500)
        return os.open(".", os.O_RDONLY | _FOLDER, dir_fd=handle), found
    finally:
        os.close(handle)


def _leave(folder: int, found: os.stat_result) -> None:
    try:
        if _is_closed(found):
            os.fchmod(folder, stat.S_IMODE(found.st_mode))
    finally:
        os.close(folder)


def _list(folder: int, skip: str | None) -> Generator[os.stat_result, None, list[str]]:
    """Yields each entry of one folder, and returns the names of those that are folders."""
    folders = []
    with os.scandir(folder) as listing:
        for entry in listing:
            try:
                found = entry.stat(follow_symlinks=False)
            except OSError:
                continue  # just removed
            if entry.name != skip:
                yield found
                if stat.S_ISDIR(found.st_mode):
                    folders.append(entry.name)
    return folders


def read(path: str) -> bytes:
    """A file in /proc, or nothing if its process has just ended."""
    try:
        with open(path, "rb", 0) as file:
            return file.readall()
    except OSError:
        return b""
