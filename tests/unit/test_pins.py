import hashlib
import json
import os
from pathlib import Path

import pytest

from gaterunner.policy import judges, pins

GATE = "judges = ['t']\n[gates.g]\nscript = 'a.py'\n"


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda fd: None)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def stored(policy):
    return Path(policy.state, "pins", sha256(policy.workspace), sha256(policy.file))


def read(policy):
    return pins.read(policy.state, policy.workspace, policy.file)


def revoke(policy):
    return pins.revoke(policy.state, policy.workspace, policy.file)


def pin(policy):
    pins.write(policy, judges.digests(policy, judges.find(policy)))
    return policy._replace(pinned=True)


def test_the_digest_is_of_a_fixed_form_so_that_pins_outlast_an_upgrade(site):
    form = '{"gates": {"g": {"description": "", "script": "a.py"}}, "judges": ["t"], "version": 1}'
    assert pins.policy_digest(site.policy(GATE)) == sha256(form)


@pytest.mark.parametrize(
    "text, is_same",
    [
        ("# why\r\nversion = 1\r\ngates.g.script = 'a.py'\r\njudges = [\"t\"]", True),
        (GATE + "description = 'Tests'", True),
        (GATE + "argv = ['-q']", False),
        ("judges = ['t']", False),
    ],
)
def test_the_digest_covers_only_what_decides(site, text, is_same):
    assert (pins.policy_digest(site.policy(text)) == pins.policy_digest(site.policy(GATE))) is is_same


def test_a_pin_is_one_private_file(site):
    policy = site.policy()
    assert read(policy) is None
    pins.write(policy, {"t/a": "digest"})
    assert vars(read(policy)) == json.loads(stored(policy).read_text())
    assert site.told(vars(read(policy))) == {
        "version": 2,
        "workspace": "@/ws",
        "file": "@/ws/gaterunner.toml",
        "present": False,
        "policy": pins.policy_digest(policy),
        "judges": {"t/a": "digest"},
        "tests": {},
        "approved": None,
        "unsearched": [],
    }
    assert [path.stat().st_mode & 0o777 for path in (stored(policy), stored(policy).parent)] == [0o600, 0o700]


def test_each_policy_of_each_workspace_has_its_own_pin(site):
    first = site.policy()
    second = first._replace(file=site.at("@/p.toml"))
    pin(first)
    assert read(second) is None and not pins.exists(site.state, site.at("@/ws2"))
    pin(second)
    assert (revoke(first), revoke(first)) == (True, False)
    assert read(first) is None and read(second)
    assert revoke(second) and not pins.exists(site.state, site.workspace)


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"version": 1}', '{"version": 2, "present": true, "policy": "", "judges": {}}']
)
def test_a_damaged_pin_is_never_taken_for_none(site, text):
    stored(policy := pin(site.policy())).write_text(text)
    message = f"the pin {stored(policy)} is damaged, or from a later gaterunner; run `gaterunner trust` again"
    assert site.refusal(read, policy) == ("POLICY_UNTRUSTED", site.told(message))


@pytest.mark.parametrize("named_gate", [True, False])
def test_with_no_pin_nothing_is_vouched_for(site, named_gate):
    assert pins.check(site.policy(GATE), named_gate) is None


def test_a_changed_judge_refuses_named_gates_only(site):
    site.make("t/a", "a.py")
    policy = pin(site.policy(GATE))
    assert pins.check(policy, True).files == judges.find(policy).files
    site.make("t/a = weakened", "t/conftest.py")
    message = f"judges differ from the pinned ones: t/a (changed), t/conftest.py (added); {pins.REMEDY}"
    assert site.refusal(pins.check, policy, True) == ("JUDGE_CHANGED", message)
    assert pins.check(policy, False) is None


@pytest.mark.parametrize("change", [revoke, lambda policy: pin(policy._replace(given={}))], ids=["revoked", "replaced"])
def test_a_loaded_policy_is_held_to_the_pin_as_it_is_now(site, change):
    change(policy := pin(site.policy(GATE)))
    message = "the pin for @/ws/gaterunner.toml has changed since this policy was loaded; start again"
    assert site.refusal(pins.check, policy, False) == ("POLICY_UNTRUSTED", message)


def test_a_later_pin_binds_the_named_gates_of_a_policy_loaded_before_it(site):
    earlier = site.policy()
    pin(site.policy(GATE))
    assert site.refusal(pins.check, earlier, True)[0] == "POLICY_UNTRUSTED"
    assert pins.check(earlier, False) is None
