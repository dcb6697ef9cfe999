"""Caches for the runs whose verdict someone will rely on, and clearing all caches.

A cache is code that a gate wrote, and so that the caller wrote. A receipt or `vet` must not use one that unapproved
code could write. Their runs start from a snapshot that was made on the approved tree, and what they write is dropped::

    with caches.isolated(policy, key) as scope:
        session.run(request, staging=Staging(caches=scope))
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from gaterunner.copies import slots
from gaterunner.copies.slots import Scope
from gaterunner.kernel import STORE
from gaterunner.policy.model import Policy
from gaterunner.util import paths

__all__ = ["Scope", "isolated", "prune"]


@contextlib.contextmanager
def isolated(policy: Policy, key: str | None) -> Iterator[Scope]:
    """Give caches and outputs that start from the snapshot named `key`, or empty if there is none."""
    with contextlib.closing(Scope(policy, key)) as scope:
        yield scope


def prune(state: str) -> int:
    """Remove every copy, cache, output and snapshot that no run is using. Returns the bytes freed."""
    return sum(slots.clear(entry.path) for entry in paths.listing(os.path.join(state, STORE)))
