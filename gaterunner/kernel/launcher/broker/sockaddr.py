"""The IP addresses that a gate passes to its socket calls."""

from __future__ import annotations

import _socket
import errno
import sys

from ..linux import fail

IP_FAMILIES = (_socket.AF_INET, _socket.AF_INET6)
ANY_4, ANY_6 = bytes(4), bytes(16)
_LOOPBACK_4, _LOOPBACK_6 = b"\x7f\0\0\1", bytes(15) + b"\1"
_MAPPED = bytes(10) + b"\xff\xff"  # how an IPv6 socket writes an IPv4 address


def family_of(sockaddr: bytes) -> int:
    return int.from_bytes(sockaddr[:2], sys.byteorder)


def unmapped(host: bytes) -> bytes:
    return host[12:] if len(host) == 16 and host.startswith(_MAPPED) else host


class Address:
    """A parsed sockaddr_in or sockaddr_in6. `host` has 4 bytes for any IPv4 address, and 16 for IPv6."""

    def __init__(self, sockaddr: bytes) -> None:
        self._family = family_of(sockaddr)
        is_short = len(sockaddr) < (16 if self._family == _socket.AF_INET else 24)
        if is_short:
            raise fail(errno.EINVAL)
        self.port = int.from_bytes(sockaddr[2:4], "big")
        self.host = sockaddr[4:8] if self._family == _socket.AF_INET else unmapped(sockaddr[8:24])

    def is_any(self) -> bool:
        return self.host in (ANY_4, ANY_6)

    def is_loopback(self) -> bool:
        return self.host == _LOOPBACK_6 or (len(self.host) == 4 and self.host[0] == 127)

    def as_destination(self) -> Address:
        """Linux takes 0.0.0.0 and :: to mean this machine. Say which address, so that the one checked is used."""
        if self.is_any():
            self.host = _LOOPBACK_4 if self.host == ANY_4 else _LOOPBACK_6
        return self

    def packed(self, port: int) -> bytes:
        """A sockaddr built afresh, so that nothing which was not checked, such as a scope, gets to Linux."""
        head = self._family.to_bytes(2, sys.byteorder) + port.to_bytes(2, "big")
        if self._family == _socket.AF_INET:
            return head + self.host + bytes(8)
        host = _MAPPED + self.host if len(self.host) == 4 else self.host
        return head + bytes(4) + host + bytes(4)

    def __str__(self) -> str:
        if len(self.host) == 4:
            return f"{_socket.inet_ntop(_socket.AF_INET, self.host)}:{self.port}"
        return f"[{_socket.inet_ntop(_socket.AF_INET6, self.host)}]:{self.port}"
