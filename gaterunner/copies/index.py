"""What a mirror knows of each folder, and how that is stored.

A run reads the summaries of all folders, which are one file. It reads the details only of those that have changed, so
each folder's are a file of their own.
"""

from __future__ import annotations

import marshal
import os
from typing import Any, TypedDict

from gaterunner.kernel import nofollow
from gaterunner.util import paths, state

Version = tuple[bytes, int, int]  # a file's digest, its size, and the time that it was given
LINK = -1  # in place of a size. A link's text stands for its digest


Sum = tuple[bytes, int]  # the names of a folder's files with "/" between them, and the sum of their change times


class Summary(TypedDict):
    source: int | None  # the stamp of the source's folder, or None if both folders must be listed
    copy: int  # the stamp of the copy's
    source_files: Sum
    copy_files: Sum
    subfolders: list[str]
    left_out: set[str]
    mode: int  # the copy's folder's
    bytes: int  # the room that its files take


class Details(TypedDict):
    sources: dict[str, int]  # the stamps of its entries
    copies: dict[str, int]
    versions: bytes  # those of its files and links, marshalled, if the update had `times`
    # Names that were written so shortly before they were copied that a second write might have left the stamp.
    unsettled: set[str]


_FORMAT = 2


class Index:
    """Keeps the index in `folder`. What cannot be read is taken to be unknown, and is then copied again."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.summaries: dict[str, Summary] = {}  # by path from the root
        self.is_surveyed = False
        self._has_news = False
        stored = self._read("summaries")
        if stored and stored[0] == _FORMAT:
            _, self.is_surveyed, self.summaries = stored
        self._saved_as_surveyed = self.is_surveyed

    def _read(self, name: str) -> Any:
        try:
            with open(f"{self._folder}/{name}", "rb") as file:
                return marshal.loads(file.read())
        except (OSError, ValueError, EOFError, TypeError):
            return None

    def details(self, path: str) -> Details:
        known: Details | None = self._read(paths.hashed(path)) if path in self.summaries else None
        return known or {"sources": {}, "copies": {}, "versions": marshal.dumps({}), "unsettled": set()}

    def put(self, path: str, summary: Summary, details: Details) -> None:
        if not (self.summaries or self._has_news):
            nofollow.remove(self._folder)  # whatever lies there is not believed
            os.mkdir(self._folder, 0o700)
        self._has_news = True
        with open(f"{self._folder}/{paths.hashed(path)}", "wb") as file:
            file.write(marshal.dumps(dict(details)))
        self.summaries[path] = summary

    def doubt(self, path: str) -> None:
        """Have this folder listed, until an update has put it right."""
        if path in self.summaries:
            self.summaries[path]["source"], self._has_news = None, True

    def keep_only(self, visited: list[str]) -> None:
        """Forget every folder that was not visited."""
        for path in self.summaries.keys() - visited:
            nofollow.remove(f"{self._folder}/{paths.hashed(path)}")
        self.summaries = {path: self.summaries[path] for path in visited}

    def save(self) -> None:
        if self._has_news or self.is_surveyed != self._saved_as_surveyed:
            stored: Any = _FORMAT, self.is_surveyed, self.summaries
            state.write(self._folder + "/summaries", marshal.dumps(stored), durable=False)
