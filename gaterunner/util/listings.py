"""Listing folders for a search, and remembering a large tree's listings from one call to the next.

A folder's stamp changes whenever an entry is added, removed or renamed, and no program can set it back. So a search
that is made on every call need read again only the folders whose stamps have changed.
"""

from __future__ import annotations

import marshal
import os
import time
from collections.abc import Callable

from . import paths, state

Listing = tuple[list[str], list[str], list[str]]  # the names of a folder's subfolders, its links, and its other files

LARGE = 10_000  # entries. Fewer are quick to list again
_FOLDER = "listings"
_MOST_KEPT = 16


def read(folder: str) -> Listing:
    """List a folder. Raises OSError."""
    folders, links, files = [], [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif entry.is_symlink():
                links.append(entry.name)
            else:
                files.append(entry.name)
    return folders, links, files


class Remembered:
    """The listings for one search. `key` must say all that decides which files it wants."""

    def __init__(self, state_folder: str, key: str) -> None:
        self._state = state_folder
        self._file = os.path.join(state_folder, _FOLDER, paths.hashed(key))
        self._unchanged: dict[str, tuple[paths.Stamp, Listing]] = {}
        self._fresh: dict[str, tuple[paths.Stamp, Listing]] = {}
        try:
            with open(self._file, "rb") as file:
                self._stored: dict[str, tuple[paths.Stamp, Listing]] = marshal.loads(file.read())
        except (OSError, ValueError, EOFError, TypeError):
            self._stored = {}

    def read(self, folder: str) -> Listing:
        """List a folder, perhaps without the files that the search does not want. Raises OSError."""
        stamp, known = paths.stamp_of(os.stat(folder)), self._stored.get(folder)
        if known and known[0] == stamp:
            self._unchanged[folder] = known
            return known[1]
        is_settled = paths.settled([stamp], time.time_ns())
        listing = read(folder)
        if is_settled:
            self._fresh[folder] = stamp, listing
        return listing

    def save(self, wanted: Callable[[list[str]], list[str]]) -> None:
        """Store the listings. `wanted` picks from a folder's files those that are worth remembering."""
        count = sum(len(names) for _, listing in self._fresh.values() for names in listing)
        if not self._fresh or not (self._unchanged or count >= LARGE):
            return
        kept = dict(self._unchanged)
        for folder, (stamp, (folders, links, files)) in self._fresh.items():
            kept[folder] = stamp, (folders, links, wanted(files))
        try:
            others = paths.listing(state.make(self._state, _FOLDER))
            for entry in sorted(others, key=lambda entry: -entry.stat().st_mtime_ns)[_MOST_KEPT - 1 :]:
                os.unlink(entry.path)
            state.write(self._file, marshal.dumps(kept), durable=False)
        except OSError:
            pass  # then the next call lists them again
