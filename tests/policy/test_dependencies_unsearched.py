"""A `**` among the judges stays out of dependencies, and a caller cannot make use of that."""

import os

import pytest


def code(cli, *words):
    return cli("run", "--json", "--gate", "a", *words).json["code"]


@pytest.fixture
def trusted(box, cli, define):
    define('judges = ["**/conftest.py"]\nmode = "workspace-write"', a="true")
    box.write(".gitignore", "node_modules\nvenv\ndata\nsmall\nmy-env\n")
    for name in ("web/package.json", "node_modules/p/conftest.py", "small/a", "my-env/pyvenv.cfg", "kept/pyvenv.cfg"):
        box.write(name)
    for number in range(1000):
        box.write(f"data/{number}")
    return cli("trust", "--yes", "--json").json


def test_what_is_installed_later_is_no_judge_and_is_never_listed(box, cli, trusted, monkeypatch):
    assert trusted["unsearched"] == ["data", "my-env", "node_modules", "venv", "web/node_modules"]
    for folder in trusted["unsearched"]:
        box.write(f"{folder}/lib/numpy/conftest.py")
    monkeypatch.setattr("gaterunner.policy.secrets.in_workspace", lambda policy: [])  # a search of its own
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    assert [code(cli, "--mode", mode) for mode in ("read-only", "workspace-write")] == [None, None]
    assert str(box.workspace / "small") in listed
    assert not [path for path in listed if "/lib" in path.partition(str(box.workspace))[2]]


@pytest.mark.parametrize("folder", ["tests/node_modules", "tests/venv", "newly-ignored", "small", "kept"])
def test_a_caller_cannot_hide_a_judge(box, cli, trusted, folder):
    box.write(".gitignore", f"{folder}\n")
    for name in ("pyvenv.cfg", "../package.json", "conftest.py"):
        box.write(f"{folder}/{name}")
    assert code(cli) == "JUDGE_CHANGED"


def test_an_ignored_folder_with_a_tracked_file_is_searched(box, cli, trusted, needs):
    needs("git")
    box.commit()
    box.git("add", "-f", "node_modules/p/conftest.py")
    answer = cli("trust", "--yes", "--json").json
    assert ("node_modules" in answer["unsearched"], answer["changes"]) == (
        False,
        ["node_modules/p/conftest.py (added)"],
    )


def test_a_machine_with_no_pin_gets_the_same_digest(cli, trusted, issue, failures):
    receipt = issue("--mode", "read-only")
    cli("trust", "--revoke")
    assert not failures(receipt, "--strict")
