"""Capturing a gate's two streams in flat memory: their ends are kept here, and every byte in a spill."""

from __future__ import annotations

import os

from gaterunner.kernel import spills
from gaterunner.result import Output
from gaterunner.util import text

from . import cap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LEAST_TAIL = 1 << 16  # hints and the loop guard read this much, however small the cap


class Stream:
    def __init__(self, name: str, capture: Capture) -> None:
        import hashlib

        self.name = name
        self.total = 0
        self.head = b""
        self.tail = bytearray()
        self.hash = hashlib.sha256()
        self.spill: str | None = None
        self.problem: str | None = None  # why there is no spill
        self._capture = capture
        self._mask = cap.Mask(capture.secrets) if capture.secrets else None
        self._fd: int | None = None

    def feed(self, data: bytes) -> None:
        self._keep(self._mask.feed(data) if self._mask else data)

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        capture = self._capture
        window = max(capture.shown_bytes, _LEAST_TAIL)
        self.total += len(data)
        self.head += data[: capture.shown_bytes - len(self.head)]
        self.tail += data[-window:]
        del self.tail[:-window]
        self.hash.update(data)
        if not self.problem:
            self._write(data)
        if capture.watch:
            capture.watch(self.name, data)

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

    def need(self) -> int:
        """The budget that would show it whole."""
        return cap.cost(self.head) if self.total == len(self.head) else self._capture.shown_bytes + 1

    def shown(self, budget: int) -> Output:
        if self.need() <= budget:
            return Output(text.decode(self.head), self.total)
        where = f"all of it is in {text.line(self.spill)}" if self.spill else f"not kept: {self.problem}"
        return Output(cap.cut(self.head, bytes(self.tail), self.total, budget, where), self.total, True, self.spill)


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
        self.secrets = list(map(os.fsencode, secrets))
        self.streams = [Stream(name, self) for name in spills.STREAMS]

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
