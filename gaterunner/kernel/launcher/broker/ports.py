"""Who holds the host's ports: every TCP socket that listens, and every UDP socket that is bound.

Linux tells this in two ways. sock_diag(7) is quick, but a kernel may lack it. /proc/net is always there, but
reading it visits every slot of the table of connections, which takes milliseconds.
"""

from __future__ import annotations

import _socket
import errno
import os
from _struct import pack, unpack_from

from ..linux import fail
from ..wire import Socket
from .sockaddr import IP_FAMILIES, unmapped

Holder = tuple[bytes, int, int]  # a socket's address, its port and its inode

TCP, UDP = _socket.SOCK_STREAM, _socket.SOCK_DGRAM
_LISTENING = 10  # TCP's state
_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_ERROR, _DONE = 2, 3


def holders(kind: int) -> list[Holder]:
    try:
        return ask_sock_diag(kind)
    except OSError:
        return read_proc(kind)


def ask_sock_diag(kind: int) -> list[Holder]:
    protocol, states = (_socket.IPPROTO_TCP, 1 << _LISTENING) if kind == TCP else (_socket.IPPROTO_UDP, 0xFFFF)
    linux = Socket(_socket.AF_NETLINK, _socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)
    try:
        found = []
        for family in IP_FAMILIES:
            # An nlmsghdr, and an inet_diag_req_v2 that names no one socket.
            linux.send(pack("IHHII BB2xI48x", 72, _BY_FAMILY, _DUMP_REQUEST, 0, 0, family, protocol, states))
            found += _read_dump(linux, 4 if family == _socket.AF_INET else 16)
        return found
    finally:
        linux.close()


def _read_dump(linux: Socket, address_size: int) -> list[Holder]:
    found: list[Holder] = []
    while True:
        data, start = linux.recv(1 << 15), 0
        while start < len(data):
            size, kind, code = unpack_from("IH10xi", data, start)
            if kind == _ERROR or (kind == _DONE and code):
                raise fail(errno.EPROTO)
            if kind == _DONE:
                return found
            port, host, inode = unpack_from("=4x2s2x16s44xI", data, start + 16)  # of an inet_diag_msg
            found.append((unmapped(host[:address_size]), int.from_bytes(port, "big"), inode))
            start += size


def read_proc(kind: int) -> list[Holder]:
    found = []
    path = "/proc/net/tcp" if kind == TCP else "/proc/net/udp"
    for name in (path, path + "6") if os.path.exists(path + "6") else (path,):
        with open(name, "rb") as table:
            table.readline()
            for fields in map(bytes.split, table):
                if kind == TCP and int(fields[3], 16) != _LISTENING:
                    break  # listeners come first, and the rest may be many thousands
                host, _, port = fields[1].partition(b":")
                words = [int(host[start : start + 8], 16) for start in range(0, len(host), 8)]
                found.append((unmapped(pack(f"{len(words)}I", *words)), int(port, 16), int(fields[9])))
    return found
