"""The entries of `connect`: how one is written, and what it lets a gate reach.

    localhost:5432        that port of the host's loopback. 127.0.0.1 and [::1] name one family only
    /run/app/app.sock     that Unix socket
    example.org:443       that name, through the proxy
    *.example.org:443     any name below it, but not example.org itself
    10.0.0.7:8080         that address, through the proxy. A listed name may then resolve to it

The first two kinds are *local*: the gate finds the service at the same address, and may speak any protocol.
The same strict grammar reads the policy and what a gate asks the proxy for, so that no spelling means one thing
to these rules and another to the resolver. `network_addresses` says where a name may lead.
"""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Collection, Iterable

from gaterunner.errors import Refusal
from gaterunner.util import paths
from gaterunner.util.record import Record
from gaterunner.util.text import quoted

PROXY = "proxy"  # the proxy's place among the listeners
LOOPBACK = {"localhost": ("127.0.0.1", "::1"), "127.0.0.1": ("127.0.0.1",), "::1": ("::1",)}
_PROXY_PORT = 31280  # below the ports that Linux hands out, and no well-known service's
_MOST_ENTRIES = 64  # for one gate: each local one costs a descriptor, and they are passed in one message
_LONGEST_NAME = 253
_LONGEST_SOCKET_PATH = 107
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
# The last label starts with a letter, or the resolver would read "0x7f.1" and "2130706433" as addresses.
_NAME = rf"({_LABEL}\.)*(?=[a-z]){_LABEL}"
_FORMS = 'write "localhost:5432", "example.org:443", "*.example.org:443" or a socket\'s full path'


class Target(Record):
    """Where a connection should go."""

    host: str  # a name in lower case, or an address in its shortest form, with no brackets
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def target(text: str) -> Target:
    """Read HOST:PORT. Raises ValueError."""
    host, _, port = text.rpartition(":")
    if not re.fullmatch(r"[1-9][0-9]{0,4}", port) or int(port) > 65535:
        raise ValueError("it must end with a colon and a port from 1 to 65535")
    if not host.isascii():  # before lower(), which turns the Kelvin sign into "k"
        raise ValueError("a name must be in ASCII, so use its xn-- form")
    return Target(_host(host.lower()), int(port))


def _host(text: str) -> str:
    if len(text) <= _LONGEST_NAME and re.fullmatch(_NAME, text):
        return text
    try:
        if re.fullmatch(r"\[[0-9a-f:.]+\]", text):
            address = ipaddress.IPv6Address(text[1:-1])
            return str(address.ipv4_mapped or address)
        return str(ipaddress.IPv4Address(text))
    except ValueError:
        raise ValueError("what stands before the port is neither a host's name nor an address") from None


def is_address(host: str) -> bool:
    """Return whether a Target's host is an address, and not a name."""
    return not re.fullmatch(_NAME, host)


def is_socket(entry: str) -> bool:
    return entry.startswith("/")


def normalise(entry: str) -> str:
    """Return an entry in the one spelling that the functions below expect. Raises ValueError, with a message."""
    try:
        return _socket_path(entry) if is_socket(entry) else _host_and_port(entry)
    except ValueError as error:
        raise ValueError(f"{quoted(entry)} cannot be used: {error}; {_FORMS}") from None


def _socket_path(entry: str) -> str:
    if not entry.isprintable() or {"", ".", ".."} & set(entry[1:].split("/")):
        raise ValueError('a socket\'s path may have no control character, and no empty, "." or ".." part')
    if len(os.fsencode(entry)) > _LONGEST_SOCKET_PATH:
        raise ValueError(f"Linux allows a socket's path {_LONGEST_SOCKET_PATH} bytes")
    return entry


def _host_and_port(entry: str) -> str:
    if not entry.startswith("*."):
        return str(target(entry))
    parent = target(entry.removeprefix("*."))
    if is_address(parent.host):
        raise ValueError("*. goes before a name, not an address")
    return f"*.{parent}"


def listener(entry: str) -> str:
    """Return what the gate connects to for this entry: a socket's path, "localhost:PORT", or PROXY."""
    if is_socket(entry):
        return entry
    if entry.startswith("*.") or (wanted := target(entry)).host not in LOOPBACK:
        return PROXY
    return f"localhost:{wanted.port}"


def listeners(entries: Iterable[str]) -> dict[str, int | str]:
    """Return the sockets that must listen inside the sandbox, each with its loopback port or its path there."""
    names = sorted(set(map(listener, entries)))
    places: dict[str, int | str] = {
        name: name if is_socket(name) else target(name).port for name in names if name != PROXY
    }
    if PROXY in names:
        places[PROXY] = min(set(range(_PROXY_PORT, _PROXY_PORT + len(names))) - set(places.values()))
    return places


def proxy_url(entries: Iterable[str]) -> str | None:
    """Return the value of HTTP_PROXY in the gate. None if every entry is local, so that there is no proxy."""
    port = listeners(entries).get(PROXY)
    return f"http://127.0.0.1:{port}" if port else None


def listed_addresses(entries: Collection[str], port: int) -> list[str]:
    """Return the addresses that the entries themselves name with this port. "localhost" names two."""
    found: list[str] = []
    for entry in entries:
        if not (is_socket(entry) or entry.startswith("*.")) and (listed := target(entry)).port == port:
            if listed.host in LOOPBACK:
                found += LOOPBACK[listed.host]
            elif is_address(listed.host):
                found.append(listed.host)
    return list(dict.fromkeys(found))


def allows(entries: Collection[str], wanted: Target) -> bool:
    """Return whether an entry covers what a gate asks the proxy for."""
    if is_address(wanted.host):
        return wanted.host in listed_addresses(entries, wanted.port)
    spelled = str(wanted)
    return spelled in entries or any(entry.startswith("*.") and spelled.endswith(entry[1:]) for entry in entries)


def check(entries: Collection[str], untrusted: Collection[str]) -> None:
    """Raise Refusal unless a gate may have these entries. `untrusted` are the folders that a caller can write."""
    if len(entries) > _MOST_ENTRIES:
        raise Refusal("BAD_POLICY", f"connect: a gate may have {_MOST_ENTRIES} entries, and this has {len(entries)}")
    for entry in filter(is_socket, entries):
        for step in paths.Route(entry).passed():
            if paths.within_any(step, untrusted):
                raise Refusal(
                    "BAD_POLICY",
                    f"connect: the way to {quoted(entry)} passes through {quoted(step)}, which a caller can write, "
                    "and so could point at any socket of the host; have the service listen somewhere else",
                )
