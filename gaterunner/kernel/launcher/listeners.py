"""The listening sockets of `connect`. The gate connects to one, and gaterunner carries the bytes onward.

Under bwrap each listens where the gate expects the service: on that port of the sandbox's own loopback, or
mounted at that path. Landlock has no namespaces, so there each listens somewhere else, and the broker redirects.
"""

from __future__ import annotations

import _socket
import errno

from .linux import call
from .wire import Socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .messages import ConnectSpec

_BACKLOG = 4096  # the proxy may start after the gate does


def open_all(spec: ConnectSpec, *, own_ports: bool) -> dict[str, Socket]:
    """Open each listener. `own_ports` says that this process is in a network namespace of the gate's own."""
    sockets = {}
    for number, (name, place) in enumerate(spec["places"].items()):
        if isinstance(place, str):
            sockets[name] = Socket(_socket.AF_UNIX)
            sockets[name].bind(f"{spec['folder']}/socket-{number}")
        else:
            sockets[name] = on_loopback(_socket.SOCK_STREAM, place if own_ports else 0)
        sockets[name].setblocking(True)  # whatever default the host program chose
        sockets[name].listen(_BACKLOG)
    return sockets


def keep_to_loopback(fd: int) -> None:
    """Keep a socket from hearing other machines, whatever it is bound to. Undoing this needs a capability."""
    call("setsockopt", fd, _socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo", 2)


def on_loopback(kind: int, port: int) -> Socket:
    """One socket for both 127.0.0.1 and ::1."""
    try:
        socket = Socket(_socket.AF_INET6, kind)
        socket.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
    except OSError as error:
        if error.errno != errno.EAFNOSUPPORT:
            raise
        socket = Socket(_socket.AF_INET, kind)
    keep_to_loopback(socket.fileno())
    socket.bind(("", port))
    return socket
