import pytest

from gaterunner.policy import grants

GATE = "[gates.g]\nscript = 'a.py'\n"
pytestmark = pytest.mark.usefixtures("keys_built_afresh")


@pytest.mark.parametrize(
    "text, line",
    [
        ("mode = 'workspace-write'", None),
        ("mode = 'danger-full-access'", None),
        ("network = 'host'", None),
        ("write = ['build']", None),
        ("accept_gaps = ['hidden-paths']", None),
        ("allow_syscalls = ['ptrace']", None),
        ("roots = ['workspace', '../ws2']", "roots = ['../ws2']"),
        ("judges = ['tests', '/judges']", "judges = ['/judges']"),
        ("read = ['sub', '~/.ssh', 'sub/../.env']", "read = ['~/.ssh', 'sub/../.env']"),
        ("read = ['.env.test.local']", None),
        ("read = ['app/.env.test']", None),
        ("env.pass = ['TOKEN']", None),
        ("limits.timeout_s = 601.0", None),
        ("limits.max_timeout_s = 601.0", None),
        ("limits.processes = 513", None),
        ("limits.memory = '5GiB'", "limits.memory = 5368709120"),
        (GATE + "mode = 'workspace-write'", "gates.g.mode = 'workspace-write'"),
        (GATE + "timeout_s = 601", "gates.g.timeout_s = 601.0"),
        (GATE + "env.pass = ['TOKEN']", "gates.g.env.pass = ['TOKEN']"),
        (GATE + "faults = [{name = 'f', patch = '../p'}]", "gates.g.faults[0].patch = '../p'"),
        ("gates.g.script = '../a.py'", "gates.g.script = '../a.py'"),
    ],
)
def test_a_grant_is_named_by_its_line(site, text, line):
    assert grants.beyond_defaults(site.policy(text)) == [line or text]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "mode = 'scratch'",
        "network = 'none'\nwrite = []",
        "roots = ['sub']\njudges = ['tests/**']\nprotect = ['/a']\nhide = ['/a']",
        "read = ['sub/env', '.envy']",
        "env.set.A = 'b'",
        "[limits]\ntimeout_s = 600\nprocesses = 512\nmemory = '1GiB'\noutput_loop = 'stop'",
        GATE + "mode = 'scratch'\ntimeout_s = 600\nfaults = [{name = 'f', patch = 'p'}, {name = 'g', write = {}}]",
    ],
)
def test_these_need_no_trust(site, text):
    assert grants.beyond_defaults(site.policy(text)) == []


def test_the_operators_options_are_no_grants_and_cover_none(site):
    assert grants.beyond_defaults(site.policy(mode="workspace-write", accept_gaps=("hidden-paths",))) == []
    assert grants.beyond_defaults(site.policy("mode = 'workspace-write'", mode="read-only")) == [
        "mode = 'workspace-write'"
    ]


def test_connect_and_keep_are_grants_of_the_calls_that_use_them(site):
    policy = site.policy(f"connect = ['localhost:1']\nnetwork = 'host'\n{GATE}connect = ['localhost:2']\nkeep = ['a']")
    own = ["gates.g.connect = ['localhost:2']", "gates.g.keep = ['a']"]
    assert grants.every(policy) == ["network = 'host'", "connect = ['localhost:1']", *own]
    assert grants.every(policy._replace(gates={})) == ["network = 'host'", "connect = ['localhost:1']"]
    assert grants.of_call(policy._replace(connect=()), policy.gates["g"]) == own
    assert grants.of_call(policy, policy.gates["g"]) == ["connect = ['localhost:1']", *own]


def test_the_other_new_keys_grant_nothing(site):
    keys = "cache = true\noutputs = ['build']\nreport = 'junit'\nmanual = true"
    assert grants.every(site.policy(f"tests = ['t']\nprivate = ['shm']\n{GATE}{keys}")) == []


def test_an_interpreters_path_refuses_no_call_and_is_shown_to_the_operator(site):
    policy = site.policy("interpreters = {'.a' = '/opt/a', '.b' = 'b'}")
    assert (grants.beyond_defaults(policy), grants.of_call(policy, None)) == ([], [])
    assert grants.every(policy) == ["interpreters = {'.a': '/opt/a'}"]
