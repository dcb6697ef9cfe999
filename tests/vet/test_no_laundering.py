"""The advice that vet gives never launders a change. test_review.py has more cases, with a quicker test runner."""


def test_neither_a_version_bump_nor_approving_judges_gets_a_rejected_change_accepted(project):
    project.write("pyproject.toml", '[project]\nname = "calc"\nversion = "1"\n')
    project.replace("gaterunner.toml", '"pytest.ini"', '"pytest.ini", "pyproject.toml"')
    project.approve()
    project.write("calc.py", "def double(n):\n    return 2 + n\n")
    project.replace("pyproject.toml", '"1"', '"2"')
    assert project.outcome() == ("rejected", "gate-failed")
    project.append("pytest.ini", 'addopts = -k "not large"\n')
    assert project.cli("trust", "--judges", "--yes").status == 0
    assert project.cli("check").status == 0
    assert project.outcome() == ("review", "test-missing")
