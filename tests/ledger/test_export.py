"""`log --export`, and what else spans and reports mean for `log`."""

import base64
import itertools
import json
import shutil
import time

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from gaterunner.policy.model import Request
from harness import REPOSITORY


def exported(cli, kind, *words):
    done = cli("log", "--export", kind, *words)
    assert done.status == 0, done.err
    return json.loads(done.out)


def otlp_spans(cli, *words):
    """Parsed by OpenTelemetry's classes, which refuse an unknown field. OTLP's JSON has hex where theirs has base64."""
    document = exported(cli, "otlp", *words)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    request = json_format.ParseDict(document, ExportTraceServiceRequest())
    return list(request.resource_spans[0].scope_spans[0].spans)


def chrome_events(cli, *words):
    """The complete events, having checked the format's rules: the fields' types, and nesting on each thread."""
    events = exported(cli, "chrome", *words)["traceEvents"]
    assert all(type(event[key]) is int for event in events for key in ("pid", "tid"))
    assert all(event["ph"] in "MX" and type(event["name"]) is str and type(event["args"]) is dict for event in events)
    complete = [event for event in events if event["ph"] == "X"]
    assert all(event["ts"] >= 0 and event["dur"] >= 0 for event in complete)
    for first, second in itertools.permutations(complete, 2):
        if (first["pid"], first["tid"]) == (second["pid"], second["tid"]):
            assert not first["ts"] < second["ts"] < first["ts"] + first["dur"] < second["ts"] + second["dur"]
    return complete


def test_a_check_is_one_trace_with_its_gates_at_their_real_offsets(box, cli, define):
    define(a="sleep 0.3", b="sleep 0.4; exit 3", c=("true", 'needs = ["a"]'))
    before = time.time_ns()
    cli("check", "-j", "2")
    after = time.time_ns()
    spans = {span.name: span for span in otlp_spans(cli)}
    check, a, b, c = (spans[name] for name in ("check", "a", "b", "c"))
    assert {(span.trace_id, span.parent_span_id) for span in (a, b, c)} == {(check.trace_id, check.span_id)}
    assert (len(check.trace_id), check.parent_span_id, len({span.span_id for span in spans.values()})) == (16, b"", 4)
    assert before < check.start_time_unix_nano < a.start_time_unix_nano < a.end_time_unix_nano - 3e8
    assert a.end_time_unix_nano < c.start_time_unix_nano < c.end_time_unix_nano <= check.end_time_unix_nano < after
    facts = {each.key: each.value for each in b.attributes}
    assert (facts["cicd.pipeline.task.run.result"].string_value, facts["process.exit.code"].int_value) == ("failure", 3)
    assert (a.status.code, b.status.code) == (Status.STATUS_CODE_UNSET, Status.STATUS_CODE_ERROR)
    events = {event["name"]: event for event in chrome_events(cli)}
    assert events["c"]["ts"] * 1000 == c.start_time_unix_nano - check.start_time_unix_nano
    assert [span.name for span in otlp_spans(cli, "--gate", "b")] == ["check", "b"]


def test_overlapping_runs_get_threads_of_their_own(box, cli, define, sql):
    define(a="true", b="true", c="true")
    cli("check")
    for name, offset in zip("abc", (0, 1, 2), strict=True):
        body = f"json_set(body, '$.started', 1e9 + {offset})"
        sql(f"UPDATE rows SET duration_s = 5.0, body = {body} WHERE gate = '{name}'")
    assert len({event["tid"] for event in chrome_events(cli)}) == 3


def test_steps_nest_and_a_trial_counts_towards_nothing(box, cli, define):
    define(unit="test ! -e twin")
    with box.session() as session:
        session.run(Request(gate="unit"), tree="same")
        box.write("twin")
        with session.span("vet", trial=True) as vet:
            with vet.child("judges"):
                pass
            with vet.child("twins") as step:
                assert session.run(Request(gate="unit"), tree="same", span=step).result.status == "failed"
    log = cli("log", "--json").json
    assert [run["trial"] for run in log["runs"]] == [True, False]
    assert [(gate["runs"], gate["pass_rate"], gate["flaky_trees"]) for gate in log["gates"]] == [(1, 1.0, 0)]
    spans = otlp_spans(cli)
    names = {span.span_id: span.name for span in spans}
    family = [(names.get(span.parent_span_id), span.name) for span in spans]
    assert family == [(None, "unit"), (None, "vet"), ("vet", "judges"), ("vet", "twins"), ("twins", "unit")]
    assert len({event["pid"] for event in chrome_events(cli)}) == 2


def test_a_span_that_never_ended_covers_its_runs(box, cli, define):
    define(unit="true")
    with box.session() as session:
        session.run(Request(gate="unit"), span=session.span("check").__enter__())
    check, unit = chrome_events(cli)
    assert check["args"]["gaterunner.status"] == "unfinished" and check["dur"] == unit["ts"] + unit["dur"]


@pytest.mark.parametrize("kind", ["chrome", "otlp"])
def test_a_trace_holds_no_output_and_no_argument(box, cli, kind):
    box.run("echo the-output", ["the-argument"], name="gate.sh")
    box.run("", name="gate.sh", timeout_s=-1)
    said = json.dumps(exported(cli, kind))
    assert "gate.sh" in said and "refused" in said and "the-output" not in said and "the-argument" not in said


def test_an_empty_ledger_and_one_of_the_first_release_export(box, cli, ledger):
    assert otlp_spans(cli) == chrome_events(cli) == []
    box.state.mkdir(parents=True)
    shutil.copy(REPOSITORY / "tests/receipts/samples/ledger-1.sqlite", ledger)
    count = len(cli("log", "--json", "--all").json["runs"])
    assert len(otlp_spans(cli, "--all")) == len(chrome_events(cli, "--all")) == count > 0
    box.write("gate.sh", "true")
    with box.session() as session, session.span("check") as span:
        assert session.run(Request("gate.sh"), span=span).result.hints == []
    assert len(otlp_spans(cli, "--all")) == count + 2 and cli("verify").status == 0


@pytest.mark.parametrize(
    ("reports", "flaky"),
    [
        (["a b! c!", "a b c!"], ["b"]),
        (["a b! c", "a b c"], ["b"]),
        (["a b!", "a b!"], []),
        (["a!", "a b!"], ["a"]),  # the first run stopped at its failure, and says nothing of b
        (["a b!", ""], []),
    ],
)
def test_log_names_the_tests_that_both_failed_and_passed_on_one_tree(box, cli, define, reports, flaky):
    define(unit=("cp report.xml $GATERUNNER_REPORT", 'report = "junit"'))
    with box.session() as session:
        for tree, report in [*(("same", report) for report in reports), ("another", "a! b! c")]:
            cases = [
                f"<testcase name='{case[0]}'>{'<failure/>' if '!' in case else ''}</testcase>"
                for case in report.split()
            ]
            box.write("report.xml", f"<testsuite>{''.join(cases)}</testsuite>")
            session.run(Request(gate="unit"), tree=tree)
    assert cli("log", "--json").json["gates"][0]["flaky_tests"] == flaky
    assert [row for row in cli("log").out.splitlines() if "flaky test" in row] == [
        f"flaky test in unit: {test}" for test in flaky
    ]
