"""The `connect` line that a hint proposes, from what real tools print."""

# ruff: noqa: E501  (the tools' lines are kept whole)

import tomllib

import pytest

from gaterunner.diagnose import connections
from gaterunner.policy.model import Request

SAID = {
    'psql: error: connection to server at "localhost" (127.0.0.1), port 5432 failed: Connection refused': "localhost:5432",
    'connection to server on socket "/run/postgresql/.s.PGSQL.5432" failed: No such file or directory': "/run/postgresql/.s.PGSQL.5432",
    "Error: connect ECONNREFUSED 127.0.0.1:6379": "localhost:6379",
    "Error: connect ECONNREFUSED ::1:6379": "localhost:6379",
    "Error: connect ENOENT /run/app/../redis.sock": "/run/redis.sock",
    "Error: getaddrinfo EAI_AGAIN example.org": "example.org:443",
    "npm error request to http://example.org/x failed, reason: getaddrinfo ENOTFOUND example.org": "example.org:80",
    "dial tcp [::1]:5432: connect: connection refused": "localhost:5432",
    "dial tcp 10.0.0.7:5432: connect: network is unreachable": "10.0.0.7:5432",
    "dial tcp: lookup example.org on [::1]:53: read udp [::1]:4->[::1]:53: read: connection refused": "example.org:443",
    "HTTPSConnectionPool(host='example.org', port=8443): Failed to establish a new connection": "example.org:8443",
    "OSError: [Errno 111] Connect call failed ('127.0.0.1', 5432)": "localhost:5432",
    "curl: (7) Failed to connect to localhost port 8080 after 0 ms: Couldn't connect to server": "localhost:8080",
    "curl: (6) Could not resolve host: example.org": "example.org:443",
    "Error 111 connecting to localhost:6379. Connection refused.": "localhost:6379",
    "PSQLException: Connection to db.example.org:5432 refused.": "db.example.org:5432",
    '  s = socket.create_connection(("localhost", 9))\nConnectionRefusedError: [Errno 111] Connection refused': "localhost:9",
    '7 connect(3, {sa_family=AF_INET, sin_port=htons(81), sin_addr=inet_addr("127.0.0.1")}, 16) = -1': "localhost:81",
}  # fmt: skip


@pytest.mark.parametrize(("said", "entry"), SAID.items())
def test_the_destination_is_read_from_the_output(said, entry):
    assert connections.destinations(said.splitlines()) == [entry]


@pytest.mark.parametrize(
    "said",
    [
        "see https://example.org/help",
        'create_connection(("localhost", 9))',
        "tests/test_db.py:12: Connection refused",
        "connect ECONNREFUSED 127.0.0.1:99999",
    ],
)
def test_other_lines_name_nothing(said):
    assert connections.destinations([said]) == []


@pytest.fixture
def hints(box):
    box.write("t.sh")
    box.policy('[gates."db.tests"]\nscript = "t.sh"\nconnect = ["localhost:1", "example.org:443"]')
    with box.session(standby=False) as session:
        plan = session.kernel.planner.plan(Request(gate="db.tests"))
    return lambda *lines, seen=(): connections.from_output(lines, plan, seen)


def test_the_line_is_toml_that_keeps_the_gates_other_entries(hints):
    (hint,) = hints("connect ECONNREFUSED 127.0.0.1:2", "connect ECONNREFUSED 127.0.0.1:1", "connect ENOENT /run/a\\b")
    line, _, place = hint.partition("; ")[2].removesuffix(" would allow it").partition(" under ")
    entries = ["localhost:1", "example.org:443", "localhost:2", "/run/a\\b"]
    assert tomllib.loads(f"{place}\n{line}") == {"gates": {"db.tests": {"connect": entries}}}


@pytest.mark.parametrize(
    "said",
    [
        "dial tcp 169.254.169.254:80: connect: network is unreachable",
        "getaddrinfo ENOTFOUND metadata.google.internal",
        "Cannot connect to the Docker daemon: dial unix /var/run/docker.sock: connect: no such file or directory",
        "connect ECONNREFUSED 127.0.0.1:2375",
        "connect ENOENT {workspace}/db.sock",
    ],
)
def test_no_line_is_proposed_for_what_would_give_the_host_away(box, hints, said):
    (hint,) = hints(said.format(workspace=box.workspace))
    assert hint.startswith("the gate may not connect to ")
    assert "connect = " not in hint


def test_a_tool_that_ignores_the_proxy_is_told_of_it(hints):
    (hint,) = hints("getaddrinfo EAI_AGAIN example.org")
    assert "$HTTPS_PROXY" in hint


def test_the_brokers_refusals_count_only_where_a_connection_is_said_to_have_failed(hints):
    assert hints("assert 1 == 2", seen=["127.0.0.1:2"]) == []
    assert '"localhost:2"]' in hints("[Errno 111] Connection refused", seen=["127.0.0.1:2"])[0]
