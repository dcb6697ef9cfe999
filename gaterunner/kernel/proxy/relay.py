"""Copy bytes between two sockets, whatever their protocol, and pass on how each side ended.

The bytes go through a pipe by splice(2), so that they never enter this process. Descriptors and credentials sent
over a Unix socket are not passed on.

Closing a connection resets it, unless `finish` was called first. So whatever cuts an answer short, even the death
of this process, the gate cannot take it for a whole one.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import socket
import struct
from collections.abc import Callable

import trio

Socket = trio.socket.SocketType
_BURST_BYTES = 1 << 20
_BULK_BYTES = 1 << 16
_MOST_ROUNDS = 32  # before other connections get their turn
_FLUSH_S = 1
_SIOCOUTQNSD = 0x894B  # asks how many bytes a TCP socket has yet to send


class _SinkFailed(Exception):
    """Its cause is the error of the socket that was being written."""


def reset_on_close(connection: Socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def finish(connection: Socket) -> None:
    """Tell the other side that it has been sent everything. It may go on sending."""
    with contextlib.suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))
        connection.shutdown(socket.SHUT_WR)


async def flush(connection: Socket) -> None:
    """Wait a little for the bytes that are still unsent, which a reset would discard."""
    with contextlib.suppress(OSError), trio.move_on_after(_FLUSH_S):
        while any(fcntl.ioctl(connection, _SIOCOUTQNSD, bytes(4))):
            await trio.sleep(0.005)


async def both_ways(gate: Socket, service: Socket, on_gate_end: Callable[[], None]) -> bool:
    """Copy until both directions have ended, or one side resets. Returns whether the service did that."""
    gone: set[Socket] = set()
    reset: set[Socket] = set()

    async def one_way(source: Socket, sink: Socket) -> None:
        try:
            while await _burst(source, sink):
                pass
        except _SinkFailed as failure:
            gone.add(sink)
            # Linux reports a reset once. The other direction will now read what looks like a clean end.
            if not isinstance(failure.__cause__, BrokenPipeError):
                reset.add(sink)
            return
        except OSError:
            reset.add(source)
        if source in reset:
            nursery.cancel_scope.cancel()
            return
        finish(sink)
        if source is gate:
            on_gate_end()

    reset_on_close(service)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(one_way, gate, service)
        nursery.start_soon(one_way, service, gate)
    for connection in {gate, service} - gone - reset:
        await flush(connection)
    return service in reset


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
                except OSError as error:
                    raise _SinkFailed from error
        return True
    finally:
        os.close(reading)
        os.close(writing)


def _is_soon_readable(source: Socket) -> bool:
    """Wait a moment for more. In a bulk transfer, that costs less than a turn of trio's loop and a new pipe."""
    poller = select.poll()
    poller.register(source, select.POLLIN)
    return bool(poller.poll(1))


async def send_all(sink: Socket, data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[await sink.send(left) :]


def send_at_once(connection: Socket) -> None:
    """Turn off Nagle's algorithm. The sender has gathered its writes already, so it would only add delay."""
    if connection.family != socket.AF_UNIX:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def send_unpaced(gate: Socket) -> None:
    """Choose a congestion control that does not pace. BBR's pacing only slows a connection on this machine."""
    if gate.family != socket.AF_UNIX:
        with contextlib.suppress(OSError):
            gate.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
