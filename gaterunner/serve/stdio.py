"""The protocol's two descriptors, read and written by trio itself.

The SDK's own streams block in threads: each message costs three hand-overs, and a read that cannot be
cancelled keeps the server alive after a signal.

Writing never waits either. What the host has not yet read is held back, so the server goes on reading, and always
sees a cancel or the end of its input.
"""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio
from mcp.types import INVALID_REQUEST, PARSE_ERROR

from gaterunner.util.text import size

LONGEST_LINE = 16 << 20
_MOST_UNREAD = 256 << 20  # a host that lets this much pile up is taken to have gone
_LINGER_S = 2  # for the last answers, to a host that has closed our input and may never read them


class Wire:
    """The part of a text file that the SDK uses. `nursery` is cancelled once the host has gone.

    It yields to trio only when it must wait. The SDK's channels yield for every message anyway, and each
    further turn of the scheduler shows in a call's time.
    """

    def __init__(self, source: int, sink: int, nursery: trio.Nursery) -> None:
        self._source = source
        self._sink = sink
        self._nursery = nursery
        self._received = bytearray()
        self._unsent = bytearray()
        self._drained = trio.Event()
        self._drained.set()

    def __aiter__(self) -> Wire:
        return self

    async def __anext__(self) -> str:
        """The next line that is a JSON object. The SDK would leave the others unanswered."""
        while True:
            line = await self._read_line()
            if line is None:
                error = INVALID_REQUEST, f"a message may have at most {size(LONGEST_LINE)}"
            elif line.isspace():
                error = None
            elif not (error := _fault(line)):
                return line
            if error:
                code, message = error
                answer = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
                await self.write(json.dumps(answer) + "\n")
            await trio.lowlevel.checkpoint()  # a flood of such lines must not keep a signal waiting

    async def _read_line(self) -> str | None:
        """None if it is too long. Raises StopAsyncIteration at the end of the input."""
        searched, is_too_long = 0, False
        while not (end := self._received.find(b"\n", searched) + 1):
            if len(self._received) > LONGEST_LINE:
                is_too_long = True
                self._received.clear()
                await trio.lowlevel.checkpoint()
            searched = len(self._received)
            if not (data := await self._read()):
                self._nursery.cancel_scope.relative_deadline = _LINGER_S
                raise StopAsyncIteration
            self._received += data
        line = self._received[:end].decode("utf-8-sig", errors="replace")
        del self._received[:end]
        return None if is_too_long else line

    async def _read(self) -> bytes:
        while True:
            try:
                return os.read(self._source, 1 << 16)
            except BlockingIOError:
                await trio.lowlevel.wait_readable(self._source)
            except OSError:  # a socket that was closed with answers unread, or a terminal that hung up
                return b""

    async def write(self, text: str) -> None:
        self._unsent += text.encode()
        if len(self._unsent) > _MOST_UNREAD:
            self._give_up()
        elif self._drained.is_set() and not self._send():
            self._drained = trio.Event()
            self._nursery.start_soon(self._send_the_rest)

    async def _send_the_rest(self) -> None:
        with suppress(trio.ClosedResourceError):  # the server is ending
            while not self._send():
                await trio.lowlevel.wait_writable(self._sink)
        self._drained.set()

    def _send(self) -> bool:
        """As much as the host will take now. True if that was all."""
        try:
            while self._unsent:
                del self._unsent[: os.write(self._sink, self._unsent)]
        except BlockingIOError:
            return False
        except OSError:
            self._give_up()
        return True

    def _give_up(self) -> None:
        self._unsent.clear()
        self._nursery.cancel_scope.cancel()

    async def flush(self) -> None:
        """The SDK calls this after each message. It must not wait: see `drain`."""

    async def drain(self) -> None:
        """Wait until the host has taken every answer."""
        await self._drained.wait()


def _fault(line: str) -> tuple[int, str] | None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return PARSE_ERROR, "the line is not JSON; send one JSON-RPC message on each line"
    return None if isinstance(message, dict) else (INVALID_REQUEST, "a message must be a JSON object")


@contextmanager
def claim(nursery: trio.Nursery) -> Iterator[Wire]:
    """Move the protocol off descriptors 0 and 1, so that no child inherits it and no stray print breaks it."""
    source, sink = (fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3) for fd in (0, 1))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    was_blocking = {fd: os.get_blocking(fd) for fd in (source, sink)}
    try:
        for fd in was_blocking:
            os.set_blocking(fd, False)
        yield Wire(source, sink, nursery)
    finally:
        trio.lowlevel.notify_closing(sink)
        for fd, blocking in was_blocking.items():
            os.set_blocking(fd, blocking)  # a terminal shares the setting with its shell
            os.close(fd)
