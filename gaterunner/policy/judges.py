"""The files that decide verdicts: the policy's `judges`, its gates' scripts and patches, and its `tests`.

A judge may not change, apart from the harmless keys of a settings file. A test may, and is then named as changed.
A file that is both is a judge.
"""

from __future__ import annotations

import os
import time
from collections.abc import Container, Iterable

from gaterunner.errors import Refusal
from gaterunner.util import paths, state, tables, work
from gaterunner.util.record import Record
from gaterunner.util.text import listed

from . import globs
from .model import Policy

MAX_FILES = 500_000  # of judges, and of tests
MAX_BYTES = 2 << 30  # likewise
UNREADABLE, TOO_LARGE = "unreadable", "too large"  # in place of a digest


class Judges(Record):
    files: dict[str, object]  # each with its stamp; links among them
    caches: tuple[str, ...]  # bytecode and tool caches that could stand in for one
    unsearched: tuple[str, ...] = ()  # the folders that `**` stayed out of
    # The stamp of all that the search looked at. None if some were too fresh to be sure of showing a change.
    looked_at: dict[str, paths.Stamp | None] | None = None

    def is_current(self) -> bool:
        """Return whether a new search is sure to find the same. This costs far less than the search."""
        return self.looked_at is not None and paths.stamps(self.looked_at) == self.looked_at


def _is_cache(path: str) -> bool:
    table, name = tables.load("paths"), os.path.basename(path)
    if name in table["cache_folders"]:
        return os.path.isdir(path) and not os.path.islink(path)
    return globs.matches_any(name, table["cache_files"]) and os.path.isfile(path) and not os.path.islink(path)


def cache_of(path: str, workspace: str) -> str | None:
    """Return the cache that a path is, or lies in."""
    steps = [step for step in (*reversed(paths.ancestors(path)), path) if not paths.within(workspace, step)]
    return next(filter(_is_cache, steps), None)


def _gate_files(policy: Policy) -> list[str]:
    gates = policy.gates.values()
    files = [gate.script for gate in gates] + [fault.patch for gate in gates for fault in gate.faults]
    return [paths.absolute(file, policy.workspace) for file in files if file]


def named(policy: Policy) -> tuple[list[str], set[str]]:
    """Return the judges as the policy names them, even absent ones, and the caches in which its globs match."""
    walk = _Walk(policy, policy.judges)
    return walk.matched + _gate_files(policy), walk.caches


def find(policy: Policy) -> Judges:
    """Return every judge that exists now. A link counts, and so does its target in the workspace. Raises Refusal."""
    began = time.time_ns()
    walk = _Walk(policy, policy.judges)
    walk.gather(walk.matched + _gate_files(policy))
    beside = {os.path.join(os.path.dirname(file), "__pycache__") for file in walk.files if file.endswith(".py")}
    # The folders above the workspace change all the time, and have no say in what it holds.
    stamps = paths.stamps(walk.looked_at.union(walk.files).difference(paths.ancestors(policy.workspace)))
    return Judges(
        files={file: stamps[file] for file in sorted(walk.files)},
        caches=tuple(sorted(walk.caches | set(filter(os.path.lexists, beside)))),
        unsearched=policy.unsearched,
        looked_at=stamps if paths.settled(stamps.values(), began) else None,
    )


def find_tests(policy: Policy) -> Judges:
    """Return every test that exists now, less those that are judges."""
    if not policy.tests:
        return Judges(files={}, caches=())
    walk = _Walk(policy, policy.tests)
    # A link among the tests is a test. What it leads to, which may be the code under test, is not.
    walk.gather_in_place()
    tests = sorted(walk.files.difference(find(policy).files, [policy.file]))
    return Judges({**paths.stamps(tests)}, tuple(sorted(walk.caches)))


class _Walk:
    """Finds the files that some globs cover, and the caches among them."""

    def __init__(self, policy: Policy, patterns: Iterable[str]) -> None:
        self._policy = policy
        self._entries = 0
        self.files: set[str] = set()
        self.caches: set[str] = set()
        self.matched: list[str] = []
        # Only with a pin is the search made on every call.
        search = globs.Search(patterns, policy.workspace, policy.unsearched, policy.state if policy.pinned else None)
        self.looked_at = search.passed.union(search.listed)
        for start in search.starts:
            self.looked_at.update(paths.Route(start).passed())
        for path in search.found:
            work.check()
            if cache := cache_of(path, policy.workspace):
                self.caches.add(cache)
            else:
                self.matched.append(path)

    def gather(self, named: list[str]) -> None:
        """Follow links as far as they stay in the workspace, or in what the policy names outside it."""
        workspace = self._policy.workspace
        granted = [workspace, *(paths.Route(path).real for path in named if not paths.within(path, workspace))]
        pending, seen = list(named), set[str]()
        while pending:
            work.check()
            route = paths.Route(pending.pop())
            self.looked_at.update(route.passed())
            self.files.update(link for link in route.links if paths.within(link, workspace))
            if route.too_long:
                self.files.add(route.too_long)
            elif route.exists and paths.within_any(route.real, granted):
                pending += self._descend(route.real, seen)

    def gather_in_place(self) -> None:
        """Follow no link, and stay out of git's folder and the dependencies."""
        workspace = self._policy.workspace
        seen = {os.path.join(workspace, name) for name in (*globs.UNSEARCHED, *self._policy.unsearched)}
        for path in self.matched:
            route = paths.Route(path)
            if route.links:
                self.files.add(next(iter(route.links)))
            elif route.exists:
                self.files.update(self._descend(path, seen))

    def _descend(self, top: str, seen: set[str]) -> list[str]:
        """Take in a real path and all below it, but for the links, which are returned."""
        links, pending = [], [top]
        while pending:
            work.check()
            path = pending.pop()
            if path in seen:
                continue
            seen.add(path)
            self.looked_at.add(path)
            if not (os.path.isdir(path) and os.access(path, os.R_OK)):
                self.files.add(path)
            entries = paths.listing(path)
            self._entries += len(entries)
            if self._entries > MAX_FILES:
                where = paths.shown(top, self._policy.workspace)
                raise Refusal("BAD_POLICY", f"with {where}, the judges or the tests are over {MAX_FILES:,} files")
            for entry in entries:
                if _is_cache(entry.path):
                    self.caches.add(entry.path)
                elif entry.is_symlink():
                    links.append(entry.path)
                elif entry.is_dir():
                    pending.append(entry.path)
                else:
                    self.files.add(entry.path)
        return links


def digests(policy: Policy, judges: Judges) -> dict[str, str]:
    """Return each file's digest, under the name that the policy would give it. At most MAX_BYTES are read in all."""
    return digests_of(judges.files, policy.workspace)


def digests_of(files: Iterable[str], workspace: str) -> dict[str, str]:
    found, room = {}, MAX_BYTES
    for file in files:
        work.check()
        digest, size = _digest(file, room)
        found[paths.shown(file, workspace)] = digest
        room -= size
    return found


def _digest(file: str, room: int) -> tuple[str, int]:
    """Return a file's digest, and how many bytes were read for it."""
    try:
        if os.path.islink(file):
            return "link:" + os.readlink(file), 0
        size = os.path.getsize(file)
        if size > room:
            return TOO_LARGE, 0
        return paths.digest(file), size
    except OSError:
        return UNREADABLE, 0


def differences(before: dict[str, object], after: dict[str, object]) -> list[str]:
    """Return each name whose value differs, with whether it was added, changed or deleted."""
    return [_difference(name, before, after) for name in sorted(before | after) if before.get(name) != after.get(name)]


def _difference(name: str, before: Container[str], after: Container[str]) -> str:
    return f"{name} ({'added' if name not in before else 'changed' if name in after else 'deleted'})"


def changed(policy: Policy, pinned: dict[str, str], now: dict[str, str]) -> list[str]:
    """Return `differences` of two sets of digests, but compare a settings file by its guarded keys, and name those."""
    found = []
    for name in sorted(pinned | now):
        if pinned.get(name) == now.get(name):
            continue
        keys = _changed_keys(policy, name, pinned[name], now[name]) if name in pinned and name in now else None
        if keys is None:
            found.append(_difference(name, pinned, now))
        elif keys:
            found.append(f"{name} (changed in {listed(keys)})")
    return found


def _changed_keys(policy: Policy, name: str, pinned: str, now: str) -> list[str] | None:
    from . import settings  # it imports re and json, which a call with unchanged judges does without

    if not settings.applies(policy, name):
        return None
    # `trust` stores each approved file under its digest.
    old = _content(os.path.join(policy.state, "approved", "contents", pinned), pinned)
    new = _content(os.path.join(policy.workspace, name), now)
    return None if old is None or new is None else settings.changed_keys(name, old, new)


def store_settings(policy: Policy, pinned: dict[str, str]) -> None:
    """Store the settings files that are still as pinned. A version 1 pin has no tree to compare a later edit with."""
    from . import settings

    for name in filter(settings.row_of, pinned):
        stored = os.path.join(policy.state, "approved", "contents", pinned[name])
        content = _content(os.path.join(policy.workspace, name), pinned[name])
        if content is not None and _content(stored, pinned[name]) is None:
            try:
                state.make(policy.state, "approved", "contents")
                state.write(stored, content)
            except OSError:
                pass  # the file stays guarded as a whole


def _content(file: str, digest: str) -> bytes | None:
    """Return a small file's content, if it has this digest."""
    content = paths.peek(file)
    return os.fsencode(content) if paths.hashed(content) == digest else None


def disturbed(policy: Policy, before: Judges | None) -> str | None:
    """Return a message if pinned judges were written during a run. Stamps show it even if they were restored."""
    if before is None or before.is_current():
        return None
    try:
        written = differences(before.files, find(policy._replace(unsearched=before.unsearched)).files)
    except Refusal as refusal:
        if refusal.code == "CANCELLED":
            raise
        return f"the judges could not be checked after the run, so its verdict is void: {refusal}"
    names = [paths.shown(change, policy.workspace) for change in written]
    return f"judges changed while the gate ran, so its verdict is void: {listed(names)}" if names else None
