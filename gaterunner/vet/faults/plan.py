"""Choose the faults for a change, and the order in which to try them."""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gaterunner.languages import faults, is_code, language_of
from gaterunner.util import text
from gaterunner.vet.change import Change
from gaterunner.vet.hunks import Hunk


@dataclass(frozen=True)
class Planned:
    """A fault that has not been tried yet."""

    path: str
    line: int
    original: str
    replacement: str
    content: Callable[[], bytes]  # makes the whole file with the fault in it


def for_change(change: Change, check: Callable[[], None]) -> list[Planned]:
    """Return every fault, in an order whose first few are spread over the files, and over the length of each."""
    by_file = []
    for path in change.source:
        check()
        if path in change.new and is_code(path) and not faults.is_skipped(path):
            found = _altered(change, path) if language_of(path).faults else _undone(change, path)
            # A checksum shuffles them the same way each time.
            by_file.append(sorted(found, key=lambda fault: zlib.crc32(b"%d" % fault.line)))
    return [fault for turn in itertools.zip_longest(*by_file) for fault in turn if fault]


def _altered(change: Change, path: str) -> list[Planned]:
    content = change.read(change.new, path)
    return [
        Planned(path, each.line, each.original, each.replacement, partial(faults.applied, path, content, each.edit))
        for each in faults.choose(path, content, _rewritten_lines(change, path))
    ]


def _rewritten_lines(change: Change, path: str) -> set[int]:
    """Return the changed lines, less those that a formatter may have changed."""
    old, new = (change.read(files, path).splitlines() for files in (change.old, change.new))
    return {
        number
        for hunk in change.hunks(path)
        if _without_layout(_lines(old, hunk.old)) != _without_layout(_lines(new, hunk.new))
        for number in hunk.new
    }


def _without_layout(lines: list[bytes]) -> bytes:
    """The first line keeps its indent, which in some languages says what block a statement is in."""
    code = b"".join(lines)
    indent = code[: len(code) - len(code.lstrip())]
    return indent + re.sub(rb"[\s,;]+", b"", code).replace(b"'", b'"')


def _undone(change: Change, path: str) -> list[Planned]:
    """Without a parser, the one fault that is sure to make sense is to put a hunk back as it was."""
    old, new = (change.read(files, path).splitlines(keepends=True) for files in (change.old, change.new))

    def without(hunk: Hunk) -> bytes:
        return b"".join([*new[: hunk.new.start - 1], *_lines(old, hunk.old), *new[hunk.new.stop - 1 :]])

    found = []
    for hunk in change.hunks(path) if new else ():
        was, now = (text.decode(b"".join(side)) for side in (_lines(old, hunk.old), _lines(new, hunk.new)))
        if _words(was) != _words(now):
            found.append(Planned(path, min(hunk.new.start, len(new)), now.strip(), was.strip(), partial(without, hunk)))
    return found


def _lines(lines: list[bytes], numbers: range) -> list[bytes]:
    return lines[numbers.start - 1 : numbers.stop - 1]


def _words(code: str) -> list[str]:
    """Return what a hunk says, without its layout and its lines of comment."""
    return [word for line in code.splitlines() if not faults.is_comment(line) for word in line.split()]
