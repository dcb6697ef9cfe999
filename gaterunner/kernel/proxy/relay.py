"""Copy bytes between two sockets, whatever their protocol.

The bytes go through a pipe by splice(2), so that they never enter this process. Descriptors and credentials sent
over a Unix socket are not passed on.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import socket

import trio

Socket = trio.socket.SocketType
_BURST_BYTES = 1 << 20
_BULK_BYTES = 1 << 16
_MOST_ROUNDS = 32  # before other connections get their turn


async def both_ways(gate: Socket, service: Socket) -> None:
    """Returns when both directions have ended. Either side may stop sending and go on receiving."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(one_way, gate, service)
        nursery.start_soon(one_way, service, gate)


async def one_way(source: Socket, sink: Socket) -> None:
    """Returns when the source has ended or either socket has failed, and tells the sink that no more will come."""
    with contextlib.suppress(OSError):
        while await _burst(source, sink):
            pass
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


async def _burst(source: Socket, sink: Socket) -> bool:
    """Move what has arrived. Returns whether more may come. An idle connection holds no pipe."""
    await trio.lowlevel.wait_readable(source)
    reading, writing = os.pipe()
    try:
        with contextlib.suppress(PermissionError):  # past the user's quota, a pipe keeps its small size
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _BURST_BYTES)
        moved = 0
        for _ in range(_MOST_ROUNDS):
            try:
                left = os.splice(source.fileno(), writing, _BURST_BYTES, flags=os.SPLICE_F_NONBLOCK)
            except BlockingIOError:
                if moved < _BULK_BYTES or not _is_soon_readable(source):
                    return True
                continue
            if not left:
                return False
            moved += left
            while left:
                try:
                    left -= os.splice(reading, sink.fileno(), left, flags=os.SPLICE_F_NONBLOCK)
                except BlockingIOError:
                    await trio.lowlevel.wait_writable(sink)
        return True
    finally:
        os.close(reading)
        os.close(writing)


def _is_soon_readable(source: Socket) -> bool:
    """In a bulk transfer, blocking for up to a millisecond costs less than a turn of trio's loop and a new pipe."""
    poller = select.poll()
    poller.register(source, select.POLLIN)
    return bool(poller.poll(1))


async def send_all(sink: Socket, data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[await sink.send(left) :]


def send_at_once(connection: Socket) -> None:
    """The sender has already gathered its writes. Holding them back again would add 40 ms to a small exchange."""
    if connection.family != socket.AF_UNIX:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def send_unpaced(gate: Socket) -> None:
    """The host's congestion control may be BBR, whose pacing only slows a connection that stays on this machine."""
    if gate.family != socket.AF_UNIX:
        with contextlib.suppress(OSError):
            gate.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
