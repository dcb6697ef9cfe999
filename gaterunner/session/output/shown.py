"""The part of a gate's output that its result shows: all of it if it fits the cap, and otherwise its two ends."""

from __future__ import annotations

from gaterunner.kernel import Ends, Observer, Run, Stream
from gaterunner.result import Output, Result
from gaterunner.util import text

from . import cap

_IN_REACH = 1 << 14  # how much of what came before the first redraw a cursor can go back over


class Shown(Observer):
    """Watches for the first line that is redrawn, as a progress bar is. From then on it keeps only the last frames."""

    name = "collapsing redrawn lines"

    def __init__(self) -> None:
        self._redrawn: dict[str, _Redrawn] = {}

    def on_start(self, run: Run, so_far: Result) -> None:
        self._run = run

    def on_output(self, stream: str, data: bytes) -> None:
        if stream not in self._redrawn and (b"\r" in data or b"\x1b" in data or b"\b" in data):
            (so_far,) = (each for each in self._run.output.streams if each.name == stream)
            self._redrawn[stream] = _Redrawn(so_far, self._run)
        if stream in self._redrawn:
            self._redrawn[stream].feed(data)

    def attach(self, run: Run, result: Result) -> Result:
        """Return the result with both streams, which share `limits.output_bytes`."""
        for redrawn in self._redrawn.values():
            redrawn.close()
        most, streams = run.output.shown_bytes, run.output.streams
        budgets = cap.share(most, *(self._need(stream, most) for stream in streams))
        stdout, stderr = (self._shown(stream, budget) for stream, budget in zip(streams, budgets, strict=True))
        return result._replace(stdout=stdout, stderr=stderr)

    def _need(self, stream: Stream, most: int) -> int:
        """Return the budget that would show the whole stream, or some number above `most`."""
        ends = self._redrawn.get(stream.name, stream)
        return cap.cost(ends.head) if ends.total == len(ends.head) else most + 1

    def _shown(self, stream: Stream, budget: int) -> Output:
        redrawn = self._redrawn.get(stream.name)
        ends = redrawn or stream
        if self._need(stream, budget) <= budget:
            lost_frames = redrawn and redrawn.screen.overwrote
            return Output(text=text.decode(ends.head), bytes=stream.total, spill=stream.spill if lost_frames else None)
        where = f"all of it is in {text.line(stream.spill)}" if stream.spill else f"not kept: {stream.problem}"
        words = cap.cut(ends.head, bytes(ends.tail), ends.total, budget, where)
        return Output(text=words, bytes=stream.total, truncated=True, spill=stream.spill)


class _Redrawn(Ends):
    """Holds a stream's ends with its redrawn lines collapsed. It takes over from `so_far` at the first redraw."""

    def __init__(self, so_far: Ends, run: Run) -> None:
        from .screen import Screen  # it imports re, which a plain `run` does not need

        super().__init__(run.output.shown_bytes)
        self.screen = Screen()
        self._mask = run.output.new_mask()  # again: what is erased may have lain in the middle of a secret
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
