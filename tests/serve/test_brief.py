import json
import signal

import pytest
from jsonschema import validate

from gaterunner.serve.stdio import LONGEST_LINE
from harness import marked, marker, wait_until

POLICY = """
[gates.lint]
script = "count.sh"
[gates.types]
script = "echo.sh"
[gates.tests]
script = "tests.sh"
report = "junit"
allow_args = ['[^-].*']
"""
TESTS = """\
    import os, pytest
    @pytest.mark.parametrize("number", range(1000))
    def test_number(number):
        assert number != 7 or not os.path.exists("broken"), "é\\n" * 4000
    """


def size(answer):
    return max(len(answer["text"]), len(json.dumps(answer["structuredContent"])))


def test_brief_answers_are_short_and_say_what_to_do_next(box, serve):
    box.write("test_many.py", TESTS)
    box.write("tests.sh", 'pytest -v --junitxml="$GATERUNNER_REPORT" "$@"')
    box.policy(POLICY)
    host = serve("--brief")
    schema = host.tools()["run_gate"]["outputSchema"]

    passing = host.call("run_gate", gate="tests")
    assert size(passing) <= 400 and passing["text"].startswith("passed: exit 0; tests: 1000 passed; run_id ")
    found = host.call("read_output", run_id=passing["structuredContent"]["run_id"], grep=r"\[500\]")
    assert "test_number[500] PASSED" in found["text"]

    check = host.call("check")
    assert size(check) <= 800 and check["text"].startswith("passed: 3 of 3 gates passed")
    assert check["structuredContent"]["receipt_path"] in check["text"]

    box.write("broken")
    failing = host.call("run_gate", gate="tests")
    [failure] = failing["structuredContent"]["tests"]["failures"]
    assert (
        size(failing) <= 1500 and "test_many.py::test_number[7] at test_many.py:4\n  AssertionError" in failing["text"]
    )
    assert json.dumps(failure["argv"]) in failing["text"]
    for answer in (passing, failing, host.call("run_gate", gate="absent")):
        validate(answer["structuredContent"], schema)


def test_a_brief_check_puts_failures_first_with_their_output(box, serve):
    box.write("bad.sh", "echo first error; seq 5000; echo last error; exit 1")
    quiet = "".join(f'[gates.quiet{number}]\nscript = "echo.sh"\n' for number in range(35))
    box.policy(quiet + '[gates.bad]\nscript = "bad.sh"')
    answer = serve("--brief").call("check")
    gates = answer["structuredContent"]["gates"]
    assert size(answer) <= 4000 and next(iter(gates)) == "bad"
    assert len(gates) + answer["structuredContent"]["omitted"] == 36
    for shown in (answer["text"], gates["bad"]["stdout"]["text"]):
        assert "first error" in shown and "last error" in shown


def test_what_a_silent_runner_reported_can_be_read(box, serve):
    cases = "".join(f'<testcase name="t{number}"><failure message="why {number}"/></testcase>' for number in range(40))
    box.write("tests.sh", f"echo '<testsuite>{cases}</testsuite>' > $GATERUNNER_REPORT; exit 1")
    box.policy(POLICY)
    host = serve("--brief")
    answer = host.call("run_gate", gate="tests")
    assert "why 39" not in answer["text"] and answer["structuredContent"]["tests"]["omitted"] == 30
    assert "why 39" in host.call("read_output", run_id=answer["structuredContent"]["run_id"])["text"]


def test_a_brief_answer_still_names_a_gap(box, serve):
    box.policy('mode = "workspace-write"')
    host = serve("--brief", "--runner", "landlock", "--accept-gap", "protected-paths", "--accept-gap", "hidden-paths")
    answer = host.call("run_gate", script="echo.sh")
    assert answer["structuredContent"]["sandbox"]["enforcement"] == "partial"
    assert "sandbox gaps: protected-paths" in answer["text"]


@pytest.mark.parametrize(
    ("grant", "is_read_only", "is_open"),
    [("", True, False), ('keep = ["*.py"]', False, False), ('connect = ["localhost:9"]', False, True)],
)
def test_annotations_are_true_of_keep_and_connect(box, serve, grant, is_read_only, is_open):
    box.policy(f'[gates.g]\nscript = "echo.sh"\nmode = "scratch"\n{grant}')
    host = serve()
    assert "The gates are: g." in host.greeting["instructions"]
    for name in ("run_gate", "check"):
        assert host.tools()[name]["annotations"] == {"readOnlyHint": is_read_only, "openWorldHint": is_open}


@pytest.mark.parametrize("ending", ["end of input", "signal"])
def test_a_server_whose_answers_lie_unread_still_obeys(serve, ending):
    host, word = serve(), marker()
    hanging = host.start("run_gate", script="hang.sh", argv=[word])
    wait_until(lambda: marked(word + "-child"))
    host.write(b"not json\n" * 2000 + b'{"jsonrpc": "2.0", "id": "x", "method": 1}\n' * 2000)
    host.cancel(hanging)
    wait_until(lambda: not marked(word + "-child"))
    host.server.send_signal(signal.SIGTERM) if ending == "signal" else host.server.stdin.close()
    assert host.server.wait(30) == (128 + signal.SIGTERM if ending == "signal" else 0)


def test_a_line_past_the_limit_costs_only_itself(serve):
    host = serve()
    host.write(b"[" * 100_000 + b"\n" + b"x" * (2 * LONGEST_LINE) + b"\n")
    assert host.run(script="echo.sh")["status"] == "passed"
    assert host.rejections == [-32700, -32600]
