"""Where a name under `connect` may lead.

Whoever controls a name's DNS chooses its address, and could choose the host's loopback, a cloud's metadata
service or a machine behind the firewall. So a name may lead only to a public address that is not the host's own,
or to one that `connect` lists. Python's `is_global` is not used: it differs between versions, and is true of
multicast and of 64:ff9b::7f00:1.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Collection

from . import network

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

METADATA = "a link-local or metadata address"
LOOPBACK = "a loopback address"
PRIVATE = "a private address"
RESERVED = "a reserved address"
OWN = "an address of this host"

# From IANA's registries of special-purpose addresses, and the clouds' own metadata addresses. The first match counts.
_RANGES = {
    METADATA: "169.254.0.0/16 fe80::/10 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::/32 fd20:ce::254 "
    "fd00:c1::a9fe:a9fe fd00:42::42 fd00:a9fe:a9fe::1",
    LOOPBACK: "127.0.0.0/8 ::1",
    # Proxies that work by faking DNS answers hand out 198.18.0.0/15.
    PRIVATE: "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 198.18.0.0/15 fc00::/7",
    # All of IPv6 outside 2000::/3, and within it the tunnels that carry an IPv4 address.
    RESERVED: "0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 "
    "::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
}
_NETWORKS = [(kind, ipaddress.ip_network(text)) for kind, texts in _RANGES.items() for text in texts.split()]
# Each of these leads to the IPv4 address in its last 32 bits: mapped addresses, and NAT64.
_CARRY_IPV4 = [ipaddress.ip_network("::ffff:0:0/96"), ipaddress.ip_network("64:ff9b::/96")]


def _destination(text: str) -> Address:
    address = ipaddress.ip_address(text.partition("%")[0])  # an IPv6 address may come with its interface
    if any(address in carrier for carrier in _CARRY_IPV4):
        return ipaddress.IPv4Address(address.packed[-4:])
    return address


def kind(address: str) -> str | None:
    """Return what sets an address apart, in words for a message. None if it is public."""
    destination = _destination(address)
    return next((name for name, addresses in _NETWORKS if destination in addresses), None)


def objection(address: str, port: int, entries: Collection[str], own: Collection[str]) -> str | None:
    """Return why the proxy may not dial an address that a listed name resolved to. `own` are the host's addresses."""
    listed = map(ipaddress.ip_address, network.listed_addresses(entries, port))
    if ipaddress.ip_address(address) in listed:
        return None
    if special := kind(address):
        return special
    return OWN if _destination(address) in map(_destination, own) else None
