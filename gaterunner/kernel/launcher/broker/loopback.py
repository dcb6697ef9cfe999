"""A loopback of the gate's own, made out of the host's, for a runner that has no network namespace.

The broker makes every IP socket, tied to the device `lo`, so that none can talk to another machine. It makes
every bind and connect too. It connects only to a port that the gate's own sockets hold, or, for an entry of
`connect`, to that entry's relay. Anything else fails as it would in an empty network namespace.

The filter cannot tell one kind of socket from another, so calls on Unix and netlink sockets come here too. To
let one through is a risk: before Linux runs it, the gate can swap in an IP socket and an IP address. From ABI 4,
Landlock denies the gate itself every TCP port, and from ABI 10 every UDP port, so the swap gains nothing. Below
ABI 4 no connect is let through, and below ABI 10 the filter allows no UDP socket.

For UDP the tie to `lo` is not enough: a message's control data can choose another device, and a disconnect, which
Landlock always allows, unties the socket. So a UDP socket is never connected, which leaves the broker to send
every datagram, and it has a locked filter for what it hears.

Below ABI 9 Landlock cannot keep a gate from the host's Unix sockets, so it would have none. As the broker sees
every connect anyway, it allows those in the run's own folder, which process pools and test servers need.
"""

from __future__ import annotations

import _socket
import _thread
import errno
import os
from _struct import pack, unpack

from ..linux import call, fail, socket_option
from ..listeners import on_loopback
from ..wire import Socket
from .datagrams import send_by_loopback
from .ports import TCP, UDP
from .request import ANSWERED_LATER, LET_THROUGH, Request
from .sockaddr import IP_FAMILIES, Address, family_of
from .sockets import Sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..messages import LoopbackSpec

_LONGEST_ADDRESS = 128
_LONGEST_DATAGRAM = 65535
_MOST_PARTS = 1024  # of one message, as in Linux
_MOST_WAITING = 128
_MOST_REFUSALS = 16
_MSGHDR = "PI4xPNPNi4x"  # name, its length, parts, their number, control data, its length, flags


class Loopback:
    def __init__(
        self, spec: LoopbackSpec, relays: dict[int | str, Socket], can_borrow: bool, refused: list[str]
    ) -> None:
        self._unix_connect = spec["unix_connect"]
        self._folder = spec["folder"] + "/"
        self._can_borrow = can_borrow
        self._refused = refused
        self._sockets = Sockets(can_borrow)
        self._relay_ports: dict[int, int] = {}
        self._relay_paths: dict[bytes, bytes] = {}
        for place, relay in relays.items():
            if isinstance(place, int):
                self._relay_ports[place] = relay.getsockname()[1]
            else:
                self._relay_paths[os.fsencode(place)] = os.fsencode(relay.getsockname())
        self._moved: dict[tuple[int, int], int] = {}  # a protocol and a port that the host uses → the gate's port
        self._waiting: set[Request] = set()
        self._sink: Socket | None = None

    def handlers(self) -> dict[str, Callable[[Request], int]]:
        return {"socket": self._sockets.create, "bind": self._bind, "connect": self._connect, "send": self._send}

    def _bind(self, request: Request) -> int:
        sockaddr = _copy_address(request, request.args["address"], request.number("size"))
        if family_of(sockaddr) not in IP_FAMILIES:
            return LET_THROUGH  # even an IP socket that is swapped in is tied to `lo`
        address = Address(sockaddr)
        fd, kind = self._sockets.of(request)
        if not (address.is_any() or address.is_loopback()):
            raise fail(errno.EADDRNOTAVAIL)
        if kind == TCP and address.port in self._relay_ports:
            raise fail(errno.EADDRINUSE)
        port = self._moved.get((kind, address.port), address.port)
        # Sharing a stranger's port, as SO_REUSEPORT allows, would take its clients. So the gate gets another.
        must_move = bool(port) and self._sockets.stranger_holds(kind, port)
        packed = address.packed(0 if must_move else port)
        call("bind", fd, packed, len(packed))
        if must_move:
            self._moved[kind, address.port] = _bound_port(fd)
        return 0

    def _connect(self, request: Request) -> int:
        sockaddr = _copy_address(request, request.args["address"], request.number("size"))
        if family_of(sockaddr) not in IP_FAMILIES:
            return self._connect_other(request, sockaddr)
        address = Address(sockaddr).as_destination()
        fd, kind = self._sockets.of(request)
        if kind == UDP:
            raise fail(errno.EACCES if address.is_loopback() else errno.ENETUNREACH)
        if address.is_loopback() and (port := self._relay_ports.get(address.port) or self._own_port(TCP, address)):
            return self._connect_aside(request, fd, address.packed(port))
        if len(self._refused) < _MOST_REFUSALS and str(address) not in self._refused:
            self._refused.append(str(address))
        raise fail(errno.ECONNREFUSED if address.is_loopback() else errno.ENETUNREACH)

    def _own_port(self, kind: int, address: Address) -> int | None:
        port = self._moved.get((kind, address.port), address.port)
        return port if self._sockets.gate_serves(kind, address, port) else None

    def _connect_other(self, request: Request, sockaddr: bytes) -> int:
        family = family_of(sockaddr)
        path = _unix_path(request, sockaddr) if family == _socket.AF_UNIX else None
        if path and self._relay_paths and (relay := self._relay_paths.get(os.path.realpath(path))):
            return self._connect_unix(request, sockaddr[:2] + relay)
        if self._unix_connect == "kernel":
            return LET_THROUGH
        is_own = False
        if path:  # by descriptor, so that the file that is checked is the one connected to
            handle = f"self/fd/{request.own(os.open(path, os.O_PATH))}"
            is_own = os.readlink(handle).startswith(self._folder)
            sockaddr = sockaddr[:2] + handle.encode()
        if family != _socket.AF_UNIX or not (is_own or self._unix_connect == "any"):
            raise fail(errno.EACCES)
        return self._connect_unix(request, sockaddr)

    def _connect_unix(self, request: Request, sockaddr: bytes) -> int:
        fd = request.borrow() if self._can_borrow else _replace_with_unix_socket(request)
        if socket_option(fd, _socket.SO_DOMAIN) != _socket.AF_UNIX:
            raise fail(errno.EINVAL)
        return self._connect_aside(request, fd, sockaddr)

    def _connect_aside(self, request: Request, fd: int, sockaddr: bytes) -> int:
        """Connect in a thread. It can wait for minutes on a full backlog, and the monitor has a deadline to keep."""

        def connect() -> None:
            request.answer(lambda _: call("connect", fd, sockaddr, len(sockaddr)))
            self._waiting.discard(request)

        if len(self._waiting) >= _MOST_WAITING:
            raise fail(errno.EAGAIN)
        self._waiting.add(request)
        try:
            _thread.start_new_thread(connect, ())
        except RuntimeError:  # the host is out of threads
            self._waiting.discard(request)
            raise fail(errno.EAGAIN) from None
        return ANSWERED_LATER

    def _send(self, request: Request) -> int:
        """sendto, sendmsg and sendmmsg, which can address a datagram. Landlock stops any that is let through."""
        args = request.args
        try:
            if "address" in args:
                name, name_size = args["address"], request.number("size")
            elif request.number("count", 1):
                name, name_size, table, count, _, control_size, _ = unpack(_MSGHDR, request.read(args["message"], 56))
            else:
                return LET_THROUGH
            sockaddr = _copy_address(request, name, name_size) if name else b""
        except OSError:
            return LET_THROUGH
        if family_of(sockaddr) not in IP_FAMILIES:
            return LET_THROUGH
        fd, kind = self._sockets.of(request)
        if kind != UDP:
            return LET_THROUGH  # TCP ignores the address, as the filter denies MSG_FASTOPEN
        if "address" in args:
            parts = [(args["data"], args["length"])]
        elif control_size or count > _MOST_PARTS:
            raise fail(errno.EINVAL)  # control data can choose another device or route
        else:
            words = unpack(f"{2 * count}Q", request.read(table, 16 * count))
            parts = list(zip(words[::2], words[1::2], strict=True))
        sent = self._send_datagram(request, fd, parts, Address(sockaddr).as_destination())
        if "count" not in args:
            return sent
        request.write(args["message"] + 56, pack("I", sent))
        return 1  # sendmmsg may send fewer than it was given

    def _send_datagram(self, request: Request, fd: int, parts: list[tuple[int, int]], address: Address) -> int:
        if sum(size for _, size in parts) > _LONGEST_DATAGRAM:
            raise fail(errno.EMSGSIZE)
        data = b"".join(request.read(start, size) for start, size in parts if size)
        return send_by_loopback(fd, data, address, self._datagram_port(address))

    def _datagram_port(self, address: Address) -> int:
        """Sending to a port where nobody listens is no error, so such datagrams go to a socket that nobody reads."""
        if not address.is_loopback():
            raise fail(errno.ENETUNREACH)
        if port := self._own_port(UDP, address):
            return port
        if self._sink is None:
            self._sink = on_loopback(UDP, 0)
        return _bound_port(self._sink.fileno())


def _copy_address(request: Request, start: int, size: int) -> bytes:
    """Empty if the caller has made its memory unreadable, as ssh-agent does. It then has no IP."""
    if not 0 <= size <= _LONGEST_ADDRESS:
        raise fail(errno.EINVAL)
    try:
        return request.read(start, size)
    except PermissionError:
        return b""


def _unix_path(request: Request, sockaddr: bytes) -> bytes | None:
    """The socket file's path, in a form that the broker can open. None for an abstract name."""
    path = sockaddr[2:].partition(b"\0")[0]
    return os.path.join(b"%d/cwd" % request.thread, path) if path else None


def _bound_port(fd: int) -> int:
    socket = Socket(fileno=fd)
    port: int = socket.getsockname()[1]
    socket.detach()
    return port


def _replace_with_unix_socket(request: Request) -> int:
    """Where the caller's socket cannot be borrowed, put a new one at its number."""
    with open(f"{request.thread}/fdinfo/{request.number('fd')}", "rb") as file:
        flags = int(file.read().partition(b"flags:")[2].split()[0], 8)
    fd = request.own(call("socket", _socket.AF_UNIX, TCP | os.O_CLOEXEC | flags & os.O_NONBLOCK, 0))
    request.give(fd, flags, at=request.number("fd"))
    return fd
