import json
import re
from pathlib import Path

import trio
import trio.testing
from jsonschema import validate

from gaterunner.receipts import envelope, keys
from gaterunner.serve.scheduler import Turn, Turns
from gaterunner.trees.tree import fingerprint
from harness import REPOSITORY, marked, marker, wait_until

CAP = 16384
RESULT = json.loads((REPOSITORY / "gaterunner/data/result.schema.json").read_text())


def gate(name, script, *argv, more=""):
    return f"[gates.{name}]\nscript = '{script}'\nargv = {json.dumps(argv)}\n{more}\n"


def checked(host, **arguments):
    answer = host.call("check", **arguments)
    assert len(answer["text"].encode()) <= CAP and len(json.dumps(answer["structuredContent"])) <= CAP
    for result in answer["structuredContent"]["gates"].values():
        validate(result, RESULT)
    return answer["text"], answer["structuredContent"]


def test_a_check_fits_the_cap_with_failures_first(box, serve):
    box.write("flood.sh", 'seq -f "$1 \\"%g\\" é" 1 20000; seq 1 9000 >&2; exit 1')
    crowd = [f"quiet-{number}" for number in range(30)]
    box.policy(
        gate("lint", "count.sh")
        + "".join(gate(name, "echo.sh", "fine") for name in crowd)
        + gate("unit", "flood.sh", "unit")
        + gate("types", "flood.sh", "types")
        + gate("deploy", "echo.sh", more="needs = ['unit']")
        + gate("lost", "missing.sh")
    )
    host = serve()
    assert "check" in host.tools()
    text, report = checked(host, gates=["lint", "types", "deploy"])
    assert text.startswith("failed: 1 of 4 gates passed; not unit, types, deploy\nunit: failed: exit 1")
    assert report["skipped"] == {"deploy": "it needs unit, which did not pass"} and "deploy: skipped: " in text
    assert (report["ok"], list(report["gates"]), report["omitted"]) == (False, ["unit", "types", "lint"], 0)
    assert len(text) > CAP // 2 and "50000" not in text
    for name in ("unit", "types"):
        output = report["gates"][name]["stdout"]
        assert f'{name} "20000" é' in text and output["text"].endswith(f'{name} "20000" é\n')
        head, missing, tail = re.split(r"\n\[\.\.\. (\d+) bytes cut.*\n", output["text"])
        assert len((head + tail).encode()) + int(missing) == output["bytes"]
    for name, middle in (("unit", 'unit "9999" é'), ("lint", "9999")):
        run_id = re.search(rf"^{name}: .* run_id (\S+)", text, re.M)[1]
        assert f"\n{middle}\n" in host.call("read_output", run_id=run_id, lines="9999")["text"]

    text, report = checked(host)
    assert list(report["gates"])[:3] == ["unit", "types", "lost"]
    assert report["omitted"] == 35 - len(report["gates"]) - len(report["skipped"]) > 0
    assert report["receipt"] is None and Path(report["receipt_path"]).exists()
    assert 'types "20000" é' in report["gates"]["types"]["stdout"]["text"] and "quiet-29: passed" in text

    lost = host.call("check", gates=["lost"])
    assert lost["isError"] and lost["text"].startswith("refused: 0 of 1") and "SCRIPT_NOT_FOUND" in lost["text"]
    for bad in ({"gates": ["nope"]}, {"gates": "lint"}, {"gate": "lint"}):
        answer = host.call("check", **bad)
        assert answer["isError"] and answer["text"].startswith("refused: BAD_REQUEST") and '"lint"' in answer["text"]


def test_a_check_signs_for_its_runs_and_the_tree(box, serve):
    box.policy(gate("lint", "echo.sh", "clean") + gate("tests", "echo.sh", "green"))
    host = serve()
    text, report = checked(host)
    assert text.startswith("passed: 2 of 2 gates passed\n") and text.endswith(f"receipt: {report['receipt_path']}")
    assert json.loads(Path(report["receipt_path"]).read_text()) == report["receipt"]
    sealed = envelope.read(report["receipt_path"])
    assert sealed.is_signed_by(keys.existing(str(box.state)).public_key())
    statement = json.loads(sealed.payload)
    assert statement["predicate"]["gates"]["tests"]["run_id"] == report["gates"]["tests"]["run_id"]
    assert [bool(checked(host)[1]["hints"]) for _ in range(2)] == [False, True]
    with box.session(standby=False) as session:
        assert fingerprint(session) == statement["subject"][0]["digest"]["sha256"]
        box.write("new.txt")
        assert fingerprint(session) != statement["subject"][0]["digest"]["sha256"]


def test_a_check_that_writes_runs_alone_and_can_be_cancelled(box, serve):
    word = marker()
    box.write("format.sh", "echo tidy > formatted; bash wait.sh go")
    box.policy(gate("format", "format.sh", more="mode = 'workspace-write'") + gate("hang", "hang.sh", word))
    host = serve("--accept-gap", "protected-paths", "--accept-gap", "hidden-paths")
    writing = host.start("check", gates=["format"])
    wait_until((box.workspace / "formatted").exists)
    reading, message = host.progress("run_gate", script="echo.sh")
    assert message.startswith("waiting")
    box.write("go")
    answer = host.wait(writing)
    assert answer["text"].startswith("passed") and "no receipt: the workspace changed" in answer["text"]
    assert "formatted" in answer["structuredContent"]["receipt_problem"]
    assert host.wait(reading)["text"].startswith("passed")

    hanging = host.start("check", gates=["hang"])
    wait_until(lambda: marked(word + "-child"))
    assert host.run(script="echo.sh")["status"] == "passed"
    writer, message = host.progress("run_gate", gate="format")
    assert message.startswith("waiting")
    host.cancel(hanging)
    assert host.wait(writer)["text"].startswith("passed")
    assert not marked(word + "-child")


def test_turns_are_given_in_order():
    async def admitted(*wanted):
        turns = Turns(4)

        async def hold(turn):
            async with turns.take(turn):
                await trio.sleep_forever()

        async with trio.open_nursery() as nursery:
            for turn in wanted:
                nursery.start_soon(hold, turn)
                await trio.testing.wait_all_tasks_blocked()
            given = [turn.given.is_set() for turn in wanted]
            nursery.cancel_scope.cancel()
        return given

    assert trio.run(admitted, Turn(writes=True), Turn(writes=True), Turn()) == [True, True, True]
    assert trio.run(admitted, Turn(3, is_check=True), Turn(), Turn()) == [True, True, False]
    assert trio.run(admitted, Turn(), Turn(writes=True, is_check=True), Turn()) == [True, False, False]


def test_a_passed_gates_hint_and_a_refusal_are_in_both_forms(box, serve):
    box.policy(gate("lint", "echo.sh", "fine"))
    box.write(box.state / "ledger.sqlite", "no database" * 20)
    host = serve()
    assert "lint passed, but: the ledger could not be written" in checked(host)[0]
    assert host.call("check", gates=["other"])["structuredContent"]["code"] == "BAD_REQUEST"
