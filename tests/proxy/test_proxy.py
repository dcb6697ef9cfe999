"""The proxy's own process, given listeners by the test, and watched from the servers' side."""

import os
import random
import resource
import socket
import struct
import sys

import psutil
import pytest
from proxy.servers import Canned, Echo, Sink, listening, read_all, read_head

from gaterunner.kernel.connect import ProxyProcess
from gaterunner.kernel.proxy import messages
from gaterunner.kernel.proxy.messages import Event, Settings
from gaterunner.policy import network
from harness import wait_until

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nKeep-Alive: timeout=5\r\n\r\nok"


class Proxy:
    """After the block, `events` has what it reported."""

    def __init__(self, *entries, untrusted=(), **environ):
        self.listeners = {name: listening(("127.0.0.1", 0)) for name in network.listeners(entries)}
        descriptors = {name: listener.fileno() for name, listener in self.listeners.items()}
        self.process = ProxyProcess(Settings(list(entries), descriptors), environ, untrusted)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.events, fault = self.process.stop()
        assert fault is None

    def connect(self, name="proxy"):
        return socket.create_connection(self.listeners[name].getsockname(), timeout=60)

    def exchange(self, data, name="proxy"):
        with self.connect(name) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return read_all(connection)

    def tunnel(self, target, data=b""):
        """The status, and what followed the head."""
        head, _, rest = self.exchange(f"CONNECT {target} HTTP/1.1\r\nHost: x\r\n\r\n".encode() + data).partition(
            b"\r\n\r\n"
        )
        return int(head.split()[1]), rest

    def targets(self, kind):
        return [event.target for event in self.events if event.kind == kind]


def test_a_local_service_gets_any_bytes_and_a_half_close(tmp_path):
    path, data = str(tmp_path / "s"), random.Random(1).randbytes(5_000_000)
    for address in (("127.0.0.1", 5001), ("::1", 5002), path):
        Echo(address)
    with Proxy("localhost:5001", "localhost:5002", path) as proxy:
        for name in proxy.listeners:
            assert proxy.exchange(data, name) == b"hello " + data
    assert proxy.targets("reached") == [path, "localhost:5001", "localhost:5002"]


def test_an_address_names_one_family_only():
    four, six = Echo(("127.0.0.1", 5001)), Echo(("::1", 5002))
    with Proxy("[::1]:5001", "127.0.0.1:5002") as proxy:
        for name in proxy.listeners:
            with pytest.raises(ConnectionResetError), proxy.connect(name) as connection:
                connection.recv(1)
    assert (four.accepted, six.accepted) == (0, 0)
    assert proxy.events == [Event("unreachable", name, reason="Connection refused") for name in proxy.listeners]


def test_only_listed_names_and_ports_are_reached():
    server, second = Echo(("127.0.0.1", 443)), Echo(("127.0.0.1", 444))
    allowed = ["index.test:443", "INDEX.test:443", "a.wild.test:443", "b.c.wild.test:443", "127.0.0.1:443"]
    unlisted = ["other.test:443", "wild.test:443", "notwild.test:443", "index.test:444", "127.0.0.1:444"]
    malformed = [
        "u@index.test:443",
        "index.test%00.x:443",
        "0x7f.1:443",
        "2130706433:443",
        "index.test",
        "*.wild.test:443",
    ]
    with Proxy("index.test:443", "*.wild.test:443", "127.0.0.1:443") as proxy:
        assert {proxy.tunnel(target)[0] for target in unlisted + malformed} == {403}
        assert (server.accepted, second.accepted) == (0, 0)
        assert {proxy.tunnel(target, b"early") for target in allowed} == {(200, b"hello early")}
    assert proxy.targets("unlisted") == unlisted
    assert proxy.targets("reached") == [target for target in allowed if target.islower() or target[0] == "1"]


def test_a_listed_name_does_not_lead_to_an_unlisted_special_address():
    servers = [Echo((address, 443)) for address in ("127.0.0.1", "::1", "127.0.0.2", "127.0.0.3")]
    with Proxy("index.test:443", "six.test:443", "both.test:443", "127.0.0.3:443", "127.0.0.1:444") as proxy:
        assert proxy.tunnel("index.test:443") == (403, b"gaterunner: index.test:443 resolves to a loopback address\n")
        assert proxy.tunnel("six.test:443")[0] == 403
        assert proxy.tunnel("both.test:443")[0] == 200  # by its second address, the listed one
    assert [server.accepted for server in servers] == [0, 0, 0, 1]
    assert [event.address for event in proxy.events if event.kind == "address"] == ["127.0.0.1:443", "[::1]:443"]


def test_a_plain_request_goes_to_the_checked_host_alone():
    server = Canned(("127.0.0.1", 80), OK)
    request = (
        b"POST http://index.test?q HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\nX-Kept: 1\r\n"
        b"Content-Length: 70\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n"
    )
    second = b"GET http://other.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n"
    with Proxy("index.test:80", "localhost:80") as proxy:
        assert proxy.exchange(second).startswith(b"HTTP/1.1 403 ")
        answer = proxy.exchange(request + second)
    assert answer == b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
    assert wait_until(lambda: server.heard) == [
        b"POST /?q HTTP/1.1\r\nHost: index.test\r\nX-Kept: 1\r\nTransfer-Encoding: chunked\r\n"
        b"Connection: close\r\n\r\n4\r\nbody\r\n0\r\n\r\n"
    ]


def test_bad_requests_and_bad_answers_get_an_error_and_the_proxy_goes_on():
    Canned(("127.0.0.1", 81), b"not HTTP\r\n\r\n")
    Canned(("127.0.0.1", 80), b"HTTP/1.1 100 Continue\r\n\r\n" + OK)
    expected = {
        b"\x16\x03\x01 a TLS hello\r\n\r\n": 400,
        b"GET http://index.test/ HTTP/1.1\r\nX: " + b"x" * 200_000: 400,
        b"GET /path HTTP/1.1\r\nHost: index.test\r\n\r\n": 403,
        b"GET http://index.test@other.test/ HTTP/1.0\r\n\r\n": 403,
        b"PUT http://other.test/ HTTP/1.0\r\nContent-Length: 3000000\r\n\r\n" + bytes(3_000_000): 403,
        b"GET http://index.test:81/ HTTP/1.0\r\n\r\n": 502,
        b"GET http://index.test:82/ HTTP/1.0\r\n\r\n": 502,
        b"GET http://absent.test/ HTTP/1.0\r\n\r\n": 502,
        b"GET http://index.test/ HTTP/1.1\r\nHost: x\r\n\r\n": 100,
        b"GET http://index.test/ HTTP/1.0\r\n\r\n": 200,
    }
    entries = [f"{host}:{port}" for host in ("index.test", "localhost") for port in (80, 81, 82)]
    with Proxy(*entries, "absent.test:80") as proxy:
        assert proxy.exchange(b"") == b""
        assert [int(proxy.exchange(request).split()[1]) for request in expected] == list(expected.values())
    assert proxy.targets("unreachable") == ["index.test:82", "absent.test:80"]


def test_the_operators_proxy_is_used_for_listed_names_only():
    upstream = Canned(("127.0.0.1", 3128), b"HTTP/1.1 200 OK\r\n\r\nfrom afar")
    direct = Echo(("127.0.0.1", 443))
    url = "http://me:p%40ss@localhost:3128"
    entries = ["far.test:443", "far.test:80", "index.test:443", "localhost:443"]
    with Proxy(*entries, HTTPS_PROXY=url, http_proxy=url, no_proxy="10.0.0.0/8, .index.test") as proxy:
        assert proxy.tunnel("other.test:443")[0] == 403
        assert proxy.tunnel("index.test:443") == proxy.tunnel("localhost:443") == (200, b"hello ")
        assert (upstream.accepted, direct.accepted) == (0, 2)
        assert proxy.tunnel("far.test:443", b"up") == (200, b"from afar")
        assert proxy.exchange(b"GET http://far.test/a HTTP/1.0\r\n\r\n").endswith(b"from afar")
    wait_until(lambda: len(upstream.heard) == 2)
    login = b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n\r\n"
    assert sorted(upstream.heard) == [
        b"CONNECT far.test:443 HTTP/1.1\r\nHost: far.test:443\r\n" + login + b"up",
        b"GET http://far.test/a HTTP/1.1\r\nHost: far.test\r\nConnection: close\r\n" + login,
    ]


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("me:secret@localhost:3128", b"answered 407"),
        ("http://me:secret@localhost:3129", b"does not answer"),
        ("socks5://me:secret@localhost:3128", b"not of the form"),
    ],
)
def test_an_upstream_proxy_that_fails_is_not_gone_round(url, reason):
    Canned(("127.0.0.1", 3128), b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
    direct = Echo(("127.0.0.1", 443))
    with Proxy("index.test:443", "localhost:443", ALL_PROXY=url) as proxy:
        status, body = proxy.tunnel("index.test:443")
    assert (status, direct.accepted) == (502, 0)
    assert reason in body
    assert "secret" not in f"{body}{proxy.events}"


def test_connections_are_bounded_and_end_with_the_proxy():
    server, most = Echo(("127.0.0.1", 5001)), messages.MOST_CONNECTIONS
    with Proxy("localhost:5001") as proxy:
        connections = [proxy.connect("localhost:5001") for _ in range(most + 20)]
        assert {connection.recv(6) for connection in connections[:most]} == {b"hello "}
        connections.pop(0).close()
        assert connections[most - 1].recv(6) == b"hello "  # the next in the queue
    wait_until(lambda: len(server.ended) == server.accepted)
    assert server.accepted == most + 1
    assert Event("full") in proxy.events


ROUTES = {
    "direct": ("localhost:80", b""),
    "tunnel": ("proxy", b"CONNECT index.test:80 HTTP/1.0\r\n\r\n"),
    "plain": ("proxy", b"POST http://index.test/ HTTP/1.0\r\nContent-Length: 99999\r\n\r\n"),
}


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def read_until_reset(connection):
    data = b""
    with pytest.raises(ConnectionResetError):
        while more := connection.recv(1 << 16):
            data += more
    return data


def test_a_reset_reaches_the_gate_after_the_bytes_before_it():
    server = listening(("127.0.0.1", 80))
    with Proxy("localhost:80", "index.test:80") as proxy:
        (child,) = psutil.Process().children()
        for name, request in ROUTES.values():
            # If the gate is sending, the proxy may learn of the reset from a write. trio picks by chance, so we repeat.
            for is_sending in (False, *[True] * 10):
                with proxy.connect(name) as client:
                    client.sendall(request + b"first")
                    connection = server.accept()[0]
                    while not connection.recv(999).endswith(b"first"):
                        pass
                    child.suspend()
                    wait_until(lambda: child.status() == "stopped")
                    client.sendall(b"more" * is_sending)
                    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nthe first half")
                    reset(connection)
                    child.resume()
                    assert read_until_reset(client).endswith(b"the first half")


def test_a_gates_reset_reaches_the_service():
    server = listening(("127.0.0.1", 80))
    with Proxy("localhost:80") as proxy:
        client = proxy.connect("localhost:80")
        connection = server.accept()[0]
        client.sendall(b"half")
        reset(client)
        assert read_until_reset(connection) == b"half"


def test_a_reset_of_a_unix_socket_is_reported(tmp_path):
    server = listening(path := str(tmp_path / "s"))
    with Proxy(path) as proxy, proxy.connect(path) as client:
        client.sendall(b"unread")
        with server.accept()[0] as connection:
            connection.recv(1)
        read_until_reset(client)
    assert proxy.targets("reset") == [path]


def test_an_old_client_gets_no_chunks_and_named_headers_stay_on_their_hop():
    chunked = b"HTTP/1.1 200 OK\r\nConnection: X-Hop\r\nX-Hop: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"
    whole = Canned(("127.0.0.1", 80), chunked + b"0\r\nX-Sum: 1\r\n\r\n")
    Canned(("127.0.0.1", 81), chunked)
    headers = b"Connection: a, X-Hop\r\nConnection: content-length\r\nx-hop: 1\r\nContent-Length: 2\r\n\r\nup"
    with Proxy("index.test:80", "index.test:81", "localhost:80", "localhost:81") as proxy:
        answer = proxy.exchange(b"PUT http://index.test/ HTTP/1.0\r\n" + headers)
        assert answer == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok"
        assert wait_until(lambda: whole.heard) == [
            b"PUT / HTTP/1.1\r\nHost: index.test\r\nContent-Length: 2\r\nConnection: close\r\n\r\nup"
        ]
        assert proxy.exchange(b"GET http://index.test/ HTTP/1.1\r\nHost: x\r\n\r\n").endswith(b"X-Sum: 1\r\n\r\n")
        with proxy.connect() as client:  # without its last chunk, the body must not look whole
            client.sendall(b"GET http://index.test:81/ HTTP/1.0\r\n\r\n")
            assert read_until_reset(client).endswith(b"ok")


def test_connections_that_the_gate_has_ended_give_their_slots_back_and_are_bounded_too():
    server, held = listening(("127.0.0.1", 80)), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server.settimeout(60)
    with Proxy("localhost:80", "index.test:80") as proxy:
        oldest = proxy.connect("localhost:80")
        oldest.shutdown(socket.SHUT_WR)
        held.append(server.accept()[0])
        for name, request in list(ROUTES.values()) * (messages.MOST_CONNECTIONS + 1):
            with proxy.connect(name) as client:
                client.sendall(request)
                held.append(server.accept()[0])
                if request.startswith(b"CONNECT"):
                    read_head(client)
        assert read_until_reset(oldest) == b""
    assert Event("full") not in proxy.events


def test_what_was_sent_just_before_the_end_arrives():
    server = Sink(("127.0.0.1", 5001))
    with Proxy("localhost:5001") as proxy:
        (child,) = psutil.Process().children()
        child.suspend()
        with proxy.connect("localhost:5001") as connection:
            connection.sendall(b"last words")
        proxy.process._channel.shutdown(socket.SHUT_WR)
        child.resume()
    assert wait_until(lambda: server.heard) == [b"last words"]


def test_what_is_reported_is_bounded():
    Canned(("127.0.0.1", 3128), b"HTTP/1.1 200 OK\r\n\r\n")
    long = ".".join(["x" * 60] * 3)
    with Proxy("*.test:443", https_proxy="localhost:3128") as proxy:
        for number in range(messages.MOST_REACHED + 5):
            assert proxy.tunnel(f"n{number}.{long}.test:443")[0] == 200
            assert proxy.tunnel(f"n{number}.{long}.test:444")[0] == 403
    kinds = [event.kind for event in proxy.events]
    assert [kinds.count(kind) for kind in ("reached", "unrecorded", "unlisted")] == [100, 1, 8]


def test_an_answer_streams_before_it_ends():
    server = listening(("127.0.0.1", 80))
    with Proxy("localhost:80", "index.test:80") as proxy, proxy.connect() as client:
        client.sendall(b"GET http://index.test/ HTTP/1.1\r\nHost: index.test\r\n\r\n")
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            assert read_head(client).startswith(b"HTTP/1.1 200")
            connection.sendall(b"event")
            assert client.recv(99) == b"5\r\nevent\r\n"


def test_the_proxy_imports_nothing_that_a_caller_planted(tmp_path):
    (tmp_path / "h11.py").write_text("raise SystemExit('planted')")
    os.chdir(tmp_path)
    sys.path[:0] = ["", str(tmp_path)]
    with Proxy("index.test:443", untrusted=[str(tmp_path)], PYTHONPATH=str(tmp_path)):
        pass
    with pytest.raises(OSError, match="planted"):  # the control, and a proxy that cannot start
        Proxy("index.test:443")


def test_a_proxy_that_dies_is_reported():
    proxy = Proxy("index.test:443")
    psutil.Process().children()[0].kill()
    assert proxy.process.stop() == ([], "it ended with status -9")
