"""Reading which files git tracks, from its index. Running git for that would cost a sandbox of its own.

The index is a header, then one entry for each file, sorted by path, then extensions and a checksum. An entry is
40 bytes of what `stat` said, the object's id, two bytes of flags, perhaps two more, and the path with a NUL. Up to
version 3 it is padded to a multiple of eight bytes. In version 4 the path says how much to take off the end of the
one before it, and what to add. A caller can write the index, so one that makes no sense tracks nothing.
"""

from __future__ import annotations

import os

from gaterunner.policy import git_layout
from gaterunner.util import paths, tables, work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

MAX_BYTES = 256 << 20  # about two million files
_LONGEST_PATH = 4096
_HEADER, _STAT = 12, 40
_ASSUME_UNCHANGED, _EXTENDED = 0x80, 0x40  # in the first byte of an entry's flags


def locate(workspace: str) -> str:
    return os.path.join(git_layout.folder(workspace), "index")


def tracked(workspace: str, names: Iterable[str], topic: str) -> dict[str, int]:
    """The tracked files that are, or lie in, one of these paths, each with where the index holds its flags.

    The last answer on each `topic` is remembered until the index is written.
    """
    file, wanted = locate(workspace), sorted(names)
    stamp = paths.stamp(file)
    if not stamp:
        return {}
    question = repr((stamp, wanted)).encode()
    slot = os.fsencode(file + topic)
    return tables.cached("tracked", question, lambda: _search(_read(file), _id_bytes(workspace), set(wanted)), slot)


def assuming_unchanged(workspace: str, places: Iterable[int]) -> bytes:
    """The index as `git update-index --assume-unchanged` would leave it, given places from `tracked`."""
    import hashlib

    size = _id_bytes(workspace)
    body = bytearray(_read(locate(workspace))[:-size])
    for place in places:
        if place < len(body):
            body[place] |= _ASSUME_UNCHANGED
    return bytes(body) + hashlib.new("sha1" if size == 20 else "sha256", body).digest()


def _id_bytes(workspace: str) -> int:
    settings = paths.peek(os.path.join(git_layout.common(git_layout.folder(workspace)), "config"))
    return 32 if "objectformat=sha256" in "".join(settings.lower().split()) else 20


def _read(file: str) -> bytes:
    try:
        with open(paths.open_regular(file, os.O_NOFOLLOW), "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            return stream.read(size) if size <= MAX_BYTES else b""
    except OSError:
        return b""


def _search(index: bytes, id_bytes: int, wanted: set[str]) -> dict[str, int]:
    found = {}
    try:
        for name, place in _entries(index, id_bytes):
            path = name
            while path and path not in wanted:
                path = path.rpartition("/")[0]
            if path:
                found[name] = place
    except (ValueError, IndexError):
        return {}
    return found


def _entries(index: bytes, id_bytes: int) -> Iterator[tuple[str, int]]:
    if not index.startswith(b"DIRC"):
        return
    version, count = int.from_bytes(index[4:8]), int.from_bytes(index[8:_HEADER])
    start, path = _HEADER, b""
    for _ in range(count):
        work.check()
        flags = start + _STAT + id_bytes
        name = flags + (4 if index[flags] & _EXTENDED else 2)
        if version == 4:
            dropped, name = _number(index, name)
            end = index.index(0, name)
            path = (path[: len(path) - dropped] + index[name:end])[:_LONGEST_PATH]
            start = end + 1
        else:
            end = index.index(0, name)
            path = index[name:end][:_LONGEST_PATH]
            start += (end - start + 8) // 8 * 8
        yield os.fsdecode(path), flags


def _number(index: bytes, at: int) -> tuple[int, int]:
    """A number of up to two bytes in git's own encoding, which is enough for any path, and where it ends."""
    if index[at] < 0x80:
        return index[at], at + 1
    return (index[at] - 0x80 + 1) * 0x80 + index[at + 1], at + 2
