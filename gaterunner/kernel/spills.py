"""Spills: the files, under the state folder, that hold every byte that a run printed."""

from __future__ import annotations

import fcntl
import os

from gaterunner.kernel.launcher import folders
from gaterunner.util import state

STREAMS = ("stdout", "stderr")


def create(state_folder: str, run_id: str, stream: str) -> tuple[str, int]:
    """Make a spill. It is locked, and so safe from pruning, until the descriptor is closed or this process dies."""
    path = os.path.join(state.make(state_folder, "spills", run_id), stream)
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
    except OSError:
        pass  # a file system without locks
    return path, fd


def discard(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        pass


def remove(state_folder: str, run_id: str) -> None:
    try:
        folders.remove(os.path.join(state_folder, "spills", run_id))
    except OSError:
        pass  # another process is removing it too


def locate(state_folder: str, run_id: str, stream: str) -> str | None:
    """Return a run's spill, if it printed on that stream and has not been pruned. An id is never taken as a path."""
    path = os.path.join(state_folder, "spills", run_id, stream)
    return path if run_id.replace("-", "").isalnum() and stream in STREAMS and os.path.isfile(path) else None
