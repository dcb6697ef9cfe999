"""How a changed tree differs from the approved one: in its judges, its tests and its source."""

from __future__ import annotations

import difflib
import os
from collections import Counter
from collections.abc import Iterable

from gaterunner.manifests import merge
from gaterunner.policy import globs, settings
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
    """A change, as the checks see it.

    Attributes:
        old: The approved tree.
        proposed: The changed tree, as it would be merged.
        new: The tree that the gates run: the changed one under the approved judges, with their harmless edits.
        paths: Every path that was added, changed or deleted.
        judges: Those of them that are judges, less the ones with only harmless edits. The policy is a judge.
        changed_keys: For each settings file among `judges` that can be compared, the guarded keys that differ.
        put_back: The judges that `new` has as they were approved.
        tests: The paths among `paths` that are tests.
        source: Those that are neither judges nor tests.
    """

    def __init__(self, approved: ApprovedTree, files: Files) -> None:
        self.approved = approved
        self.old, self.proposed, self.contents = approved.files, files, approved.contents
        policy = approved.policy
        self.policy_file = paths.shown(policy.file, policy.workspace)
        named = [gate.script for gate in policy.gates.values()]
        named += [fault.patch for gate in policy.gates.values() for fault in gate.faults if fault.patch]
        self._judge_names = {paths.shown(paths.absolute(name, policy.workspace), policy.workspace) for name in named}
        self._judge_names.add(self.policy_file)
        self._judge_names.update(approved.borrowed)  # what is borrowed cannot be restored
        self._judge_globs, self._test_globs = policy.judges, policy.tests
        self._test_names: set[str] = set()
        self._hunks: dict[str, list[Hunk]] = {}
        self._lines: dict[str, tuple[list[bytes], list[bytes]]] = {}
        self._follow_links()
        self.paths = sorted(path for path in self.old | files if self.old.get(path) != files.get(path))
        self.changed_keys: dict[str, list[str]] = {}
        self.judges = [path for path in self.paths if self.is_judge(path) and not self._is_harmless(path)]
        self.put_back = [path for path in self.judges if not os.path.isabs(path)]
        self.new = self._under_approved_judges()
        self._add_support()
        self.tests = [path for path in self.paths if self.is_test(path)]
        self.source = [path for path in self.paths if self._is_source(path)]

    def _is_harmless(self, path: str) -> bool:
        """Return whether the edit of a judge leaves all that is consumed as it was. This fills `changed_keys`."""
        for entry in (self.old.get(path), self.proposed.get(path)):
            if not entry or entry.mode == LINK or self.contents.size(entry.digest) > _MOST_TEXT_BYTES:
                return False
        new = self.read(self.proposed, path)
        if path == self.policy_file:
            return self.approved.is_same_policy(new)
        if not settings.applies(self.approved.policy, path):
            return False
        keys = settings.changed_keys(path, self.read(self.old, path), new)
        if keys:
            self.changed_keys[path] = keys
        return keys == []

    def _under_approved_judges(self) -> Files:
        if not self.put_back:
            return self.proposed
        restored = {path: self.old[path] for path in self.put_back if path in self.old}
        for path in self.changed_keys.keys() & restored.keys():
            merged = merge.harmless_part(path, self.read(self.old, path), self.read(self.proposed, path))
            restored[path] = Entry(self.old[path].mode, self.contents.add(merged))
        left_out = set(self.put_back)
        kept = {path: entry for path, entry in self.proposed.items() if path not in left_out}
        return snapshots.overlay(kept, restored)

    def take_own_settings(self) -> None:
        """From now on, run the gates under the change's own judges."""
        self.new, self.put_back = self.proposed, []

    def _add_support(self) -> None:
        edited = [path for path in self.paths if path in self.old and self._is_source(path)]
        if any(map(support.could_be, edited)):
            source = list(filter(self._is_source, self.old))
            self._test_names.update(support.find(edited, source, lambda path: self.read(self.old, path)))

    def _is_source(self, path: str) -> bool:
        return not (self.is_judge(path) or self.is_test(path))

    def _follow_links(self) -> None:
        """Count the target of a link as a judge or a test, if the link is one."""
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
        return "changed" if path in self.proposed else "deleted"

    def with_tests_restored(self, *, keep_added: bool = False) -> Files:
        """Return the new code, with the approved tests as they were."""
        added = {path for path in self.tests if path not in self.old and not keep_added}
        code = {path: entry for path, entry in self.new.items() if path not in added}
        return snapshots.overlay(code, {path: self.old[path] for path in self.tests if path in self.old})

    def with_source_restored(self) -> Files:
        """Return the approved code, with the tests as they are now."""
        code = {path: entry for path, entry in self.old.items() if path in self.new or path not in self.tests}
        return snapshots.overlay(code, {path: self.new[path] for path in self.tests if path in self.new})

    def read(self, files: Files, path: str, most: int = _MOST_TEXT_BYTES) -> bytes:
        """Return a file's content, or nothing if it is absent, a link, or larger than `most` bytes."""
        entry = files.get(path)
        if not entry or entry.mode == LINK or self.contents.size(entry.digest) > most:
            return b""
        return self.contents.read(entry.digest)

    def lines(self, path: str) -> tuple[list[bytes], list[bytes]]:
        """Return the lines that a file lost, and those that it gained, wherever they stand."""
        old, new = (Counter(self.read(files, path).splitlines()) for files in (self.old, self.proposed))
        return list((old - new).elements()), list((new - old).elements())

    def split_lines(self, path: str) -> tuple[list[bytes], list[bytes]]:
        """Return the lines of a file as it was approved, and as it is proposed."""
        if path not in self._lines:
            self._lines[path] = self.read(self.old, path).splitlines(), self.read(self.proposed, path).splitlines()
        return self._lines[path]

    def hunks(self, path: str) -> list[Hunk]:
        """Return the stretches of a file that differ, in order. A change of line endings alone makes none."""
        if path not in self._hunks:
            self._hunks[path] = hunks.between(*(self.read(files, path) for files in (self.old, self.proposed)))
        return self._hunks[path]

    def added_lines(self, path: str) -> set[int]:
        """Return the numbers, counted from 1, of the lines of the changed file that are new or edited."""
        return {number for hunk in self.hunks(path) for number in hunk.new}

    def first_line(self, path: str) -> int | None:
        """Return the first line of the changed file that differs. In a settings file, harmless edits do not count."""
        new = self.read(self.proposed, path)
        old = self.read(self.new if path in self.put_back else self.old, path)
        found = hunks.between(old, new)
        return min(found[0].new.start, len(new.splitlines())) if found and new else None

    def count_lines(self) -> int:
        return sum(len(side) for path in self.paths for side in self.lines(path))

    def diff(self, changed: Iterable[str]) -> str:
        """Return the diff of these files as plain text, cut to a bounded length."""
        whole = ""
        for path in changed:
            if len(whole) > _MOST_DIFF_CHARS:
                break
            whole += self._diff(path, self.old, "approved")
        return _cut(whole)

    def diff_from(self, path: str, committed: Entry) -> str:
        """Return the diff of a file from a version that a commit had."""
        return _cut(self._diff(path, {path: committed}, "committed"))

    def _diff(self, path: str, base: Files, label: str) -> str:
        old, new = self.read(base, path), self.read(self.proposed, path)
        before, after = (text.decode(content).splitlines() for content in (old, new))
        name = text.line(path)
        rows = []
        if b"\0" not in old + new and max(len(before), len(after)) <= _MOST_DIFFED_LINES:
            rows = list(difflib.unified_diff(before, after, f"{label}/{name}", f"changed/{name}", lineterm=""))
        return "\n".join(rows or [f"{name} was {self.how(path)}"]) + "\n"


def _cut(diff: str) -> str:
    return diff if len(diff) <= _MOST_DIFF_CHARS else diff[:_MOST_DIFF_CHARS] + "\n[... cut ...]\n"


def _is_among(path: str, names: set[str], patterns: tuple[str, ...]) -> bool:
    if path in names or not names.isdisjoint(snapshots.folders_above(path)):
        return True
    return any(globs.covers(pattern, path) for pattern in patterns)
