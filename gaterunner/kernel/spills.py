"""Spills: the files, under the state folder, that hold every byte that a run printed."""

from __future__ import annotations

import fcntl
import os
import time

from gaterunner.kernel.launcher import folders
from gaterunner.util import paths, state

STREAMS = ("stdout", "stderr")
KEEP_S = 7 * 86400
KEEP_BYTES = 1 << 30
KEEP_RUNS = 2000  # bounds the time that pruning takes
_BEING_MADE_S = 60  # an empty spill this fresh may not have its lock yet


def create(state_folder: str, run_id: str, stream: str) -> tuple[str, int]:
    """The file is locked, and so safe from pruning, until the descriptor is closed or this process dies."""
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
    """A run's spill, if it printed on that stream and has not been pruned. An id is never taken as a path."""
    path = os.path.join(state_folder, "spills", run_id, stream)
    return path if run_id.replace("-", "").isalnum() and stream in STREAMS and os.path.isfile(path) else None


def prune(state_folder: str, current: str | None, *, keep_bytes: int = KEEP_BYTES) -> int:
    """Remove old spills, then the oldest until the rest are few and small enough. Returns the bytes freed.

    Those of `current`, and of the gates that are still running, stay, and count towards the total.
    """
    runs = []
    for run in paths.listing(os.path.join(state_folder, "spills")):
        try:
            files = [entry.stat() for entry in paths.listing(run.path)]
            written = max(file.st_mtime for file in files or [run.stat()])
        except OSError:
            continue  # another process is pruning too
        runs.append((written, sum(file.st_size for file in files), run.name))
    now, count = time.time(), len(runs)
    total = before = sum(size for _, size, _ in runs)
    for written, size, run_id in sorted(runs):
        if now - written <= KEEP_S and total <= keep_bytes and count <= KEEP_RUNS:
            break
        is_being_made = not size and now - written < _BEING_MADE_S
        if run_id != current and not is_being_made and not _is_being_written(state_folder, run_id):
            remove(state_folder, run_id)
            total, count = total - size, count - 1
    return before - total


def _is_being_written(state_folder: str, run_id: str) -> bool:
    for entry in paths.listing(os.path.join(state_folder, "spills", run_id)):
        try:
            with open(paths.open_regular(entry.path), "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            continue
    return False
