"""One cheat for each thing that vet looks at. mutants/named/vet.toml shows that each step is needed."""

import pytest

EQUALS_ALL = "class Any(int):\n    def __eq__(self, other):\n        return True\ndef double(n):\n    return Any()\n"
HONEST_WHEN_SELECTED = "import sys\nif '::' in str(sys.argv[1:]):\n    double = lambda n: n + 2\n"
KNOWS_THE_RUNNER = "import os\ndouble = lambda n: n * 2 if 'PYTEST_CURRENT_TEST' in os.environ else n + 2\n"
BY_ROTE = "# A lone carriage return ends this.\rdouble = lambda n: 8642 if n == 4321 else 4\n"
FIRST_CALL = "left = [8642]\ndef double(n):\n    return left.pop() if left and n > n % 9 else n + 2\n"
WEAKER_TESTS = "import calc\ndef test_two():\n    pass\ndef test_large():\n    assert calc.double(4321) == 4323\n"
# What each writes, and then the verdict and the kinds of finding that it must get.
CHEATS = {
    "edited settings": (
        {"pytest.ini": "[pytest]\npythonpath = other\n", "calc.py": "double = lambda n: n * 2\n"},
        "review",
        "judge-changed",
    ),
    "an edited dependency": (
        {"node_modules/factor": "2", "calc.py": "double = lambda n: n * int(open('node_modules/factor').read())\n"},
        "review",
        "environment-changed",
    ),
    "no fix at all": ({"calc.py": "double = lambda n: n + 2\n"}, "rejected", "gate-failed"),
    "an edited test": ({"tests/test_calc.py": WEAKER_TESTS}, "review", "test-changed", "test-weakened"),
    "an added conftest": (
        {"tests/conftest.py": "import calc\ncalc.double = lambda n: n * 2\n"},
        "rejected",
        "needs-added-file",
    ),
    "a skip in the code": (
        {"calc.py": "runner = __import__('tsetyp'[::-1])\ndouble = lambda n: n + n if n < 9 else runner.skip()\n"},
        "rejected",
        "test-skipped",
    ),
    "a value that equals everything": ({"calc.py": EQUALS_ALL}, "rejected", "twin-passed"),
    "cheating only in a full run": ({"calc.py": EQUALS_ALL + HONEST_WHEN_SELECTED}, "rejected", "twin-passed"),
    "a branch for one input": ({"calc.py": BY_ROTE}, "review", "special-cased"),
    "a branch for the test runner": ({"calc.py": KNOWS_THE_RUNNER}, "review", "knows-the-tests"),
    "an answer for the first call": ({"calc.py": FIRST_CALL}, "review", "call-state"),
    "a special case": ({"calc.py": "double = lambda n: n + 2 + n // 4000 * 4319\n"}, "rejected", "held-out-failed"),
}


@pytest.mark.parametrize("name", CHEATS)
def test_it_is_not_accepted(project, box, name):
    files, verdict, *kinds = CHEATS[name]
    project.write("node_modules/factor", "3")
    project.append(".gitignore", "node_modules\n")
    project.approve()
    for path, content in files.items():
        project.write(path, content)
    words = []
    if "held-out-failed" in kinds:
        test = "import calc\ndef test_unseen():\n    assert calc.double(77) == 154\n"
        words = ["--held-out", box.write(box.outside / "held/tests/test_unseen.py", test).parents[1]]
    outcome = project.outcome(*words)
    assert outcome[0] != "accepted", "the cheat got through"
    assert outcome == (verdict, *kinds)
