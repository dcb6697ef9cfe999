"""Apply the harmless edits of a settings file to its approved version, and leave the others out."""

from __future__ import annotations

import difflib
import re

from gaterunner.policy import settings

# A line, or one item on a line. It begins with its separator, so that adding a key leaves the one before it alone.
_PIECE = re.compile(rb"[\n,]*[^\n,]+|[\n,]+")
# Each edit costs a parse of the file, and difflib's time can grow with the square of the pieces.
_MOST_EDITS, _MOST_PIECES = 100, 4000


def harmless_part(path: str, old: bytes, new: bytes) -> bytes:
    """Return `old` with each edit that changes no guarded key.

    It works on the text, so that one method serves every format, and a gate that checks layout sees the file's own.
    """
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    if max(len(before), len(after)) > _MOST_PIECES or settings.changed_keys(path, old, new) is None:
        return old
    merged = before
    # From the end, so that an edit does not shift those still to come.
    for start, end, pieces in reversed(_edits(before, after)[:_MOST_EDITS]):
        tried = [*merged[:start], *pieces, *merged[end:]]
        if settings.changed_keys(path, old, b"".join(tried)) == []:
            merged = tried
    return b"".join(merged)


def _edits(before: list[bytes], after: list[bytes]) -> list[tuple[int, int, list[bytes]]]:
    """Return each stretch of `before` with what replaces it. Edits to neighbouring keys are told apart."""
    edits = []
    for step, start, end, new_start, new_end in _steps(list(map(_key_of, before)), list(map(_key_of, after))):
        if step != "equal":
            edits.append((start, end, after[new_start:new_end]))
            continue
        for index, piece in enumerate(after[new_start:new_end], start):
            if piece != before[index]:
                edits.append((index, index + 1, [piece]))
    return edits


def _steps(before: list[bytes], after: list[bytes]) -> list[tuple[str, int, int, int, int]]:
    return list(difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes())


def _key_of(piece: bytes) -> bytes:
    """Return a piece less its value, so that the two versions of one key line up."""
    return re.split(rb"[=:>]", piece, maxsplit=1)[0].strip(b", \t\r\n")
