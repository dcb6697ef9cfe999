"""The ledger's rows, and its chain."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys

import pytest

from gaterunner.ledger.store import COLUMNS, GENESIS, link


@pytest.fixture
def problems(cli):
    def verify():
        done = cli("verify", "--json")
        assert (done.status, done.json["ok"]) == ((1, False) if done.json["problems"] else (0, True))
        return "\n".join(done.json["problems"])

    return verify


@pytest.fixture
def tampered(box, cli, define, ledger, sql, problems):
    """What `verify` says of a ledger of six rows, after these statements. It is then put back."""
    define(a="true", b="false", c="true")
    cli("check", "-j", "1")
    assert sql("SELECT count(*) FROM rows") == [(6,)] and not problems()
    whole = ledger.read_bytes()

    def after(*statements):
        sql(*statements)
        found = problems()
        ledger.write_bytes(whole)
        return found

    return after


def test_every_call_is_recorded(box, cli):
    ran = box.run("echo out; echo err >&2; exit 3", ["-x"], name="gate.sh")
    refused = box.run("", name="gate.exe")
    box.policy("not a policy")
    unloaded = box.run("", name="gate.sh")
    runs = cli("log", "--json").json["runs"]
    assert [(run["run_id"], run["status"], run["code"]) for run in runs] == [
        (unloaded.run_id, "error", "BAD_POLICY"),
        (refused.run_id, "refused", "EXTENSION_NOT_ALLOWED"),
        (ran.run_id, "failed", None),
    ]
    run, result = runs[-1], ran.to_dict()
    assert all(run[name] == result[name] for name in ("script", "argv", "exit_code", "sandbox", "usage", "duration_s"))
    assert run["workspace"] == str(box.workspace) and len(run["policy_digest"]) == 64
    assert run["script_digest"] == hashlib.sha256(b"echo out; echo err >&2; exit 3").hexdigest()
    assert run["stdout"] == {"bytes": 4, "sha256": hashlib.sha256(b"out\n").hexdigest()}
    assert run["stderr"] == {"bytes": 4, "sha256": hashlib.sha256(b"err\n").hexdigest()}


def test_any_one_changed_field_is_detected(tampered, sql):
    columns = [name for _, name, *_ in sql("PRAGMA table_info(rows)")]
    assert len(columns) == 13
    for seq in (1, 4, 6):
        assert tampered(f"UPDATE rows SET seq = 9 WHERE seq = {seq}")
        for column in columns[1:]:
            number = column in ("at", "duration_s")
            for value in (f"coalesce({column} + 0.001, 0)" if number else f"coalesce({column} || ' ', '')", "x'ff'"):
                found = tampered(f"UPDATE rows SET {column} = {value} WHERE seq = {seq}")
                assert f"row {seq} does not match its hash" in found, (column, value)
    assert tampered("UPDATE head SET seq = 5") and tampered("UPDATE head SET hash = ''")
    assert tampered("UPDATE rows SET gate = CAST(x'ff' AS TEXT)") and tampered("DELETE FROM head")
    assert not tampered("UPDATE rows SET status = status")


def test_removed_and_reordered_rows_are_detected(tampered):
    for seq in (1, 3, 6):
        assert tampered(f"DELETE FROM rows WHERE seq = {seq}") == f"row {seq} was removed"
    assert tampered("DELETE FROM rows") == "rows 1 to 6 were removed"
    swapped = tampered("UPDATE rows SET seq = seq - 7 WHERE seq IN (3, 4)", "UPDATE rows SET seq = -seq WHERE seq < 0")
    assert "row 3 does not match" in swapped and "row 4 does not match" in swapped
    closed_up = ("DELETE FROM rows WHERE seq = 5", "UPDATE rows SET seq = 5 WHERE seq = 6", "UPDATE head SET seq = 5")
    assert "row 5 does not match" in tampered(*closed_up)
    assert "damaged" in tampered("DROP TABLE rows") and "damaged" in tampered("PRAGMA user_version = 0")


def test_a_receipt_anchors_the_rows_before_it(box, cli, define, issue, failures, ledger, sql, problems):
    define(unit="test -e ok")
    cli("check")
    box.write("ok")
    receipt = issue()
    cli("check")
    assert not problems() and not failures(receipt)
    sql("UPDATE rows SET status = 'passed' WHERE status = 'failed'")
    assert "row 2 does not match" in failures(receipt)["ledger"]
    digest = GENESIS
    for row in sql(f"SELECT {', '.join(COLUMNS)} FROM rows ORDER BY seq"):
        digest = link(digest, row)
        sql(f"UPDATE rows SET hash = '{digest}' WHERE seq = {row[0]}", f"UPDATE head SET hash = '{digest}'")
    for _ in ("rewritten", "removed"):
        assert problems().startswith("row 4 is not the one that") and list(failures(receipt)) == ["ledger"]
        ledger.unlink(missing_ok=True)
    shutil.rmtree(box.state / "receipts")
    assert not problems()


@pytest.mark.parametrize("killed", [False, True])
def test_a_later_versions_ledger_is_left_untouched(box, cli, define, issue, failures, ledger, killed):
    define(unit="true")
    receipt = issue()
    # A writer that is killed leaves its changes in the write-ahead log.
    ending = "os.kill(os.getpid(), 9)" if killed else "db.close()"
    source = f"import os, sqlite3; db = sqlite3.connect({str(ledger)!r}); db.execute('PRAGMA user_version = 2')"
    assert subprocess.run([sys.executable, "-c", f"{source}; {ending}"]).returncode == -signal.SIGKILL * killed

    def files():  # the third file, -shm, is only an index that every reader rebuilds
        return {file.name: file.read_bytes() for file in box.state.glob("ledger*") if file.name[-4:] != "-shm"}

    before = files()
    assert len(before) == 1 + killed
    result = box.run("true", name="gate.sh")
    assert result.status == "passed" and "version 2, from a later gaterunner" in result.hints[-1]
    os.unlink("gate.sh")
    for command in ("log", "verify"):
        done = cli(command, "--json")
        assert (done.status, done.json["code"]) == (125, "BAD_LEDGER") and "version 2" in done.err
    assert not failures(receipt) and "note: the ledger was not checked" in cli("verify", receipt).out
    assert not failures(issue())
    assert files() == before


@pytest.mark.parametrize("damage", ["garbage", "folder", "cut short"])
def test_a_ledger_that_cannot_be_written_stops_no_run(box, cli, ledger, damage):
    assert not box.run("true", name="gate.sh").hints
    content = ledger.read_bytes()
    ledger.unlink()
    if damage == "folder":
        ledger.mkdir()
    else:
        ledger.write_bytes(b"garbage" * 1000 if damage == "garbage" else content[:5000])
    result = box.run("true", name="gate.sh")
    assert result.status == "passed" and result.hints[-1].startswith("the ledger could not be written: ")
    assert cli("verify").status == (125 if damage == "folder" else 1)
    assert cli("log", "--json").json["code"] == "BAD_LEDGER"


def test_log_survives_any_damaged_field(cli, tampered, ledger, sql):
    whole, statuses = ledger.read_bytes(), set()
    for column in COLUMNS[1:]:
        for value in ("x'ff'", "9e999", """'{"argv": 1}'"""):
            sql(f"UPDATE rows SET {column} = {value} WHERE seq = 4")
            statuses |= {cli("log", "--all").status, cli("log", "--json", "--status", "passed").status}
            ledger.write_bytes(whole)
    assert statuses == {0, 125}
