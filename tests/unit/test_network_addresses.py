"""Where a name may lead. Nothing here opens a socket."""

import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaterunner.policy import network_addresses as rules

KINDS = {
    None: "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 "
    "2606:4700::1111 2001:200::1 ::ffff:1.1.1.1 64:ff9b::101:101",
    rules.METADATA: "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 "
    "fd20:ce::254 fe80::1%eth0 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe",
    rules.LOOPBACK: "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1",
    rules.PRIVATE: "10.0.0.1 172.31.255.255 192.168.0.1 100.64.0.1 198.18.0.1 fc00::1 ::ffff:100.64.0.1",
    rules.RESERVED: "0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 :: ::7f00:1 ff02::1 fec0::1 2002:7f00:1:: 2001::1 "
    "64:ff9b:1::1",
}


@pytest.mark.parametrize(("kind", "address"), [(kind, address) for kind in KINDS for address in KINDS[kind].split()])
def test_special_addresses_are_known(kind, address):
    assert rules.kind(address) == kind
    assert rules.objection(address, 443, ["a.org:443", "*.a.org:443", "/run/s"], []) == kind


@given(st.ip_addresses())
def test_what_python_knows_to_be_special_is_refused(address):
    if not (address.version == 6 and (address.ipv4_mapped or address in ipaddress.ip_network("64:ff9b::/96"))):
        is_special = not address.is_global or address.is_multicast or address.is_reserved
        assert rules.kind(str(address)) or not is_special


@given(st.ip_addresses(v=4), st.sampled_from(["::ffff:", "64:ff9b::"]))
def test_an_ipv4_address_cannot_hide_in_an_ipv6_one(address, prefix):
    own = [str(address)]
    assert rules.kind(f"{prefix}{address}") == rules.kind(str(address))
    assert rules.objection(f"{prefix}{address}", 443, [], own) == rules.objection(str(address), 443, [], own)
    assert rules.objection(str(address), 443, [], own)


def test_only_the_very_address_and_port_that_is_listed_lifts_the_rule():
    entries = ["10.0.0.7:443", "localhost:80", "[fd00::7]:443"]
    for address, port in [("10.0.0.7", 443), ("127.0.0.1", 80), ("::1", 80), ("fd00:0::7", 443)]:
        assert rules.objection(address, port, entries, [address]) is None
    for address, port in [("10.0.0.7", 80), ("10.0.0.8", 443), ("127.0.0.2", 80), ("64:ff9b::7f00:1", 80)]:
        assert rules.objection(address, port, entries, [])


def test_the_hosts_own_public_address_is_refused():
    own = ["fe80::1%eth0", "1.1.1.1", "2606:4700:0::1111"]
    found = [rules.objection(address, 443, [], own) for address in ("1.1.1.1", "2606:4700::1111", "1.1.1.2")]
    assert found == [rules.OWN, rules.OWN, None]
    assert rules.objection("2606:4700::1111%eth0", 443, [], own) == rules.OWN
