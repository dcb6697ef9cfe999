import pytest

from gaterunner.session import new_grants

GATE = "[gates.g]\nscript = 'a.py'\n"


@pytest.mark.parametrize(
    "old, new, is_new",
    [
        ("", "network = 'host'", True),
        ("network = 'host'", "network = 'host'", False),
        ("read = ['/a', '/b']", "read = ['/b']", False),
        ("read = ['/a']", "read = ['/a', '/b']", True),
        ("mode = 'danger-full-access'", "mode = 'workspace-write'", False),
        ("mode = 'workspace-write'", "mode = 'danger-full-access'", True),
        ("limits.processes = 600", "limits.processes = 600", False),
        ("limits.max_timeout_s = 900", "limits.max_timeout_s = 700.0", False),
        ("limits.processes = 600", "limits.processes = 601", True),
        ("gates.g.script = '/b'", "gates.g.script = '/a'", True),
        (GATE + "keep = ['a']", "gates.g.script = 'a.py'\ngates.g.keep = ['a']", False),
        ("interpreters.'.a' = '/a'", "interpreters = {'.a': '/b'}", True),
    ],
)
def test_a_grant_is_new_if_it_goes_beyond_the_old_ones(site, old, new, is_new):
    assert new_grants.added(site.policy(old), site.policy(new.replace("': '", "' = '"))) == [new] * is_new
