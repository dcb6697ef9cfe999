"""List every path in git's index, even where `core.splitIndex` keeps most of them in a second, shared file."""

from __future__ import annotations

import os
import struct

from gaterunner.policy import git_index


def all_paths(checkout: str) -> list[str]:
    """Return what `git ls-files` would. A sparse index names a folder that is not checked out, with a closing slash.

    Raises OSError and ValueError.
    """
    file, id_size = git_index.locate(checkout), git_index.id_bytes(checkout)
    if os.path.isdir(os.path.dirname(file)) and not os.path.lexists(file):
        return []  # nothing has been added yet
    index = git_index.read(file)
    entries, end = git_index.parse(index, id_size)
    found = [path for path, _ in entries if path]  # an entry with no path updates one of the shared file's
    link = _extension(index[end:-id_size], b"link")
    if any(link[:id_size]):
        shared = os.path.join(os.path.dirname(file), "sharedindex." + link[:id_size].hex())
        entries, _ = git_index.parse(git_index.read(shared), id_size)
        deleted = _set_bits(link[id_size:], len(entries))
        found += [path for number, (path, _) in enumerate(entries) if number not in deleted]
    return found


def _extension(extensions: bytes, name: bytes) -> bytes:
    """Return the content of an extension that git writes before all others but its table of offsets."""
    for _ in range(2):
        end = 8 + int.from_bytes(extensions[4:8])
        if extensions.startswith(name):
            return extensions[8:end]
        extensions = extensions[end:]
    return b""


def _set_bits(bitmap: bytes, most: int) -> set[int]:
    """Decode the first `most` bits of an EWAH bitmap.

    It is made of 64-bit words. A marker says how many words of all ones or all zeros are left out at that point,
    and how many plain words come before the next marker.
    """
    count = min(int.from_bytes(bitmap[4:8]), (len(bitmap) - 8) // 8)
    found: set[int] = set()
    position = plain = 0
    for (word,) in struct.iter_unpack(">Q", bitmap[8 : 8 + 8 * count]):
        if position >= most:
            break
        if plain:
            found.update(position + bit for bit in range(64) if word >> bit & 1)
            position, plain = position + 64, plain - 1
        else:
            end = position + 64 * (word >> 1 & 0xFFFFFFFF)
            if word & 1:
                found.update(range(position, min(end, most)))
            position, plain = end, word >> 33
    return found
