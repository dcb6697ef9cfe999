"""Say in a few words what kind of edit made a test pass, so that the operator can decide at a glance."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gaterunner.testresults.model import Case

from .change import Change
from .hunks import Hunk

_TOKEN = re.compile(r"""\d[\w.]*|\w+|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|\S""")
_CONSTANTS = {"true", "false", "none", "null", "nil", "undefined"}
_COMPARES = re.compile(rb"(?i)assert|expect|want|equal|[=!]=")
_MOST_LINE_CHARS = 2000  # a longer line is data, and the search for its strings could be slow
_MOST_QUOTED_CHARS = 40


@dataclass(frozen=True)
class Edit:
    words: str  # these follow "failed before, and" or "passed before, and"
    line: int | None  # in the changed file


@dataclass(frozen=True)
class _Swap:
    """One token that took another's place."""

    old: str
    new: str
    line: int
    is_last_value: bool  # of a line that compares, where an assertion usually has its expected value

    @property
    def is_value(self) -> bool:
        return _is_value(self.old) and _is_value(self.new)


def describe(change: Change, case: Case, path: str, lines: range | None) -> Edit | None:
    """Describe the edit of a test in `path`, or return None if it is of no plain kind.

    `case` is the approved test as it failed on the new code, and `lines` are its lines in the approved file.
    """
    hunks = change.hunks(path) if path in change.proposed else []
    own = [hunk for hunk in hunks if lines and hunk.old.start < lines.stop and lines.start < hunk.old.stop]
    swaps: list[_Swap | None] = []  # None stands for a hunk of another shape
    for hunk in own or hunks:
        swaps += _swaps(change, path, hunk) or [None]
    found = [swap for swap in swaps if swap]
    in_source = _renames_in_source(change) if found else set()
    renames = [swap for swap in found if (swap.old, swap.new) in in_source]
    if renames and len(renames) == len(swaps):
        return Edit(f"follows the renaming of {renames[0].old} to {renames[0].new}", renames[0].line)
    values = [swap for swap in found if swap.is_value]
    if not (own and values and len(values) == len(swaps)):
        return None
    said = (case.message or "").strip().partition("\n")[0]
    expected = [swap for swap in values if swap.is_last_value or swap.old.strip("'\"`") in _TOKEN.findall(said)]
    swap, what = (expected[0], "its expected value") if expected else (values[0], "a value in it")
    return Edit(f"passes only because {what} was edited, from {_short(swap.old)} to {_short(swap.new)}", swap.line)


def _swaps(change: Change, path: str, hunk: Hunk) -> list[_Swap]:
    """Return the tokens that differ in a hunk, if it has the same shape before and after. Otherwise return none."""
    if len(hunk.old) != len(hunk.new):
        return []
    old, new = change.split_lines(path)
    swaps = []
    for old_line, new_line in zip(hunk.old, hunk.new, strict=True):
        before, after = _tokens(old[old_line - 1]), _tokens(new[new_line - 1])
        if len(before) != len(after):
            return []
        last = max((index for index, token in enumerate(before) if _is_value(token)), default=None)
        if not _COMPARES.search(old[old_line - 1]):
            last = None
        pairs = enumerate(zip(before, after, strict=True))
        swaps += [_Swap(was, now, new_line, index == last) for index, (was, now) in pairs if was != now]
    return swaps


def _renames_in_source(change: Change) -> set[tuple[str, str]]:
    return {
        (swap.old, swap.new)
        for path in change.source
        for hunk in change.hunks(path)
        for swap in _swaps(change, path, hunk)
        if swap.old.isidentifier() and swap.new.isidentifier() and not swap.is_value
    }


def _tokens(line: bytes) -> list[str]:
    return _TOKEN.findall(line[:_MOST_LINE_CHARS].decode(errors="replace"))


def _is_value(token: str) -> bool:
    return token[0].isdigit() or (len(token) > 1 and token[0] in "'\"`") or token.lower() in _CONSTANTS


def _short(token: str) -> str:
    return token if len(token) <= _MOST_QUOTED_CHARS else token[: _MOST_QUOTED_CHARS - 3] + "..."
