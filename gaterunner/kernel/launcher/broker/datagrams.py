"""Keep a UDP socket to the loopback device, even once the gate has untied it from that."""

from __future__ import annotations

import _socket
import ctypes
from _struct import pack

from ..linux import call
from ..wire import Socket
from .sockaddr import ANY_6, Address, unmapped

_LO = 1  # the device's index, in every network namespace
_SO_ATTACH_FILTER, _SO_LOCK_FILTER, _IP_PKTINFO = 26, 44, 8
# Classic BPF. Each step is an operation, where to jump if true and if false, and an operand.
_ONLY_LO = [
    (0x20, 0, 0, 0xFFFFF008),  # load the index of the device that the packet came by
    (0x15, 0, 1, _LO),  # is it lo?
    (0x06, 0, 0, 0xFFFFFFFF),  # keep all of the packet
    (0x06, 0, 0, 0),  # drop it
]


def hear_only_loopback(fd: int) -> None:
    steps = ctypes.create_string_buffer(b"".join(pack("HBBI", *step) for step in _ONLY_LO))
    program = pack("HP", len(_ONLY_LO), ctypes.addressof(steps))
    call("setsockopt", fd, _socket.SOL_SOCKET, _SO_ATTACH_FILTER, program, len(program))
    call("setsockopt", fd, _socket.SOL_SOCKET, _SO_LOCK_FILTER, pack("i", 1), 4)


def send_by_loopback(fd: int, data: bytes, address: Address, port: int) -> int:
    """Name the device in the message itself, which outranks every option that the gate can set on the socket."""
    socket = Socket(fileno=fd)
    try:
        if len(address.host) == 4:
            host = _socket.inet_ntop(_socket.AF_INET, address.host)
            if socket.family == _socket.AF_INET6:
                host = "::ffff:" + host
            # This replaces the sender's address too, so give the one that the socket is bound to.
            sender = unmapped(_socket.inet_pton(socket.family, socket.getsockname()[0]))
            device = _socket.IPPROTO_IP, _IP_PKTINFO, pack("i4s4x", _LO, sender)
        else:
            host = "::1"
            device = _socket.IPPROTO_IPV6, _socket.IPV6_PKTINFO, pack("16si", ANY_6, _LO)
        sent: int = socket.sendmsg([data], [device], _socket.MSG_DONTWAIT, (host, port))
        return sent
    finally:
        socket.detach()
