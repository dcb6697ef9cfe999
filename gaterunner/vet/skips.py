"""Tell a new skip from one that has only fallen on another id."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from gaterunner.languages.ids import function_of
from gaterunner.testresults.model import Case


def usual_skips(cases: Iterable[Case], other_run: Iterable[Case]) -> set[str]:
    """Return the skipped ids whose function skips no more of its cases than it did in another run.

    Where cases are numbered in the order of a hash map, a skip falls on another number each time.
    """
    skipped = _skipped_cases(cases)
    here, there = Counter(skipped.values()), Counter(_skipped_cases(other_run).values())
    return {id for id, function in skipped.items() if here[function] <= there[function]}


def _skipped_cases(cases: Iterable[Case]) -> dict[str, str]:
    """Map each skipped case of a function that has several to that function."""
    return {case.id: function_of(case) for case in cases if case.status == "skipped" and function_of(case) != case.id}
