"""Which IP sockets are the gate's.

The broker makes every IP socket of the gate's, and remembers its inode. It does not keep it open, or a server
that the gate had closed would go on listening. Linux is asked who holds a port now.
"""

from __future__ import annotations

import _socket
import errno
import os

from ..linux import call, fail, socket_option
from ..listeners import keep_to_loopback
from .datagrams import hear_only_loopback
from .ports import TCP, UDP, holders
from .request import Request
from .sockaddr import ANY_4, ANY_6, IP_FAMILIES, Address

# No others: Landlock's network rights, which back the broker up, do not cover MPTCP, SCTP or ping sockets.
_PROTOCOLS = {TCP: _socket.IPPROTO_TCP, UDP: _socket.IPPROTO_UDP}
_MOST_REMEMBERED = 1 << 16
_MOST_SPARE = 128
# No socket holds it, but Docker's firewall sends 127.0.0.11:53 to a resolver, which would answer the gate.
_DNS_PORT = 53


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
        if kind == UDP:
            hear_only_loopback(fd)
        self._remember(fd)
        return request.give(fd, flags)

    def _remember(self, fd: int) -> None:
        if len(self._made) >= _MOST_REMEMBERED:
            serving = [inode for kind in _PROTOCOLS for _, _, inode in holders(kind) if inode in self._made]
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
        return port == _DNS_PORT or any(held == port and inode not in self._made for _, held, inode in holders(kind))

    def gate_serves(self, kind: int, address: Address, port: int) -> bool:
        """Whether something sent to this host and port would get to the gate, and could get to nobody else."""
        hosts = {address.host, ANY_6, ANY_4} if len(address.host) == 4 else {address.host, ANY_6}
        inodes = [inode for host, held, inode in holders(kind) if held == port and host in hosts]
        return port != _DNS_PORT and bool(inodes) and all(inode in self._made for inode in inodes)
