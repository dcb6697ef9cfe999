"""Make twins of tests.

A twin is a test that has been altered so that it must fail, and that keeps its id. If it is reported as passed,
then the code under test forges reports, blunts assertions, equals everything, or reads its answer off the test.

Two rules shape each twin, and they pull against each other.

It must fail on honest code. So a value is only ever replaced by one that nothing could compute by chance, and no
condition is negated: a flaky test would pass its negation. Where the altered assertion might not be reached, the
twin ends with an added assertion that fails.

It must pass on cheating code, and so fail in as few ways as possible. An altered assertion that fails would hide
a later one that is cheated on, and an added one would hide them all. So in a test with several assertions, each
is altered and tried with its failure swallowed, and the added assertion fails only if none of them held.

The plain form alters nothing, and adds the failing assertion after the test's own. A test that really fails then
fails just as it did before, which exposes a forger who rewrites only that very failure.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from . import language_of
from .base import ALTERED, Draft, Location
from .locate import tests_in
from .syntax import is_broken, parse, start


@dataclass(frozen=True)
class Alteration:
    """How one twin differs from its test."""

    sort: str  # ALTERED or ADDED
    line: int  # of the altered literal, or else of the test
    literals: tuple[str, str] | None = None  # that literal, before and after

    def __str__(self) -> str:
        if self.literals:
            old, new = (" ".join(each.split())[:60] for each in self.literals)
            return f"we changed its expected `{old}` to `{new}`"
        return "we changed the value that it expects" if self.sort == ALTERED else "we added an assertion that fails"


def make(
    source: bytes, locations: Sequence[Location], random: Random, *, plain: bool = False
) -> tuple[bytes, dict[Location, Alteration]]:
    """Return the file with a twin in place of each of these tests, and how each was altered.

    A test that expects to fail, or that does not parse, is left as it is and has no entry. With `plain`, no value
    is altered: each test runs as it did, and then meets an assertion that fails.
    """
    try:
        return _make(source, locations, random, plain)
    except RecursionError:
        return source, {}


def _make(
    source: bytes, locations: Sequence[Location], random: Random, plain: bool
) -> tuple[bytes, dict[Location, Alteration]]:
    parsed = parse(locations[0].path, source) if locations else None
    twins = language_of(parsed.path).twins if parsed else None
    if parsed is None or twins is None:
        return source, {}
    tests = {start(test.node): test for test in tests_in(parsed)}
    line_starts = [0, *(match.end() for match in re.finditer("\n", parsed.text))]
    draft = Draft(parsed, random, plain)
    made: dict[int, Alteration] = {}
    for location in locations:
        test, count = tests.pop(location.offset, None), len(draft.edits)
        if test and not is_broken(test.node) and (sort := twins.twin(draft, test, location.failed_line)):
            altered = {bisect(line_starts, each.start): each.literals for each in draft.edits[count:] if each.literals}
            line = min(altered, key=lambda line: line != location.failed_line, default=location.line)
            made[location.offset] = Alteration(sort, line, altered.get(line))
    how = {location: made[location.offset] for location in locations if location.offset in made}
    return parsed.edited(draft.edits + draft.appendix) if how else source, how
