"""Which IP sockets are the gate's, and who holds a port of the host's loopback.

The broker makes every IP socket of the gate's, and remembers its inode. It does not keep it open, or a server
that the gate had closed would go on listening. Linux's own tables in /proc/net say who holds a port now.
"""

from __future__ import annotations

import _socket
import errno
import os
from _struct import pack

from ..linux import call, fail, socket_option
from ..listeners import keep_to_loopback
from .addresses import ANY_4, ANY_6, IP_FAMILIES, Address, unmapped
from .request import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

TCP, UDP = _socket.SOCK_STREAM, _socket.SOCK_DGRAM
# No others: Landlock's network rights, which back the broker up, do not cover MPTCP, SCTP or ping sockets.
_PROTOCOLS = {TCP: _socket.IPPROTO_TCP, UDP: _socket.IPPROTO_UDP}
_TABLES = {TCP: ("tcp", "tcp6"), UDP: ("udp", "udp6")}
_LISTENING = b"0A"
_MOST_REMEMBERED = 1 << 16
_MOST_SPARE = 128


class Sockets:
    def __init__(self, can_borrow: bool) -> None:
        self._made: dict[int, None] = {}  # inodes, oldest first
        # Where the broker cannot borrow a socket, it keeps a descriptor until the first bind or connect.
        self._spare: dict[int, int] | None = None if can_borrow else {}

    def create(self, request: Request) -> int:
        flags = request.number("type")
        kind = flags & ~(os.O_CLOEXEC | os.O_NONBLOCK)
        if kind not in _PROTOCOLS or request.number("protocol") not in (0, _PROTOCOLS[kind]):
            raise fail(errno.EPROTONOSUPPORT)
        fd = request.own(call("socket", request.number("family"), flags | os.O_CLOEXEC, 0))
        keep_to_loopback(fd)
        self._remember(fd)
        return request.give(fd, flags)

    def _remember(self, fd: int) -> None:
        if len(self._made) >= _MOST_REMEMBERED:
            serving = [inode for kind in _TABLES for _, _, inode in _holders(kind) if inode in self._made]
            self._made = dict.fromkeys([*serving, *list(self._made)[_MOST_REMEMBERED // 2 :]])
        inode = os.fstat(fd).st_ino
        self._made[inode] = None
        if self._spare is not None:
            self._spare[inode] = os.dup(fd)
            if len(self._spare) > _MOST_SPARE:
                os.close(self._spare.pop(next(iter(self._spare))))

    def of(self, request: Request) -> tuple[int, int]:
        """The socket that a call is made on, and whether it is TCP or UDP."""
        fd = self._take_spare(request) or request.borrow()
        kind = socket_option(fd, _socket.SO_TYPE)
        if socket_option(fd, _socket.SO_DOMAIN) not in IP_FAMILIES or kind not in _PROTOCOLS:
            raise fail(errno.EINVAL)
        return fd, kind

    def _take_spare(self, request: Request) -> int | None:
        if not self._spare:
            return None
        try:
            inode = os.stat(f"{request.thread}/fd/{request.number('fd')}").st_ino
        except FileNotFoundError:
            raise fail(errno.EBADF) from None
        return request.own(self._spare.pop(inode)) if inode in self._spare else None

    def stranger_holds(self, kind: int, port: int) -> bool:
        return any(held == port and inode not in self._made for _, held, inode in _holders(kind))

    def gate_serves(self, kind: int, address: Address, port: int) -> bool:
        """Whether something sent to this host and port would get to the gate, and could get to nobody else."""
        hosts = {address.host, ANY_6, ANY_4} if len(address.host) == 4 else {address.host, ANY_6}
        inodes = [inode for host, held, inode in _holders(kind) if held == port and host in hosts]
        return bool(inodes) and all(inode in self._made for inode in inodes)


def _holders(kind: int) -> Iterator[tuple[bytes, int, int]]:
    """The address, port and inode of every TCP socket that listens, or of every UDP socket that is bound."""
    for name in _TABLES[kind]:
        if name.endswith("6") and not os.path.exists(f"self/net/{name}"):
            continue  # a host without IPv6
        with open(f"self/net/{name}", "rb") as table:
            table.readline()
            for row in table:
                fields = row.split()
                if kind == TCP and fields[3] != _LISTENING:
                    break  # listeners come first, and the rest may be many thousands
                host, _, port = fields[1].partition(b":")
                words = [int(host[start : start + 8], 16) for start in range(0, len(host), 8)]
                yield unmapped(pack(f"{len(words)}I", *words)), int(port, 16), int(fields[9])
