"""The protocol's two descriptors, read and written by trio itself.

The SDK's own streams block in threads: each message costs three hand-overs, and a read that cannot be
cancelled keeps the server alive after a signal.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

_LINGER_S = 2  # for the last answers, to a host that has closed our input and may never read them


class Wire:
    """The part of a text file that the SDK uses. `scope` ends once the host has gone."""

    def __init__(self, source: trio.abc.ReceiveStream, sink: trio.abc.SendStream, scope: trio.CancelScope) -> None:
        self._source, self._sink, self._scope = source, sink, scope
        self._held = bytearray()

    def __aiter__(self) -> Wire:
        return self

    async def __anext__(self) -> str:
        searched = 0
        while not (end := self._held.find(b"\n", searched) + 1):
            searched = len(self._held)
            try:
                data = await self._source.receive_some()
            except trio.BrokenResourceError:  # a socket, closed with answers unread
                data = b""
            if not data:
                self._scope.relative_deadline = _LINGER_S
                raise StopAsyncIteration
            self._held += data
        line = self._held[:end].decode(errors="replace")
        del self._held[:end]
        return line

    async def write(self, text: str) -> None:
        try:
            await self._sink.send_all(text.encode())
        except trio.BrokenResourceError:
            self._scope.cancel()

    async def flush(self) -> None:
        """Nothing is buffered."""


@asynccontextmanager
async def claim(scope: trio.CancelScope) -> AsyncIterator[Wire]:
    """Move the protocol off descriptors 0 and 1, so that no child inherits it and no stray print breaks it."""
    source, sink = (fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3) for fd in (0, 1))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    async with trio.lowlevel.FdStream(source) as reader, trio.lowlevel.FdStream(sink) as writer:
        yield Wire(reader, writer, scope)
