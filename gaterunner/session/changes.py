"""The list of a scratch gate's changes in its result. The gate chose the paths, so the list is bounded."""

from __future__ import annotations

import json

from gaterunner.kernel import Scratch
from gaterunner.result import Change, Result

MAX_CHANGES = 200  # enough to see what a gate does; the rest are counted


def attach(scratch: Scratch, result: Result) -> Result:
    """Return the result with the first changes, and with how many more there are."""
    found = scratch.all_changes()
    changes = [Change(path, kind) for path, kind in found[:MAX_CHANGES]]
    return result._replace(changes=changes, changes_omitted=len(found) - len(changes))


def fit(result: Result, most_bytes: int) -> Result:
    """Leave out the changes that do not fit in so many bytes of JSON. Do this last, since a mask lengthens a path."""
    changes, kept = result.changes or [], []
    for change in changes:
        size = len(json.dumps(vars(change))) + len(", ")
        if size <= most_bytes:
            kept.append(change)
            most_bytes -= size
    return result._replace(changes=kept, changes_omitted=result.changes_omitted + len(changes) - len(kept))
