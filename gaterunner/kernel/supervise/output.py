"""Capturing a gate's two streams in flat memory: their ends are kept here, and every byte in a spill."""

from __future__ import annotations

import hashlib
import os

from gaterunner.kernel import spills
from gaterunner.result import Output
from gaterunner.util import text

from . import cap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .mask import Mask

_LEAST_TAIL = 1 << 16  # hints and the loop guard read this much, however small the cap
_IN_REACH = 1 << 14  # how much of what came before the first redraw a cursor can go back over


class Ends:
    """The start and the end of some bytes, and how many there were."""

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


class _Redrawn(Ends):
    """A stream's ends once its redrawn lines are collapsed. It takes over from `so_far` at the first redraw."""

    def __init__(self, so_far: Ends, capture: Capture) -> None:
        from .screen import Screen

        super().__init__(capture.shown_bytes)
        self.screen = Screen()
        self._mask = capture.new_mask()  # again: what is erased may have lain in the middle of a secret
        in_reach = bytes(so_far.tail[-_IN_REACH:])
        self.total = so_far.total - len(in_reach)
        self.head = so_far.head[: self.total]
        self.tail = so_far.tail[:-_IN_REACH]
        self.feed(in_reach)

    def feed(self, data: bytes) -> None:
        done = self.screen.feed(data)
        self.add(self._mask.feed(done) if self._mask else done)

    def close(self) -> None:
        rest = self.screen.flush()
        self.add(self._mask.feed(rest) + self._mask.flush() if self._mask else rest)


class Stream(Ends):
    """What a gate printed on one stream, with secrets masked."""

    def __init__(self, name: str, capture: Capture) -> None:
        super().__init__(capture.shown_bytes)
        self.name = name
        self.digest = hashlib.sha256()
        self.spill: str | None = None
        self.problem: str | None = None  # why there is no spill
        self._capture = capture
        self._mask = capture.new_mask()
        self._redrawn: _Redrawn | None = None
        self._fd: int | None = None

    def feed(self, data: bytes) -> None:
        self._keep(self._mask.feed(data) if self._mask else data)

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        if not self._redrawn and (b"\r" in data or b"\x1b" in data or b"\b" in data):
            self._redrawn = _Redrawn(self, self._capture)
        if self._redrawn:
            self._redrawn.feed(data)
        self.add(data)
        self.digest.update(data)
        if not self.problem:
            self._write(data)
        if self._capture.watch:
            self._capture.watch(self.name, data)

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
        if self._redrawn:
            self._redrawn.close()
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def need(self) -> int:
        """Return the budget that would show the whole stream."""
        ends = self._redrawn or self
        return cap.cost(ends.head) if ends.total == len(ends.head) else self._shown_bytes + 1

    def shown(self, budget: int) -> Output:
        ends = self._redrawn or self
        if self.need() <= budget:
            lost_frames = self._redrawn and self._redrawn.screen.overwrote
            return Output(text=text.decode(ends.head), bytes=self.total, spill=self.spill if lost_frames else None)
        where = f"all of it is in {text.line(self.spill)}" if self.spill else f"not kept: {self.problem}"
        words = cap.cut(ends.head, bytes(ends.tail), ends.total, budget, where)
        return Output(text=words, bytes=self.total, truncated=True, spill=self.spill)


class Capture:
    """Both streams of one run. `watch` sees each piece, masked, as it arrives."""

    def __init__(
        self,
        state: str,
        run_id: str,
        shown_bytes: int,
        secrets: tuple[str, ...],
        watch: Callable[[str, bytes], None] | None,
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
        return any(cap.is_looping(bytes(stream.tail)) for stream in self.streams)

    def close(self) -> None:
        for stream in self.streams:
            stream.close()

    def shown(self) -> list[Output]:
        budgets = cap.share(self.shown_bytes, *(stream.need() for stream in self.streams))
        return [stream.shown(budget) for stream, budget in zip(self.streams, budgets, strict=True)]
