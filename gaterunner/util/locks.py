"""Locks that show a file or a folder to be in use. Linux drops such a lock when its holder dies."""

from __future__ import annotations

import fcntl


def take(fd: int) -> bool:
    """Take the only lock on an open file, unless another holds one. Raises OSError if its file system has no locks."""
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def release(fd: int) -> None:
    """Call this before closing. Closing alone would leave the lock held in a fork of the host program."""
    fcntl.flock(fd, fcntl.LOCK_UN)
