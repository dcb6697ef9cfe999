"""The folder in which one `vet` keeps its trees. It lies in the state folder, which no gate can see."""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gaterunner.kernel.launcher.folders import remove
from gaterunner.util import paths, state


@contextmanager
def temporary(state_folder: str) -> Iterator[str]:
    """It is locked while in use, so that one left by a kill can be told, and removed by the next `vet`."""
    parent = state.make(state_folder, "vet")
    with _locked(parent, fcntl.LOCK_EX):  # or another process could take a new folder, not yet locked, for a leftover
        _remove_leftovers(parent)
        folder = tempfile.mkdtemp(dir=parent)
        held = os.open(folder, os.O_RDONLY)
        fcntl.flock(held, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        with suppress(OSError):
            remove(folder)
        os.close(held)


def prune(state_folder: str) -> None:
    parent = os.path.join(state_folder, "vet")
    with suppress(FileNotFoundError), _locked(parent, fcntl.LOCK_EX):
        _remove_leftovers(parent)


def _remove_leftovers(parent: str) -> None:
    for entry in paths.listing(parent):
        with suppress(OSError), _locked(entry.path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            remove(entry.path)


@contextmanager
def _locked(folder: str, how: int) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, how)
        yield
    finally:
        os.close(fd)
