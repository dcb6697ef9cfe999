"""Read part of what a past run printed, in flat memory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import BinaryIO

from gaterunner.util.text import quoted

PIECE_BYTES = 1 << 20  # a longer line is read, and searched, in pieces of this size


def parse_range(lines: str | None) -> tuple[int, int | None]:
    """Parse A:B, A:, :B or A. Lines count from 1, and both ends are included. Raises ValueError."""
    match = re.fullmatch(r"([0-9]{0,18})(:?)([0-9]{0,18})", lines or ":")
    if match and (match[2] or not match[3]):
        first = int(match[1] or 1)
        last = int(match[3]) if match[3] else None if match[2] else first
        if first >= 1 and (last is None or last >= first):
            return first, last
    raise ValueError(f"lines must be A:B, counted from 1, with A at most B, such as 10:40, not {quoted(lines)}")


def parse_pattern(grep: str | None) -> re.Pattern[str] | None:
    """Compile a caller's pattern, if there is one. Raises ValueError."""
    try:
        return None if grep is None else re.compile(grep)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{quoted(grep)} is not a regular expression: {error}") from None


def select(
    spill: BinaryIO, first: int, last: int | None, pattern: re.Pattern[str] | None
) -> Iterator[tuple[int, bytes]]:
    """Yield the chosen lines, each with its number."""
    number = _skip(spill, first)
    while (last is None or number <= last) and (piece := spill.readline(PIECE_BYTES)):
        if not pattern or pattern.search(piece.rstrip(b"\r\n").decode(errors="replace")):
            yield number, piece
        number += piece.endswith(b"\n")


def count(spill: BinaryIO) -> int:
    """Count the lines. The last needs no newline."""
    lines, ending = 0, b"\n"
    while block := spill.read(PIECE_BYTES):
        lines, ending = lines + block.count(b"\n"), block[-1:]
    return lines + (ending != b"\n")


def _skip(spill: BinaryIO, first: int) -> int:
    """Move to the start of line `first`, or to the end. By blocks: a spill can hold 2**28 lines."""
    number = 1
    while number < first and (block := spill.read(PIECE_BYTES)):
        if number + (newlines := block.count(b"\n")) >= first:
            spill.seek(-len(block.split(b"\n", first - number)[-1]), 1)
            return first
        number += newlines
    return number
