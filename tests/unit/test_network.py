"""The grammar of `connect`, and what its entries allow."""

import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaterunner.errors import Refusal
from gaterunner.policy import network
from gaterunner.policy.network import Target

LONGEST_NAME = ".".join(["a" * 63] * 3 + ["b" * 61])
FORMS = 'write "localhost:5432", "example.org:443", "*.example.org:443" or a socket\'s full path'
NAMES = st.lists(st.sampled_from(["a", "b", "ab", "a-b", "org"]), min_size=1, max_size=4).map(".".join)
PORTS = st.sampled_from([80, 443, 4430])
# Pieces from which both good and deceptive hosts can be put together.
PIECES = ["0", "1", "127", "0x7f", "0177", "a", "e", "X", ".", ".", "-", ":", "::", "[", "]", "%", "@", "\n", "\u212a"]


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("LocalHost:1", "localhost:1"),
        ("*.Example.ORG:65535", "*.example.org:65535"),
        ("3com.xn--p1ai:80", "3com.xn--p1ai:80"),
        (f"{LONGEST_NAME}:80", f"{LONGEST_NAME}:80"),
        ("10.0.0.7:80", "10.0.0.7:80"),
        ("[2001:DB8:0::1]:80", "[2001:db8::1]:80"),
        ("[::ffff:127.0.0.1]:80", "127.0.0.1:80"),
        ("/run/Café au lait/.s.PGSQL.5432", "/run/Café au lait/.s.PGSQL.5432"),
        ("/" + "s" * 106, "/" + "s" * 106),
    ],
)
def test_an_entry_has_one_spelling(written, stored):
    assert network.normalise(written) == stored


BAD = {
    "it must end with a colon and a port from 1 to 65535": [
        *["", "a.org", "a.org:", "a.org:0", "a.org:65536", "a.org:080", "a.org:+80", "a.org:80\n", "a.org:\u0668"],
        *["run/db.sock", "@abstract", "*.a.org", "a.org:*", "https://a.org"],
    ],
    "a name must be in ASCII, so use its xn-- form": ["bücher.org:80", "\u212a.org:80"],
    "what stands before the port is neither a host's name nor an address": [
        *[":80", "80", "*:80", "*a.org:80", "a.*.org:80", "*.*.org:80", "a..org:80", ".a.org:80", "a.org.:80"],
        *["-a.org:80", "a-.org:80", "a_b.org:80", "u@a.org:80", "a%00.org:80", "a.org\n:80", "https://a.org:80"],
        *["0x7f.1:80", "0x7f000001:80", "2130706433:80", "127.1:80", "0177.0.0.1:80", "1.2.3.256:80"],
        *["::1:80", "[fe80::1%lo]:80", "[1.2.3.4]:80", "[::1:80", f"{'a' * 64}.org:80", f"{LONGEST_NAME}b:80"],
    ],
    "*. goes before a name, not an address": ["*.10.0.0.7:80", "*.[::1]:80"],
    'a socket\'s path may have no control character, and no empty, "." or ".." part': [
        *["/", "//run/s", "/run/s/", "/run/./s", "/run/../s", "/run/s\n", "/run/s\0"],
    ],
    "Linux allows a socket's path 107 bytes": ["/" + "s" * 107, "/" + "é" * 54],
}


@pytest.mark.parametrize(("problem", "entry"), [(problem, entry) for problem in BAD for entry in BAD[problem]])
def test_a_bad_entry_is_refused_with_its_cause(problem, entry):
    with pytest.raises(ValueError) as caught:
        network.normalise(entry)
    assert str(caught.value).startswith(repr(entry)[:100])
    assert str(caught.value).endswith(f" cannot be used: {problem}; {FORMS}")


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_name_is_never_what_the_resolver_takes_for_an_address(host):
    try:
        wanted = network.target(f"{host}:80")
    except ValueError:
        return
    try:
        socket.getaddrinfo(wanted.host.encode(), 80, flags=socket.AI_NUMERICHOST)  # this asks no server
    except socket.gaierror:
        assert not network.is_address(wanted.host)
    else:
        assert network.is_address(wanted.host)
    assert network.target(str(wanted)) == wanted


@given(st.ip_addresses(), PORTS)
def test_every_address_can_be_listed_and_is_then_the_only_one_allowed(address, port):
    entry = network.normalise(str(Target(address.exploded, port)))
    assert network.normalise(entry) == entry
    assert network.allows([entry], network.target(entry))
    assert not network.allows([entry], Target(network.target(entry).host, port + 1))
    assert not network.allows([entry], Target("203.0.113.77", port))


@given(NAMES, PORTS, NAMES, PORTS)
def test_names_match_by_whole_labels(listed, listed_port, name, port):
    ours, theirs = listed.split("."), name.split(".")
    is_below = len(theirs) > len(ours) and theirs[-len(ours) :] == ours
    wanted, same_port = Target(name, port), port == listed_port
    assert network.allows([f"{listed}:{listed_port}"], wanted) == (same_port and name == listed)
    assert network.allows(["/run/s", f"*.{listed}:{listed_port}"], wanted) == (same_port and is_below)


def test_a_wildcard_covers_neither_its_own_name_nor_a_longer_label():
    allowed = [
        name for name in ("a.org", "b.a.org", "ba.org", "b.org") if network.allows(["*.a.org:1"], Target(name, 1))
    ]
    assert allowed == ["b.a.org"]
    assert not network.allows(["a.org:1"], Target("b.org", 1))


def test_localhost_lists_both_loopback_addresses_and_a_name_lists_none():
    entries = ["/run/s:1", "*.a.org:1", "a.org:1", "10.0.0.7:1", "[::1]:1", "localhost:1", "127.0.0.1:2", "10.0.0.8:1"]
    assert network.listed_addresses(entries, 1) == ["10.0.0.7", "::1", "127.0.0.1", "10.0.0.8"]
    assert network.listed_addresses(entries, 2) == ["127.0.0.1"]


def test_each_local_service_gets_one_listener_and_all_else_shares_the_proxy():
    local = ["localhost:1", "127.0.0.1:1", "[::1]:2", "/run/s"]
    assert network.listeners(local) == {"localhost:1": 1, "localhost:2": 2, "/run/s": "/run/s"}
    assert network.proxy_url(local) is None
    for entry in ("a.org:1", "*.a.org:1", "127.0.0.2:1"):
        assert network.listeners([entry]) == {"proxy": 31280}
        assert network.proxy_url([*local, entry]) == "http://127.0.0.1:31280"


def test_the_proxy_gives_way_to_a_listed_port():
    assert network.listeners(["a.org:1", "localhost:31280", "localhost:31281"])["proxy"] == 31282


def test_a_gate_may_have_only_so_many_entries():
    entries = [f"localhost:{port}" for port in range(1, 66)]
    network.check(entries[:64], ["/"])  # a port is no path, so no caller can redirect it
    with pytest.raises(Refusal) as caught:
        network.check(entries, [])
    assert caught.value.args == ("BAD_POLICY", "connect: a gate may have 64 entries, and this has 65")


def test_a_socket_is_refused_if_a_caller_could_redirect_it(site):
    root = Path(site.root)
    for name in ("ws", "ws2"):
        (root / name).mkdir(exist_ok=True)
    (root / "in").symlink_to("ws")
    (root / "ws/out").symlink_to("../ws2")
    (root / "through").symlink_to("ws/out")
    (root / "safe").symlink_to("ws2")
    untrusted = [f"{root}/ws", f"{root}/absent"]
    network.check([f"{root}/ws2/s", f"{root}/safe/s"], untrusted)
    for path, step in {"ws/s": "ws", "in/s": "ws", "through/s": "ws", "absent/s": "absent/s"}.items():
        with pytest.raises(Refusal) as caught:
            network.check(["localhost:1", f"{root}/{path}"], untrusted)
        assert caught.value.args == (
            "BAD_POLICY",
            f"connect: the way to '{root}/{path}' passes through '{root}/{step}', which a caller can write, "
            "and so could point at any socket of the host; have the service listen somewhere else",
        )
