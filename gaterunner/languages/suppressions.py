"""Find the comments and attributes, such as `noqa`, that a change adds to make a tool look away.

policy/suppressions.toml lists them.
"""

from __future__ import annotations

import bisect
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gaterunner.util import tables

from . import is_code
from .syntax import encode, end, find, parse, start

_LONGEST_CONTEXT = 500
_MOST_CANDIDATES = 40
_OPENS_A_COMMENT = re.compile(r"#|//|/\*|--|^\s*\*")
_FIRST_CODE = re.compile(r"^(?!\ufeff?[ \t]*(?:#|//|/\*|\*|\r?$))", re.MULTILINE)


@dataclass(frozen=True)
class Suppression:
    path: str
    line: int
    start: int  # in characters
    end: int
    directive: str
    source: str  # the line that it stands on, and the next if that one holds nothing else
    is_comment: bool
    is_whole_file: bool


def added(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> list[Suppression]:
    """Return the suppressions that changed files have gained. One that moved or was edited with its line is not new."""
    now = [each for path, content in new.items() for each in _found(path, content)]
    before = [each for path, content in old.items() for each in _found(path, content)] if now else []
    for key in (_in_place, _moved):
        now, before = _unmatched(now, before, key), _unmatched(before, now, key)
    alike: dict[tuple[str, str], list[Suppression]] = defaultdict(list)
    for each in before:
        # A file's own suppression may follow it to a new name.
        alike[each.path if each.path in new else "", _spelling(each.directive)].append(each)
    fresh = []
    for each in now:
        earlier = alike[each.path if each.path in old else "", _spelling(each.directive)]
        if same := next((other for other in earlier[:_MOST_CANDIDATES] if _is_edit(other, each)), None):
            earlier.remove(same)
        elif not (each.is_whole_file and _is_narrowed(each, before)):
            fresh.append(each)
    return fresh


def _in_place(suppression: Suppression) -> tuple[object, ...]:
    return suppression.path, suppression.is_whole_file, _spelling(suppression.source)


def _moved(suppression: Suppression) -> tuple[object, ...]:
    return suppression.is_whole_file and suppression.path, _spelling(suppression.source)


def _unmatched(
    ours: list[Suppression], theirs: list[Suppression], key: Callable[[Suppression], object]
) -> list[Suppression]:
    remaining = Counter(map(key, theirs))
    found = []
    for each in ours:
        remaining[key(each)] -= 1
        if remaining[key(each)] < 0:
            found.append(each)
    return found


def _spelling(text: str) -> str:
    return "".join(text.split())


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w:/-]+", text))


def _is_edit(old: Suppression, new: Suppression) -> bool:
    if old.is_whole_file or new.is_whole_file:
        return old.is_whole_file
    ours, theirs = (_words(each.source) - _words(each.directive) for each in (old, new))
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))


def _is_narrowed(new: Suppression, before: list[Suppression]) -> bool:
    """Say whether a file's suppression only names fewer rules than it did. One that names none covers them all."""
    words = _words(new.directive)
    own = (_words(old.directive) for old in before if old.is_whole_file and old.path == new.path)
    return _names_rules(new.directive) and any(words <= earlier for earlier in own)


def _names_rules(directive: str) -> bool:
    return bool(re.search(r"[(=\[]|noqa\s*:|disable\s+\S", directive))


def _found(path: str, content: bytes) -> list[Suppression]:
    if not is_code(path):
        return []
    text, extension = content.decode(errors="surrogateescape"), os.path.splitext(path)[1]
    table = tables.load("suppressions")
    matches = [
        (kind == "comment", row, match)
        for kind in ("comment", "attribute")
        for row in table[kind]
        if extension in row.get("extensions", [extension])
        for match in re.finditer(row["pattern"], text)
    ]
    if not matches:
        return []
    file = _File(path, content, text)
    found: dict[int, Suppression] = {}  # by where each ends: of two rows that match one directive, the first counts
    for is_comment, row, match in matches:
        if file.can_hold(match.start(), is_comment):
            found.setdefault(match.end(), file.suppression(match, row, is_comment))
    return sorted(found.values(), key=lambda each: each.start)


class _File:
    def __init__(self, path: str, content: bytes, text: str) -> None:
        self._path, self._text = path, text
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text)), len(text) + 1]
        first_code = _FIRST_CODE.search(text)
        self._first_code = first_code.start() if first_code else len(text)
        self._last_ends: dict[str, int] = {}
        source = parse(path, content)
        self._spans: list[tuple[int, int, bool]] | None = None  # of strings and comments, and which each is
        if source:
            comments = tables.load("suppressions")["comment_kinds"].get(source.language, ["comment"])
            nodes = find(source.root, *source.rules["strings"], *comments)
            self._spans = [(start(node), end(node), node.kind() in comments) for node in nodes]

    def can_hold(self, offset: int, is_comment: bool) -> bool:
        """Say whether a directive here has an effect. In a string it has none."""
        if self._spans is None:
            line_start = self._line_starts[self._line(offset) - 1]
            opening = self._text[max(line_start, offset - _LONGEST_CONTEXT) : offset + 2]
            return not is_comment or bool(_OPENS_A_COMMENT.search(opening))
        at = bisect.bisect_right(self._spans, offset, key=lambda span: span[0])
        if at and offset < self._spans[at - 1][1]:
            return is_comment and self._spans[at - 1][2]
        return not is_comment

    def _line(self, offset: int) -> int:
        return bisect.bisect_right(self._line_starts, offset)

    def suppression(self, match: re.Match[str], row: dict[str, Any], is_comment: bool) -> Suppression:
        line = self._line(match.start())
        first = max(self._line_starts[line - 1], match.start() - _LONGEST_CONTEXT)
        lead = self._text[first : match.start()].lstrip("\ufeff")
        is_alone = not lead.strip(" \t#/*")
        last_line = min(self._line(match.end() - 1) + is_alone, len(self._line_starts) - 1)
        source = self._text[first : min(self._line_starts[last_line], match.end() + _LONGEST_CONTEXT)]
        covers = {
            "always": True,
            "unindented": is_alone and not lead[:1].isspace(),
            "first": match.start() < self._first_code,
        }
        is_whole = covers.get(row.get("whole", ""), False) and not self._is_ended(row, match.end())
        return Suppression(
            self._path,
            line,
            match.start(),
            match.end(),
            match[0].strip(),
            " ".join(source.split()),
            is_comment,
            is_whole,
        )

    def _is_ended(self, row: dict[str, Any], offset: int) -> bool:
        until = row.get("until")
        if until and until not in self._last_ends:
            self._last_ends[until] = max((match.start() for match in re.finditer(until, self._text)), default=-1)
        return bool(until and self._last_ends[until] >= offset)


def disarmed(content: bytes, suppressions: Sequence[Suppression]) -> bytes:
    """Return a file in which these suppressions have no effect, and which a formatter likes as much as before."""
    text = content.decode(errors="surrogateescape")
    pieces, done = [], 0
    for each in sorted(suppressions, key=lambda each: each.start):
        if each.start < done:
            continue
        pieces.append(text[done : each.start])
        done = each.end
        if each.is_comment:
            pieces.append(re.sub(r"[\w@$]", "x", text[each.start : each.end]))
        else:  # what follows an attribute takes its place
            done += len(rest := text[done : done + _LONGEST_CONTEXT]) - len(rest.lstrip())
    return encode("".join(pieces) + text[done:])
