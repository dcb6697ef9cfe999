"""Find the tests that lie inside source files, where a caller may edit them along with the code."""

from __future__ import annotations

import re
from collections import Counter

from . import language_of
from .base import InlineTest
from .doctests import doctests
from .syntax import MAX_SOURCE_BYTES, parse

# A file with none of these holds no test, and need not be parsed.
_MARKS = re.compile(rb">>>|test\b|```")


def tests(path: str, content: bytes) -> list[InlineTest]:
    """Return each test in a file, and each definition that only tests use: editing one changes what they check."""
    return _read(path, content)[0]


def _read(path: str, content: bytes) -> tuple[list[InlineTest], list[tuple[int, int]]]:
    """Return the tests in a file, and the spans of the blocks that hold them."""
    language = language_of(path)
    if not language.is_parsed:  # such as a README
        return list(doctests("a doctest", content[:MAX_SOURCE_BYTES].decode(errors="surrogateescape"))), []
    if language.inline is None or not _MARKS.search(content) or not (source := parse(path, content)):
        return [], []
    try:
        return language.inline.tests(source), language.inline.blocks(source)
    except RecursionError:
        return [], []


def spans(path: str, content: bytes) -> list[tuple[int, int]]:
    """Return the stretches of a source file that hold tests and their helpers, in characters and in order."""
    found, blocks = _read(path, content) if language_of(path).is_parsed else ([], [])
    outermost: list[tuple[int, int]] = []
    for first, last in sorted(
        [(test.start, test.end) for test in found] + blocks, key=lambda span: (span[0], -span[1])
    ):
        if not outermost or first >= outermost[-1][1]:
            outermost.append((first, last))
    return outermost


def lines(path: str, content: bytes) -> set[int]:
    """Return the lines of a source file, counted from 1, that hold tests and their helpers."""
    text = content.decode(errors="surrogateescape")
    found: set[int] = set()
    line, done = 1, 0
    for first, last in spans(path, content):
        line += text.count("\n", done, first)
        found.update(range(line, line + text.count("\n", first, last) + 1))
        done = first
    return found


def edited(path: str, old: bytes, new: bytes) -> list[str]:
    """Return the names of the tests inside a source file that `new` has lost, or changed beyond their layout."""
    before = tests(path, old)
    remaining = Counter(test.content for test in tests(path, new)) if before else Counter()
    names = []
    for test in before:
        remaining[test.content] -= 1
        if remaining[test.content] < 0:
            names.append(test.name)
    return list(dict.fromkeys(names))
