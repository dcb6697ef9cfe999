"""Read which files git tracks, from its index. Running git for that would cost a sandbox of its own.

The index is a header, then one entry for each file, sorted by path, then extensions and a checksum. An entry is
40 bytes of what `stat` said, the object's id, two bytes of flags, perhaps two more, and the path with a NUL. Up to
version 3 it is padded to a multiple of eight bytes. In version 4 the path says how much to take off the end of the
one before it, and what to add.
"""

from __future__ import annotations

import os

from gaterunner.util import paths, tables, work

from . import git_layout

MAX_BYTES = 256 << 20  # about two million files
_LONGEST_PATH = 4096
_HEADER, _STAT = 12, 40
_EXTENDED = 0x40  # in the first byte of an entry's flags


def locate(checkout: str) -> str:
    return os.path.join(git_layout.folder(checkout), "index")


def id_bytes(checkout: str) -> int:
    settings = paths.peek(os.path.join(git_layout.common(git_layout.folder(checkout)), "config"))
    return 32 if "objectformat=sha256" in "".join(settings.lower().split()) else 20


def tracked(checkout: str, names: list[str], topic: str) -> dict[str, int]:
    """Return the tracked files that are, or lie in, one of these paths, each with where the index holds its flags.

    A caller can write the index, so one that makes no sense tracks nothing. The last answer on each `topic` is
    remembered until the index is written.
    """
    file, wanted = locate(checkout), set(names)

    def search() -> dict[str, int]:
        try:
            entries, _ = parse(read(file), id_bytes(checkout))
        except (OSError, ValueError):
            return {}
        return {name: place for name, place in entries if _lies_in(name, wanted)}

    question = repr((paths.stamp(file), sorted(wanted))).encode()
    return tables.cached("tracked", question, search, os.fsencode(file + topic)) if os.path.exists(file) else {}


def _lies_in(path: str, wanted: set[str]) -> bool:
    while path and path not in wanted:
        path = path.rpartition("/")[0]
    return bool(path)


def read(file: str) -> bytes:
    """Return as much of an index as may be parsed. Raises OSError."""
    with open(paths.open_regular(file, os.O_NOFOLLOW), "rb") as stream:
        return stream.read(min(os.fstat(stream.fileno()).st_size, MAX_BYTES))


def parse(index: bytes, id_size: int) -> tuple[list[tuple[str, int]], int]:
    """Return each entry's path with the offset of its flags, and the offset of the extensions. Raises ValueError."""
    version, count = int.from_bytes(index[4:8]), int.from_bytes(index[8:_HEADER])
    if not index.startswith(b"DIRC") or version not in (2, 3, 4):
        raise ValueError
    entries, start, path = [], _HEADER, b""
    for _ in range(count):
        work.check()
        flags = start + _STAT + id_size
        if flags + id_size > len(index):  # not even the checksum would fit
            raise ValueError
        name = flags + (4 if index[flags] & _EXTENDED else 2)
        kept = b""
        if version == 4:
            dropped, name = _number(index, name)
            kept = path[: len(path) - dropped]
        end = index.index(0, name)
        path = (kept + index[name:end])[:_LONGEST_PATH]
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        entries.append((os.fsdecode(path), flags))
    return entries, start


def _number(index: bytes, at: int) -> tuple[int, int]:
    """Return a number in git's own encoding, and where it ends. Two bytes are enough for any path."""
    if index[at] < 0x80:
        return index[at], at + 1
    return (index[at] - 0x80 + 1) * 0x80 + index[at + 1], at + 2
