"""`gaterunner prune`."""

from __future__ import annotations

import os
from collections.abc import Iterable

from gaterunner.cli import OK, options
from gaterunner.kernel import leftovers, nofollow
from gaterunner.session import backups, caches
from gaterunner.session.output import pruning
from gaterunner.trees import approved_store, pinning, stored_secrets
from gaterunner.util import paths, state, text
from gaterunner.vet.runs import work_folders

_LABELS = {
    "spills": "the output of past runs",
    "run_folders": "folders left by killed runs",
    "caches": "caches, outputs and copies",
    "approved": "approved trees that no pin uses",
    "backups": "what fixers replaced, over a week ago",
    "quarantine": "the quarantine",
}


def main(words: list[str]) -> int:
    parser = options.parser("prune")
    parser.epilog = "It covers every workspace. The ledger, pins, keys, receipts and whatever is in use stay."
    parser.add_argument(
        "--quarantine", action="store_true", help="also delete the protected paths that were moved out of workspaces"
    )
    chosen = parser.parse_args(words)
    folder = state.locate()
    quarantined = [entry.path for entry in paths.listing(os.path.join(folder, "quarantine"))]
    work_folders.prune(folder)
    stored_secrets.remove(folder, pinning.every(folder))
    freed = {
        "spills": pruning.prune(folder, None, keep_bytes=0),
        "run_folders": _remove(left for base in _temporary_folders() for left in leftovers.find(base)),
        "caches": caches.prune(folder),
        "approved": approved_store.prune(folder),
        "backups": _remove(backups.expired(folder)),
        "quarantine": _remove(quarantined) if chosen.quarantine else 0,
    }
    kept = sum(map(_size, quarantined))
    if chosen.json:
        options.print_json({"ok": True, "freed_bytes": sum(freed.values()), "freed": freed, "quarantine_bytes": kept})
        return OK
    rows = [[text.size(size), _LABELS[kind]] for kind, size in freed.items() if size]
    print(f"freed {text.size(sum(freed.values()))}", *(f"  {row}" for row in text.columns(rows)), sep="\n")
    if quarantined and not chosen.quarantine:
        where = text.line(os.path.join(folder, "quarantine"))
        print(f"kept {text.size(kept)} in {where}; --quarantine deletes that too")
    return OK


def _temporary_folders() -> set[str]:
    bases = [os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm"]
    return {os.path.realpath(base) for base in bases if os.path.isabs(base)}


def _remove(folders: Iterable[str]) -> int:
    freed = 0
    for folder in folders:
        before = _size(folder, may_unlock=True)
        leftovers.remove(folder)
        freed += before - _size(folder)
    return freed


def _size(folder: str, may_unlock: bool = False) -> int:
    return sum(found.st_blocks * 512 for found in nofollow.entries(folder, None, lambda: may_unlock) if found)
