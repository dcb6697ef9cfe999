"""`tests`, manual gates and per-gate grants, from `trust` to `verify`."""

import base64
import json

import pytest

from gaterunner.receipts import envelope, keys


@pytest.fixture
def approved(box, cli, define):
    for name in ("test_a.py", "test_b.py", "settings.ini"):
        box.write(f"tests/{name}", "old")
    define('tests = ["tests/**"]\njudges = ["tests/*.ini"]', a="true")
    return cli("trust", "--yes", "--json")


def vetted(box, receipt, verdict):
    """The same receipt, as `vet` would have signed it."""
    said = json.loads(base64.b64decode(json.loads(receipt.read_text())["payload"]))
    said["predicate"]["vet"] = {"verdict": verdict}
    receipt.write_text(json.dumps(envelope.seal(said, keys.obtain(str(box.state)))))
    return receipt


def test_trust_shows_the_tests_and_a_judge_is_not_one(box, cli, approved):
    assert list(approved.json["tests"]) == ["tests/test_a.py", "tests/test_b.py"]
    assert "tests, approved as they stand:\n  tests/test_a.py\n" in approved.err
    box.write("tests/settings.ini", "new")
    assert cli("run", "--json", "--gate", "a").json["code"] == "JUDGE_CHANGED"


def test_an_added_test_changes_nothing(box, approved, issue, failures):
    box.write("tests/test_c.py")
    assert not failures(issue(), "--strict")


def test_a_changed_test_is_named_and_fails_strict_unless_vet_accepted_it(box, cli, approved, issue, failures):
    box.write("tests/test_a.py", "new")
    (box.workspace / "tests/test_b.py").unlink()
    receipt, said = issue(), "approved tests have changed: tests/test_a.py, tests/test_b.py"
    plain = cli("verify", receipt)
    assert (plain.status, f"note: {said}" in plain.out) == (0, True)
    assert failures(receipt, "--strict")["tests"].startswith(said)
    assert list(failures(receipt, "--vetted")) == ["vet"]
    assert list(failures(vetted(box, receipt, "review"), "--strict", "--vetted")) == ["tests", "vet"]
    assert not failures(vetted(box, receipt, "accepted"), "--strict", "--vetted")
    assert cli("trust", "--yes", "--json").json["changes"] == ["tests/test_a.py (changed)", "tests/test_b.py (deleted)"]
    assert not failures(issue(), "--strict")


def test_a_machine_with_no_pin_learns_of_changed_tests_from_the_receipt(box, cli, approved, issue):
    box.write("tests/test_a.py", "new")
    receipt = issue()
    cli("trust", "--revoke")
    answer = cli("verify", "--json", "--strict", receipt).json
    assert (list(answer["failed"]), answer["changed_tests"]) == (["tests"], ["tests/test_a.py"])


@pytest.mark.parametrize("signed", ["old", "edited"])
def test_an_old_vet_does_not_vouch_for_tests_that_were_approved_later(box, cli, approved, issue, failures, signed):
    box.write("tests/test_a.py", signed)
    receipt = vetted(box, issue(), "accepted")
    assert not failures(receipt, "--strict")
    box.write("tests/test_a.py", "stricter")
    cli("trust", "--yes")
    box.write("tests/test_a.py", signed)
    assert list(failures(receipt, "--strict")) == ["tests"]


def test_trust_warns_of_tests_that_nothing_covers(box, cli, approved):
    box.write("src/test_beside.py")
    assert approved.json["warnings"] == []
    assert any("src/test_beside.py" in warning for warning in cli("trust", "--yes", "--json").json["warnings"])


def test_a_manual_gate_runs_only_when_named(cli, define, issue, failures):
    define(a="true", fix=("false", "manual = true"))
    assert list(cli("check", "--json").json["gates"]) == ["a"]
    assert cli("check", "fix").status == 1
    assert not failures(issue())
    define(fix=("true", "manual = true"))
    assert cli("check").status == 2
    assert list(failures(issue("fix"))) == ["gates"]


def test_connect_refuses_its_own_gate_until_trust_and_the_receipt_names_it(box, cli, define, issue):
    socket = f"{box.outside}/db.sock"
    define(a="true", db=("true", f'connect = ["{socket}"]'))
    gates = cli("check", "--json").json["gates"]
    assert (gates["a"]["status"], gates["db"]["code"]) == ("passed", "POLICY_UNTRUSTED")
    assert cli("trust", "--yes", "--json").json["grants"] == [f"gates.db.connect = ['{socket}']"]
    answer = cli("verify", "--json", issue()).json
    assert (answer["ok"], answer["notes"]) == (True, [f"db could connect to {socket}"])
