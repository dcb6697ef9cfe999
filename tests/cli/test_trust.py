import hashlib
import json
import os
import pty
import py_compile
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "samples"


def code(cli):
    answer = cli("check", "--json").json
    return answer.get("code") or answer["gates"]["a"]["code"]


@pytest.fixture
def pinned(box, cli, define):
    box.write("tests/one.py", "x = 1\n")
    policy = define('judges = ["tests/**", "**/conftest.py"]\nroots = []', a=("true", 'description = "A"'))
    assert cli("trust", "--yes").status == 0
    return policy


def test_without_a_terminal_or_yes_nothing_is_pinned(box, cli, define):
    define('mode = "workspace-write"', a="true")
    done = cli("trust")
    assert (done.status, "--yes" in done.err, "mode = 'workspace-write'" in done.out) == (2, True, True)
    assert box.cli("trust", input="y\n").returncode == 2
    assert code(cli) == "POLICY_UNTRUSTED"
    assert cli("trust", "--yes", "--json").json["grants"] == ["mode = 'workspace-write'"]
    assert code(cli) is None


@pytest.mark.parametrize(("typed", "status"), [(b"y\n", 0), (b"\xff\n", 1), (b"\x04", 1)])
def test_a_terminal_is_asked(box, cli, define, typed, status):
    define('network = "host"', a="true")
    ours, theirs = pty.openpty()
    with open(ours, "wb", 0) as keyboard, open(theirs) as terminal:
        keyboard.write(typed)
        done = box.cli("trust", input=None, stdin=terminal)
    assert (done.returncode, "[y/N]" in done.stderr) == (status, True)
    assert (box.state / "pins").exists() == (status == 0)


def test_what_is_shown_is_inert_and_ends_with_the_grants(box, cli, define):
    box.write("tests/\x1b[2J\npinned\u202e")
    top = 'judges = ["tests"]\nwrite = ["/x\\r\\u001b[1A"]\ninterpreters = { ".sh" = "/opt/sh" }'
    define(top, a=("true", 'argv = ["\\u001b]0;t\\u0007"]'))
    rows = cli("trust").out.split("\n")
    assert all(row.isprintable() for row in rows)
    assert "pinned" not in rows
    granted = rows[rows.index("grants beyond the defaults:") + 1 :]
    assert granted[:2] == ["  write = ['/x\\r\\x1b[1A']", "  interpreters = {'.sh': '/opt/sh'}"]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("tests/one.py", "x = 2\n", "changed"),
        ("tests/one.py", None, "deleted"),
        ("deep/er/conftest.py", "", "added"),
        ("gates/a.sh", "exit 0", "changed"),
    ],
)
def test_a_judge_that_differs_refuses_until_trusted_again(box, cli, pinned, name, content, said):
    (box.workspace / name).unlink() if content is None else box.write(name, content)
    result = cli("check", "--json").json["gates"]["a"]
    assert (result["code"], f"{name} ({said})" in result["message"]) == ("JUDGE_CHANGED", True)
    assert cli("trust", "--yes", "--json").json["changes"] == [f"{name} ({said})"]
    assert code(cli) is None


def test_the_pin_covers_only_what_is_consumed(box, cli, pinned):
    first, second, *rest = pinned.read_text().replace('"A"', '"B"').splitlines()
    pinned.write_bytes("\r\n".join(["# a comment", second, first, *rest]).encode())
    box.write("tests/.pytest_cache/v/x")
    box.write("tests/__pycache__/one.pyc")
    assert code(cli) is None
    pinned.write_text(pinned.read_text() + '\nargv = ["x"]')
    assert code(cli) == "POLICY_UNTRUSTED"
    assert cli("trust", "--json").json["changes"] == ["gaterunner.toml (changed)"]


def test_planted_bytecode_does_not_stand_in_for_a_pinned_judge(box, cli, define, runner):
    define('judges = ["tests/**"]', a="cd tests; python3 -S -c 'import one'")
    judge = box.write("tests/one.py", "pass\n")
    py_compile.compile(judge, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    judge.write_text("raise SystemExit(9)\n")
    assert cli("check", "--runner", runner).status == 0
    assert cli("trust", "--yes").status == 0
    assert cli("check", "--runner", runner, "--json").json["gates"]["a"]["exit_code"] == 9


@pytest.mark.parametrize("content", ["not = [toml", None])
def test_revoke_works_when_the_policy_is_broken_or_gone(cli, pinned, content):
    pinned.unlink() if content is None else pinned.write_text(content)
    assert cli("check").status == 125
    assert [cli("trust", "--revoke", "--json").json["revoked"] for _ in range(2)] == [True, False]
    pinned.write_text('gates.a.script = "gates/a.sh"')
    assert code(cli) is None


@pytest.mark.parametrize("content", ["mode = 3", "limits.timeout_s = 9999"])
def test_a_bad_policy_is_not_pinned(box, cli, content):
    box.write("gaterunner.toml", content)
    done = cli("trust", "--yes", "--json")
    assert (done.status, done.json["code"], (box.state / "pins").exists()) == (125, "BAD_POLICY", False)


def test_a_pin_of_version_1_still_holds(box, cli, define):
    policy = define('mode = "workspace-write"\njudges = ["tests/**"]', a=("true", 'argv = ["-q"]\ntimeout_s = 30'))
    box.write("tests/one.py", "x = 1\n")
    names = [hashlib.sha256(os.fsencode(path)).hexdigest() for path in (box.workspace, policy)]
    pin = box.write(box.state.joinpath("pins", *names), (SAMPLES / "pin-1.json").read_bytes())
    assert code(cli) is None
    box.write("tests/one.py", "x = 2\n")
    assert code(cli) == "JUDGE_CHANGED"
    pin.write_text(json.dumps(json.loads(pin.read_text()) | {"version": 2}))
    assert code(cli) == "POLICY_UNTRUSTED"
    assert "would be replaced" in cli("trust", "--yes").out
    assert code(cli) is None


def test_a_judge_cannot_slip_in_under_a_caches_name(box, cli, define, runner):
    define('judges = ["**/conftest.py"]', a="! cat .hypothesis/conftest.py")
    box.write(".hypothesis/conftest.py")
    assert cli("check", "--runner", runner).status == 1
    cli("trust", "--yes")
    assert cli("check", "--runner", runner).status == 0
    box.write("a.pyc/conftest.py")
    assert code(cli) == "JUDGE_CHANGED"


def test_a_masked_cache_explains_itself(box, cli, define):
    box.write("tests/__pycache__/a.pyc")
    for line, hint in [("", 'scratch = "copy"'), ('scratch = "copy"', None)]:
        define(f'mode = "scratch"\njudges = ["tests/**"]\n{line}', a="rm -rf tests/__pycache__")
        cli("trust", "--yes")
        result = cli("check", "--json", "--runner", "bwrap").json["gates"]["a"]
        assert hint in result["hints"][0] if hint else result["status"] == "passed"
