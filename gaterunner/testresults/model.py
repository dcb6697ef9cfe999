"""One test's outcome, whichever runner reported it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["passed", "failed", "skipped", "xfailed"]
TestRunner = Literal["pytest", "unittest", "node", "jest", "vitest", "mocha", "go", "cargo", "ctest", "maven"]

MOST_CASES = 200_000
MOST_DETAIL_CHARS = 1 << 16  # of one failure's text: all that is searched for its place and message


@dataclass(frozen=True)
class Case:
    id: str  # unique in its report, and the same from run to run, wherever the workspace lies
    status: Status
    names: tuple[str, ...] = ()  # as the source spells them, outermost first: classes or suites, then the test
    file: str | None = None  # that defines it, from the workspace
    is_suite_error: bool = False  # no test: a file or package that could not be loaded or built, or that crashed
    message: str | None = None
    failure_file: str | None = None  # of the failing assertion
    failure_line: int | None = None
    duration_s: float = 0.0
    runner: TestRunner | None = None  # None if it is not known how to run this test again
    selector: str | None = None  # what that runner selects it by, such as a node id; None selects its whole file
    skipped_parts: int = 0  # its subtests that were skipped, where those are not cases of their own
    has_namesake: bool = False  # its id ends in a count, " #2", or another test's id is this one's with a count


@dataclass(frozen=True)
class Parsed:
    """What a report says. A terse one names only its failures, and counts the rest."""

    cases: list[Case]
    is_terse: bool = False
    unnamed: dict[Status, int] = field(default_factory=dict)

    def count(self, *statuses: Status) -> int:
        named = sum(case.status in statuses for case in self.cases)
        return named + sum(self.unnamed.get(status, 0) for status in statuses)


class Unreadable(Exception):
    """The report is not in its format, or is past a limit. The message says which."""
