"""Spills: the files, under the state folder, that hold every byte that a run printed."""

from __future__ import annotations

import os
import time

from gaterunner.kernel.launcher import folders
from gaterunner.util import paths, state

STREAMS = ("stdout", "stderr")
KEEP_S = 7 * 86400
KEEP_BYTES = 1 << 30
KEEP_RUNS = 2000  # bounds the time that pruning takes
_RECENT_S = 60  # a spill this fresh may be a running gate's, or about to be read


def create(state_folder: str, run_id: str, stream: str) -> tuple[str, int]:
    path = os.path.join(state.make(state_folder, "spills", run_id), stream)
    return path, os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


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


def prune(state_folder: str, current: str) -> None:
    """Remove old spills, then the oldest until the rest are few and small enough."""
    runs = []
    for run in paths.listing(os.path.join(state_folder, "spills")):
        try:
            files = [entry.stat() for entry in paths.listing(run.path)] or [run.stat()]
        except OSError:
            continue  # another process is pruning too
        runs.append((max(file.st_mtime for file in files), sum(file.st_size for file in files), run))
    now, kept_bytes = time.time(), 0
    for count, (written, size, run) in enumerate(sorted(runs, key=lambda run: -run[0])):
        kept_bytes += size
        too_much = kept_bytes > (KEEP_BYTES * 2 if now - written < _RECENT_S else KEEP_BYTES)
        if run.name != current and (now - written > KEEP_S or too_much or count >= KEEP_RUNS):
            remove(state_folder, run.name)
