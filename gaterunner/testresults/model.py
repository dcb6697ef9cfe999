"""One test's outcome, whichever runner reported it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Status = Literal["passed", "failed", "skipped", "xfailed"]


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
