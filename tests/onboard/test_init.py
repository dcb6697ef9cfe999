import subprocess
import sys
import tomllib

import pytest

from gaterunner.onboard import starter
from gaterunner.onboard.project import Project
from harness import snapshot

TEST = "def test_it():\n    import calc\n"


def make(box, files):
    for name, content in files.items():
        box.write(name, content)


@pytest.mark.parametrize(
    ("files", "gates"),
    [
        ({}, []),
        ({"tests/unit/test_a.py": ""}, ["tests"]),
        (
            {"pyproject.toml": "[tool.ruff]\n[tool.mypy]\n[tool.pytest.ini_options]"},
            ["lint", "types", "tests", "lint-fix", "format"],
        ),
        ({"pyproject.toml": b"\xff\n[tool.mypy", "setup.cfg": "junk"}, ["types"]),
        ({"pyproject.toml": "tool.mypy = 3\ntool.pytest.testpaths = 4"}, ["types", "tests"]),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}'}, []),
        ({"package.json": '{"scripts": {"a": "${b}", "lint": "x"}, "other": {"test": "x"}}'}, ["lint"]),
        ({"Makefile": "test := 1\ncheck: all\n"}, ["check"]),
        ({"pytest.ini": "", "Cargo.toml": "", "Makefile": "test:\n"}, ["tests", "cargo-tests", "format"]),
    ],
)
def test_what_is_found_and_that_it_loads_without_trust(box, cli, files, gates):
    make(box, files)
    gates = [*gates, "files"] if gates else []
    assert cli("init", "--json").json["gates"] == gates
    with box.session(accept_gaps=()) as session:
        assert (list(session.policy.gates), session.policy.mode, session.policy.roots) == (gates, "scratch", ())


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"mypy.ini": ""}, "gaterunner_fault.py"),
        ({"mypy.ini": "", "src/a.py": ""}, "src/gaterunner_fault.py"),
        ({"pyproject.toml": 'tool.mypy.packages = ["a"]', "src/a/b.py": ""}, "src/a/gaterunner_fault.py"),
        ({"mypy.ini": "[mypy]\nfiles = a.py, ../outside", "a.py": ""}, None),
        ({"pytest.ini": "[pytest]\ntestpaths = spec", "spec/a.py": ""}, "spec/test_gaterunner_fault.py"),
    ],
)
def test_a_fault_goes_where_the_tool_looks(box, files, path):
    make(box, files)
    gate, _files = starter.propose(Project.scan(str(box.workspace))).gates.values()
    assert [name for fault in gate.get("faults", ()) for name in fault["write"]] == [path] * bool(path)


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"Makefile": b"test:\n\ttouch built\n"}, "unproven"),
        ({"Makefile": b"test:\n\tsh t/b.sh\n", "t/a.sh": "", "t/b.sh": ""}, "proven"),
        ({"tox.ini": "[testenv]\ncommands = sh runtests.sh", "runtests.sh": ""}, "proven"),
        ({"package.json": '{"scripts": {"test": "node t.js"}}', "t.js": ""}, "proven"),
    ],
)
def test_an_unknown_runner_gets_a_fault_only_in_a_file_that_it_runs(box, cli, needs, files, verdict):
    needs("make")
    needs("npm")
    make(box, files)
    cli("init")
    assert cli("falsify", "--json").json["gates"]["tests"]["verdict"] == verdict


def test_ordinary_runs_do_not_trip_the_pin_and_a_planted_pytest_is_not_run(box, cli):
    make(box, {"tests/test_calc.py": TEST, "conftest.py": "", "calc.py": ""})
    assert (cli("init").status, cli("trust", "--yes").status) == (0, 0)
    ordinary = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-m", "pytest"], env=ordinary, check=True, capture_output=True)
    assert (box.workspace / "tests/__pycache__").is_dir()
    make(box, {"calc.py": "raise ValueError", "pytest.py": "raise SystemExit(0)"})
    result = cli("check", "--json").json["gates"]["tests"]
    assert (result["status"], "1 failed" in result["stdout"]["text"]) == ("failed", True)


def test_nothing_is_overwritten_and_a_second_run_changes_nothing(box, cli):
    make(box, {"pytest.ini": "", "ruff.toml": "", "gates/tests.sh": "mine"})
    (box.workspace / "gates/lint.sh").symlink_to(box.outside / "absent")
    answer = cli("init", "--json").json
    assert (answer["written"], answer["kept"]) == (
        ["gates/lint-fix.sh", "gates/format.sh", "gates/files.sh", "gaterunner.toml"],
        ["gates/lint.sh", "gates/tests.sh"],
    )
    assert ((box.workspace / "gates/tests.sh").read_text(), snapshot(box.outside)) == ("mine", {})
    box.write("Cargo.toml")
    before = snapshot(box.workspace)
    assert (cli("init").status, snapshot(box.workspace)) == (0, before)


@pytest.mark.parametrize("obstacle", ["link", "file"])
def test_an_obstacle_is_an_error_and_leaves_no_policy(box, cli, obstacle):
    box.write("pytest.ini")
    (box.workspace / "gates").symlink_to(box.outside) if obstacle == "link" else box.write("gates")
    done = cli("init")
    assert (done.status, "gates" in done.err) == (125, True)
    assert not (box.workspace / "gaterunner.toml").exists()
    assert snapshot(box.outside) == {}


def test_mode_and_policy_are_honoured(box, cli):
    box.write("pytest.ini")
    assert "gaterunner trust" in cli("init", "--mode", "workspace-write", "--policy", "conf/p.toml").out
    assert tomllib.loads((box.workspace / "conf/p.toml").read_text())["mode"] == "workspace-write"
    assert not (box.workspace / "gaterunner.toml").exists()


def test_a_starter_gate_checks_the_whole_workspace_from_any_folder(box, cli):
    make(box, {"ruff.toml": "", "a.py": "import os\n"})
    assert f"`gaterunner trust --policy {box.outside}/p.toml`" in cli("init", "--policy", box.outside / "p.toml").out
    assert "a.py" in cli("run", "--policy", box.outside / "p.toml", "--cwd", "gates", "--gate", "lint").out


def test_an_environment_made_from_a_python_that_is_not_on_path_is_the_one_that_gates_use(box, cli):
    prefix = box.outside / "python"
    (prefix / "lib/python3.12").mkdir(parents=True)
    (prefix / "lib/python3.12/os.py").touch()
    (prefix / "bin").mkdir()
    (prefix / "bin/python3.12").write_text("#!/bin/sh\necho 'the right Python'\n")
    (prefix / "bin/python3.12").chmod(0o755)
    make(box, {"pytest.ini": "", ".venv/pyvenv.cfg": "", ".venv/bin/pytest": ""})
    (box.workspace / ".venv/bin/python3").symlink_to(prefix / "bin/python3.12")

    assert "no gate runs until `gaterunner trust`" in cli("init").out
    assert str(prefix) in cli("trust", "--yes").out
    assert "the right Python" in cli("run", "--gate", "tests").out

    policy = box.workspace / "gaterunner.toml"
    policy.write_text(policy.read_text().replace(f'read = ["{prefix}"]', ""))
    cli("trust", "--yes")
    unseen = cli("run", "--gate", "tests")
    assert "the right Python" not in unseen.out
    assert unseen.err.count(f'add read = ["{prefix}"]') == 1
    assert f'+read = ["{prefix}"]' in cli("init", "--update").out


def test_a_link_to_what_is_no_python_is_never_proposed_for_reading(box):
    (box.outside / "bin").mkdir()
    (box.outside / "bin/python3").touch()
    make(box, {"pytest.ini": "", ".venv/bin/pytest": ""})
    (box.workspace / ".venv/bin/python3").symlink_to(box.outside / "bin/python3")
    assert starter.propose(Project.scan(str(box.workspace))).read == []
