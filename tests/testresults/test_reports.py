"""What a report does to a result, and that a hostile one does no harm."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaterunner.kernel import Cancel
from gaterunner.policy.model import REPORTS, Request
from gaterunner.testresults import formats, project, readers
from gaterunner.testresults.model import Unreadable
from gaterunner.testresults.script import Script

COPY = 'cp made "$GATERUNNER_REPORT"'
PASS = '<testcase classname="test_a" name="test_ok"/>'
SKIP = '<testcase classname="test_a" name="test_later"><skipped/></testcase>'


def failure(name="test_bad", message="assert 1 == 2", text="test_a.py:3: AssertionError"):
    return f'<testcase classname="test_a" name="{name}"><failure message="{message}">{text}</failure></testcase>'


def suite(*cases):
    return f'<?xml version="1.0"?><testsuites><testsuite name="pytest">{"".join(cases)}</testsuite></testsuites>'


@pytest.fixture
def run(box, cli, define):
    """Run a gate that leaves this report."""

    def run(report, script=COPY + ' # "$@"', rest="", top=""):
        box.write("test_a.py")
        box.write("made", report.encode() if isinstance(report, str) else report)
        define(top, tests=(script, f'report = "junit"\n{rest}'))
        return cli("run", "--gate", "tests", "--json")

    return run


@pytest.mark.parametrize(
    ("report", "script", "status", "code", "words"),
    [
        (suite(PASS, SKIP), COPY, 0, None, ""),
        ("\ufeff" + suite(PASS).replace("><", ">\r\n<"), COPY, 0, None, ""),
        (suite(PASS, failure()), COPY, 1, "TESTS_FAILED", "1 failed"),
        (suite(PASS), COPY + "; exit 3", 3, None, ""),  # a report never earns a pass
        (suite(), COPY, 1, "NO_TESTS", "no test ran"),
        (suite(SKIP), COPY, 1, "NO_TESTS", "skipped"),
        ("", "true", 1, "NO_TESTS", "--junitxml"),
        ("", COPY, 1, "NO_TESTS", "empty"),
        (suite(PASS)[:-9], COPY, 1, "NO_TESTS", "not XML"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "made">]>' + suite(PASS), COPY, 1, "NO_TESTS", "DOCTYPE"),
        (suite("<a>" * 5000, PASS, "</a>" * 5000), COPY, 1, "NO_TESTS", "nested"),
        (suite(PASS), 'ln -s "$PWD/made" "$GATERUNNER_REPORT"', 1, "NO_TESTS", "cannot be read"),
        ("", 'mkfifo "$GATERUNNER_REPORT"', 1, "NO_TESTS", "not a regular file"),
        (suite(PASS), COPY + '; truncate -s 33M "$GATERUNNER_REPORT"', 1, "NO_TESTS", "larger than 32MiB"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_the_verdict(run, report, script, status, code, words):
    done = run(report, script)
    assert (done.status, done.json["code"]) == (status, code)
    assert done.json["status"] == ("failed" if status else "passed")
    assert words in (done.json["message"] or "")


TRY = '<testcase classname="cart" name="sync"><failure/></testcase>'
AGAIN = '<testcase classname="cart" name="sync"/>'


def read(kind, report, root="/nonexistent", **more):
    return formats.parse(kind, report, project.Project(str(root), ["/ws"], Script()), "", str, **more).cases


@pytest.mark.parametrize(
    ("inside", "succeeded", "statuses"),
    [
        ('<testcase name="a" status="notrun"/><testcase name="b" result="suppressed"/>', True, "skipped skipped"),
        ('<testcase name="a" status="run"/><testcase name="b" status="FAILED"/>', True, "passed failed"),
        (AGAIN + '<error message="no such class"/>', True, "passed failed"),
        (AGAIN + '</testsuite><testsuite name="lost" errors="1">', True, "passed failed"),
        (TRY + TRY + AGAIN, True, "passed"),
        (TRY + TRY, False, "failed"),
        (TRY + AGAIN, False, "failed passed"),  # these may be two tests of one name
        (AGAIN + TRY, True, "passed failed"),
        (TRY + "</testsuite><testsuite>" + AGAIN, True, "failed passed"),  # another run is no retry
        ('<testcase name="a"><system-out><![CDATA[<error/>]]></system-out><flakyFailure/></testcase>', True, "passed"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_outcomes_in_the_junit_of_any_runner(inside, succeeded, statuses):
    cases = read("junit", f"<testsuites><testsuite>{inside}</testsuite></testsuites>".encode(), succeeded=succeeded)
    assert " ".join(case.status for case in cases) == statuses


@pytest.mark.parametrize(
    ("name", "plain"), [("test_a@db", "test_a"), ("test_a[x@y]@db", "test_a[x@y]"), ("test_a[x]y@z]", "test_a[x]y@z]")]
)
def test_an_id_leaves_out_its_xdist_group(tmp_path, name, plain):
    (tmp_path / "test_a.py").touch()
    [case] = read("junit", suite(failure(name)).encode(), tmp_path)
    assert (case.id, case.selector, case.names) == (f"test_a.py::{plain}", f"test_a.py::{plain}", ("test_a",))


def go_event(action, test, **more):
    event = {"Time": "now", "Action": action, "Package": "m", "Test": test} | more
    return json.dumps(event, separators=(",", ":")).encode() + b"\n"


def test_a_go_log_may_be_larger_than_other_reports(box, cli, define):
    box.write("go.mod", "module m\n")
    box.write("m_test.go", "func TestBad(t *testing.T) {\n\tt.Error()\n")
    box.write("line", go_event("output", "TestBad", Output="chatter " * 100 + "\n").rstrip())
    failing = go_event("output", "TestBad", Output="    m_test.go:2: got 3\n") + go_event("fail", "TestBad")
    box.write("end", failing + go_event("pass", "TestOk", Elapsed=0.5))
    define(tests=('{ yes "$(cat line)" | head -n 40000; cat end; } > "$GATERUNNER_REPORT"', 'report = "go"'))
    tests = cli("run", "--gate", "tests", "--json").json["tests"]
    [found] = tests["failures"]
    assert (tests["passed"], found["id"], found["line"], found["message"]) == (1, "m.TestBad", 2, "m_test.go:2: got 3")


GO_EVENTS = st.builds(
    go_event, st.sampled_from(["run", "output", "pass", "fail", "skip"]), st.sampled_from(["TestA", 'TestA/"b', ""])
)


@settings(max_examples=100)
@given(st.lists(GO_EVENTS, min_size=1, max_size=12).map(b"".join))
def test_condensing_a_go_log_changes_no_outcome(log):
    condensed = readers.format_named("go").condense(io.BytesIO(log), project.Project("/nonexistent", [], Script()))
    whole, short = ({case.id: case.status for case in read("go", each)} for each in (log, condensed))
    assert short == whole


def test_only_a_gate_with_a_report_has_tests(cli, define):
    define(plain='echo "[$GATERUNNER_REPORT]"')
    result = cli("run", "--gate", "plain", "--json").json
    assert (result["status"], result["tests"], result["stdout"]["text"]) == ("passed", None, "[]\n")


def test_the_next_run_does_not_find_this_ones_report(box, run, cli):
    assert run(suite(PASS), f"[ ! -e made ] || {COPY}", rest="cache = true").status == 0
    (box.workspace / "made").unlink()
    assert cli("run", "--gate", "tests", "--json").json["code"] == "NO_TESTS"


@pytest.mark.parametrize(
    ("script", "allowed", "argv"),
    [
        (': pytest "$@"', ".*", ["test_a.py::test_bad"]),
        (': pytest "$@"', r"-k|\w+", ["-k", "test_bad"]),
        (': pytest "$@"', r"\w+\.py", None),  # that would run the whole file
        (": pytest", ".*", None),
        (': pytest test_a.py "$@"', r"[^-].*", None),
    ],
)
def test_argv_is_one_that_the_gate_accepts_and_obeys(run, script, allowed, argv):
    [found] = run(suite(failure()), f"{script}\n{COPY}", f"allow_args = ['{allowed}']").json["tests"]["failures"]
    assert found == {"id": "test_a.py::test_bad", "file": "test_a.py", "line": 3, "message": "assert 1 == 2"} | {
        "argv": argv
    }


@pytest.mark.parametrize("cap", [1024, 16384])
def test_failures_fit_the_cap(run, cap):
    report = suite(*(failure(f"test_{number}", "é" * 5000) for number in range(300)))
    tests = run(report, top=f"[limits]\noutput_bytes = {cap}").json["tests"]
    assert tests["failures"][0]["id"] == "test_a.py::test_0"
    assert (tests["failed"], len(tests["failures"]) + tests["omitted"]) == (300, 300)
    assert len(json.dumps(tests, ensure_ascii=False).encode()) <= cap


def test_secrets_and_controls_do_not_get_out(box, run, cli, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "open<sesame")
    box.policy("")
    spelled = "open&lt;sesame"
    report = suite(
        failure(f"test_{spelled}", "x" * 995 + spelled),
        failure("test_b&#10;passed: \x1b[2J", "open&#27;[31m&lt;sesame \x07&#x202e;"),
    )
    run(report)
    box.policy(
        '[env]\npass = ["MY_TOKEN"]\n[gates.tests]\nscript = "gates/tests.sh"\nreport = "junit"\nallow_args = [".*"]'
    )
    first, second = cli("run", "--gate", "tests", "--json").json["tests"]["failures"]
    assert (first["id"], first["argv"], first["message"][-6:]) == ("test_a.py::test_[masked]", None, "x[m...")
    assert (second["id"], second["message"]) == (r"test_a.py::test_b\npassed: \x1b[2J", r"[masked] \x07\u202e")
    shown = cli("check", "--junit", "junit.xml").out + (box.workspace / "junit.xml").read_text()
    assert "sesame" not in shown and "\x1b" not in shown and "test_[masked]" in shown


def test_a_place_is_never_outside_the_workspace(box, run):
    secret = box.write(box.outside / "secret.py")
    (box.workspace / "link").symlink_to(box.outside)
    places = [secret, "../outside/secret.py", "link/secret.py", box.workspace / "../outside/secret.py"]
    report = suite(*(failure(f"test_{at}", text=f"{place}:1: Error") for at, place in enumerate(places)))
    assert [found["file"] for found in run(report).json["tests"]["failures"]] == [None] * 4


def test_the_output_names_failures_but_earns_no_pass(box, cli, define):
    box.write("test_a.py", "import os, unittest\nclass A(unittest.TestCase):\n def test_a(_): assert os.listdir('d')")
    define(tests=("python3 -m unittest -v", 'report = "unittest"'))
    assert cli("run", "--gate", "tests", "--json").json["tests"]["failures"][0]["line"] == 3
    box.write("d/file")
    assert '2>&1 | tee "$GATERUNNER_REPORT"' in cli("run", "--gate", "tests", "--json").json["message"]


def test_a_report_that_takes_too_long_is_unreadable(run, monkeypatch):
    monkeypatch.setattr(project, "_MOST_CPU_S", -1)
    assert "takes more than" in run(suite(PASS)).json["message"]


def test_a_cancel_ends_the_reading_of_a_report(box, run, monkeypatch):
    run(suite(PASS))
    parse = formats.parse
    with box.session(standby=False) as session, Cancel() as cancel:
        monkeypatch.setattr(formats, "parse", lambda *given, **more: (cancel.set(), parse(*given, **more))[1])
        result = session.run(Request(gate="tests"), cancel).result
    assert (result.status, result.code, result.exit_code, result.tests) == ("stopped", "CANCELLED", 0, None)


PIECES = [
    *("<testsuites>", "</testsuites>", "<!-- tests 1 -->", "<!-- fail 3 -->", PASS, SKIP, failure(), "<testcase/>"),
    *('<testsuite name="a"><testcase name="a" time="nan"/></testsuite>', '<testcase name="/ws/a.js"/>'),
    *('{"Action":"fail","Test":"A/b"}\n', '{"Action":[],"Package":1,"Output":2}\n', '{"Test":"A","Elapsed":NaN}\n'),
    *('{"testResults":[{"name":"/ws/a","assertionResults":[', '{"title":1,"status":"failed"}', "]}]}", "[" * 2000),
    *('{"title":"\\ud800","status":"failed"}', '{"title":"a","status":"passed","duration":1e999}'),
    *("running 1 test\n", "test a ... ", "test a - b (line 1) ... ", "ok\n", "FAILED\n", "---- a stdout ----\n"),
    *("test result: ok. 9 passed; 1 failed; 0 ignored;\n", "panicked at a:1:1:\n", "error: a\n"),
    *("a (b.a) ... ", "a (.) ... ", "=" * 70 + "\nERROR: a (b.a)\n", "-" * 70 + "\n", "Ran 1 test in 0s\n\nOK\n", "\0"),
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_report_is_read_or_refused(report):
    for kind in REPORTS:
        try:
            cases = formats.parse(
                kind, report.encode(), project.Project("/nonexistent", ["/ws"], Script()), "", str
            ).cases
        except Unreadable:
            continue
        assert len({case.id for case in cases}) == len(cases)
        assert all(case.id.isprintable() and 0 <= case.duration_s < 1e9 for case in cases)
