"""The latest receipts, kept in the state folder. Each also anchors the ledger, whose head it signed."""

from __future__ import annotations

import json
import os
from hashlib import sha256
from typing import Any

from gaterunner.session.core import Session
from gaterunner.util import paths, state

KEEP = 200  # bounds the time that `verify` takes to read them all


def keep(session: Session, envelope: dict[str, Any]) -> str:
    """Keep a receipt, and return its path. Keeping one twice makes one file. Raises OSError."""
    content = json.dumps(envelope).encode() + b"\n"
    path = os.path.join(state.make(session.policy.state, "receipts"), sha256(content).hexdigest()[:16] + ".json")
    state.write(path, content)
    others = [other for other in _kept(session.policy.state) if other != path]
    for old in others[KEEP - 1 :]:
        try:
            os.unlink(old)
        except OSError:
            pass  # another process is pruning too
    return path


def _kept(state_folder: str) -> list[str]:
    """Return the paths of the kept receipts, newest first."""
    entries = paths.listing(os.path.join(state_folder, "receipts"))
    stamps = {entry.path: paths.stamp(entry.path) for entry in entries if entry.name.endswith(".json")}
    return [path for _, path in sorted(((stamp[2], path) for path, stamp in stamps.items() if stamp), reverse=True)]


def anchors(state_folder: str) -> list[tuple[int, str, str]]:
    """Return each ledger head that this machine's key has signed, with the receipt's path. Raises BadKey."""
    kept = _kept(state_folder)
    if not kept:
        return []
    from . import envelope, keys, statement  # cryptography is slow to import

    key, found = keys.own_public(state_folder), []
    for path in kept:
        try:
            sealed = envelope.read(path)
            head = statement.parse(sealed.payload)["predicate"]["ledger"]
        except (OSError, envelope.Malformed):
            continue  # pruned just now, or of a later version
        if head and key and sealed.is_signed_by(key):
            found.append((head["seq"], head["hash"], path))
    return found
