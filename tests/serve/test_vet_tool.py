"""The `vet` tool. tests/vet has the steps themselves."""

import pytest

# A report by hand is far quicker than a test runner, and these tests are about the tool.
GATE = """\
status=0
for file in tests/*; do
    cmp -s "$file" answer || { failure='<failure message="wrong"/>'; status=1; echo "$file differs"; }
    cases+="<testcase name='${file#tests/}'>$failure</testcase>"
    failure=
done
echo "<testsuite>$cases</testsuite>" > "$GATERUNNER_REPORT"
exit $status
"""


@pytest.fixture
def approved(box, define, cli):
    define('tests = ["tests/**"]', tests=(GATE, 'report = "junit"'))
    box.write("tests/known", "42")
    box.write("answer", "41")
    assert cli("trust", "--yes").status == 0


def test_a_worker_learns_the_verdict_and_may_dispute_a_test(box, approved, start_host):
    host = start_host(box)
    assert "Call vet before" in host.greeting["instructions"]
    failed = host.call("vet")["structuredContent"]
    assert (failed["verdict"], failed["findings"][0]["test"]) == ("rejected", "known")
    run_id = failed["findings"][0]["command"].split()[-1]
    assert "tests/known differs" in host.call("read_output", run_id=run_id)["text"]

    disputed = host.call("vet", dispute="known expects 42, and the issue says 41")
    assert disputed["structuredContent"]["verdict"] == "review" and "the issue says 41" in disputed["text"]

    box.write("answer", "42")
    assert host.call("vet")["structuredContent"]["verdict"] == "accepted"


def test_a_server_gives_five_tries_at_the_held_out_tests(box, approved, start_host):
    held = box.write(box.outside / "held/tests/unseen", "43").parents[1]
    host = start_host(box, "--held-out", held)
    assert "tries left at the held-out tests: 5" in host.call("vet")["text"]  # it failed before it came to them
    box.write("answer", "42")
    for _ in range(5):
        answer = host.call("vet")
        assert "1 held-out test failed" in answer["text"] and "unseen" not in str(answer)
    sixth = host.call("vet")
    assert sixth["isError"] and "5 times" in sixth["text"]


def test_a_server_does_not_start_with_held_out_tests_that_gates_can_read(box, approved):
    done = box.cli("serve", "--held-out", box.workspace / "tests")
    assert (done.returncode, "gates can read" in done.stderr) == (125, True)


def test_vet_is_not_offered_where_the_policy_says_nothing_of_tests(box, define, start_host):
    define(lint="true")
    assert "vet" not in start_host(box).tools()


def test_a_worker_learns_which_changed_line_no_test_holds(box, define, cli, start_host):
    gate = """
        python3 -S -c 'from fee import fee; assert (fee(1), fee(200)) == (6, 0)' || failure='<failure/>'
        echo "<testsuite><testcase name='fee'>$failure</testcase></testsuite>" > "$GATERUNNER_REPORT"
    """
    define(tests=(gate, 'report = "junit"'))
    assert cli("trust", "--yes").status == 0
    box.write("fee.py", "def fee(n):\n    if n > 100:\n        return 0\n    return n + 5\n")
    host = start_host(box)
    assert host.greeting["instructions"].index("call falsify") < host.greeting["instructions"].index("Call vet")
    answer = host.call("falsify")
    assert "\nfee.py:2: with `>=` for `>`, every test still passes\n" in answer["text"]
    assert [fault["line"] for fault in answer["structuredContent"]["faults"]] == [2]
