"""Unified diffs, as `git diff` and `diff -u` write them. Pure: bytes in, bytes out."""

from __future__ import annotations

import codecs
import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

MAX_LINES = 50_000  # of a patch
MAX_FILE_LINES = 500_000
_MAX_NAME_BYTES = 1 << 14  # the longest path, with every byte escaped
_MAX_COMPARISONS = 2_000_000  # of lines, while looking for where one file's hunks fit

_HUNK = re.compile(rb"@@ -(\d{1,15})(?:,(\d{1,15}))? \+\d+(?:,(\d{1,15}))? @@")
_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_ESCAPES = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))


class Unusable(Exception):
    """The patch is malformed, or does not fit the file."""


@dataclass(frozen=True)
class Hunk:
    start: int  # how many of the old file's lines come before it
    rows: list[tuple[bytes, bytes]]  # " ", "-" or "+", and the line; only a file's last may lack a line end


@dataclass(frozen=True)
class Change:
    """One file's part of a patch. `old` is None for a new file, and `new` for a deleted one."""

    old: str | None
    new: str | None
    hunks: list[Hunk]
    executable: bool | None = None  # None: as it was
    copies: bool = False


def parse(source: bytes) -> list[Change]:
    rows = deque(_lines(source.removeprefix(codecs.BOM_UTF8), MAX_LINES, "it"))
    changes = []
    while rows:
        if rows[0].startswith(b"diff --git ") or _at_names(rows):
            changes.append(_change(rows))
        elif rows.popleft().startswith((b"@@ -", b"Binary files ")):
            raise Unusable("it has a hunk with no file, a wrong count of lines, or a binary change")
    if not changes:
        raise Unusable("it holds no unified diff; make one with `git diff`")
    return changes


def _lines(data: bytes, most: int, what: str) -> list[bytes]:
    if data.count(b"\n") > most:
        raise Unusable(f"{what} has more than {most:,} lines")
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _bare(row: bytes) -> bytes:
    return row.removesuffix(b"\n").removesuffix(b"\r")


def _at_names(rows: deque[bytes]) -> bool:
    return len(rows) > 1 and rows[0].startswith(b"--- ") and rows[1].startswith(b"+++ ")


def _change(rows: deque[bytes]) -> Change:
    change = _git_header(rows) if rows[0].startswith(b"diff --git ") else None
    if _at_names(rows):
        old, new = _without_prefixes(*(_name(_bare(rows.popleft())[4:].split(b"\t")[0]) for _ in range(2)))
        if change is None:  # `diff -u calc.py.orig calc.py` renames nothing
            change = Change(old and (new or old), new, [])
        elif change.old == change.new or None in (change.old, change.new):
            change = replace(change, old=old, new=new)
        while rows and rows[0].startswith(b"@@"):
            change.hunks.append(_hunk(rows))
    if not (change and (change.old or change.new)):
        raise Unusable("one of its parts names no file")
    return change


def _git_header(rows: deque[bytes]) -> Change:
    names = _bare(rows.popleft()).removeprefix(b"diff --git ")
    middle = len(names) // 2  # names may hold spaces, but outside a rename the two are equally long
    change = Change(*_without_prefixes(_name(names[:middle]), _name(names[middle + 1 :])), [])
    while rows and not (rows[0].startswith((b"diff --git ", b"@@")) or _at_names(rows)):
        row = _bare(rows.popleft())
        if row.startswith((b"GIT binary patch", b"Binary files ")) or re.search(rb"^[\w. ]+ 1[26]0000$", row):
            raise Unusable("it changes a binary file, a link or a submodule; only text files can be patched")
        if moved := re.fullmatch(rb"(rename|copy) (from|to) (.+)", row):
            change = replace(change, copies=moved[1] == b"copy")
            name = _name(moved[3])
            change = replace(change, old=name) if moved[2] == b"from" else replace(change, new=name)
        elif mode := re.fullmatch(rb"new (file )?mode ([0-7]+)", row):
            change = replace(change, old=None if mode[1] else change.old, executable=bool(int(mode[2], 8) & 0o100))
        elif row.startswith(b"deleted file mode "):
            change = replace(change, new=None)
    return change


def _name(spelled: bytes) -> str | None:
    def unescaped(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 8) if len(code) == 3 else _ESCAPES.get(code[0], code[0])])

    if len(spelled) > _MAX_NAME_BYTES:
        raise Unusable("it names a file by a path that is too long")
    if re.fullmatch(_QUOTED, spelled):
        spelled = re.sub(rb"\\([0-3][0-7][0-7]|.)", unescaped, spelled[1:-1])
    if b"\0" in spelled:
        raise Unusable("it names a file by a path that holds a NUL")
    return None if spelled == b"/dev/null" else os.fsdecode(spelled)


def _without_prefixes(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    """Drop git's a/ and b/, or the i/, w/ and c/ of its diff.mnemonicPrefix."""
    marks = [name[:2] for name in (old, new) if name]
    if set(marks) <= {"a/", "b/", "c/", "i/", "w/"} and len(set(marks)) == len(marks):
        return old and old[2:], new and new[2:]
    return old, new


def _hunk(rows: deque[bytes]) -> Hunk:
    if not (header := _HUNK.match(rows.popleft())):
        raise Unusable("a hunk's @@ line is malformed")
    old, new = int(header[2] or 1), int(header[3] or 1)
    # A hunk that only adds names the line before it, and any other its own first line.
    hunk = Hunk(max(int(header[1]) - 1, 0) if old else int(header[1]), [])
    while old > 0 or new > 0:
        row = rows.popleft() if rows else b"?"
        sign, line = (row[:1], _bare(row)[1:]) if _bare(row) else (b" ", b"")  # editors strip a lone space
        if sign not in b" -+":
            break
        if sign != b"+":
            old -= 1
        if sign != b"-":
            new -= 1
        if rows and rows[0].startswith(b"\\"):  # "No newline at end of file"
            rows.popleft()
        else:
            line += b"\n"
        hunk.rows.append((sign, line))
    overlong = rows and rows[0][:1] in b"+-" and _bare(rows[0]).rstrip() != b"--" and not _at_names(rows)
    if old or new or overlong:
        raise Unusable(f"the hunk at line {int(header[1])} does not have as many lines as its @@ line says")
    return hunk


def apply(hunks: list[Hunk], content: bytes) -> bytes:
    """Context must match, line ends aside, but may have moved. The file keeps its own line ends and BOM."""
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    lines = _lines(content.removeprefix(mark), MAX_FILE_LINES, "the file")
    bare = [_bare(line) for line in lines]
    ending = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
    made: list[bytes] = []
    done = drift = comparisons = 0
    for hunk in hunks:
        wanted = [_bare(line).removeprefix(mark) for sign, line in hunk.rows if sign != b"+"]
        for at in _outwards(hunk.start + drift, done, len(lines) - len(wanted)):
            comparisons += 1
            if not wanted or bare[at] == wanted[0]:
                comparisons += len(wanted)
                if bare[at : at + len(wanted)] == wanted:
                    break
            if comparisons > _MAX_COMPARISONS:
                raise Unusable(f"the hunk at line {hunk.start + 1} was not found near that line; make the patch again")
        else:
            raise Unusable(f"the hunk at line {hunk.start + 1} does not match the file")
        made += lines[done:at]
        done, drift = at, at - hunk.start
        for sign, line in hunk.rows:
            if sign != b"-":
                made.append(lines[done] if sign == b" " else line.removeprefix(mark).replace(b"\n", ending))
            if sign != b"+":
                done += 1
    made += lines[done:]
    return mark + b"".join([line if line.endswith(b"\n") else line + ending for line in made[:-1]] + made[-1:])


def _outwards(expected: int, first: int, last: int) -> Iterator[int]:
    """The numbers from `first` to `last`, those nearest to `expected` first."""
    expected = min(max(expected, first), last)
    for distance in range(last - first + 1):
        if expected - distance >= first:
            yield expected - distance
        if distance and expected + distance <= last:
            yield expected + distance
