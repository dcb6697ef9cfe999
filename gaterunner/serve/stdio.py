"""The protocol's two descriptors, read and written by trio itself.

The SDK's own streams block in threads: each message costs three hand-overs, and a read that cannot be
cancelled keeps the server alive after a signal.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

import trio

_LINGER_S = 2  # for the last answers, to a host that has closed our input and may never read them


class Wire:
    """The part of a text file that the SDK uses. `scope` ends once the host has gone.

    It yields to trio only when it must wait. The SDK's channels yield for every message anyway, and each
    further turn of the scheduler shows in a call's time.
    """

    def __init__(self, source: int, sink: int, scope: trio.CancelScope) -> None:
        self._source, self._sink, self._scope = source, sink, scope
        self._held = bytearray()

    def __aiter__(self) -> Wire:
        return self

    async def __anext__(self) -> str:
        searched = 0
        while not (end := self._held.find(b"\n", searched) + 1):
            searched = len(self._held)
            if not (data := await self._read()):
                self._scope.relative_deadline = _LINGER_S
                raise StopAsyncIteration
            self._held += data
        line = self._held[:end].decode(errors="replace")
        del self._held[:end]
        return line

    async def _read(self) -> bytes:
        while True:
            try:
                return os.read(self._source, 1 << 16)
            except BlockingIOError:
                await trio.lowlevel.wait_readable(self._source)
            except OSError:  # a socket that was closed with answers unread, or a terminal that hung up
                return b""

    async def write(self, text: str) -> None:
        left = memoryview(text.encode())
        while left:
            try:
                left = left[os.write(self._sink, left) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._sink)
            except OSError:
                self._scope.cancel()
                return

    async def flush(self) -> None:
        """Nothing is buffered."""


@contextmanager
def claim(scope: trio.CancelScope) -> Iterator[Wire]:
    """Move the protocol off descriptors 0 and 1, so that no child inherits it and no stray print breaks it."""
    source, sink = (fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3) for fd in (0, 1))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    was_blocking = {fd: os.get_blocking(fd) for fd in (source, sink)}
    try:
        for fd in was_blocking:
            os.set_blocking(fd, False)
        yield Wire(source, sink, scope)
    finally:
        for fd, blocking in was_blocking.items():
            os.set_blocking(fd, blocking)  # a terminal shares the setting with its shell
            os.close(fd)
