import hashlib
import json
import os
from pathlib import Path

import pytest

from gaterunner.policy import judges, load, pins
from gaterunner.policy.plan import Planner
from gaterunner.trees import pinning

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
    return pinning.revoke(policy.state, policy.workspace, policy.file)


def check(policy, named_gate):
    return pins.Checker(policy).check(named_gate)


def pin(policy):
    pinning.write(policy, judges.digests(policy, judges.find(policy)))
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
    pinning.write(policy, {"t/a": "digest"})
    assert vars(read(policy)) == json.loads(stored(policy).read_text())
    assert site.told(vars(read(policy))) == {
        "version": 3,
        "workspace": "@/ws",
        "file": "@/ws/gaterunner.toml",
        "present": False,
        "policy": pins.policy_digest(policy),
        "judges": {"t/a": "digest"},
        "tests": {},
        "approved": None,
        "unsearched": [],
        "text": None,
        "earlier": [],
        "tracked": None,
        "alternates": [],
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
    assert check(site.policy(GATE), named_gate) is None


def test_a_changed_judge_refuses_named_gates_only(site):
    site.make("t/a", "a.py")
    policy = pin(site.policy(GATE))
    assert check(policy, True).files == judges.find(policy).files
    site.make("t/a = weakened", "t/conftest.py")
    message = f"judges differ from the pinned ones: t/a (changed), t/conftest.py (added); {pins.REMEDY}"
    assert site.refusal(check, policy, True) == ("JUDGE_CHANGED", message)
    assert check(policy, False) is None


@pytest.mark.parametrize("change", [revoke, lambda policy: pin(policy._replace(given={}))], ids=["revoked", "replaced"])
def test_a_loaded_policy_is_held_to_the_pin_as_it_is_now(site, change):
    change(policy := pin(site.policy(GATE)))
    message = "the pin for @/ws/gaterunner.toml has changed since this policy was loaded; start again"
    assert site.refusal(check, policy, False) == ("POLICY_UNTRUSTED", message)


def test_a_later_pin_binds_the_named_gates_of_a_policy_loaded_before_it(site):
    earlier = site.policy()
    pin(site.policy(GATE))
    assert site.refusal(check, earlier, True)[0] == "POLICY_UNTRUSTED"
    assert check(earlier, False) is None


def test_approved_tests_that_were_edited_or_deleted_are_named(site):
    site.make("s/same", "s/edited", "s/deleted", "s/link -> same")
    policy = site.policy("tests = ['s']")
    assert pinning.changed_tests(policy) == []
    tests = judges.digests(policy, judges.find_tests(policy))
    pinning.write(policy, {}, tests=tests, approved={"id": "x"})
    assert (pins.find(policy).tests, pins.find(policy).approved) == (tests, {"id": "x"})
    site.make("s/edited = 1", "s/added")
    os.unlink(site.at("@/ws/s/deleted"))
    assert pinning.changed_tests(policy) == ["s/deleted", "s/edited"]


def test_an_approved_test_that_could_not_be_read_is_named_once_it_is_deleted(site):
    policy = site.policy("tests = ['s']")
    pinning.write(policy, {}, tests={"s/gone": judges.UNREADABLE})
    assert pinning.changed_tests(policy) == ["s/gone"]


def test_every_pin_that_can_be_read_is_listed(site):
    policy = pin(site.policy())
    site.make(f"{stored(policy)}2 = []")
    assert pinning.every(site.state) == [read(policy)]


@pytest.mark.parametrize("edit", [{"version": 4}, {"earlier": None}, {"judges": []}, {"unsearched": None}])
def test_a_pin_with_a_wrong_field_is_damaged(site, edit):
    policy = pin(site.policy())
    stored(policy).write_text(json.dumps(vars(read(policy)) | edit))
    assert site.refusal(read, policy)[0] == "POLICY_UNTRUSTED"


def test_a_pin_of_version_1_approves_nothing(site):
    policy = pin(site.policy())
    stored(policy).write_text('{"version": 1, "present": false, "policy": "p", "judges": {"a": "b"}}')
    assert read(policy) == pins.Pin(
        1, policy.workspace, policy.file, False, "p", {"a": "b"}, {}, None, [], None, [], None
    )


def test_a_pin_of_version_2_keeps_all_that_it_said(site):
    policy = pin(site.policy())
    said = {"version": 2, "workspace": policy.workspace, "file": policy.file, "present": True, "policy": "p"}
    said |= {"judges": {"a": "b"}, "tests": {"t": "d"}, "approved": {"id": "i", "tree": "t"}, "unsearched": ["venv"]}
    stored(policy).write_text(json.dumps(said))
    assert vars(read(policy)) == said | {"text": None, "earlier": [], "tracked": None, "alternates": []}


def test_the_pin_says_where_the_search_for_judges_does_not_go(site):
    policy = site.policy("judges = ['**/a']")
    pin(policy._replace(unsearched=("deps",)))
    site.make("deps/a")
    assert check(policy, True).files == {}
    site.make("t/deps/a")
    assert site.refusal(check, policy, True)[0] == "JUDGE_CHANGED"


@pytest.fixture
def checked(site, monkeypatch):
    """A policy, and a checker that has vouched for its judges once."""
    monkeypatch.setattr(judges.time, "time_ns", lambda: 1 << 62)
    site.make("t/a", "a.py", "new")
    policy = pin(site.policy(GATE))
    checker = pins.Checker(policy)
    return policy, checker, checker.check(True)


def test_a_checker_searches_again_only_when_a_stamp_has_changed(site, checked):
    _, checker, found = checked
    assert checker.check(True) is found
    assert checker.check(False) is None
    site.make("new = weakened")
    os.replace(site.at("@/ws/new"), site.at("@/ws/t/a"))
    assert site.refusal(checker.check, True)[0] == "JUDGE_CHANGED"


def test_a_checker_sees_a_later_revoke(site, checked):
    policy, checker, _ = checked
    revoke(policy)
    assert site.refusal(checker.check, True)[0] == "POLICY_UNTRUSTED"


def test_a_checker_sees_its_own_pin_change_and_no_other(site, checked):
    policy, checker, found = checked
    pin(policy._replace(file=site.at("@/other.toml")))
    assert checker.check(True) is found
    pinning.write(policy, {})
    assert site.refusal(checker.check, True)[0] == "JUDGE_CHANGED"


def test_a_checker_in_a_worktree_sees_its_homes_pin_go(site, checked):
    policy, _, _ = checked
    site.make(
        "@/wt/t/a", "@/wt/a.py", "@/wt/.git = gitdir: @/ws/.git/worktrees/w", ".git/worktrees/w/gitdir = @/wt/.git"
    )
    checker = pins.Checker(policy._replace(workspace=site.at("@/wt"), file=site.at("@/wt/gaterunner.toml")))
    assert checker.check(True) is checker.check(True)
    revoke(policy)
    assert site.refusal(checker.check, True)[0] == "POLICY_UNTRUSTED"


def test_a_checker_from_before_the_pin_sees_it_go_too(checked):
    policy, _, _ = checked
    checker = pins.Checker(policy._replace(pinned=False))
    assert checker.check(True)
    revoke(policy)
    assert checker.check(True) is None


def test_gates_read_the_git_objects_that_the_pin_says_are_borrowed(site):
    site.make("@/lender/objects/")
    pinning.write(site.policy()._replace(alternates=site.at(("@/lender/objects",))), {})
    policy = load.load(site.workspace, site.state, None, {})
    assert site.told(policy.alternates) == ("@/lender/objects",)
    assert site.at("@/lender/objects") in Planner(policy, {}).outline("read-only").access.readable


def test_a_pin_that_stores_no_tree_keeps_the_settings_that_it_finds_unchanged(site):
    site.make("a.py = no settings", 'package.json = {"version": "1"}')
    policy = pin(site.policy(GATE.replace("'t'", "'package.json'")))
    contents = Path(site.state, "approved/contents")
    for _ in range(2):
        assert check(policy, True)
        (kept,) = contents.iterdir()
        kept.write_text("damaged")
    check(policy, True)
    stamp = kept.stat().st_ino
    assert check(policy, True) and kept.stat().st_ino == stamp
    site.make('package.json = {"version": "2"}')
    assert check(policy, True) and check(policy, True)
    site.make('package.json = {"version": "2", "type": "module"}')
    assert "package.json (changed in type)" in site.refusal(check, policy, True)[1]


@pytest.mark.parametrize("approved", [None, {"id": "x"}])
def test_settings_are_not_kept_where_they_cannot_be_or_a_tree_has_them(site, approved):
    site.make("a.py", "package.json = {}", *(["@/state/approved"] if not approved else []))
    policy = site.policy(GATE.replace("'t'", "'package.json'"))
    pinning.write(policy, judges.digests(policy, judges.find(policy)), approved=approved)
    assert check(policy, True) and not os.path.isdir(site.at("@/state/approved"))


def test_a_pin_of_version_2_covers_worktrees(site):
    site.make("@/wt/.git = gitdir: @/ws/.git/worktrees/w", ".git/worktrees/w/gitdir = @/wt/.git")
    policy = pin(site.policy())
    stored(policy).write_text(json.dumps(vars(read(policy)) | {"version": 2}))
    assert pins.covering(site.state, site.at("@/wt"), site.at("@/wt/gaterunner.toml")).workspace == site.workspace
