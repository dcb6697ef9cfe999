"""A call adds only so much to the ledger, and waits for it only so long."""

import sqlite3
from contextlib import closing

import pytest

from gaterunner.kernel import Cancel, Observer
from gaterunner.ledger import store
from gaterunner.policy.model import Request
from harness import passed


def test_huge_arguments_add_little_and_still_tell_calls_apart(box, cli, sql):
    for last in "ab":
        passed(box.run("true", ["first", *["\x01" * 4096] * 100, last], name="gate.sh"))
    assert sql("SELECT max(length(body)) FROM rows")[0][0] < 6000
    assert len(sql("SELECT DISTINCT json_extract(body, '$.argv_sha256') FROM rows")) == 2
    run = cli("log", "--json").json["runs"][0]
    assert (run["argv"], run["argv_omitted"]) == (["first"], 101) and "first ..." in cli("log").out


def test_what_a_gate_reached_is_recorded_within_bounds(box, cli):
    class Connections(Observer):
        def on_end(self, run, result):
            run.reached.extend(f"{'h' * 200}{n}.example.org:443" for n in range(100))
            return []

    box.write("gate.sh", "true")
    with box.session() as session:
        session.run(Request("gate.sh"), observers=[Connections()])
    [run] = cli("log", "--json").json["runs"]
    assert 10 < len(run["reached"]) == 100 - run["reached_omitted"] < 20
    assert f"reached {'h' * 200}0.example.org:443" in cli("log").out


@pytest.fixture
def locker(box, ledger):
    """Another program's connection, which holds the ledger locked."""
    passed(box.run("echo ran", name="gate.sh"))
    with closing(sqlite3.connect(ledger, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield db


@pytest.fixture
def waits(monkeypatch):
    """The ledger's clock, which moves only while it sleeps. `waits.slept` says how long that was."""

    class Clock:
        slept, time, on_sleep = 0.0, staticmethod(store.time.time), staticmethod(lambda: None)

        def monotonic(self):
            return self.slept

        def sleep(self, seconds):
            self.slept += seconds
            self.on_sleep()

    monkeypatch.setattr(store, "time", Clock())
    return store.time


def test_a_locked_ledger_delays_one_call_a_little_and_the_next_hardly(box, cli, locker, waits):
    with box.runner() as runner:
        first = runner.run("gate.sh")
        assert passed(first) == "ran\n" and "locked" in first.hints[-1] and 1 < waits.slept < 6
        waits.slept = 0
        assert "locked" in runner.run("gate.sh").hints[-1] and waits.slept < 1
        locker.execute("ROLLBACK")
        assert runner.run("gate.sh").hints == []
    assert len(cli("log", "--json").json["runs"]) == 2 and cli("verify").status == 0


def test_a_cancel_ends_the_wait_and_the_gate_never_starts(box, locker, waits):
    with box.session() as session, Cancel() as cancel:
        waits.on_sleep = cancel.set
        result = session.run(Request("gate.sh"), cancel).result
    assert (result.code, result.stdout.text) == ("CANCELLED", "") and waits.slept < 1
