import contextlib
import sqlite3

import pytest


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
