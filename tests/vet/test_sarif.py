"""`vet --sarif`, held to the OASIS schema that Microsoft's jest-sarif package carries."""

import json

import jsonschema
import pytest

from gaterunner.vet import sarif
from gaterunner.vet.approved_tree import Setting
from gaterunner.vet.verdict import Finding, NotePlace, Verdicts, conclude
from harness import REPOSITORY

SCHEMA = REPOSITORY / "tests/tools/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"


@pytest.fixture
def checked(needs):
    needs(SCHEMA.exists(), "npm install --prefix tests/tools")

    def check(source):
        jsonschema.Draft7Validator(json.loads(SCHEMA.read_text())).validate(log := json.loads(source))
        return log["runs"]

    return check


def rows(run):
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    return [
        (result["ruleId"], result["level"], place["artifactLocation"]["uri"], place["region"]["startLine"])
        for result, place in zip(run["results"], places, strict=True)
    ]


def test_each_finding_and_placed_note_is_on_its_line_from_the_repositorys_top(box, checked):
    box.write(".git/HEAD")
    setting = Setting(str(box.workspace / "app"), str(box.state), None, {})
    findings = [
        Finding("gate-failed", "rejected", "test_a[1] fails: [click](http://x.test) {0}", path="t/é a#.py", line=7),
        Finding("gate-failed", "rejected", "lint fails: test_b[1] {x}"),
        Finding("judge-changed", "review", "outside", path="/etc/judge", line=3),
    ]
    verdict = conclude(findings, ["nowhere", "a.py:2: here"])._replace(
        note_places=(NotePlace("a.py:2: here", "a.py", 2),)
    )
    (run,) = checked(source := sarif.of_one(verdict, setting))
    assert rows(run) == [
        ("gate-failed", "error", "app/t/%C3%A9%20a%23.py", 7),
        ("gate-failed", "error", "app/gaterunner.toml", 1),
        ("judge-changed", "warning", "app/gaterunner.toml", 1),
        ("note", "note", "app/a.py", 2),
    ]
    said = [result["message"]["text"] for result in run["results"]]
    assert said[:2] == [r"test_a\[1\] fails: \[click\](http://x.test) {{0}}", findings[1].message]
    rules = run["tool"]["driver"]["rules"]
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in run["results"])
    with pytest.raises(jsonschema.ValidationError):
        checked(source.replace('"warning"', '"review"'))

    clean, failed = checked(sarif.of_many(Verdicts(False, {"a": conclude([], [])}, {"b": "why"}), setting))
    assert (clean["results"], "results" in failed) == ([], False)
    assert not failed["invocations"][0]["executionSuccessful"]


def test_a_failing_test_is_on_its_line(project, box, checked):
    project.approve()
    assert project.cli("vet", "--sarif", "out.sarif").status == 1
    (run,) = checked((box.workspace / "out.sarif").read_text())
    assert rows(run) == [("gate-failed", "error", "tests/test_calc.py", 9)]
