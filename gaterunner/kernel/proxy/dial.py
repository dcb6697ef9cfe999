"""Connect to what a gate may reach, and to nothing else."""

from __future__ import annotations

import os
import socket
from collections.abc import Collection

import psutil
import trio

from gaterunner.policy import network, network_addresses
from gaterunner.policy.network import Target

from . import relay
from .messages import Event
from .relay import Socket

_ATTEMPT_S = 10  # for each address
_MOST_ATTEMPTS = 6


class Failed(Exception):
    """A connection was refused, or could not be made."""

    def __init__(self, event: Event) -> None:
        self.event = event


def unreachable(target: Target | str, reason: str) -> Failed:
    return Failed(Event("unreachable", str(target), reason=reason))


def cause(error: OSError) -> str:
    """Describe an error without the address that trio adds. A resolver's errors have negative numbers."""
    if error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return error.strerror or str(error)


async def local(name: str, entries: Collection[str]) -> Socket:
    """Connect to the host's own service, which is named by a socket's path or by "localhost:PORT"."""
    try:
        if network.is_socket(name):
            return await _unix(name)
        port = network.target(name).port
        listed = network.listed_addresses(entries, port)
        return await first([address for address in listed if address in network.LOOPBACK], port)
    except OSError as error:
        raise unreachable(name, cause(error)) from None


async def checked(target: Target, entries: Collection[str]) -> Socket:
    """Connect to an allowed target. Its name is resolved once, so that the address dialled is the one checked."""
    try:
        addresses = await resolve(target.host)
        own = _own_addresses()
        objections = {each: network_addresses.objection(each, target.port, entries, own) for each in addresses}
        if allowed := [address for address, objection in objections.items() if not objection]:
            return await first(allowed, target.port)
    except OSError as error:
        raise unreachable(target, cause(error)) from None
    address = addresses[0]
    refused = Target(address.partition("%")[0], target.port)
    raise Failed(Event("address", str(target), address=str(refused), reason=str(objections[address])))


async def resolve(host: str) -> list[str]:
    """Return the host's addresses, best first. Raises OSError if it has none."""
    answers = await trio.socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))


def _own_addresses() -> list[str]:
    everything = [found for interface in psutil.net_if_addrs().values() for found in interface]
    return [found.address for found in everything if found.family in (socket.AF_INET, socket.AF_INET6)]


async def first(addresses: list[str], port: int) -> Socket:
    """Connect to the first of these addresses that answers. Raises the first one's error if none does."""
    errors: list[OSError] = []
    for address in addresses[:_MOST_ATTEMPTS]:
        try:
            with trio.move_on_after(_ATTEMPT_S):
                return await _connect(socket.AF_INET6 if ":" in address else socket.AF_INET, (address, port))
            raise TimeoutError(f"no answer in {_ATTEMPT_S} s")
        except OSError as error:
            errors.append(error)
    raise errors[0]


async def _unix(path: str) -> Socket:
    """Connect to a Unix socket, and try again while its backlog is full: Linux queues no non-blocking connect."""
    with trio.move_on_after(_ATTEMPT_S):
        while True:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.setblocking(False)
                try:
                    connection.connect(path)
                    return trio.socket.from_stdlib_socket(connection.dup())
                except BlockingIOError:
                    await trio.sleep(0.01)
    raise TimeoutError(f"no answer in {_ATTEMPT_S} s")


async def _connect(family: socket.AddressFamily, address: tuple[str, int]) -> Socket:
    connection = trio.socket.socket(family)
    try:
        relay.send_at_once(connection)
        await connection.connect(address)
    except BaseException:
        connection.close()
        raise
    return connection
