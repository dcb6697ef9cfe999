"""Measuring a folder that a gate writes to, while it writes.

The walk can be paused, so that a large tree is measured over several samples.
"""

from __future__ import annotations

import os
import stat
import time

from gaterunner.kernel import nofollow

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

ENTRY_BYTES = 1024  # the least that an entry counts as: about what Linux keeps in memory for an empty file


class Usage:
    """Measures how much has been written below one folder. `skip` names an entry of that folder to leave out.

    With `since_ns`, entries that have not changed since then are free: they are a copy that the gate started from.
    """

    def __init__(self, folder: str, *, since_ns: int = 0, skip: str | None = None) -> None:
        self.folder = folder
        self._since_ns = since_ns
        self._skip = skip
        self._walk: Generator[os.stat_result | None, None, None] | None = None
        self._linked: set[int] = set()
        self._last_total = 0
        self._so_far = 0
        self._may_unlock = False

    def measure(self, seconds: float, *, may_unlock: bool) -> int:
        """Walk on for at most so long. Returns the last whole walk's total, or this walk's if that is more."""
        self._may_unlock = may_unlock
        if self._walk is None:
            self._walk = nofollow.entries(self.folder, self._skip, lambda: self._may_unlock)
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


def read(path: str) -> bytes:
    """Read a file in /proc. Return nothing if its process has just ended."""
    try:
        with open(path, "rb", 0) as file:
            return file.readall()
    except OSError:
        return b""
