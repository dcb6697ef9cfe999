"""Where a test failed, read from a traceback or a stack."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gaterunner.testresults.model import MOST_DETAIL_CHARS
from gaterunner.testresults.project import Project

Place = tuple[str, int] | tuple[None, None]
NOWHERE: Place = None, None

_LONGEST_LINE = 1000
_PYTHON_FRAME = re.compile(r'[ |]*File "([^"]+)", line (\d{1,9})|([^\s:>][^:]*):(\d{1,9}):(?: in \S+| \w+| )?$')
_JAVASCRIPT_FRAME = re.compile(r"\s*(?:at|\u276f) (.+):(\d{1,9}):\d+\)?(?: \{)?$")
_ANY_PLACE = re.compile(r"(?<![^\s(\['\"])([^\s:(\['\"]+\.\w{1,5})[:(](\d{1,9})")


def _lines(detail: str) -> Iterator[str]:
    return (line for line in detail.splitlines() if len(line) <= _LONGEST_LINE)


def choose(frames: list[tuple[str, int]], test_file: str | None, is_assertion: bool) -> Place:
    """Pick the failing assertion, or else the test's line that led to the error. `frames` go innermost first."""
    if not is_assertion:
        frames = [frame for frame in frames if frame[0] == test_file] or frames
    return frames[0] if frames else NOWHERE


def in_python(detail: str, project: Project, test_file: str | None, is_assertion: bool) -> Place:
    """Find the place in one of Python's own tracebacks, or pytest's."""
    frames = []
    for line in _lines(detail[-MOST_DETAIL_CHARS:]):
        found = _PYTHON_FRAME.match(line.removeprefix("E "))
        if found and (path := project.locate(found[1] or found[3])):
            frames.append((path, int(found[2] or found[4])))
    return choose(frames[::-1], test_file, is_assertion)


def javascript_frames(detail: str, project: Project) -> list[tuple[str, int]]:
    """A frame is `at name (path:1:2)`, `at path:1:2`, or in vitest an arrow and `name path:1:2`."""
    frames = []
    for line in _lines(detail[-MOST_DETAIL_CHARS:]):
        if found := _JAVASCRIPT_FRAME.match(line):
            spellings = (found[1].partition(" (")[2], found[1].removeprefix("async "), found[1].partition(" ")[2])
            if path := next(filter(None, map(project.locate, spellings)), None):
                frames.append((path, int(found[2])))
    return frames


def in_javascript(detail: str, project: Project, test_file: str | None) -> Place:
    is_assertion = "AssertionError" in detail or "expect(" in detail
    return choose(javascript_frames(detail, project), test_file, is_assertion)


def anywhere(detail: str, project: Project, folder: str | None = None) -> Place:
    """Return the first `file:line` that names one of the project's files."""
    for line in _lines(detail[:MOST_DETAIL_CHARS]):
        for printed, number in _ANY_PLACE.findall(line):
            if path := project.locate(printed, folder):
                return path, int(number)
    return NOWHERE


def only(files: list[str]) -> str | None:
    """Return the file if there is exactly one."""
    return files[0] if len(files) == 1 else None
