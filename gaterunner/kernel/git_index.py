"""Mark files in git's index as unchanged, so that git does not report a hidden file as deleted."""

from __future__ import annotations

from gaterunner.policy.git_index import id_bytes, locate, read, tracked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

__all__ = ["assuming_unchanged", "locate", "tracked"]

_ASSUME_UNCHANGED = 0x80  # in the first byte of an entry's flags


def assuming_unchanged(workspace: str, places: Iterable[int]) -> bytes:
    """Return the index as `git update-index --assume-unchanged` would leave it, given places from `tracked`."""
    import hashlib

    size = id_bytes(workspace)
    try:
        body = bytearray(read(locate(workspace))[:-size])
    except OSError:
        body = bytearray()
    for place in places:
        if place < len(body):
            body[place] |= _ASSUME_UNCHANGED
    return bytes(body) + hashlib.new("sha1" if size == 20 else "sha256", body).digest()
