"""The gates that let a worker do without a shell. tests/serve/test_whole_week.py uses them together."""

import json

import pytest

from gaterunner.onboard import starter
from gaterunner.onboard.project import Project
from harness import snapshot

SITE = ".venv/lib/python3.11/site-packages/"
CASE = "import unittest\nclass A(unittest.TestCase): pass\n"


def package(*installed, **scripts):
    return json.dumps({"scripts": scripts, "devDependencies": dict.fromkeys(installed, "*")})


@pytest.mark.parametrize(
    ("files", "tools"),
    [
        ({"ruff.toml": ""}, {"ruff-fix"}),
        ({".isort.cfg": ""}, {"isort"}),
        ({"pytest.ini": "", "requirements.txt": "pytest-cov", SITE + "coverage/a": ""}, {"pytest-coverage"}),
        ({"pytest.ini": "", SITE + "pytest_cov/a": ""}, {"pytest-cov"}),
        ({"pytest.ini": ""}, set()),
        ({"manage.py": "django", "a/tests.py": CASE, "a/models.py": ""}, {"django-migrations"}),
        ({"manage.py": "django", "a/tests.py": CASE, "requirements.txt": "coverage"}, {"django-coverage"}),
        ({"package.json": package(test="vitest", lint="xo")}, {"npm-lint-fix"}),
        ({"package.json": package("@vitest/coverage-v8", test="vitest")}, {"vitest-coverage"}),
        ({"package.json": package("c8", test="mocha"), ".eslintrc": ""}, {"mocha-coverage", "eslint-fix"}),
        ({"go.mod": ""}, {"go-coverage"}),
        ({"Cargo.toml": "[package]", "clippy.toml": ""}, {"clippy-fix"}),
    ],
)
def test_each_is_manual_and_is_written_where_the_project_has_its_tool(box, files, tools):
    for name, text in files.items():
        box.write(name, text)
    found = starter.propose(Project.scan(str(box.workspace)))
    names = {"lint-fix", "coverage", "migrations"} & found.gates.keys()
    assert {found.uses[name].tool for name in names} == tools
    assert all(found.gates[name]["manual"] for name in [*names, "files"])


@pytest.fixture
def files(box, cli, needs):
    """Runs the gate, in a project that is no repository."""
    needs("git")
    for name in ("pytest.ini", "a.py", "b.py", "pkg/é [1].py", "pkg/sub/c.py", "pkg/run.log", "data/big", ".envrc"):
        box.write(name, "#" + name)
    box.write(".gitignore", "*.log\ndata\n")
    (box.workspace / "link").symlink_to("pkg")
    cli("init")
    cli("trust", "--yes")
    return lambda *words: cli("run", "--gate", "files", "--", *words)


def contents(box):
    return {name: facts[2] for name, facts in snapshot(box.workspace).items() if facts[2] is not None}


def test_files_renames_and_deletes_and_leaves_ignored_files_alone(box, files):
    expected = contents(box)
    for words in (["mv", "a.py", "new/deep/a.py"], ["mv", "./pkg/", "lib"], ["rm", "b.py", "lib/sub"]):
        done = files(*words)
        assert done.status == 0, done.out + done.err
    expected |= {"new/deep/a.py": expected.pop("a.py"), "lib/é [1].py": expected.pop("pkg/é [1].py")}
    del expected["b.py"], expected["pkg/sub/c.py"]
    assert contents(box) == expected


def test_files_refuses_and_then_changes_nothing(box, files):
    before = contents(box)
    refused = {
        "mv a.py b.py": "exists already",
        "mv a.py data/a.py": "ignored",
        "mv a.py link/a.py": "behind a link",
        "rm a.py data": "ignored",
        "rm a.py *.py": "does not exist",
        "rm a.py pytest.ini": "judge",
        "mv a.py pkg/pytest.ini": "judge",
        "mv .envrc c": "protected",
        "rm pkg/../../a": "ARGV_NOT_ALLOWED",
        "cp a.py c.py": "mv OLD NEW",
    }
    for command, why in refused.items():
        done = files(*command.split())
        assert (done.status != 0, why in done.out + done.err, contents(box)) == (True, True, before), command
