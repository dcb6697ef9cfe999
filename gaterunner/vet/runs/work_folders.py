"""The folder in which one `vet` keeps its trees. It lies in the state folder, which no gate can see."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from gaterunner.kernel import leftovers
from gaterunner.util import state


@contextmanager
def temporary(state_folder: str) -> Iterator[str]:
    """Make a folder, and remove it afterwards. If a kill prevents that, the next `vet` removes it."""
    prune(state_folder)
    folder = os.path.join(state.make(state_folder, "vet"), leftovers.PREFIX + os.urandom(8).hex())
    held = leftovers.make(folder)
    try:
        yield folder
    finally:
        leftovers.remove(folder)
        os.close(held)


def prune(state_folder: str) -> None:
    for folder in leftovers.find(os.path.join(state_folder, "vet")):
        leftovers.remove(folder)
