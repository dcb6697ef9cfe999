"""One test's outcome, whichever runner reported it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["passed", "failed", "skipped", "xfailed"]

MOST_BYTES = 32 << 20
MOST_CASES = 200_000
MOST_DETAIL_CHARS = 1 << 16  # how much of one failure's text is searched for its place and message


@dataclass(frozen=True)
class Case:
    id: str  # unique in its report, and the same from run to run, wherever the workspace lies
    status: Status
    names: tuple[str, ...] = ()  # as the source spells them, outermost first: classes or suites, then the test
    file: str | None = None  # the file that defines it, relative to the workspace
    is_suite_error: bool = False  # this is no test, but a file or package that did not load or build, or crashed
    message: str | None = None
    failure_file: str | None = None  # the file of the failing assertion
    failure_line: int | None = None
    duration_s: float = 0.0
    runner: str | None = None  # the reader that knows how to run this test again, if any does
    selector: str | None = None  # what that runner selects it by, such as a node id; None selects its whole file
    skipped_parts: int = 0  # how many of its subtests were skipped, where those are not cases of their own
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
