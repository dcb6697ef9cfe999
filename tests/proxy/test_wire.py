"""With `private`, no datagram passes between a gate and another machine. A tun device stands for the cable."""

import fcntl
import os
import select
import socket
import struct

from gaterunner.kernel.sandbox import host as hosts
from gaterunner.policy.model import Request
from harness import DANGER, Watcher, attempting, passed

TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
SIOCSIFADDR, SIOCSIFFLAGS, UP = 0x8916, 0x8914, 1
HERE, THERE = socket.inet_aton("192.0.2.1"), socket.inet_aton("192.0.2.2")
GATE = attempting("""
    import ctypes, socket, struct
    libc, server_address = ctypes.CDLL(None), ("127.0.0.1", 4000)
    def untied():
        fresh = socket.socket(type=socket.SOCK_DGRAM)
        libc.prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE: the broker cannot see that this is a disconnect
        libc.connect(fresh.fileno(), bytes(16), 16)
        libc.prctl(4, 1, 0, 0, 0)
        return fresh
    server, connected, retied = untied(), untied(), untied()
    server.bind(("", 4000))
    attempt(server.setsockopt, socket.SOL_SOCKET, 27, 0)  # SO_DETACH_FILTER
    attempt(connected.connect, server_address)
    by_the_wire = socket.IPPROTO_IP, 8, struct.pack("i4B4x", socket.if_nametoindex("wire"), 192, 0, 2, 1)
    attempt(connected.sendmsg, [b"<connected>"], [by_the_wire])
    retied.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"wire")
    attempt(retied.sendto, b"<retied>", server_address)
    print("listening")
    print(b"from afar" in list(iter(lambda: server.recv(99), b"end")))
""")


def plug_in():
    wire = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH22x", b"wire", TUN_WITHOUT_HEADER))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFADDR, struct.pack("16sH2x4s16x", b"wire", socket.AF_INET, HERE))
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"wire", UP))
    return wire


def packet(data):
    def header(checksum):
        return struct.pack(">BxH4xBBH4s4s", 0x45, 28 + len(data), 64, socket.IPPROTO_UDP, checksum, THERE, HERE)

    checksum = 0xFFFF - sum(struct.unpack(">10H", header(0))) % 0xFFFF
    return header(checksum) + struct.pack(">4H", 4000, 4000, 8 + len(data), 0) + data


def test_no_datagram_crosses_the_wire(box, needs):
    needs(hosts.inspect((), {}).abi >= 10, "Landlock ABI 10")
    needs(os.access("/dev/net/tun", os.W_OK), "/dev/net/tun")
    wire = plug_in()

    def send():
        os.write(wire, packet(b"from afar"))
        with socket.socket(type=socket.SOCK_DGRAM) as local:
            local.sendto(b"end", ("127.0.0.1", 4000))

    def crossings(**options):
        with box.session(**options) as session:
            heard = passed(session.run(Request("gate.py"), None, [Watcher(send)]).result).split()[1]
        sent = b""
        while select.select([wire], [], [], 0)[0]:
            sent += os.read(wire, 2000)
        return heard, b"<connected>" in sent, b"<retied>" in sent

    box.write("gate.py", GATE)
    box.policy('private = ["loopback"]')
    assert crossings(runner="landlock") == ("False", False, False)
    assert crossings(mode=DANGER) == ("True", True, True)
