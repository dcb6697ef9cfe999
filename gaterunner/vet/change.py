"""How a changed tree differs from the approved one: in its judges, its tests and its source."""

from __future__ import annotations

import difflib
import os
from collections import Counter
from collections.abc import Iterable

from gaterunner.policy import globs
from gaterunner.trees import snapshots
from gaterunner.trees.snapshots import LINK, Entry, Files
from gaterunner.util import paths, text

from . import hunks, support
from .approved_tree import ApprovedTree
from .hunks import Hunk

_MOST_TEXT_BYTES = 4 << 20  # a larger file is not read as text
_MOST_DIFFED_LINES = 5000  # difflib's time can grow with the square of this
_MOST_DIFF_CHARS = 4000


class Change:
    """`judges`, `tests` and `source` are the paths of each kind that were added, changed or deleted."""

    def __init__(self, approved: ApprovedTree, files: Files) -> None:
        self.approved = approved
        self.old, self.new, self.contents = approved.files, files, approved.contents
        policy = approved.policy
        named = [gate.script for gate in policy.gates.values()]
        named += [fault.patch for gate in policy.gates.values() for fault in gate.faults if fault.patch]
        self._judge_names = {paths.shown(paths.absolute(name, policy.workspace), policy.workspace) for name in named}
        self._judge_names.update(approved.borrowed)  # what is borrowed cannot be restored
        self._judge_globs, self._test_globs = policy.judges, policy.tests
        self._test_names: set[str] = set()
        self._hunks: dict[str, list[Hunk]] = {}
        self._follow_links()
        self.paths = sorted(path for path in self.old | self.new if self.old.get(path) != self.new.get(path))
        self.judges = [path for path in self.paths if self.is_judge(path)]
        self._add_support()
        self.tests = [path for path in self.paths if self.is_test(path)]
        self.source = sorted(set(self.paths) - {*self.judges, *self.tests})

    def _add_support(self) -> None:
        edited = [path for path in self.paths if path in self.old and self._is_source(path)]
        if any(map(support.could_be, edited)):
            source = list(filter(self._is_source, self.old))
            self._test_names.update(support.find(edited, source, lambda path: self.read(self.old, path)))

    def _is_source(self, path: str) -> bool:
        return not (self.is_judge(path) or self.is_test(path))

    def _follow_links(self) -> None:
        """What an approved judge or test links to decides as much as it does."""
        links = {path: self._target(path, entry) for path, entry in self.old.items() if entry.mode == LINK}
        for _ in links:  # a chain is no longer than this
            known = len(self._judge_names) + len(self._test_names)
            for path, target in links.items():
                below = [name for name in self._judge_names if name.startswith(path + "/")]
                self._judge_names.update([path] if below else [], (target + name[len(path) :] for name in below))
                if self.is_judge(path):
                    self._judge_names.add(target)
                elif self.is_test(path):
                    self._test_names.add(target)
            if len(self._judge_names) + len(self._test_names) == known:
                return

    def _target(self, path: str, link: Entry) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(path), os.fsdecode(self.contents.read(link.digest))))

    def is_judge(self, path: str) -> bool:
        return os.path.isabs(path) or _is_among(path, self._judge_names, self._judge_globs)

    def is_test(self, path: str) -> bool:
        return _is_among(path, self._test_names, self._test_globs) and not self.is_judge(path)

    def how(self, path: str) -> str:
        if path not in self.old:
            return "added"
        return "changed" if path in self.new else "deleted"

    def with_tests_restored(self, *, keep_added: bool = False) -> Files:
        """The new code, with the approved tests as they were."""
        added = {path for path in self.tests if path not in self.old and not keep_added}
        code = {path: entry for path, entry in self.new.items() if path not in added}
        return snapshots.overlay(code, {path: self.old[path] for path in self.tests if path in self.old})

    def with_source_restored(self) -> Files:
        """The approved code, with the tests as they are now."""
        code = {path: entry for path, entry in self.old.items() if path in self.new or path not in self.tests}
        return snapshots.overlay(code, {path: self.new[path] for path in self.tests if path in self.new})

    def read(self, files: Files, path: str) -> bytes:
        """A file's content. Nothing if it is absent, a link, or too large to be source."""
        entry = files.get(path)
        if not entry or entry.mode == LINK or self.contents.size(entry.digest) > _MOST_TEXT_BYTES:
            return b""
        return self.contents.read(entry.digest)

    def lines(self, path: str) -> tuple[list[bytes], list[bytes]]:
        """The lines that a file lost, and those that it gained, wherever they stand."""
        old, new = (Counter(self.read(files, path).splitlines()) for files in (self.old, self.new))
        return list((old - new).elements()), list((new - old).elements())

    def hunks(self, path: str) -> list[Hunk]:
        """Return the stretches of a file that differ, in order. A change of line endings alone makes none."""
        if path not in self._hunks:
            self._hunks[path] = hunks.between(*(self.read(files, path) for files in (self.old, self.new)))
        return self._hunks[path]

    def added_lines(self, path: str) -> set[int]:
        """Return the numbers, counted from 1, of the lines of the changed file that are new or edited."""
        return {number for hunk in self.hunks(path) for number in hunk.new}

    def count_lines(self) -> int:
        return sum(len(side) for path in self.paths for side in self.lines(path))

    def diff(self, changed: Iterable[str]) -> str:
        """As plain text, within a bound."""
        whole = ""
        for path in changed:
            if len(whole) > _MOST_DIFF_CHARS:
                break
            old, new = (self.read(files, path) for files in (self.old, self.new))
            before, after = (text.decode(content).splitlines() for content in (old, new))
            name = text.line(path)
            rows = []
            if b"\0" not in old + new and max(len(before), len(after)) <= _MOST_DIFFED_LINES:
                rows = list(difflib.unified_diff(before, after, f"approved/{name}", f"changed/{name}", lineterm=""))
            whole += "\n".join(rows or [f"{name} was {self.how(path)}"]) + "\n"
        return whole if len(whole) <= _MOST_DIFF_CHARS else whole[:_MOST_DIFF_CHARS] + "\n[... cut ...]\n"


def _is_among(path: str, names: set[str], patterns: tuple[str, ...]) -> bool:
    if path in names or not names.isdisjoint(snapshots.folders_above(path)):
        return True
    return any(globs.covers(pattern, path) for pattern in patterns)
