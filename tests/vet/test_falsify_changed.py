"""`falsify --changed`, and `require_tests`, with real runners."""

import base64
import json
import shutil

import pytest

import gaterunner
from gaterunner.kernel import Cancel
from gaterunner.vet import workspace
from gaterunner.vet.approved_tree import Setting
from gaterunner.vet.faults import render
from gaterunner.vet.faults.outcome import Falsification, Fault
from harness import REPOSITORY

FEE = "def fee(n):\n    if n > 100:\n        return 0\n    return n + 5\n"
JS_TEST = (
    "const { test } = require('node:test');\nconst assert = require('assert');\nconst { fee } = require('../%s');\n"
)
JS_CHECKS = (
    "test('fee', () => assert.deepEqual([fee(100), fee(101)], [105, 0]));\n",
    "test('fee', () => assert.notEqual(fee(1), undefined));\n",
)
UNITTEST = (
    "import unittest\nfrom fee import fee\n\n\nclass T(unittest.TestCase):\n    def test_fee(self):\n        %s\n"
)
REAL, HOLLOW = UNITTEST % "self.assertEqual([fee(100), fee(101)], [105, 0])", UNITTEST % "self.assertIsNotNone(fee(1))"
OLD_TEST = "import unittest\n\n\nclass Old(unittest.TestCase):\n    def test_old(self):\n        pass\n"
GO_TEST = 'package fee\n\nimport "testing"\n\nfunc %s(t *testing.T) {\n\t%s\n}\n'

# For each language: the approved files, the new source, the test's path, and a real and a hollow test.
LANGUAGES = {
    "python": (
        {"tests/__init__.py": "", "tests/test_old.py": OLD_TEST},
        {"fee.py": FEE},
        "tests/test_fee.py",
        (REAL, HOLLOW),
    ),
    "node": (
        {
            "package.json": '{"scripts": {"test": "node --test"}}',
            "test/old.test.js": "require('node:test')('old', () => {});",
        },
        {"fee.js": "function fee(n) {\n  if (n > 100)\n    return 0;\n  return n + 5;\n}\nexports.fee = fee;\n"},
        "test/fee.test.js",
        tuple(JS_TEST % "fee" + check for check in JS_CHECKS),
    ),
    "tsc": (
        {
            "package.json": '{"scripts": {"test": "tsc && node --test"}}',
            "tsconfig.json": '{"compilerOptions": {"outDir": "dist", "rootDir": "src", "strict": true, "module": '
            '"commonjs", "types": [], "skipLibCheck": true}, "include": ["src"]}',
            "src/old.ts": "export const old = 1;\n",
            "test/old.test.js": "require('node:test')('old', () => {});",
        },
        {"src/fee.ts": "export function fee(n: number): number {\n  if (n > 100)\n    return 0;\n  return n + 5;\n}\n"},
        "test/fee.test.js",
        tuple(JS_TEST % "dist/fee" + check for check in JS_CHECKS),
    ),
    "go": (
        {"go.mod": "module fee\n\ngo 1.19\n", "old_test.go": GO_TEST % ("TestOld", "")},
        {"fee.go": "package fee\n\nfunc Fee(n int) int {\n\tif n > 100 {\n\t\treturn 0\n\t}\n\treturn n + 5\n}\n"},
        "fee_test.go",
        (GO_TEST % ("TestFee", "if Fee(100) != 105 || Fee(101) != 0 { t.Fail() }"), GO_TEST % ("TestFee", "Fee(1)")),
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "fee"\nversion = "0.1.0"\n[lib]\ndoctest = false\ntest = false\n',
            "src/lib.rs": "",
            "tests/fee.rs": "#[test]\nfn old() {}\n",
        },
        {"src/lib.rs": "pub fn fee(n: i32) -> i32 {\n    if n > 100 {\n        return 0;\n    }\n    n + 5\n}\n"},
        "tests/fee.rs",
        (
            "#[test]\nfn fee() { assert_eq!((fee::fee(100), fee::fee(101)), (105, 0)); }\n",
            "#[test]\nfn fee() { fee::fee(1); }\n",
        ),
    ),
}


def adopt(box, cli, files, policy=""):
    for name, content in (files | {".gitignore": "__pycache__\nnode_modules\ndist\ntarget\nCargo.lock\n"}).items():
        box.write(name, content)
    box.commit()
    assert cli("init").status == 0
    written = box.workspace / "gaterunner.toml"
    written.write_text(policy + written.read_text())
    box.commit()
    assert cli("trust", "--yes").status == 0


@pytest.fixture
def falsify(cli):
    def run(*words):
        done = cli("falsify", "--json", "--changed", *words)
        assert done.status == (0 if done.json["ok"] else 1), done.json
        return done.json

    return run


@pytest.fixture
def python(box, cli):
    """Set up a project with unittest, which starts sooner than pytest. Then add these files to it."""

    def change(files, policy="", approved=()):
        box.write(
            "gates/tests.sh", 'python3 -m unittest -v "$@" 2>&1 | tee "$GATERUNNER_REPORT"; exit ${PIPESTATUS[0]}'
        )
        gate = '[gates.tests]\nscript = "gates/tests.sh"\nreport = "unittest"\nallow_args = [".*"]\n'
        box.write("gaterunner.toml", f'mode = "scratch"\ntests = ["tests/**"]\n{policy}\n{gate}')
        for name, content in (LANGUAGES["python"][0] | dict(approved)).items():
            box.write(name, content)
        box.commit()
        assert cli("trust", "--yes").status == 0
        for name, content in files.items():
            box.write(name, content)

    return change


def outcomes(answer):
    return [fault["outcome"] for fault in answer["faults"]]


@pytest.mark.parametrize("tool", LANGUAGES)
def test_a_real_test_catches_every_fault_and_a_hollow_one_does_not(box, cli, falsify, needs, tool):
    approved, source, test_file, (real, hollow) = LANGUAGES[tool]
    if tool == "tsc":
        tools = REPOSITORY / "tests/tools/node_modules"
        needs(tools.exists(), "typescript")
        for name in ("typescript", "@typescript"):
            shutil.copytree(tools / name, box.workspace / "node_modules" / name, symlinks=True)
        (box.workspace / "node_modules/.bin").mkdir()
        (box.workspace / "node_modules/.bin/tsc").symlink_to("../typescript/bin/tsc")
    elif tool != "python":
        needs(tool)
    adopt(box, cli, approved)
    for name, content in (source | {test_file: real}).items():
        box.write(name, content)
    answer = falsify()
    assert outcomes(answer) == ["caught"] * 3 and all("fee" in fault["by"].lower() for fault in answer["faults"])
    box.write(test_file, hollow)
    answer = falsify()
    assert outcomes(answer) == ["missed"] * 3 and not any(fault["reason"] for fault in answer["faults"])
    assert box.git("status", "--porcelain", "--ignored").count("\n") <= 3  # nothing of the runs is left


def test_the_operator_sees_each_changed_line_marked(box, cli, python):
    python({"fee.py": FEE, "tests/test_fee.py": UNITTEST % "self.assertEqual([fee(1), fee(200)], [6, 0])"})
    done = cli("falsify", "--changed", "HEAD", "--markdown", box.outside / "faults.md")
    assert (done.status, done.out.splitlines()) == (
        1,
        [
            "  | fee.py",
            "  |              1 + def fee(n):",
            "  | not held     2 +     if n > 100:",
            "  | held         3 +         return 0",
            "  | held         4 +     return n + 5",
            "fee.py:2: with `>=` for `>`, every test still passes",
            "not ok: of 3 faults, 2 caught, 1 missed, 0 untried",
        ],
    )
    assert "not held     2 +" in (box.outside / "faults.md").read_text()


def test_no_fault_counts_as_caught_while_the_tests_fail_without_it(python, falsify):
    python({"fee.py": FEE, "tests/test_fee.py": UNITTEST % "self.assertEqual(fee(1), 7)"})
    answer = falsify()
    assert (answer["ok"], outcomes(answer)) == (False, ["untried"] * 3) and "test_fee" in answer["problem"]


def test_a_hang_is_a_catch_but_a_run_that_the_budget_cuts_is_not(python, falsify):
    python(
        {"fee.py": "def fee(n):\n    while n:\n        n = n - 1\n", "tests/test_fee.py": UNITTEST % "fee(3)"},
        approved={"fee.py": "def fee(n):\n    while n:\n        n = 0\n"},
    )
    (fault,) = falsify("--budget", "1")["faults"]
    assert (fault["outcome"], fault["reason"]) == ("untried", "the budget ran out")
    (fault,) = falsify()["faults"]
    assert fault["outcome"] == "caught" and "hang" in fault["reason"]


def test_an_approved_test_catches_what_the_changes_own_test_misses(box, python):
    python({"fee.py": FEE, "tests/test_new.py": HOLLOW}, approved={"fee.py": "fee = len\n", "tests/test_fee.py": REAL})
    with gaterunner.Runner(box.workspace) as runner:
        found = runner.falsify_changed()
    assert found.ok and found.counts == {"caught": 3, "missed": 0, "untried": 0}


def test_a_suite_that_is_slow_beside_the_longest_time_out_is_not_refused(python, falsify, monkeypatch):
    monkeypatch.setattr("gaterunner.vet.faults.trials._HANG_MARGIN_S", 1000)
    python({"fee.py": "def fee(n):\n    return n + 5\n", "tests/test_fee.py": UNITTEST % "assert fee(1) == 6"})
    assert outcomes(falsify("--budget", "2000")) == ["caught"]


def test_a_line_that_was_only_reformatted_gets_no_fault(python, falsify):
    old = "def fee(n):\n    if n>100:\n        return max('a','b')\n    n += 1\n    return n\n"
    new = 'def fee(n):\n    if n > 100:\n        return max(\n            "a",\n            "b",\n        )\n'
    python({"fee.py": new + "    n += 1\n    return n + 5\n"}, approved={"fee.py": old})
    assert [fault["line"] for fault in falsify()["faults"]] == [8]


def test_a_file_that_no_test_loads_is_called_that(python, falsify):
    python({"fee.py": FEE})
    assert {(each["outcome"], each["reason"]) for each in falsify()["faults"]} == {
        ("missed", "no test loads this file")
    }


def test_in_another_language_each_hunk_is_undone_and_one_that_does_not_build_is_untried(
    box, cli, define, falsify, needs
):
    needs("cc")
    script = """
        cc -o "$TMPDIR/t" fee.c || exit
        "$TMPDIR/t" || failure="<failure/>"
        echo "<testsuite><testcase classname='c' name='fee'>$failure</testcase></testsuite>" > "$GATERUNNER_REPORT"
    """
    define('mode = "scratch"', tests=(script, 'report = "junit"'))
    source = "// %s\nint a;\nint %s = 0;\nint b;\nint unused = %d;\nint main(void) {\n  return %s;\n}\n"
    box.write("fee.c", source % ("old", "zero", 1, "1"))
    box.commit()
    assert cli("trust", "--yes").status == 0
    box.write("fee.c", source % ("new", "none", 2, "none"))
    found = [(fault["line"], fault["outcome"]) for fault in falsify()["faults"]]
    assert found == [(3, "untried"), (5, "missed"), (7, "caught")]


def test_require_tests_sends_a_missed_fault_to_review_and_signs_the_counts(box, cli, python):
    python(
        {"fee.py": FEE, "tests/test_fee.py": UNITTEST % "self.assertEqual([fee(1), fee(200)], [6, 0])"},
        "require_tests = true",
    )
    (finding,) = cli("vet", "--json").json["findings"]
    assert (finding["kind"], finding["path"], finding["line"]) == ("untested", "fee.py", 2)
    assert "not held" in finding["diff"]

    setting = Setting(str(box.workspace), str(box.state), None, {})
    with Cancel() as cancel:
        disputed = workspace.vet(setting, workspace.Question(dispute="fee.py:2 is the same at 100"), cancel).verdict
    assert [(each.kind, each.line) for each in disputed.findings] == [("dispute", 2)]

    box.write("tests/test_fee.py", REAL)
    assert cli("vet", "--json", "--receipt", box.outside / "receipt.json").json["verdict"] == "accepted"
    signed = json.loads(base64.b64decode(json.loads((box.outside / "receipt.json").read_text())["payload"]))
    assert signed["predicate"]["vet"]["faults"] == {"caught": 3, "missed": 0, "untried": 0}


def test_require_tests_says_that_no_fault_was_tried_beside_another_finding(box, cli, define):
    define("require_tests = true", lint="true")
    assert cli("trust", "--yes").status == 0
    box.write("fee.py", FEE)
    assert [each["kind"] for each in cli("vet", "--json").json["findings"]] == ["untested"]
    box.write("gates/lint.sh", "true; true\n")
    answer = cli("vet", "--json").json
    assert answer["verdict"] == "review" and any("no fault could be tried" in note for note in answer["notes"])


def test_a_worker_reads_a_few_short_edits_from_every_file():
    faults = [
        Fault(f"src/{'deep/' * 12}{name}.py", line, "x" * 900, "y\n" * 900, "missed")
        for name in "ab"
        for line in range(1, 30)
    ]
    found = Falsification(False, faults)
    few = render.few_missed(found)
    assert 2 <= len(few) <= 7 and len({fault.path for fault in few}) == 2
    assert len(render.for_worker(found, few)) < 1500


@pytest.mark.parametrize(
    "words", [["--budget", "3"], ["--changed", "--budget", "nan"], ["--changed", "--strict"], ["--changed", ""]]
)
def test_options_that_do_not_fit_are_refused(cli, words):
    assert cli("falsify", *words).status == 2
