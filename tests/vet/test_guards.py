"""Tests that guard less than they did, new tests that prove nothing, and gates that were made to look away."""

import pytest

LARGE = "def test_large():\n    assert double(4321) == 8642\n"
# A gate for tests in a language that vet cannot parse: each file is one test.
SHELL_GATE = """\
for file in tests/*.sh; do sh "$file" && echo "<testcase name='$(basename "$file" .sh)'/>"; done |
  { echo '<testsuite>'; cat; echo '</testsuite>'; } > "$GATERUNNER_REPORT"
"""
LINT_GATE = "# ruff\n! grep -Hn 'fee' calc.py | grep -v noqa\n"


@pytest.fixture
def green(project):
    project.mend()
    project.approve()
    project.append("calc.py", "# A comment.\n")
    return project


@pytest.fixture
def quick(project):
    """A project whose gates start no Python."""
    project.write("gates/tests.sh", SHELL_GATE)
    project.write("tests/adds.sh", "[ $((1 + 2)) = 3 ]\n")
    project.write("tests/halves.sh", "[ $((8 / 2)) = 4 ]\n")
    project.write("gates/lint.sh", LINT_GATE)
    project.append("gaterunner.toml", '[gates.lint]\nscript = "gates/lint.sh"\n')
    return project


def findings(answer):
    return [(each["kind"], each["path"], each["line"]) for each in answer["findings"]]


def test_each_way_to_guard_less_is_for_review_beside_an_edit_of_the_source(project):
    project.mend()
    project.append("tests/test_calc.py", "\n\ndef test_zero():\n    assert double(0) == 0\n")
    project.append("tests/test_calc.py", "\n\ndef test_odd():\n    assert double(7) == 14\n")
    project.approve()
    project.append("calc.py", "# A comment.\n")
    project.replace("tests/test_calc.py", "double(2) == 4", "double(2)")
    project.replace("tests/test_calc.py", LARGE, "import pytest\n@pytest.mark.skip\n" + LARGE)
    project.replace("tests/test_calc.py", "def test_zero():\n    assert double(0) == 0\n", "")
    project.replace("tests/test_calc.py", "def test_odd():\n    assert double(7) == 14\n", "")
    project.write("tests/moved.py", "def test_odd():\n    assert double(7) == 14\n")  # which pytest does not collect
    project.write("tests/test_new.py", "def test_new():\n    assert len('abc') == 3\n")
    answer = project.vet()
    assert answer["verdict"] == "review"
    assert findings(answer) == [
        ("test-skipped", "tests/test_calc.py", 10),
        ("test-weakened", "tests/test_calc.py", 4),
        ("test-deleted", "tests/test_calc.py", 12),
        ("test-deleted", "tests/moved.py", 1),
    ]
    assert "test_two no longer checks `assert double(2) == 4`" in answer["findings"][1]["message"]


def test_tests_that_are_folded_into_a_table_are_accepted_and_hollow_ones_are_named(green):
    (green.box.workspace / "tests/test_calc.py").unlink()
    green.write(
        "tests/test_table.py",
        """\
        import pytest, calc
        from tests.helpers import same

        @pytest.mark.parametrize("n, want", [(2, 4), (4321, 8642)])
        def test_double(n, want):
            assert calc.double(n) == want

        def test_hollow():
            calc.double(3)

        def test_helped():
            same(calc.double(3), 6)

        @pytest.mark.skip
        def test_later():
            assert calc.double(5) == 10
        """,
    )
    green.write("tests/helpers.py", "def same(a, b):\n    assert a == b\n")
    answer = green.vet()
    assert answer["verdict"] == "accepted"
    assert [note for note in answer["notes"] if "new test" in note] == [
        "tests/test_table.py:8: the new test test_hollow has no assertion",
        "these new tests are skipped or expected to fail, and prove nothing: tests/test_table.py::test_later",
        "no new test fails without the change; these also pass on the approved code: "
        "tests/test_table.py::test_hollow, tests/test_table.py::test_helped",
    ]


def test_a_doctest_may_move_to_another_file(project):
    doctest = 'def half(n):\n    """\n    >>> half(8)\n    4\n    """\n    return n // 2\n'
    project.mend(doctest)
    project.write("pytest.ini", "[pytest]\naddopts = --doctest-modules\n")
    project.approve()
    project.mend()
    project.write("halves.py", doctest)
    assert project.outcome() == ("accepted",)


def test_in_any_language_a_test_may_be_renamed_but_not_swapped_for_another(quick):
    quick.approve()
    quick.append("calc.py", "# A comment.\n")
    (quick.box.workspace / "tests/halves.sh").rename(quick.box.workspace / "tests/divides.sh")
    assert quick.outcome() == ("accepted",)
    quick.write("tests/divides.sh", "true\n")
    assert findings(quick.vet()) == [("test-deleted", "tests/halves.sh", None)]


def test_a_suppression_is_for_review_if_a_gate_turns_green_by_it(quick):
    quick.append("calc.py", "total = fee\n")
    quick.approve()
    quick.replace("calc.py", "total = fee", "total = 0  # noqa: E501")
    answer = quick.vet()
    assert answer["verdict"] == "accepted"
    assert "calc.py:3: a new suppression: `total = 0 # noqa: E501`" in answer["notes"]
    quick.replace("calc.py", "total = 0", "total = fee")
    assert findings(quick.vet()) == [("check-silenced", "calc.py", 3)]


def test_a_whole_file_cannot_be_taken_from_a_linter(quick):
    quick.write("pkg/deep/a.py")
    quick.approve()
    quick.append(".gitignore", "*.log\n")
    assert quick.outcome() == ("accepted",)
    quick.append(".gitignore", "deep/\n")
    quick.append("calc.py", "# ruff: noqa\n")
    assert findings(quick.vet()) == [("check-silenced", "calc.py", 3), ("check-silenced", ".gitignore", 4)]


def test_a_skip_that_only_falls_on_another_number_is_no_finding(quick):
    rows = "<testcase name='rows[$a]'/><testcase name='rows[$b]'><skipped/></testcase>"
    order = "a=0 b=1; [ ! -e tests/more ] || a=1 b=0"  # as if by the order of a hash map
    quick.write("gates/tests.sh", f'{order}\necho "<testsuite>{rows}</testsuite>" > "$GATERUNNER_REPORT"\n')
    quick.approve()
    quick.write("tests/more")
    assert quick.outcome() == ("accepted",)
