"""Look things up in the files that a gate ran on. Reports leave much out, such as which file holds a test.

A report can name any path, and the caller writes the files. So every look-up goes down from the workspace through
folder listings, which follows no link and cannot leave it, and the work on one report is bounded.
"""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import unquote

from gaterunner.util import paths, work

from .model import Unreadable
from .script import Script

_INSTALLED = frozenset({"node_modules", "site-packages", "dist-packages", ".venv"})
_UNSEARCHED = _INSTALLED | {"__pycache__", "target", "vendor"}
_MOST_ENTRIES = 100_000  # a search of the whole workspace stops after this many
_MOST_CPU_S = 15  # for one report
_MOST_FILE_BYTES = 2 << 20
_MOST_READ_BYTES = 64 << 20


class Project:
    """The workspace, as readers see it. Paths here are relative to it, and "" is its top.

    `root` is where the files are now. `seen_at` are the places at which the gate may have seen them.
    `start` is the folder in which the gate's script started.
    """

    def __init__(self, root: str, seen_at: Sequence[str], script: Script, start: str = "") -> None:
        self.script = script
        self.folder = join(start, script.folder)  # where the runner started
        self._root = root
        self._seen_at = sorted(seen_at, key=len, reverse=True)
        self._listings: dict[str, dict[str, bool]] = {}
        self._texts: dict[str, str] = {}
        self._lines: dict[str, list[str]] = {}
        self._bytes_left = _MOST_READ_BYTES
        self._cpu_deadline = time.thread_time() + _MOST_CPU_S

    def checkpoint(self) -> None:
        """Raise if the call is cancelled, or the report takes too long. Readers call this for each test."""
        work.check()
        if time.thread_time() > self._cpu_deadline:
            raise Unreadable(f"reading it takes more than {_MOST_CPU_S} s")

    def listing(self, folder: str) -> dict[str, bool]:
        """Return the names in a folder, each with whether it is a folder too. A link is not one."""
        self.checkpoint()
        entries = self._list("")
        reached = ""
        for name in folder.split("/") if folder else ():
            if not entries.get(name):
                return {}
            reached = f"{reached}/{name}" if reached else name
            entries = self._list(reached)
        return entries

    def _list(self, folder: str) -> dict[str, bool]:
        if folder not in self._listings:
            self.checkpoint()
            entries = paths.listing(os.path.join(self._root, folder))
            self._listings[folder] = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        return self._listings[folder]

    def has_file(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return self.listing(folder).get(name) is False

    def read(self, path: str) -> str:
        """Return a source file's text, or "" if it cannot be read."""
        if not self.has_file(path):
            return ""
        if path not in self._texts:
            try:
                with open(paths.open_regular(os.path.join(self._root, path), os.O_NOFOLLOW), "rb") as file:
                    data = file.read(min(_MOST_FILE_BYTES, self._bytes_left))
            except OSError:
                data = b""
            self._bytes_left -= len(data)
            self._texts[path] = data.decode("utf-8-sig", errors="replace")
        return self._texts[path]

    def lines(self, path: str) -> list[str]:
        if path not in self._lines:
            self._lines[path] = self.read(path).split("\n")
        return self._lines[path]

    def line(self, path: str, number: int) -> str:
        """Return a file's line by its number, counted from 1, or "" if it has no such line."""
        return "".join(self.lines(path)[number - 1 : number])

    @cached_property
    def files(self) -> list[str]:
        """The project's own files, shallowest first: none that is hidden, installed or built."""
        found: list[str] = []
        ahead, entries_left = deque([""]), _MOST_ENTRIES
        while ahead and entries_left > 0:
            folder = ahead.popleft()
            entries = self._list(folder)
            entries_left -= len(entries)
            if folder and ("pyvenv.cfg" in entries or "CACHEDIR.TAG" in entries):
                continue
            for name, is_folder in sorted(entries.items()):
                if not is_folder:
                    found.append(os.path.join(folder, name))
                elif name not in _UNSEARCHED and not name.startswith("."):
                    ahead.append(os.path.join(folder, name))
        return found

    @cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for path in self.files:
            by_name.setdefault(os.path.basename(path), []).append(path)
        return by_name

    def ending_in(self, tail: str) -> list[str]:
        """Return the files whose path ends in these folder and file names."""
        self.checkpoint()
        return [path for path in self._files_by_name.get(os.path.basename(tail), ()) if f"/{path}".endswith(f"/{tail}")]

    def locate(self, printed: str, folder: str | None = None) -> str | None:
        """Return the project's file that a runner means by this path. A relative one is tried from `folder` first."""
        if printed.startswith("file://"):
            printed = unquote(printed.removeprefix("file://")).partition("?")[0]
        if printed.startswith("/"):
            root = next((root for root in self._seen_at if printed.startswith(root + "/")), None)
            if root is None:
                return None
            path = join("", printed[len(root) + 1 :])
            return path if _is_own(path) else None  # it may be a file that the gate made
        for base in (folder, self.folder, ""):
            if base is not None and _is_own(path := join(base, printed)) and self.has_file(path):
                return path
        return None

    def portable(self, words: str) -> str:
        """Remove the workspace's own path from a text, since it differs from one copy to the next."""
        self.checkpoint()
        for root in self._seen_at:
            words = words.replace(root + "/", "")
        return words


def _is_own(path: str) -> bool:
    names = path.split("/")
    return names[0] not in ("", "..") and _INSTALLED.isdisjoint(names)


def join(folder: str, path: str) -> str:
    joined = os.path.normpath(os.path.join(folder, path))
    return "" if joined == "." else joined
