"""Capturing a gate's two streams in flat memory: their ends are kept here, and every byte in a spill."""

from __future__ import annotations

import hashlib
import os

from gaterunner.kernel import spills

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .mask import Mask

_LEAST_TAIL = 1 << 16  # hints and the loop guard read this much, however small the cap
_LOOP_LINES = 200
_LOOP_PERIODS = range(1, 9)  # how many lines may make up the loop


class Ends:
    """Keeps the start and the end of some bytes, and counts them all."""

    def __init__(self, shown_bytes: int) -> None:
        self.total = 0
        self.head = b""
        self.tail = bytearray()
        self._shown_bytes = shown_bytes

    def add(self, data: bytes) -> None:
        window = max(self._shown_bytes, _LEAST_TAIL)
        self.total += len(data)
        self.head += data[: self._shown_bytes - len(self.head)]
        if len(data) >= window:
            self.tail[:] = data[-window:]  # in place, since growing and cutting it would slow a flood
        else:
            self.tail += data
            del self.tail[:-window]


class Stream(Ends):
    """Takes what a gate prints on one stream, masks its secrets, hashes it and spills it."""

    def __init__(self, name: str, capture: Capture) -> None:
        super().__init__(capture.shown_bytes)
        self.name = name
        self.digest = hashlib.sha256()
        self.spill: str | None = None
        self.problem: str | None = None  # why there is no spill
        self._capture = capture
        self._mask = capture.new_mask()
        self._fd: int | None = None

    def feed(self, data: bytes) -> None:
        self._keep(self._mask.feed(data) if self._mask else data)

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        if not self.problem:
            self._write(data)
        self._capture.watch(self.name, data)  # a watcher finds the ends as they were before this piece
        self.add(data)
        self.digest.update(data)

    def _write(self, data: bytes) -> None:
        try:
            if self._fd is None:
                self.spill, self._fd = spills.create(self._capture.state, self._capture.run_id, self.name)
            while data:
                data = data[os.write(self._fd, data) :]
        except OSError as error:
            self.problem = error.strerror
            if self.spill:  # half a spill would pass for a whole one, and the disk needs the room
                spills.discard(self.spill)
            self.spill = None

    def close(self) -> None:
        if self._mask:
            self._keep(self._mask.flush())
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


class Capture:
    """Holds both streams of one run. `watch` sees each piece, masked, as it arrives."""

    def __init__(
        self,
        state: str,
        run_id: str,
        shown_bytes: int,
        secrets: tuple[str, ...],
        watch: Callable[[str, bytes], None],
    ) -> None:
        self.state, self.run_id, self.shown_bytes, self.watch = state, run_id, shown_bytes, watch
        self._secrets = secrets
        self.streams = [Stream(name, self) for name in spills.STREAMS]

    def new_mask(self) -> Mask | None:
        if not self._secrets:
            return None
        from .mask import Mask

        return Mask(self._secrets)

    @property
    def total(self) -> int:
        return sum(stream.total for stream in self.streams)

    def is_looping(self) -> bool:
        return any(is_looping(bytes(stream.tail)) for stream in self.streams)

    def close(self) -> None:
        for stream in self.streams:
            stream.close()


def is_looping(tail: bytes) -> bool:
    """Whether a stream ends in the same few lines, over and over."""
    lines = tail.split(b"\n")[-_LOOP_LINES - 1 : -1]
    return len(lines) == _LOOP_LINES and any(lines[period:] == lines[:-period] for period in _LOOP_PERIODS)
