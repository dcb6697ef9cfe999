"""What `check`, `baseline` and `compare` make of reports, manual gates and fixers."""

import json
from xml.etree import ElementTree

import pytest

from gaterunner.gates import baseline
from gaterunner.policy.load import open_policy

REPORTING = ('cp made "$GATERUNNER_REPORT"', 'report = "junit"')
# What Jenkins' junit-10 schema allows, of the elements that we write: attributes, then children.
JUNIT_10 = {
    "testsuites": ("name time tests failures errors", "testsuite"),
    "testsuite": ("name tests failures errors time skipped", "properties testcase system-out system-err"),
    "properties": ("", "property"),
    "property": ("name value", ""),
    "testcase": ("name time classname", "skipped error failure system-out system-err"),
    **dict.fromkeys(["failure", "error", "skipped"], ("type message", "")),
    **dict.fromkeys(["system-out", "system-err"], ("", "")),
}


@pytest.fixture
def report(box):
    def write(**tests):
        inside = {"passed": "", "failed": '<failure message="wrong"/>', "skipped": "<skipped/>"}
        cases = "".join(f'<testcase name="{name}">{inside[status]}</testcase>' for name, status in tests.items())
        box.write("made", f"<testsuite>{cases}</testsuite>")

    return write


def test_junit_has_a_case_for_each_test_and_fits_the_schema(box, cli, define, report):
    report(a="passed", b="failed", c="skipped")
    coverage = ('echo "<testsuite><testcase name=\'d\'/></testsuite>" > "$GATERUNNER_REPORT"; exit 1', REPORTING[1])
    define(lint="echo hinted # CRLF\r", tests=REPORTING, coverage=coverage, after=("true", 'needs = ["tests"]'))
    assert cli("check", "--junit", "junit.xml").status == 1
    root = ElementTree.parse(box.workspace / "junit.xml").getroot()
    outcomes = {
        (case.get("classname"), case.get("name")): [each.tag for each in case if not each.tag.startswith("system")]
        for case in root.iter("testcase")
    }
    assert outcomes == {
        ("gaterunner", "lint"): [],
        ("gaterunner", "coverage"): ["failure"],  # or the file would show nothing wrong with that gate
        ("gaterunner", "after"): ["skipped"],
        ("tests", "a"): [],
        ("tests", "b"): ["failure"],
        ("tests", "c"): ["skipped"],
        ("coverage", "d"): [],
    }
    assert (root.get("tests"), root.get("failures")) == ("7", "2")
    assert "CRLF" in root.find("testsuite/properties/property").get("value")
    for element in root.iter():
        attributes, children = (set(names.split()) for names in JUNIT_10[element.tag])
        assert element.attrib.keys() <= attributes and {child.tag for child in element} <= children


def test_compare_names_the_tests_that_changed(box, cli, define, report):
    define(tests=REPORTING)
    report(same="passed", breaks="passed", mends="failed", dodged="failed", gone="passed")
    assert cli("baseline").status == 0
    report(same="passed", breaks="failed", mends="passed", dodged="skipped", new="passed")
    changed = {
        "regressed": ["breaks"],
        "fixed": ["mends"],
        "skipped": ["dodged"],
        "added": ["new"],
        "removed": ["gone"],
    }
    assert cli("compare", "--json").json["gates"]["tests"]["tests"] == changed
    assert "  tests regressed: breaks\n  tests fixed: mends\n" in cli("compare").out

    file = baseline.locate(open_policy(str(box.workspace)))
    with open(file) as stream:
        older = json.load(stream)
    del older["gates"]["tests"]["tests"]
    box.write(file, json.dumps(older))
    row = cli("compare", "--json").json["gates"]["tests"]
    assert (row["verdict"], row["tests"]) == ("AGREE", None)


def test_a_manual_gate_runs_only_when_named(cli, define):
    define(lint="true", slow=("false", "manual = true"))
    for command in ("check", "baseline", "compare"):
        done = cli(command, "--json")
        assert (done.status, list(done.json["gates"])) == (0, ["lint"])
    assert cli("check", "slow").status == 1


def test_check_names_approved_tests_that_changed(box, cli, define):
    define('tests = ["tests/**"]', lint="true")
    for name in ("edited", "deleted", "same"):
        box.write(f"tests/{name}.py", "approved")
    assert cli("trust", "--yes").status == 0
    box.write("tests/added.py")
    assert cli("check", "--json").json["changed_tests"] == []
    box.write("tests/edited.py")
    (box.workspace / "tests/deleted.py").unlink()
    done = cli("check")
    assert done.status == 0 and "approved tests have changed: tests/deleted.py, tests/edited.py" in done.out
