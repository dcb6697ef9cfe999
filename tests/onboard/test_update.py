"""`init --update`: the diff applies, the result loads, and what the operator wrote is kept."""

import subprocess
import tomllib

import pytest

from gaterunner.onboard import policy_text, starter, update
from gaterunner.onboard.project import Project
from gaterunner.policy import load
from gaterunner.util import tables
from harness import snapshot

PROJECT = {"pyproject.toml": "[tool.ruff]\n[tool.pytest.ini_options]\n", "tests/test_a.py": "def test_a():\n    pass\n"}
OLD = """\
mode = "scratch"  # mine
judges = [
    "gates/**",  # the scripts
    "tests/**", "pyproject.toml",
]

[gates.unit]
script = "gates/unit.sh"
argv = ["-q"]

# About the next one.
[gates."my.own"]
script = "gates/own.sh"
"""


def start(box, policy=OLD, script='#!/bin/sh\nset -eu\nexec python3 -m pytest "$@"\n'):
    for name, text in (PROJECT | {"gaterunner.toml": policy, "gates/unit.sh": script, "gates/own.sh": ""}).items():
        box.write(name, text)


def apply(box, cli):
    """The updated policy, and the notes."""
    before = snapshot(box.workspace)
    done = cli("init", "--update")
    assert (done.status, snapshot(box.workspace)) == (0, before)
    subprocess.run(["git", "apply"], input=done.out.encode(), cwd=box.workspace, check=True, capture_output=True)
    assert cli("init", "--update", "--json").json["diff"] == ""
    return tomllib.loads((box.workspace / "gaterunner.toml").read_text("utf-8-sig")), done.err


def test_an_older_policy_gains_tests_reports_and_a_fixer(box, cli):
    start(box)
    policy, notes = apply(box, cli)
    assert "tests/**" in set(policy["tests"]) - set(policy["judges"]) and "a caller may edit them: tests/**" in notes
    assert list(policy["gates"]) == ["unit", "my.own", "lint", "lint-fix", "format", "files"]
    assert policy["gates"]["my.own"] == {"script": "gates/own.sh"}
    assert '# About the next one.\n[gates."my.own"]' in (box.workspace / "gaterunner.toml").read_text()
    assert cli("run", "--json", "--gate", "unit", "--", "-k", "test_a").json["tests"]["passed"] == 1
    assert [fault["name"] for fault in policy["gates"]["unit"]["faults"]] == ["failing-test"]


def test_a_script_of_the_operators_is_kept_and_gets_no_report_that_it_does_not_write(box, cli):
    start(box, script="exec pytest -p mine\n")
    policy, notes = apply(box, cli)
    assert (box.workspace / "gates/unit.sh").read_text() == "exec pytest -p mine\n"
    assert "report" not in policy["gates"]["unit"] and 'add report = "junit"' in notes


def test_the_operators_choices_and_comments_stand(box, cli):
    start(box, "tests = []\nprivate = []\n" + OLD.replace('argv = ["-q"]', "cache = false"))
    policy, _ = apply(box, cli)
    assert (policy["private"], policy["gates"]["unit"]["cache"], "tests/**" in policy["judges"]) == ([], False, True)
    assert '"gates/**",  # the scripts' in (box.workspace / "gaterunner.toml").read_text()


@pytest.mark.parametrize(
    "policy",
    [
        b"",
        b"\xef\xbb\xbf" + OLD.replace("\n", "\r\n").encode(),
        b'mode = "read-only"',
        b'gates.unit.script = "gates/unit.sh"\n',
        b'gates = { unit = { script = "gates/unit.sh" } }\n',
        b'[gates.unit]\nscript = "gates/unit.sh"\ndescription = """\n[gates.lint]\ntests = 1"""\n',
    ],
    ids=["empty", "Windows", "no last newline", "dotted", "inline", "long string"],
)
def test_any_spelling_of_a_policy(box, cli, policy):
    start(box, policy)
    assert "tests/**" in apply(box, cli)[0]["tests"]
    assert cli("trust", "--yes").status == 0


def test_what_init_wrote_lacks_nothing_until_the_project_gains_a_tool(box, cli):
    box.write("pytest.ini")
    assert "gaterunner init" in cli("init", "--update").err
    cli("init")
    assert cli("init", "--update").out == ""
    box.write("mypy.ini")
    policy, _ = apply(box, cli)
    assert "types" in policy["gates"] and "mypy.ini" in policy["judges"]


def test_large_ignored_folders_that_no_tool_writes_are_borrowed(box, cli, monkeypatch):
    monkeypatch.setitem(tables.load("starters")["borrow"], "entries", 3)
    box.write("pytest.ini")
    box.write(".gitignore", "/*/\n!/src/\n!/kept/\n/kept/*\n!.gitkeep\n/src/corpus\n")
    large = ["data", "kept", "src/corpus", "src/own", "build", "test-results", ".next", "envs/one", "odd[1]"]
    large += ["kept/raw", "forced", "objects"]
    box.write("objects/a.o")
    monkeypatch.setitem(tables.load("starters")["borrow"], "bytes", 100)
    box.write("weights/a", "0" * 100)
    for name in [*(f"{folder}/{file}" for folder in large for file in "abc"), "small/a"]:
        box.write(name)
    box.write("kept/.gitkeep")
    box.write("envs/one/pyvenv.cfg")
    box.commit()
    box.git("add", "--force", "forced/a")
    proposal = starter.propose(Project.scan(str(box.workspace)))
    assert tomllib.loads(policy_text.whole(proposal, "scratch"))["borrow"] == [
        "data",
        "kept/raw",
        "src/corpus",
        "weights",
    ]
    for policy, is_proposed in {'mode = "scratch"': True, 'mode = "scratch"\nborrow = []': False, "": False}.items():
        box.write("gaterunner.toml", policy)
        diff = update.propose(load.open_policy(str(box.workspace)), Project.scan(str(box.workspace))).diff
        assert ('+borrow = ["data", "kept/raw", "src/corpus", "weights"]' in diff) == is_proposed


OPENING = '#!/usr/bin/env bash\ncd "$(dirname "$0")/.." || exit  # a caller chooses the folder that a gate starts in\n'
RELEASED_LINT = OPENING + 'exec ruff check --no-fix "$@"\n'


def test_a_script_from_the_release_is_replaced_unless_it_was_edited(box, cli):
    box.write("ruff.toml")
    cli("init")
    current = (box.workspace / "gates/lint.sh").read_text()
    script = box.write("gates/lint.sh", RELEASED_LINT)
    apply(box, cli)
    assert script.read_text() == current != RELEASED_LINT
    edited = RELEASED_LINT.replace("exec", "export MINE=1\nexec")
    script.write_text(edited)
    done = cli("init", "--update")
    assert (done.out, "move gates/lint.sh aside" in done.err) == ("", True)
    script.unlink()
    apply(box, cli)
    assert script.read_text() == current
