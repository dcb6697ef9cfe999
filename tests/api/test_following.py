"""A Runner follows `trust` with no restart, and takes no new grant."""

import threading

import pytest

from gaterunner import Refusal, Runner
from gaterunner.policy.model import Request
from harness import marked, marker, wait_until


@pytest.fixture
def gates(box, cli, define):
    define('read = ["/a", "/b"]', a="true")
    cli("trust", "--yes")
    with Runner(box.workspace) as runner:
        assert runner.run(gate="a").status == "passed"
        yield runner


@pytest.mark.parametrize("words", [[], ["--judges"]])
def test_it_follows_what_is_trusted_and_nothing_else(box, cli, define, gates, words):
    define('read = ["/a"]', a="true", b="echo new")
    assert gates.run(gate="b").status == "refused"
    cli("trust", "--yes", *words)
    define('read = ["/a"]', a="true", b=("echo new", 'argv = ["edited since"]'))
    result = gates.run(gate="b")
    assert (result.stdout.text, list(result.argv)) == ("new\n", [])
    assert list(gates.check().gates) == ["a", "b"]


def test_a_new_grant_for_all_gates_refuses_all_until_it_is_taken_back(box, cli, define, gates):
    secret = box.write(box.outside / "secret", "made-up")
    define(f'read = ["{secret}"]', a=f"cat {secret}")
    cli("trust", "--yes")
    result = gates.run(gate="a")
    assert (result.code, f"restart it for read = ['{secret}']" in result.message) == ("POLICY_UNTRUSTED", True)
    with pytest.raises(Refusal, match="takes no new grant"):
        gates.vet()
    with Runner(box.workspace) as restarted:
        assert restarted.run(gate="a").stdout.text == "made-up"
    define('read = ["/b"]', a="true")
    cli("trust", "--yes")
    assert gates.run(gate="a").status == "passed"


def test_a_new_grant_for_one_gate_refuses_that_gate(box, cli, define, gates):
    define(a="true", fix=("echo > made", 'mode = "scratch"\nkeep = ["made"]\nmanual = true'))
    cli("trust", "--yes")
    assert [gates.run(gate=name).code for name in ("a", "fix")] == [None, "POLICY_UNTRUSTED"]
    assert not (box.workspace / "made").exists()
    assert gates.vet().verdict == "accepted"


def test_one_that_started_before_the_first_trust_gains_none_of_its_grants(box, cli, define):
    define(a="true", fix=("echo > made", 'mode = "scratch"\nkeep = ["made"]'))
    with Runner(box.workspace) as gates:
        cli("trust", "--yes")
        assert [gates.run(gate=name).code for name in ("a", "fix")] == [None, "POLICY_UNTRUSTED"]


def test_a_secret_that_git_has_come_to_track_stays_hidden_from_it(box, cli, define, gates):
    box.write(".env.production", "made-up")
    define(a="cat .env.production")
    box.commit()
    cli("trust", "--yes")
    assert (gates.run(gate="a").status, cli("check").status) == ("failed", 0)


def test_it_does_not_follow_a_revoke(cli, gates):
    cli("trust", "--revoke")
    assert gates.run(gate="a").code == "POLICY_UNTRUSTED"


def test_a_call_under_way_outlives_the_change_of_policy(box, cli, define, gates):
    box.write("wait.sh", "until [ -e go ]; do sleep 0.02; done")
    results, first, word = [], gates._follower.session, marker()
    waiting = threading.Thread(target=lambda: results.append(gates.run("wait.sh", [word])))
    waiting.start()
    wait_until(lambda: marked(word))
    define(a="true", b="true")
    cli("trust", "--yes")
    assert gates.run(gate="b").status == "passed"
    box.write("go")
    waiting.join()
    assert results[0].status == "passed"
    with pytest.raises(ValueError, match="closed"):
        first.run(Request(gate="a"))
