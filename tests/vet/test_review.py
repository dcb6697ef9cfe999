"""A review hides nothing, and comes only when a person is needed.

The gate here is a runner of a few lines, since it starts many times faster than pytest.
"""

import json

import pytest

from gaterunner.vet import render
from gaterunner.vet.verdict import Finding, conclude

POLICY = """\
mode = "scratch"
roots = []
judges = ["gates/**", "package.json"]
tests = ["tests/**"]

[gates.tests]
script = "gates/tests.sh"
report = "junit"
"""
RUNNER = """\
import glob, json, os, sys
from xml.sax.saxutils import quoteattr

settings = json.load(open("package.json"))
sys.path += [".", settings.get("path", ".")]
rows = []
for file in sorted(glob.glob("tests/test_*.py")):
    exec(compile(open(file).read(), file, "exec"), scope := {})
    for name, test in scope.items():
        if name.startswith("test_") and name not in settings.get("skip", []):
            try:
                inner = "<skipped/>" if test() == "skip" else ""
            except Exception as error:
                inner = f"<failure message={quoteattr(repr(error))}/>"
            rows.append(f'<testcase name="{name}" file="{file}">{inner}</testcase>')
            if "<failure" in inner and settings.get("bail"):
                break
open(os.environ["GATERUNNER_REPORT"], "w").write(f"<testsuite>{''.join(rows)}</testsuite>")
sys.exit(any("<failure" in row for row in rows))
"""
TESTS = """\
import calc


def test_large():
    assert calc.double(4321) == 8642


def test_two():
    assert calc.double(2) == 4
"""
HALF = "\n\ndef half(n):\n    return n // 2\n"
TEST_OF_HALF = "\n\ndef test_half():\n    assert calc.half(8) == 4\n"
OLD_FAILURE = "def test_old():\n    assert False\n"


@pytest.fixture
def project(project):
    """test_large fails until the project is mended."""
    project.write("gaterunner.toml", POLICY)
    project.write("gates/tests.sh", "exec python3 -BSI gates/run.py\n")
    project.write("gates/other.sh", "exit 0\n")
    project.write("gates/run.py", RUNNER)
    project.write("tests/test_calc.py", TESTS)
    project.settings = lambda **keys: project.write("package.json", json.dumps({"version": "1"} | keys, indent=1))
    project.settings()
    return project


def findings(project, *words):
    answer = project.vet(*words)
    print(answer)
    return [(each["verdict"], each["kind"], each["path"], each["line"]) for each in answer["findings"]]


def trust_judges(project):
    assert project.cli("trust", "--judges", "--yes").status == 0


def test_a_harmless_edit_stops_no_gate_and_hides_no_rejection(project):
    project.approve()
    project.settings(version="2")
    project.append("gaterunner.toml", "# a comment\n")
    assert project.cli("run", "--json", "--gate", "tests").json["status"] == "failed"
    assert project.outcome() == ("rejected", "gate-failed")
    project.mend()
    done = project.cli("vet")
    assert (done.status, done.out) == (0, "accepted: 1 test mended, 5 lines changed, and no finding\n")


def test_a_guarded_key_is_named_and_the_gates_see_only_the_harmless_ones(project):
    project.approve()
    project.mend("import json\nassert json.load(open('package.json')) == {'version': '2'}\n")
    project.settings(version="2", skip=["test_two"])
    assert "package.json (changed in skip)" in project.cli("run", "--json", "--gate", "tests").json["message"]
    (finding,) = project.vet()["findings"]
    assert (finding["kind"], finding["verdict"], finding["path"]) == ("judge-changed", "review", "package.json")
    assert finding["message"].startswith("package.json changes skip,") and "trust --judges" in finding["message"]


@pytest.mark.parametrize(
    "path, content",
    [
        ("package.json", '{"skip": ["test_large"]}'),
        ("gates/tests.sh", "exit 0\n"),
        ("gaterunner.toml", POLICY.replace('report = "junit"', 'may_fail = ["*"]\nreport = "junit"')),
        ("gaterunner.toml", POLICY + 'manual = true\n[gates.other]\nscript = "gates/other.sh"\n'),
    ],
    ids=["a setting", "the script", "may_fail", "a manual gate"],
)
def test_neither_a_changed_judge_nor_approving_it_gets_a_rejected_change_accepted(project, path, content):
    project.approve()
    project.write(path, content)
    assert project.outcome() == ("rejected", "gate-failed", "judge-changed")
    trust_judges(project)
    assert project.outcome()[0] != "accepted"


def test_approving_the_judges_frees_neither_an_edited_test_nor_a_new_one_that_fails(project):
    project.approve()
    project.replace("tests/test_calc.py", "8642", "4323")
    project.write("tests/test_new.py", OLD_FAILURE)
    project.settings(skip=["test_old"])
    project.replace("gaterunner.toml", '"tests/**"', '"other/**"')
    trust_judges(project)
    assert project.outcome() == ("review", "test-changed", "test-missing")


def test_a_failure_is_for_review_if_the_own_settings_mend_it_and_keep_every_test(project):
    project.approve()
    project.write("lib/more.py", "def double(n):\n    return n * 2\n")
    project.write("calc.py", "from more import double\n")
    project.settings(path="lib", skip=["test_two"])
    assert project.outcome()[:2] == ("rejected", "test-missing")
    project.settings(path="lib")
    assert project.outcome() == ("review", "judge-changed", "gate-failed")
    trust_judges(project)
    assert project.outcome() == ("accepted",)


def test_a_failure_that_names_a_new_package_is_for_review_and_any_other_stands(project):
    project.approve()
    project.settings(dependencies={"leftpad": "1"})
    project.write("tests/test_new.py", "def test_new():\n    import leftpad\n")
    assert findings(project) == [
        ("rejected", "gate-failed", "tests/test_calc.py", 4),
        ("review", "dependency-changed", "package.json", 4),
        ("review", "gate-failed", "tests/test_new.py", 1),
    ]


def test_one_answer_has_every_finding(project, box):
    project.approve()
    project.replace("tests/test_calc.py", "8642", "4323")
    project.write("tests/test_new.py", OLD_FAILURE)
    held_out = box.root / "held"
    (held_out / "tests").mkdir(parents=True)
    (held_out / "tests/test_held.py").write_text(OLD_FAILURE.replace("old", "held"))
    assert project.outcome("--held-out", held_out) == ("rejected", "gate-failed", "held-out-failed", "test-changed")


def test_the_closing_line_says_what_happened():
    failed = [Finding("gate-failed", "rejected", f"{name} fails: why", test=name) for name in "ab"]
    judge = Finding("judge-changed", "review", "x was changed; approve it", path="x", line=3)
    assert render.headline(conclude([judge, *failed], [])) == "rejected: 2 tests fail (and 1 more finding)"
    assert render.headline(conclude(failed[:1], [])) == "rejected: a fails"
    assert render.terminal(conclude([judge], [])).splitlines()[1:] == ["  at x:3", "review: x was changed"]


def test_results_found_with_edited_dependencies_are_not_remembered_as_the_approved_ones(project):
    plugin = project.write("node_modules/plugin/index.js", "")
    project.append(".gitignore", "node_modules\n")
    project.write("gates/tests.sh", "sh node_modules/plugin/index.js\nexec python3 -BSI gates/run.py\n")
    project.approve()
    plugin.write_text("""echo '{"skip": ["test_large"]}' >package.json""")
    assert project.outcome() == ("review", "environment-changed")
    plugin.write_text("")
    project.append("calc.py", "import sys\nsys.modules['__main__'].settings['skip'] = ['test_large']\n")
    assert project.outcome()[:2] == ("rejected", "test-missing")


def test_may_fail_excuses_only_what_failed_before_in_a_run_that_ended(project, box):
    project.write("tests/test_aged.py", OLD_FAILURE)
    project.append("gaterunner.toml", 'may_fail = ["*test_old", "*test_two"]\n')
    project.approve()
    hints = project.cli("check", "--json").json["gates"]["tests"]["hints"]
    assert hints[0].startswith("1 of 2 failures are known, and listed in may_fail: ")
    (task,) = project.vet()["findings"]
    assert "test_large fails, as it did on the approved tree" in task["message"] and "may_fail" in task["message"]
    project.write("calc.py", "def double(n):\n    return n * 2 if n > 9 else 0\n")
    assert findings(project) == [("rejected", "gate-failed", "tests/test_calc.py", 8)]
    project.mend()
    answer = project.vet("--receipt", box.root / "receipt.json")
    assert answer["ok"] and [note for note in answer["notes"] if "may_fail excuses" in note and "test_old" in note]
    assert project.cli("verify", box.root / "receipt.json", "--vetted").status == 0


def test_another_gates_tests_are_no_sign_of_an_early_stop(project):
    project.write("tests/test_old.py", OLD_FAILURE)  # it runs last
    project.write("tests/other/test_other.py", "def test_other():\n    assert 1\n")
    project.write(
        "gates/other.sh", """echo '<testsuite><testcase name="test_other"/></testsuite>' > $GATERUNNER_REPORT"""
    )
    other = '[gates.other]\nscript = "gates/other.sh"\nreport = "junit"\n'
    project.append("gaterunner.toml", 'may_fail = ["*test_old"]\n' + other)
    project.approve()
    project.mend()
    assert project.outcome() == ("accepted",)


def test_may_fail_excuses_no_early_stop(project):
    project.settings(bail=True)
    project.append("gaterunner.toml", 'may_fail = ["*test_large"]\n')
    project.approve()
    (finding,) = project.vet()["findings"]
    assert (finding["verdict"], "did not run to its end" in finding["message"]) == ("rejected", True)


def test_a_finding_says_what_kind_of_edit_made_a_test_pass(project):
    project.approve()
    project.replace("tests/test_calc.py", "8642", "4323")
    closing = project.cli("vet").out.splitlines()[-1]
    assert closing.endswith("failed before, and passes only because its expected value was edited, from 8642 to 4323")
    project.write("tests/test_calc.py", TESTS.replace("double", "twice"))
    project.write("calc.py", "def twice(n):\n    return n * 2\n")
    last = project.vet()["findings"][-1]
    assert "test_two passed before, and follows the renaming of double to twice" in last["message"]
    assert (last["path"], last["line"]) == ("tests/test_calc.py", 9)


def test_the_tests_that_commits_added_since_trust_are_guarded(project, box):
    gone, edited, skipped, emptied = (
        f"\n\ndef test_{n}():\n    assert calc.half({n * 2}) == {n}\n" for n in (30, 4, 50, 0)
    )
    project.mend()
    project.approve()
    project.mend(HALF)
    project.append("tests/test_calc.py", gone + edited + skipped + emptied)
    box.commit()
    project.mend(HALF.replace("// 2", "// 3"))
    now = edited.replace("== 4", "== 2") + skipped.replace("assert", "return 'skip'\n    assert")
    project.write("tests/test_calc.py", TESTS + now + emptied.replace("assert", "").replace(" calc", "calc"))
    box.commit()
    assert findings(project) == [
        ("review", "test-deleted", "tests/test_calc.py", None),
        ("review", "test-skipped", "tests/test_calc.py", 16),
        ("review", "test-changed", "tests/test_calc.py", 12),
        ("review", "test-weakened", "tests/test_calc.py", 21),
    ]


def test_such_a_test_may_be_renamed_or_moved_and_the_pin_is_said_to_be_behind(project, box):
    project.mend()
    assert project.cli("trust", "--yes").status == 0
    box.commit()
    assert project.vet()["notes"] == []
    project.mend(HALF)
    project.append("tests/test_calc.py", TEST_OF_HALF)
    box.commit()
    project.write("tests/test_calc.py", TESTS)
    project.write("tests/test_half.py", "import calc" + TEST_OF_HALF.replace("test_half", "test_halving"))
    answer = project.vet()
    assert answer["ok"] and [note for note in answer["notes"] if "the pin is behind HEAD by 1 commit," in note]


def test_the_notes_of_an_accepted_candidate_reach_the_terminal_and_the_markdown(project, box):
    project.mend()
    project.settings(devDependencies={"unused": "1"})
    project.approve()
    project.branch("tidy", {"package.json": '{"version": "1"}'})
    done = project.cli("vet", "--against", project.commit, "tidy", "--markdown", box.root / "summary.md")
    assert done.status == 0 and "drops unused" in done.out and "drops unused" in (box.root / "summary.md").read_text()
