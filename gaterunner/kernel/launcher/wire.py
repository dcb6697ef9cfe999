"""Messages between gaterunner's own processes. No gate ever holds either end."""

from __future__ import annotations

import _socket
import marshal
import select
from _struct import pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .messages import Message

Socket = _socket.socket
SOCK_SEQPACKET, SHUT_WR, SHUT_RDWR = _socket.SOCK_SEQPACKET, _socket.SHUT_WR, _socket.SHUT_RDWR
_MOST_DESCRIPTORS = 253  # that Linux passes in one message


def pair(kind: int = _socket.SOCK_STREAM) -> tuple[Socket, Socket]:
    ends = _socket.socketpair(_socket.AF_UNIX, kind)
    for end in ends:
        end.setblocking(True)  # whatever socket.setdefaulttimeout the host program chose
    return ends


def send(socket: Socket, message: Message) -> None:
    data = marshal.dumps(message)  # type: ignore[arg-type]  # to marshal's stub, a TypedDict is no dict
    socket.sendall(pack("I", len(data)) + data, _socket.MSG_NOSIGNAL)


def receive(socket: Socket) -> Any:
    """The next message, or None once the other end has gone. Give it its type from `messages`."""
    try:
        size = memoryview(_exactly(socket, 4)).cast("I")[0]
        return marshal.loads(_exactly(socket, size))
    except (EOFError, ConnectionError):
        return None


def _exactly(socket: Socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        part = socket.recv(size - len(data))
        if not part:
            raise EOFError
        data += part
    return data


def send_descriptors(socket: Socket, note: bytes, descriptors: Sequence[int], flags: int = 0) -> None:
    """Send open files, with a note that must not be empty."""
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack(f"{len(descriptors)}i", *descriptors))
    socket.sendmsg([note], [rights], _socket.MSG_NOSIGNAL | flags)


def receive_descriptors(socket: Socket, size: int) -> tuple[bytes, list[int]]:
    note, rights, _, _ = socket.recvmsg(size, _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS), _socket.MSG_CMSG_CLOEXEC)
    return note, [fd for _, _, data in rights for fd in memoryview(data).cast("i")]


def readable(descriptors: Sequence[int], timeout_s: float | None = None) -> dict[int, int]:
    """Wait until some are readable or closed; map each of those to its poll events."""
    poller = select.poll()
    for fd in descriptors:
        poller.register(fd, select.POLLIN)
    # poll takes a C int of milliseconds; callers loop, so waking early is harmless.
    return dict(poller.poll(None if timeout_s is None else min(max(timeout_s, 0), 86400) * 1000))
