"""Removing old spills, so that the state folder stays small."""

from __future__ import annotations

import os
import time

from gaterunner.kernel import spills
from gaterunner.result import Result
from gaterunner.util import locks, paths

KEEP_S = 7 * 86400
KEEP_BYTES = 1 << 30
KEEP_RUNS = 2000  # bounds the time that pruning takes
_BEING_MADE_S = 60  # an empty spill this fresh may not have its lock yet
_SMALL_BYTES = 1 << 16


def after_a_run(state_folder: str, result: Result) -> None:
    """Prune if this run printed much. Small spills need only a rare look, so one such run in 64 takes it."""
    total = result.stdout.bytes + result.stderr.bytes
    is_large = result.stdout.truncated or result.stderr.truncated or total > _SMALL_BYTES
    if is_large or (total and int(result.run_id[-2:], 16) < 4):
        prune(state_folder, result.run_id)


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
            spills.remove(state_folder, run_id)
            total, count = total - size, count - 1
    return before - total


def _is_being_written(state_folder: str, run_id: str) -> bool:
    for entry in paths.listing(os.path.join(state_folder, "spills", run_id)):
        try:
            with open(paths.open_regular(entry.path), "rb") as file:
                if not locks.take(file.fileno()):
                    return True
        except OSError:
            continue
    return False
