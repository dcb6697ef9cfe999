"""The output cap: which bytes of a stream are shown, and how the rest is marked. No I/O."""

from __future__ import annotations

from gaterunner.util.text import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_HEAD_SHARE = 4  # a quarter for the head: the verdict and the error are mostly at the end


def share(budget: int, first: int, second: int) -> tuple[int, int]:
    """Split a budget between two streams. Each is sure of half, and may have what the other leaves."""
    given = min(first, max(budget // 2, budget - second))
    return given, budget - given


def cost(data: bytes) -> int:
    """What showing these bytes takes from the budget: escapes and invalid bytes grow."""
    return len(decode(data).encode())


def cut(head: bytes, tail: bytes, total: int, budget: int, where: str) -> str:
    """The two ends of a stream that is too long, with a marker between them, in at most `budget` bytes."""
    room = budget - len(_marker(total, where).encode())
    if room <= 0:
        return decode(_fit(tail, budget, _end))
    start = _fit(head, room // _HEAD_SHARE, _start)
    rest = tail[max(0, len(tail) - (total - len(start))) :]
    end = _fit(rest, room - cost(start), _end)
    return decode(start) + _marker(total - len(start) - len(end), where) + decode(end)


def _marker(missing: int, where: str) -> str:
    return f"\n[... {missing} bytes cut; {where} ...]\n"


def _fit(data: bytes, budget: int, take: Callable[[bytes, int], bytes]) -> bytes:
    """A start or an end of `data` that fits the budget, as long as can be, and splits no character."""
    size = min(len(data), budget)
    while True:
        piece = take(data, size)
        if (spent := cost(piece)) <= budget:
            return piece
        size = len(piece) * budget // spent


def _start(data: bytes, size: int) -> bytes:
    return data[: _boundary(data, size, -1)]


def _end(data: bytes, size: int) -> bytes:
    return data[_boundary(data, len(data) - size, 1) :]


def _boundary(data: bytes, at: int, step: int) -> int:
    """Move off the continuation bytes of a UTF-8 character, which has at most three."""
    for moved in range(at, at + 4 * step, step):
        if moved not in range(len(data)) or data[moved] >> 6 != 0b10:
            return max(moved, 0)
    return at
