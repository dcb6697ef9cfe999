"""What a receipt says, who can read it, and when there is none."""

import base64
import copy
import hashlib
import json
import stat
import sys

import pytest
import trio
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from mcp import ClientSession, StdioServerParameters, stdio_client
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from harness import DANGER


def payload(envelope):
    return json.loads(base64.b64decode(envelope["payload"]))


def encoded(statement):
    return base64.b64encode(json.dumps(statement, separators=(",", ":")).encode()).decode()


def edits(value):
    """Each copy of a JSON value that has one field changed or removed."""
    if not (isinstance(value, dict | list) and value):
        yield value + "0" if isinstance(value, str) else not value if isinstance(value, bool) else (value or 0) + 1
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        for edit in edits(value[key]):
            changed = copy.copy(value)
            changed[key] = edit
            yield changed
        without = copy.copy(value)
        del without[key]
        yield without


def test_securesystemslib_verifies_a_receipt(cli, define, issue):
    define(lint="true")
    envelope = json.loads(issue().read_text())
    key = SSlibKey.from_crypto(load_pem_public_key(cli("key").out.encode()))
    assert list(Envelope.from_dict(copy.deepcopy(envelope)).verify([key], 1)) == [cli("key", "--json").json["keyid"]]
    with pytest.raises(VerificationError):
        Envelope.from_dict(envelope | {"payload": encoded(payload(envelope) | {"subject": []})}).verify([key], 1)


def test_a_receipt_says_what_ran_and_what_did_not(define, issue, sql):
    define(lint=("true", 'argv = ["-q"]'), unit="exit 3", deploy=("true", 'needs = ["unit"]'), docs="true")
    envelope = json.loads(issue("lint", "deploy").read_text())
    statement = payload(envelope)
    assert envelope["payloadType"] == "application/vnd.in-toto+json"
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    said = statement["predicate"]
    lint, unit = said["gates"]["lint"], said["gates"]["unit"]
    assert (lint["status"], lint["argv"], lint["sandbox"]["enforcement"]) == ("passed", ["-q"], "full")
    assert lint["script_digest"] == hashlib.sha256(b"true\n").hexdigest()
    assert (unit["status"], unit["exit_code"], said["judges_pinned"]) == ("failed", 3, False)
    assert said["not_run"] == {"deploy": "it needs unit, which did not pass", "docs": "not selected"}
    assert sql("SELECT seq, hash FROM head") == [(4, said["ledger"]["hash"])]
    assert sql("SELECT DISTINCT tree FROM rows") == [(statement["subject"][0]["digest"]["sha256"],)]


def test_any_one_changed_field_is_detected(define, issue, failures):
    define(lint=("true", 'argv = ["-q"]'))
    receipt = issue()
    envelope = json.loads(receipt.read_text())
    assert encoded(payload(envelope)) == envelope["payload"]  # so only the edit differs below
    forged = [envelope | {"payload": encoded(statement)} for statement in edits(payload(envelope))]
    assert len(forged) > 50
    for each in forged:
        receipt.write_text(json.dumps(each))
        assert list(failures(receipt)) == ["signature"], payload(each)
    [signature] = envelope["signatures"]
    # The last character of a signature has four bits that a lax decoder drops.
    spare = signature["sig"][:-3] + chr(ord(signature["sig"][-3]) + 1) + "=="
    # DSSE makes the key's id optional, and does not sign it.
    unnamed = [envelope | {"signatures": [{"sig": signature["sig"]} | edit]} for edit in ({}, {"keyid": ""})]
    others = [envelope | {"signatures": [each]} for each in (signature | {"sig": spare}, {"sig": "A" * 86 + "=="})]
    for each in [*(edit for edit in edits(envelope) if edit not in unnamed), *others]:
        receipt.write_text(json.dumps(each))
        assert list(failures(receipt)) in (["signature"], ["receipt"]), each
    for each in [envelope, *unnamed]:
        receipt.write_text(json.dumps(each))
        assert not failures(receipt)


def test_the_mcp_tool_gives_a_receipt_that_verifies(box, define, failures):
    define(lint="true", unit="test -e ok")
    box.write("ok")
    command, *words = box.command("serve")
    server = StdioServerParameters(command=command, args=words, env={"XDG_STATE_HOME": str(box.state.parent)})

    async def check():
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return [(await session.call_tool("check", asked)).structured_content for asked in ({}, {"gates": ["lint"]})]

    whole, partial = trio.run(check)
    inline = box.write(box.outside / "inline.json", json.dumps(whole["receipt"]))
    assert not failures(whole["receipt_path"]) and not failures(inline)
    assert failures(partial["receipt_path"]) == {"gates": "unit did not run: not selected"}
    box.write("ok", "edited")
    assert list(failures(inline)) == ["tree"]


def test_secrets_in_argv_are_masked_in_the_ledger_and_the_receipt(box, cli, issue, failures, monkeypatch):
    secret = "s3cr3t-value"
    monkeypatch.setenv("API_TOKEN", secret)
    box.write("gate.sh", 'test "$1" = "--token=$API_TOKEN"')
    box.policy(f"env.pass = ['API_TOKEN']\n[gates.api]\nscript = 'gate.sh'\nargv = ['--token={secret}']")
    receipt = issue()
    with box.runner() as runner:
        assert runner.run("missing.sh", [secret]).status == "refused"
    refused, passed = cli("log", "--json").json["runs"]
    [mark] = refused["argv"]
    assert mark and secret not in mark
    said = payload(json.loads(receipt.read_text()))
    assert said["predicate"]["gates"]["api"]["argv"] == passed["argv"] == [f"--token={mark}"]
    assert secret not in json.dumps(said) and not failures(receipt)
    assert not [file for file in box.state.glob("ledger*") if secret.encode() in file.read_bytes()]


@pytest.mark.parametrize("script", ["echo b > source", "echo b > source; echo a > source", "touch new"])
def test_a_tree_that_changed_during_the_check_gets_no_receipt(box, cli, define, script):
    define(tidy=script)
    box.write("source", "a\n")
    receipt = box.write(box.outside / "receipt.json", "from an earlier check")
    done = cli("check", "--json", "--mode", "workspace-write", "--receipt", receipt)
    assert (done.status, done.json["gates"]["tidy"]["status"], receipt.exists()) == (1, "passed", False)
    assert f"changed during the check: {script.split()[-1]} (" in done.json["no_receipt"]


def test_a_gate_may_write_ignored_files_but_not_run_unconfined(box, cli, define, issue, failures):
    define(build="mkdir -p out; date > out/stamp")
    box.write(".gitignore", "out/\n")
    receipt = issue("--mode", "workspace-write")
    assert (box.workspace / "out/stamp").exists() and not failures(receipt)
    done = cli("check", "--mode", DANGER, "--receipt", receipt)
    assert (done.status, receipt.exists()) == (1, False) and f"no receipt: build ran in {DANGER}" in done.err


def test_the_key_is_made_once_and_no_gate_can_read_it(box, cli, runner):
    public, file = cli("key").out, box.state / "keys/receipts.pem"
    assert public.startswith("-----BEGIN PUBLIC KEY-----\n") and cli("key", "--json").json["pem"] == public
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    control = box.write(box.state.parent / "control", "readable")
    box.policy(f"read = ['{control}']")
    result = box.run('cat "$@"', [str(control), str(file)], name="read.sh", runner=runner)
    assert (result.status, result.stdout.text) == ("failed", "readable")


def test_a_damaged_key_is_reported_and_never_replaced(box, cli, define, issue):
    define(lint="true")
    receipt = issue()
    file = box.write(box.state / "keys/receipts.pem", "damaged")
    for words in (["key"], ["verify"], ["verify", receipt]):
        done = cli(*words, "--json")
        assert (done.status, done.json["code"]) == (125, "BAD_KEY") and str(file) in done.err
    done = cli("check", "--receipt", receipt)
    assert done.status == 1 and "not an Ed25519 private key" in done.err and file.read_text() == "damaged"


def test_a_file_that_a_link_hides_from_the_gates_is_not_signed(box, cli, define, issue):
    define(a="! grep bad source")
    box.write("source", "bad")
    box.write(".gitignore", ".env\n")
    box.commit()
    (box.workspace / ".env").symlink_to("source")
    answer = cli("check", "--json", "--receipt", box.outside / "receipt.json").json
    assert (answer["gates"]["a"]["status"], answer["receipt"]) == ("passed", None)
    assert ".env is a link to source" in answer["no_receipt"]
    box.git("rm", "--cached", "source")
    box.write(".gitignore", ".env\nsource\n")
    issue()
