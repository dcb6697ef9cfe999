"""Removing the runs' folders that a kill left behind.

A run's monitor removes its folder, however gaterunner ends. The folder stays only if gaterunner is killed before the
monitor has started, or together with it, as when a container is stopped. So its maker holds a lock on it, which Linux
drops when the maker dies, and a later run removes each folder that nobody holds.

The sticky bit marks a folder as one that was locked. It is set after the lock is taken, so a folder that is still
being made is safe.
"""

from __future__ import annotations

import fcntl
import os
import stat

from gaterunner.util import locks, paths

from .launcher import folders

PREFIX = "gate-"
_MARKED = stat.S_IFDIR | stat.S_ISVTX | 0o700
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_searched: set[str] = set()  # a temporary folder can be large, so each process lists it once


def make(folder: str) -> int:
    """Make a run's folder, whose name starts with PREFIX. It is in use until the returned descriptor is closed."""
    base = os.path.dirname(folder)
    if base not in _searched:
        _searched.add(base)
        for leftover in find(base):
            remove(leftover)
    os.mkdir(folder, 0o700)
    fd = os.open(folder, _OPEN_FOLDER)
    try:
        fcntl.flock(fd, fcntl.LOCK_SH)
        os.fchmod(fd, stat.S_IMODE(_MARKED))
    except OSError:
        pass  # on a file system without locks it stays unmarked, and so is never taken for a leftover
    return fd


def find(base: str) -> list[str]:
    """Return the folders in `base` that this user's runs have left, and that no process is using."""
    return [entry.path for entry in paths.listing(base) if entry.name.startswith(PREFIX) and _is_left(entry.path)]


def remove(folder: str) -> None:
    try:
        folders.remove(folder)
    except OSError:
        pass  # another process is removing it too


def _is_left(folder: str) -> bool:
    try:
        fd = os.open(folder, _OPEN_FOLDER)
    except OSError:
        return False
    try:
        found = os.fstat(fd)
        return (found.st_uid, found.st_mode) == (os.geteuid(), _MARKED) and locks.take(fd)
    except OSError:
        return False
    finally:
        os.close(fd)
