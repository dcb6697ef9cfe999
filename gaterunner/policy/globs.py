"""A policy's globs. They match dot files, and do not search through links (`Search` has one exception).

A glob is split at its slashes into parts. `**` stands for any number of folders, and every other part matches one
name. A glob that matches a folder covers all that lies in it.

Nothing here backtracks. A search carries, for each folder, the set of places in the globs that the path so far can
have reached. So it lists each folder once, however many globs there are and however many `**` they hold.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from gaterunner.errors import Refusal
from gaterunner.util import listings, paths, work

MAX_COMPARISONS = 20_000_000  # of a name with a part, in one search
UNSEARCHED = (".git", ".venv")  # by `**`, at the workspace's root: large, and protected as a whole
_NO_WORKSPACE = "/\0"  # no path of a policy's can lead into it from outside


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


def matches(name: str, pattern: str) -> bool:
    """Return whether one name matches one part of a glob."""
    return bool(_matching([name], pattern))


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(matches(name, pattern) for pattern in patterns)


def _matching(names: Iterable[str], part: str) -> list[str]:
    head, star, tail = part.partition("*")
    if is_glob(head + tail):
        import fnmatch  # imports re, which the default patterns do without

        # A name such as [id].tsx also matches itself.
        return [name for name in names if name == part or fnmatch.fnmatchcase(name, part)]
    if not star:
        return [part] if part in names else []
    shortest = len(head + tail)
    return [name for name in names if name.endswith(tail) and name.startswith(head) and len(name) >= shortest]


def base(pattern: str, workspace: str) -> tuple[str, list[str]]:
    """Split a glob into the path that it starts from, and the parts that remain to be matched.

    A closing `**` is dropped, since naming a folder covers all that lies in it. So is one that follows another.
    """
    path = paths.absolute(pattern, workspace)
    start = workspace if paths.within(path, workspace) else "/"  # whose own name is no pattern
    parts: list[str] = []
    for part in path.removeprefix(start).split("/"):
        if not (parts or is_glob(part)):
            start = os.path.join(start, part) if part else start
        elif not (part == "**" and parts[-1:] == ["**"]):
            parts.append(part)
    if parts[-1:] == ["**"]:
        parts.pop()
    return start, parts


def covers(pattern: str, path: str, workspace: str | None = None) -> bool:
    """Return whether a glob matches a path from the workspace, or a folder that holds it. The disk is not read.

    Without `workspace`, a glob that is absolute covers nothing.
    """
    root = workspace or _NO_WORKSPACE
    start, parts = base(pattern, root)
    if workspace is None and not paths.within(start, root):
        return False
    return len(parts) in reached(start, parts, os.path.join(root, path))


def reached(start: str, parts: list[str], path: str) -> set[int]:
    """Return the numbers of a glob's parts that a path can have matched. With none, nothing below it matches."""
    if not paths.within(path, start):
        return set()
    places = _with_skips({0}, parts)
    for name in path.removeprefix(start).split("/"):
        if name and len(parts) not in places:
            stay = {place for place in places if parts[place] == "**"}
            move = {place + 1 for place in places - stay if matches(name, parts[place])}
            places = _with_skips(stay | move, parts)
    return places


def _with_skips(places: set[int], parts: list[str]) -> set[int]:
    """Add the place after each `**`, since it may stand for no folder at all."""
    return places | {place + 1 for place in places if parts[place : place + 1] == ["**"]}


def expand(pattern: str, workspace: str) -> list[str]:
    """Return the paths that match now. One without wildcards is returned even if it is absent."""
    if not is_glob(pattern):  # the survey of tools asks for a hundred of these, and they need no search
        return [paths.absolute(pattern, workspace)]
    return Search([pattern], workspace).found


class Search:
    """Finds what any of several globs match. Raises Refusal.

    `**` does not enter the folders in `unsearched`. But it follows a link that leads into one from elsewhere, or a
    caller could put a judge there and still have a tool find it, by way of the link.

    With `state`, the state folder, a large tree's listings are remembered for the next such search.
    """

    def __init__(
        self, patterns: Iterable[str], workspace: str, unsearched: Iterable[str] = (), state: str | None = None
    ) -> None:
        self.found: list[str] = []  # those without wildcards as they were given, then the rest, sorted
        self.listed: list[str] = []  # every folder that was read
        self.passed: set[str] = set()  # all that decides where the links lead that `**` met
        self.starts: dict[str, set[int]] = {}  # each folder that globs start from, with their first places
        self._dependencies = {os.path.join(workspace, name) for name in unsearched}
        self._unsearched = self._dependencies | {os.path.join(workspace, name) for name in UNSEARCHED}
        self._followed: set[tuple[str, int]] = set()  # each link's target, with the place of the `**`
        self._parts: list[str] = []  # of all the globs, with "" after each one's last. A place is an index here.
        self._comparisons = 0
        for pattern in patterns:
            start, parts = base(pattern, workspace)
            if parts:
                self.starts.setdefault(start, set()).add(len(self._parts))
                self._parts += [*parts, ""]
            else:
                self.found.append(start)
        self._pending = list(self.starts.items())
        memory = listings.Remembered(state, repr((workspace, self._parts))) if state and "**" in self._parts else None
        self._list = memory.read if memory else listings.read
        matched: set[str] = set()
        while self._pending:
            matched.update(self._visit(*self._pending.pop()))
        self.found += sorted(matched)
        if memory:
            memory.save(self._could_match)

    def _visit(self, folder: str, places: set[int]) -> Iterator[str]:
        try:
            folders, links, files = self._list(folder)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError:
            yield folder  # it may hold a match, and a folder that cannot be listed may still be entered
            return
        self.listed.append(folder)
        names = {*folders, *links, *files}
        if not names:
            return
        prefix = os.path.join(folder, "")
        inner: dict[str, set[int]] = {name: set() for name in folders}
        for place in _with_skips(places, self._parts):
            part = self._parts[place]
            self._count(len(names) if is_glob(part) else 1, folder)
            if part == "**":
                for name in inner:
                    if prefix + name not in self._unsearched:
                        inner[name].add(place)
                if self._dependencies:
                    self._follow_links([prefix + name for name in links], place)
                continue
            for name in _matching(names, part):
                if not self._parts[place + 1]:
                    yield prefix + name
                elif name in inner:
                    inner[name].add(place + 1)
        self._pending += [(prefix + name, ahead) for name, ahead in inner.items() if ahead]

    def _follow_links(self, links: list[str], place: int) -> None:
        for link in links:
            if link not in self._unsearched:
                work.check()
                route = paths.Route(link)
                self.passed.update(route.passed())
                if paths.within_any(route.real, self._dependencies) and (route.real, place) not in self._followed:
                    self._followed.add((route.real, place))
                    self._pending.append((route.real, {place}))

    def _could_match(self, files: list[str]) -> list[str]:
        """Return the files that some glob's last part matches. No other part can match a file."""
        last_parts = {part for part, after in zip(self._parts, self._parts[1:]) if not after}  # noqa: B905
        return [name for part in last_parts for name in _matching(files, part)]

    def _count(self, comparisons: int, folder: str) -> None:
        work.check()
        self._comparisons += comparisons
        if self._comparisons > MAX_COMPARISONS:
            raise Refusal(
                "BAD_POLICY",
                f"the policy's globs were given up in {folder}, after {MAX_COMPARISONS:,} comparisons; "
                "use fewer of them, or start each from a narrower folder",
            )
