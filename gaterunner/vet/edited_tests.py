"""Tie the cases that the gates report to the two versions of each test that a change edits."""

from __future__ import annotations

from collections.abc import Iterable

from gaterunner.languages import weakened
from gaterunner.languages.locate import locate
from gaterunner.languages.outline import Function
from gaterunner.testresults.model import Case

from .change import Change


class EditedTests:
    """Compares the changed files that hold tests. `holders` are the files in which the gates found tests."""

    def __init__(self, change: Change, holders: set[str | None]) -> None:
        paths = [*change.tests, *(path for path in change.source if path in holders)]
        self._old, self._new = (
            {path: change.read(files, path) for path in paths if path in files} for files in (change.old, change.new)
        )
        self.comparison = weakened.compare(self._old, self._new)

    def as_approved(self, cases: Iterable[Case]) -> dict[str, Function]:
        """Return, by id, the approved function behind each case that a changed file defined."""
        return _functions(cases, self._old, self.comparison.old)

    def as_changed(self, cases: Iterable[Case]) -> dict[str, Function]:
        """Return, by id, the function behind each case that a changed file defines now."""
        return _functions(cases, self._new, self.comparison.new)


def _functions(cases: Iterable[Case], files: dict[str, bytes], functions: list[Function]) -> dict[str, Function]:
    by_place = {(function.path, function.span[0]): function for function in functions if function.names}
    located = locate([case for case in cases if case.file is None or case.file in files], files)
    return {id: function for id, place in located.items() if (function := by_place.get((place.path, place.offset)))}
