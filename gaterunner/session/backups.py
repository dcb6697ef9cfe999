"""Where the files that a fixer replaced are kept, for how long, and undoing a write-back that a crash cut short.

Each workspace has a folder in the state folder. It holds a backup for each run of a fixer, laid out as the workspace
is, and a journal while `kernel/writeback.py` is at work.
"""

from __future__ import annotations

import os
import time

from gaterunner.util import paths, state, text

DAYS = 7
_FOLDER = "backups"
_JOURNAL = "journal.json"  # as in kernel/writeback.py, which a call without a fixer does not import


def new_folder(state_folder: str, workspace: str, run_id: str) -> str:
    """Return the path for one run's backup. Raises OSError."""
    return os.path.join(state.make(state_folder, _FOLDER, paths.hashed(workspace)[:12]), run_id)


def recover(state_folder: str, workspace: str) -> list[str]:
    """Undo the write-back that a crash left unfinished in this workspace, if there is one. Returns hints."""
    records = os.path.join(state_folder, _FOLDER, paths.hashed(workspace)[:12])
    if not os.path.exists(journal := os.path.join(records, _JOURNAL)):
        return []
    from gaterunner.kernel import writeback

    cause = "gaterunner was killed while it copied a fixer's writes back"
    try:
        return [f"{cause}, so they have been undone; run the fixer again"] if writeback.undo(records) else []
    except (OSError, ValueError) as error:
        remedy = f"mend that, or restore the files from {records} yourself and delete {journal}"
        return [text.line(f"{cause}, and they could not be undone ({error}); {remedy}")]


def expired(state_folder: str) -> list[str]:
    """Return the backups, of any workspace, that are past their time. A journal holds those beside it."""
    found = []
    for records in paths.listing(os.path.join(state_folder, _FOLDER)):
        if not os.path.exists(os.path.join(records.path, _JOURNAL)):
            for backup in paths.listing(records.path):
                stamp = paths.stamp(backup.path)
                if stamp and stamp[2] / 1e9 < time.time() - DAYS * 86400:
                    found.append(backup.path)
    return found
