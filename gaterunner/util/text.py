"""Keeping a gate's output, and a caller's words, harmless as text."""

from __future__ import annotations

import re

_CONTROLS = [*range(0x09), *range(0x0B, 0x0D), *range(0x0E, 0x20), *range(0x7F, 0xA0)]
_REORDERING = [*range(0x202A, 0x202F), *range(0x2066, 0x206A), 0x2028, 0x2029, 0xFFFE, 0xFFFF]
COLOUR = r"\x1b\[[0-9;:]{0,64}[mK]"  # what `plain` drops, and so what the mask must see through
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS + _REORDERING}


def plain(text: str) -> str:
    """Drop colours, and spell out every other character that a terminal would obey or XML refuse."""
    if "\x1b[" in text:
        text = re.sub(COLOUR, "", text)
    if "\r" in text:  # a lone one would let later text overwrite earlier
        text = "\r\n".join(part.replace("\r", "\n") for part in text.split("\r\n"))
    return text.translate(_ESCAPES).encode(errors="backslashreplace").decode()


def decode(data: bytes) -> str:
    return plain(data.decode(errors="replace"))


def line(text: str) -> str:
    """Make text harmless as `plain` does, and keep it on one line."""
    return plain(text.replace("\n", "\\n").replace("\r", "\\r"))


def quoted(value: object) -> str:
    """Spell a caller's value for a message, short and inert."""
    spelled = repr(value[:200] if isinstance(value, str | bytes | list | tuple) else value)
    return spelled if len(spelled) <= 200 else spelled[:197] + "..."


def listed(names: list[str], most: int = 10) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(line, names[:most])) + rest


def columns(rows: list[list[str]]) -> list[str]:
    """Return the rows as lines, with their cells aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def size(count: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / (1 << shift):.4g}{unit}"
    return f"{count}B"
