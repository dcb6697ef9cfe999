"""Showing a gate's output on a terminal as it arrives.

A terminal can stop taking output for as long as it likes: after Ctrl-S, or behind a stalled ssh. The supervisor must
go on watching the gate meanwhile, so it only queues the text, and a thread of its own does the writing.
"""

from __future__ import annotations

import codecs
import sys
import threading
from queue import SimpleQueue

from gaterunner.kernel import Observer, Run
from gaterunner.result import Result
from gaterunner.util import text

_MOST_QUEUED = 8 << 20  # characters. What comes while so many are waiting is left to the spill


class Live(Observer):
    """`terminals` names the streams to show. Call `finish` once the call is over."""

    name = "showing the output"

    def __init__(self, terminals: list[str]) -> None:
        self.last: dict[str, str] = {}  # each stream's last character, with the stream that was written last at the end
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in terminals}
        self._queue: SimpleQueue[tuple[str, str] | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, daemon=True)
        self._queued = 0  # only the supervisor's thread adds to this
        self._written = 0  # and only the writer's to this
        self._skipped = 0
        self._run_id = ""
        self._error: OSError | None = None

    def on_start(self, run: Run, so_far: Result) -> None:
        self._run_id = so_far.run_id
        if not self._writer.ident:  # a call may first run the gates that build for it
            self._writer.start()

    def on_output(self, stream: str, data: bytes) -> None:
        if stream not in self._decoders:
            return
        if self._queued - self._written > _MOST_QUEUED:
            self._skipped += len(data)
            return
        self._note_skipped()
        self._put(stream, text.plain(self._decoders[stream].decode(data)))

    def finish(self) -> None:
        """Wait until the terminal has taken everything. Raises OSError if it could not."""
        self._note_skipped()
        self._queue.put(None)
        if self._writer.is_alive():
            self._writer.join()
        if self._error:
            raise self._error

    def _note_skipped(self) -> None:
        if self._skipped:
            note = f"{self._skipped} bytes came too fast for the terminal; see `gaterunner output {self._run_id}`"
            self._put(next(iter(self._decoders)), f"\n[... {note} ...]\n")
            self._skipped = 0

    def _put(self, stream: str, words: str) -> None:
        if words:
            self._queued += len(words)
            self._queue.put((stream, words))
            self.last.pop(stream, None)
            self.last[stream] = words[-1]

    def _write_all(self) -> None:
        try:
            while piece := self._queue.get():
                name, words = piece
                stream = getattr(sys, name)
                # Past sys.stdout's buffer, whose lock the main thread would wait for if a signal ended it.
                with open(stream.fileno(), "wb", closefd=False) as terminal:
                    terminal.write(words.encode(stream.encoding, "backslashreplace"))
                self._written += len(words)
        except OSError as error:
            self._error = error
