"""What a reader offers, and the helpers with which readers spell the arguments that select tests."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from gaterunner.testresults.model import MOST_BYTES, Case, Parsed, Status
from gaterunner.testresults.project import Project
from gaterunner.testresults.script import Script

Forms = Iterator[list[str]]  # lists of arguments that each select the same tests, the narrowest first

_WORST_LAST: tuple[Status, ...] = ("passed", "xfailed", "skipped", "failed")


@dataclass(frozen=True)
class Report:
    """What one run of a gate left to be read."""

    text: str
    printed: str  # the end of the gate's output
    succeeded: bool  # the gate exited 0


@dataclass(frozen=True)
class Format:
    """A value of a gate's `report`."""

    read: Callable[[Report, Project], Parsed]  # raises Unreadable
    how_to_write: str  # a line for a gate's script, which is shown when the gate wrote no report
    is_output: bool = False  # the report is the runner's ordinary output, so a failed gate's can stand in for it
    may_be_empty: bool = False  # a failed build leaves it empty, and the reader finds the cause in the output
    most_bytes: int = MOST_BYTES
    # Cuts a report that may be too large for memory down to at most MOST_BYTES, as it is read.
    condense: Callable[[BinaryIO, Project], bytes] | None = None


def _whole_file(case: Case) -> Case:
    return dataclasses.replace(case, selector=None)


@dataclass(frozen=True)
class Rerun:
    """How a runner is told to run only some tests."""

    # Takes the cases, the gate's script, and the cases' files. The files are left out if they cannot be given.
    forms: Callable[[Sequence[Case], Script, list[str]], Forms]
    takes_files: bool = False  # given files alone, the runner runs their tests
    # Returns a case that selects every case that the same test function or loop makes, whatever their ids.
    with_siblings: Callable[[Case], Case] = _whole_file
    stop_early: str | None = None  # the option that ends a run at its first failure, and still has it write its report


def worst(first: Case, second: Case) -> Case:
    """Join two records of one test into the one with the worse outcome."""
    worse = second if _WORST_LAST.index(second.status) > _WORST_LAST.index(first.status) else first
    return dataclasses.replace(worse, skipped_parts=max(first.skipped_parts, second.skipped_parts))


def unique(words: Iterable[str | None]) -> list[str]:
    """Return the words in order, without repeats or empty ones."""
    return list(dict.fromkeys(filter(None, words)))


def escaped(name: str) -> str:
    """Escape a name for a pattern. `re.escape` also escapes spaces and hyphens, which other languages may refuse."""
    return re.sub(r"[\\^$.*+?()\[\]{}|/]", r"\\\g<0>", name)


def exactly(names: Iterable[str | None]) -> str:
    """Return a pattern that matches these names and no others."""
    each = [escaped(name) for name in unique(names)]
    return f"^{each[0]}$" if len(each) == 1 else f"^({'|'.join(each)})$"
