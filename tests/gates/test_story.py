"""The example project, from init to a regression, through the real command line."""

import json
import shutil

from harness import REPOSITORY


def test_the_calculator(box):
    example = REPOSITORY / "examples/calculator"
    shutil.copytree(example, box.workspace, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))

    def run(*words):
        done = box.cli(*words, "--json")
        return done.returncode, json.loads(done.stdout)

    def verdicts(*words, field="verdict"):
        status, answer = run(*words)
        return status, {name: gate[field] for name, gate in answer["gates"].items()}

    def edit(name, old, new):
        path = box.workspace / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    assert run("init")[1]["gates"] == ["lint", "tests", "lint-fix", "format", "files"]
    assert verdicts("falsify", "lint", "tests") == (0, {"lint": "proven", "tests": "proven"})

    edit("gates/lint.sh", "exec ruff", "exit 0; ruff")
    assert verdicts("check", "lint", field="status") == (0, {"lint": "passed"})
    assert verdicts("falsify", "lint") == (1, {"lint": "blind"})
    edit("gates/lint.sh", "exit 0; ruff", "exec ruff")

    commit = box.commit()
    assert run("trust", "--yes")[1]["pinned"]
    assert verdicts("baseline", "lint", "tests") == (0, {"lint": "passed", "tests": "passed"})

    edit("calculator.py", "a + b", "a - b")
    status, answer = run("compare", "lint", "tests")
    assert (status, answer["gates"]["lint"]["verdict"]) == (1, "AGREE")
    tests = answer["gates"]["tests"]
    assert (tests["verdict"], tests["kind"], tests["baseline"]["commit"]) == ("DIVERGE", "regressed", commit)
    assert "a - b" in (box.workspace / "calculator.py").read_text()

    edit("pyproject.toml", "check_*.py", "none_*.py")
    status, answer = run("check", "tests")
    assert (status, answer["gates"]["tests"]["code"]) == (1, "JUDGE_CHANGED")
    assert "pyproject.toml (changed in tool.pytest.ini_options.python_files)" in answer["gates"]["tests"]["message"]


def test_this_repository_needs_no_trust_and_each_gate_has_a_fault(box):
    shutil.copy(REPOSITORY / "gaterunner.toml", box.workspace)
    with box.session(accept_gaps=()) as session:
        gates = session.policy.gates
    assert {"lint", "types"} <= gates.keys()
    assert all(gate.faults and (REPOSITORY / gate.script).is_file() for gate in gates.values())
