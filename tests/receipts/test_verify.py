"""Each condition of `verify RECEIPT`, failing alone."""

import base64
import json
import os

import pytest

from gaterunner.receipts import envelope, keys
from harness import WRITE_GAPS

ACCEPT = [word for gap in WRITE_GAPS for word in ("--accept-gap", gap)]


@pytest.fixture
def elsewhere(box, cli, monkeypatch):
    """Move to a clone of the workspace, with an empty state folder. Returns the first one's public key."""

    def move():
        key = box.write(box.outside / "key.pem", cli("key").out)
        box.git("clone", "-q", box.workspace, box.root / "clone")
        monkeypatch.chdir(box.root / "clone")
        monkeypatch.setenv("XDG_STATE_HOME", str(box.root / "other-state"))
        return key

    return move


def test_every_gate_must_have_run_and_passed(box, cli, define, issue, failures):
    define(lint="true", unit="test -e ok", deploy=("true", 'needs = ["unit"]'))
    assert cli("verify", issue()).out.splitlines() == [
        "gates: unit did not pass: failed",
        "gates: deploy did not run: it needs unit, which did not pass",
        "not ok: gates",
    ]
    box.write("ok")
    assert failures(issue("deploy")) == {"gates": "lint did not run: not selected"}
    done = cli("verify", issue())
    assert (done.status, done.out) == (0, "ok: 3 gates passed on this tree; judges not pinned\n")


def test_the_policy_must_be_the_verifiers_own(box, issue, failures):
    box.write("gate.sh", "true")
    lax = "[gates.unit]\nscript = 'gate.sh'\n"
    box.policy(lax)
    receipt = issue()
    box.policy("# only a comment differs\n" + lax)
    assert not failures(receipt)
    box.policy(lax + "argv = ['--thorough']")
    assert list(failures(receipt)) == ["policy"]
    box.policy("")
    assert list(failures(receipt)) == ["policy", "gates"]


def test_a_caller_cannot_swap_a_pinned_policy_for_a_signed_one(cli, define, issue, failures):
    define(unit="true")
    receipt = issue()
    define(unit="true", lint="false")
    cli("trust", "--yes")
    define(unit="true")
    assert "changed since it was pinned" in failures(receipt)["policy"]


def test_a_gap_must_be_accepted_by_the_verifier(box, define, issue, failures):
    define(unit="true")
    receipt = issue("--mode", "workspace-write", "--runner", "landlock", *ACCEPT)
    assert list(failures(receipt)) == ["gaps"]
    assert "unit ran with hidden-paths;" in failures(receipt, *ACCEPT[:2])["gaps"]
    assert not failures(receipt, *ACCEPT)


def test_strict_demands_the_judges_that_are_pinned_now(box, cli, define, issue, failures):
    define('judges = ["tests/**"]', unit="true")
    box.write("tests/a", "lax")
    receipt = issue()
    cli("trust", "--yes")
    assert not failures(receipt) and list(failures(receipt, "--strict")) == ["judges"]
    assert not failures(issue(), "--strict")
    box.write("tests/a", "thorough")
    cli("trust", "--yes")
    box.write("tests/a", "lax")
    assert not failures(receipt) and "tests/a (changed)" in failures(receipt, "--strict")["judges"]


def test_a_key_verifies_on_a_clone_elsewhere(box, cli, define, issue, failures, elsewhere):
    define(unit="true")
    box.write(".gitignore", "*.log\n")
    box.write("tool").chmod(0o700)
    (box.workspace / "link").symlink_to("tool")
    box.write("kept.log", "tracked, though ignored")
    box.commit()
    box.git("add", "-f", "kept.log")
    box.commit()
    box.write("noise.log")
    box.write(".env", "TOKEN=secret")
    receipt = issue()
    key = elsewhere()
    assert "this machine has no key" in failures(receipt)["signature"]
    assert not (box.root / "other-state/gaterunner/keys").exists()
    assert not failures(receipt, "--key", key)
    other = box.write(box.outside / "other.pem", cli("key").out)
    assert list(failures(receipt, "--key", other)) == list(failures(receipt)) == ["signature"]
    box.write(box.root / "clone/kept.log", "edited")
    assert list(failures(receipt, "--key", key)) == ["tree"]


def test_a_clone_needs_no_pin_but_then_accepts_no_gap_by_itself(box, cli, define, issue, failures, elsewhere):
    define(f'mode = "workspace-write"\nrunner = "landlock"\naccept_gaps = {WRITE_GAPS}', unit="true")
    box.commit()
    cli("trust", "--yes")
    receipt = issue()
    assert not failures(receipt)
    key = elsewhere()
    assert list(failures(receipt, "--key", key)) == ["gaps"]
    assert not failures(receipt, "--key", key, "--strict", *ACCEPT)
    box.write(box.root / "clone/gaterunner.toml", "network = 'host'")
    assert list(failures(receipt, "--key", key)) == ["policy"]


def test_scripts_outside_the_workspace_cannot_trade_places(box, issue, failures):
    first, second = (box.write(box.outside / name / "run.sh", f": {name}") for name in "ab")
    box.policy(f"[gates.a]\nscript = '{first}'\n[gates.b]\nscript = '{second}'")
    receipt = issue()
    assert not failures(receipt)
    first.write_text(": b")
    second.write_text(": a")
    assert "the script of a is not the one that ran" in failures(receipt)["tree"]


def test_only_the_checks_own_files_are_left_out(box, cli, define, failures):
    define(unit="true")
    assert cli("check", "--receipt", "out/r.json", "--junit", "junit.xml").status == 0
    done = cli("verify", "out/r.json")
    assert done.status == 0 and "note: the digest leaves out junit.xml, out/r.json" in done.out
    os.rename("out/r.json", "package.json")
    assert "has gained package.json" in failures("package.json")["tree"]
    box.write("key.pem", cli("key").out)
    assert "the key lies in the workspace" in cli("verify", "package.json", "--key", "key.pem").out


def test_a_bom_or_crlf_changes_nothing(box, cli, define, issue, failures):
    define(unit="true")
    receipt, key = issue(), box.outside / "key.pem"
    pretty = json.dumps(json.loads(receipt.read_text()), indent=2)
    key.write_text(cli("key").out, "utf-8-sig", newline="\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        receipt.write_text(pretty, encoding, newline="\r\n")
        assert not failures(receipt, "--key", key)


def test_bad_files_get_a_clear_error(box, cli, define, issue, failures):
    define(unit="true")
    receipt, bad = issue(), box.outside / "bad\x1b]0;\n"
    os.mkfifo(box.outside / "fifo")
    private = (box.state / "keys/receipts.pem").read_bytes()
    for content in (b"", b"\xff\xfe\x00", b"[]", b"[" * 100_000, b"9" * 10_000, b" " * (5 << 20), private):
        bad.write_bytes(content)
        assert "is not a receipt: it is " in failures(bad)["receipt"]
        assert cli("verify", "--json", receipt, "--key", bad).json["code"] == "BAD_KEY"
    for path in (box.outside / "absent", box.outside / "fifo", box.outside):
        assert "cannot be read" in failures(path)["receipt"]
        assert cli("verify", receipt, "--key", path).status == 125
    shown = cli("verify", bad).out
    assert "\x1b" not in shown and len(shown.splitlines()) == 2
    for words in ([""], [receipt, "--key", ""], ["--strict"], ["--key", bad]):
        assert cli("verify", *words).status == 2


def test_a_signed_statement_of_another_shape_is_refused(box, define, issue, failures):
    define(unit="true")
    receipt = issue()
    said = json.loads(base64.b64decode(json.loads(receipt.read_text())["payload"]))

    def resigned(statement):
        receipt.write_text(json.dumps(envelope.seal(statement, keys.obtain(str(box.state)))))
        return failures(receipt)

    def claiming(**fields):
        return resigned(said | {"predicate": said["predicate"] | fields})

    assert not claiming(added_later=1)
    assert "a later gaterunner" in resigned(said | {"predicateType": "urn:gaterunner:receipt:v2"})["receipt"]
    assert list(claiming(gates=[])) == list(claiming(left_out=["\ud800"])) == ["receipt"]
    unconfined = said["predicate"]["gates"]["unit"] | {"sandbox": None}
    assert claiming(gates={"unit": unconfined}) == {"gaps": "unit ran without a sandbox"}
