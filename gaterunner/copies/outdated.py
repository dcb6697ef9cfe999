"""Removing from a slot's caches and outputs what a tool would wrongly take to be up to date.

A cache may make a run quicker, and never different. policy/caches.toml says what each known tool notices by itself.
An output, and whatever a script keeps in the cache by itself, is taken to notice no more than `make` does.
"""

from __future__ import annotations

import os
import stat
from typing import Any

from gaterunner.kernel import nofollow
from gaterunner.util import paths, tables

Toolchain = dict[str, tuple[int, int]]  # each program's size and time

CACHE, OUTPUT = "cache-", "output-"  # how the names in a slot's kept/ start
SECOND = 10**9
_MAX_PROGRAMS = 5000


class Outdated:
    """Gathers the changes to the tree at `root` that a tool might miss. `apply` then acts on them."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._gone: list[str] = []
        self._is_unfounded = False  # what was built may come from a file that is gone, or from other rules
        self._is_disguised = False  # a file has changed, and its size and time do not show it
        self._oldest_ns: int | None = None  # the earliest time of a changed file that may be older than the cache

    def note_gone(self, path: str) -> None:
        if is_source(path):
            self._gone.append(path)

    def note_changed(self, path: str, *, is_link: bool) -> None:
        """A link can lead to a file of any size and age. And `make` does not notice that its own rules changed."""
        if not is_source(path):
            return
        if is_link:
            self.note_time(0, looks_same=True)
        if is_link or path.endswith(tuple(tables.load("caches")["sources"]["rules"])):
            self._is_unfounded = True

    def note_time(self, time_ns: int, *, looks_same: bool) -> None:
        """Note a changed file whose time we cannot choose."""
        self._oldest_ns = time_ns if self._oldest_ns is None else min(self._oldest_ns, time_ns)
        self._is_disguised |= looks_same

    def apply(self, kept: str) -> None:
        """Mend the caches and outputs in this folder."""
        for path in self._gone:
            self._is_unfounded = True
            if os.path.exists(os.path.join(self._root, path)):  # it now lies behind a link
                self.note_changed(path, is_link=True)
        if not self._is_unfounded and self._oldest_ns is None:
            return
        for entry in paths.listing(kept):
            if entry.name.startswith(OUTPUT):
                self._mend(entry.path, None)
                continue
            os.chmod(entry.path, 0o700)
            for name in os.listdir(entry.path):
                self._mend(f"{entry.path}/{name}", _tools().get(name))

    def _mend(self, path: str, tool: dict[str, Any] | None) -> None:
        if tool is None and self._is_unfounded:
            nofollow.remove(path)
        elif tool and tool.get("by_content"):
            pass
        elif tool and tool.get("any_time"):
            if self._is_disguised:
                nofollow.remove(path)
        elif self._oldest_ns is not None and self._oldest_ns > SECOND:
            _age(path, self._oldest_ns - SECOND)
        elif self._oldest_ns is not None:
            nofollow.remove(path)  # nothing can be made older than that


def is_source(path: str) -> bool:
    """Whether anything could have been built from this path. Git and editors make and remove files all the time."""
    table = tables.load("caches")["sources"]
    names = path.split("/")
    is_temporary = names[-1].startswith(tuple(table["never_starts"])) or path.endswith(tuple(table["never_ends"]))
    return not (is_temporary or any(name in table["never_in"] for name in names))


def goes_by_age(kept: str) -> bool:
    """Whether this folder holds anything that is rebuilt only if a source is newer than it."""
    for entry in paths.listing(kept):
        if entry.name.startswith(OUTPUT):
            return True
        tools = (_tools().get(each.name, {}) for each in paths.listing(entry.path))
        if not all(tool.get("any_time") or tool.get("by_content") for tool in tools):
            return True
    return False


def _tools() -> dict[str, dict[str, Any]]:
    tools: dict[str, dict[str, Any]] = tables.load("caches")["tools"]
    return tools


def _age(path: str, latest_ns: int) -> None:
    """Make a file, or all in a folder, no younger than this."""
    if os.lstat(path).st_mtime_ns > latest_ns:
        os.utime(path, ns=(latest_ns, latest_ns), follow_symlinks=False)
    if nofollow.is_folder(path):
        for _, folder, name, found in nofollow.walk(path):
            if found.st_mtime_ns > latest_ns:
                os.utime(name, ns=(latest_ns, latest_ns), dir_fd=folder, follow_symlinks=False)


def after_a_new_script(cache: str) -> None:
    """Remove what the old script kept by itself. The known tools notice when their options change."""
    nofollow.empty(cache, keeping=_tools())


def forget_verdicts(cache: str) -> None:
    """Keep each tool from answering with the result of an earlier run, whatever options the gate's script gives it."""
    for name, tool in _tools().items():
        folder = f"{cache}/{name}"
        if "verdicts" not in tool:
            continue
        if not (tool["verdicts"] and nofollow.is_folder(folder)):
            nofollow.remove(folder)
            continue
        os.chmod(folder, 0o700)
        for file_name, content in tool["verdicts"].items():
            nofollow.remove(f"{folder}/{file_name}")
            with open(f"{folder}/{file_name}", "x") as file:
                file.write(content)


def after_a_kill(cache: str) -> None:
    """Remove all that may have been left half written."""
    nofollow.empty(cache, keeping=[name for name, tool in _tools().items() if tool.get("atomic")])


def after_a_move(kept: str, old_places: tuple[str, ...]) -> None:
    """Remove what names a path where the gate will no longer find its files. The known tools cope, or rebuild."""
    words = tuple(map(os.fsencode, old_places))
    for entry in paths.listing(kept):
        if entry.name.startswith(OUTPUT):
            _remove_if_it_mentions(entry.path, words)
            continue
        os.chmod(entry.path, 0o700)
        for name in os.listdir(entry.path):
            if name not in _tools():
                _remove_if_it_mentions(f"{entry.path}/{name}", words)
            elif _tools()[name].get("bakes_in"):
                _age(f"{entry.path}/{name}", 0)


def _remove_if_it_mentions(path: str, words: tuple[bytes, ...]) -> None:
    if nofollow.is_folder(path):
        does = any(mentions(name, folder, words) for _, folder, name, _ in nofollow.walk(path))
    else:
        does = mentions(path, None, words)
    if does:
        nofollow.remove(path)


def mentions(name: str, parent: int | None, words: tuple[bytes, ...]) -> bool:
    """Whether a file holds any of these words."""
    try:
        fd = nofollow.open_file(name, parent)
    except OSError:
        return False
    try:
        tail, longest = b"", max(map(len, words))
        for _, data in nofollow.blocks(fd):
            if any(word in tail + data for word in words):
                return True
            tail = data[-longest:]
        return False
    finally:
        os.close(fd)


def toolchain(search_path: str) -> Toolchain:
    """Look at the known compilers, and at all that the operator has put on PATH."""
    known = tables.load("caches")["toolchain"]
    found: Toolchain = {}
    for folder in search_path.split(":"):
        is_system = folder in known["system"]
        names = known["programs"] if is_system else [entry.name for entry in paths.listing(folder)[:_MAX_PROGRAMS]]
        for name in names:
            try:
                if name not in found and stat.S_ISREG((facts := os.stat(f"{folder}/{name}")).st_mode):
                    found[name] = facts.st_size, facts.st_mtime_ns
            except OSError:
                continue
    return found


def tools_differ(old: Toolchain, new: Toolchain) -> bool:
    """A program that only one side has does not count, since a terminal and an agent host seldom share a PATH."""
    return any(new.get(name, facts) != facts for name, facts in old.items())
