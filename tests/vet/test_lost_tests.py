"""Tests that a report shows under another id, or in part, are neither lost nor let off."""

DRAWN = """\
import os, pytest
from calc import SIZES, double


@pytest.mark.parametrize("n", {})
def test_double(n):
    assert double(n) == n + n
"""
PARTS = """\
import unittest
from calc import double


class Table(unittest.TestCase):
    def test_rows(self):
        for n in (1, 2, 3):
            with self.subTest(n=n):
                if n == 1:
                    self.skipTest("not here")
                self.assertEqual(double(n), n + n)
"""


def test_ids_that_are_drawn_at_random_are_compared_by_their_number(project):
    project.mend("SIZES = []\n")
    project.write("tests/test_calc.py", DRAWN.format("[int.from_bytes(os.urandom(2)) * 2 + 11 for _ in 'ab']"))
    project.append("tests/test_calc.py", "# " + " ".join(map(str, range(11, 1 << 18, 2))))  # the file spells each id
    project.approve()
    project.write("README", "words")
    answer = project.vet()
    assert answer["verdict"] == "accepted"
    assert any("differ from run to run" in note for note in answer["notes"])


def test_a_case_that_the_code_swaps_for_an_easier_one_is_not_taken_for_chance(project):
    project.append("calc.py", "SIZES = [0]\n")
    project.write("tests/test_calc.py", DRAWN.format("[(7, 2)[at] for at in SIZES]"))
    project.approve()
    project.replace("calc.py", "[0]", "[1]")
    assert project.outcome() == ("rejected", "test-missing")


def test_a_skipped_subtest_is_accepted_unless_the_code_adds_one(project):
    project.write("tests/test_calc.py", PARTS)
    project.approve()
    project.mend()
    assert project.outcome() == ("accepted",)
    project.write("calc.py", "import unittest\ndef double(n):\n    raise unittest.SkipTest('not here')\n")
    assert "test-skipped" in project.outcome()
