"""Which calls may run together. The rest wait in the order they came, so none starves."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import trio


class Progress:
    """What a call is doing, or None once it has ended. Never a gate's own words."""

    message: str | None = "waiting for other calls to end"


@dataclass(eq=False)
class Turn:
    gates: int = 1  # how many it runs at once
    writes: bool = False  # to the real workspace
    is_check: bool = False
    keeps: bool = False  # it writes by copying files back, which fails if they have changed meanwhile
    given: trio.Event = field(default_factory=trio.Event)

    def clashes(self, other: Turn) -> bool:
        """A check vouches for one tree, so no writer runs beside it. Nor do two fixers, or one's work is dropped."""
        needs_steady_tree = self.is_check or other.is_check or (self.keeps and other.keeps)
        return needs_steady_tree and (self.writes or other.writes)


class Turns:
    def __init__(self, most: int) -> None:
        self.most = most
        self._waiting: deque[Turn] = deque()
        self._running: list[Turn] = []

    @asynccontextmanager
    async def take(self, turn: Turn) -> AsyncIterator[None]:
        self._waiting.append(turn)
        try:
            self._advance()
            if not turn.given.is_set():
                await turn.given.wait()
            yield
        finally:
            (self._running if turn.given.is_set() else self._waiting).remove(turn)
            self._advance()

    def _advance(self) -> None:
        while self._waiting and self._fits(turn := self._waiting[0]):
            self._running.append(self._waiting.popleft())
            turn.given.set()

    def _fits(self, turn: Turn) -> bool:
        busy = sum(other.gates for other in self._running)
        return busy + turn.gates <= self.most and not any(map(turn.clashes, self._running))
