import contextlib
import io
import json
import sqlite3
import sys
from types import SimpleNamespace

import pytest

from gaterunner.cli import dispatch


@pytest.fixture
def cli(box, monkeypatch):
    """The command line, in this process and from the workspace: a Python start-up would cost more than the gates."""
    monkeypatch.chdir(box.workspace)
    monkeypatch.setattr(sys, "stdin", io.StringIO())

    def call(command, *words):
        out, err = io.StringIO(), io.StringIO()
        policy = ["--policy", box.policy_file] if box.policy_file else []
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                status = dispatch([command, *map(str, [*policy, *words])])
            except SystemExit as ending:
                status = ending.code
        answer = json.loads(out.getvalue()) if "--json" in words else None
        return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue(), json=answer)

    return call


@pytest.fixture
def define(box):
    """Write a policy in the workspace. Each gate is a shell script, or one with the rest of its table."""

    def write(top="", **gates):
        rows = [top]
        for name, gate in gates.items():
            script, rest = (gate, "") if isinstance(gate, str) else gate
            box.write(f"gates/{name}.sh", script + "\n")
            rows += [f"[gates.{name}]", f'script = "gates/{name}.sh"', rest]
        return box.write("gaterunner.toml", "\n".join(rows).encode())

    return write


@pytest.fixture
def issue(box, cli):
    """Run a check, and return the path of its receipt, which lies outside the workspace."""

    def check(*words):
        receipt = box.outside / "receipt.json"
        done = cli("check", "--receipt", receipt, *words)
        assert receipt.exists(), done.out + done.err
        return receipt

    return check


@pytest.fixture
def failures(cli):
    """The conditions that `verify` says a receipt fails, each with its problems as one text."""

    def verify(*words):
        done = cli("verify", "--json", *words)
        failed = {name: "\n".join(problems) for name, problems in done.json["failed"].items()}
        assert (done.status, done.json["ok"]) == ((1, False) if failed else (0, True))
        return failed

    return verify


@pytest.fixture
def ledger(box):
    return box.state / "ledger.sqlite"


@pytest.fixture
def sql(ledger):
    """Run statements on the ledger, behind gaterunner's back. Returns the rows of the last."""

    def execute(*statements):
        with contextlib.closing(sqlite3.connect(ledger, isolation_level=None)) as db:
            return [db.execute(statement).fetchall() for statement in statements][-1]

    return execute
