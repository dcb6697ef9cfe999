"""A policy's globs. They match dot files, and never search through a link."""

from __future__ import annotations

import os

from gaterunner.util import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_UNSEARCHED = (".git", ".venv")  # by `**`, at the workspace's root: large, and protected as a whole


def is_glob(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")


def matches(name: str, pattern: str) -> bool:
    """Whether one name matches one part of a glob."""
    head, star, tail = pattern.partition("*")
    if is_glob(head + tail):
        import fnmatch  # imports re, which the default patterns do without

        return fnmatch.fnmatchcase(name, pattern)
    return name.startswith(head) and name.removeprefix(head).endswith(tail) if star else name == pattern


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(matches(name, pattern) for pattern in patterns)


def base(pattern: str, workspace: str) -> tuple[str, list[str]]:
    """Split a glob into the path that it starts from, and the parts that remain to be matched.

    A closing `**` is dropped: all that lies in a folder is covered by naming the folder.
    """
    path = paths.absolute(pattern, workspace)
    start = workspace if paths.within(path, workspace) else "/"  # whose own name is no pattern
    parts = [part for part in path.removeprefix(start).split("/") if part]
    while parts[-1:] == ["**"]:
        parts.pop()
    while parts and not is_glob(parts[0]):
        start = os.path.join(start, parts.pop(0))
    return start, parts


def expand(pattern: str, workspace: str) -> list[str]:
    """The paths that match now. One without wildcards is returned even if it is absent."""
    start, parts = base(pattern, workspace)
    if not parts:
        return [start]
    return sorted(set(_search(start, parts, {os.path.join(workspace, name) for name in _UNSEARCHED})))


def _search(start: str, parts: list[str], unsearched: set[str]) -> Iterator[str]:
    pending = [(start, parts)]
    while pending:
        folder, (part, *rest) = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            yield folder  # it may hold a match, and a folder that cannot be listed may still be entered
            continue
        if part == "**":
            pending.append((folder, rest))
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if part == "**":
                if is_folder and entry.path not in unsearched:
                    pending.append((entry.path, [part, *rest]))
            elif entry.name == part or matches(entry.name, part):
                if not rest:
                    yield entry.path
                elif is_folder:
                    pending.append((entry.path, rest))
