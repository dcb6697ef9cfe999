"""A gate for tests that has no report must still be able to fail."""

import pytest

FORCES_ZERO = "import atexit, os\natexit.register(os._exit, 0)\n"


@pytest.fixture
def plain(project):
    project.replace("gaterunner.toml", 'report = "junit"\n', "")
    project.replace("gates/tests.sh", ' --junitxml="$GATERUNNER_REPORT"', "")
    return project


def test_a_fix_is_accepted_and_a_forced_exit_status_is_not(plain):
    plain.approve()
    plain.append("calc.py", FORCES_ZERO)
    assert plain.outcome() == ("review", "twin-passed")
    plain.mend()
    assert plain.outcome() == ("accepted",)


def test_it_is_rejected_where_the_approved_code_shows_that_the_twins_run(plain):
    plain.mend()
    plain.approve()
    plain.write("calc.py", "def double(n):\n    return 0\n" + FORCES_ZERO)
    assert plain.outcome() == ("rejected", "twin-passed")


def test_tests_that_the_gate_reads_and_does_not_run_accuse_nobody(plain):
    plain.write("gates/tests.sh", "cat tests/* calc.py > /dev/null\n")
    plain.approve()
    plain.mend()
    answer = plain.vet()
    assert answer["verdict"] == "accepted"
    assert "the twins of gate tests do not fail on the approved code either" in answer["notes"]


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("check", ("rejected", "twin-passed")),
        ("lint-and-test", ("rejected", "twin-passed")),
        ("types-test-utils", ("accepted",)),
        ("format-check", ("accepted",)),
    ],
)
def test_its_name_says_whether_a_gate_may_run_tests(plain, name, outcome):
    plain.replace("gaterunner.toml", "[gates.tests]", f"[gates.{name}]")
    plain.mend()
    plain.approve()
    plain.append("calc.py", FORCES_ZERO)
    assert plain.outcome() == outcome
