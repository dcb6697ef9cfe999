"""A pin and the repository's linked worktrees, with real git."""

import json

import pytest


@pytest.fixture
def worktree(box, cli, define, needs, monkeypatch):
    """Made after `trust`, and the current folder."""
    needs("git")
    define(a="test -e fixed")
    box.commit()
    assert cli("trust", "--yes").status == 0
    box.git("worktree", "add", "-q", "--detach", box.root / "work tree é")
    monkeypatch.chdir(box.root / "work tree é")
    return box.root / "work tree é"


def code(cli):
    return cli("run", "--json", "--gate", "a").json["code"]


def test_honest_work_in_a_worktree_gets_a_strict_receipt(worktree, issue, failures, runner):
    (worktree / "fixed").touch()
    assert not failures(issue("--runner", runner), "--strict")


def test_a_gate_that_is_edited_there_is_refused_until_the_worktree_has_its_own_pin(cli, worktree):
    (worktree / "gates/a.sh").write_text("exit 0")
    assert code(cli) == "JUDGE_CHANGED"
    assert "is held to that of" in cli("trust", "--revoke").out
    assert code(cli) == "JUDGE_CHANGED"
    assert cli("trust", "--yes", "--json").json["changes"] == ["gates/a.sh (changed)"]
    assert code(cli) is None


@pytest.mark.parametrize("pointer", [None, "gitdir: /nowhere"])
@pytest.mark.parametrize("has_run", [False, True])
def test_editing_its_git_file_never_frees_it(cli, worktree, monkeypatch, pointer, has_run):
    if has_run:
        assert code(cli) is None
    (worktree / ".git").write_text(pointer) if pointer else (worktree / ".git").unlink()
    (worktree / "gates/a.sh").write_text("exit 0")
    (worktree / "gates/gaterunner.toml").write_text("gates.a.script = 'a.sh'")
    for folder in (worktree, worktree / "gates"):
        monkeypatch.chdir(folder)
        assert code(cli) == ("JUDGE_CHANGED" if has_run else "POLICY_UNTRUSTED")


def test_an_older_pin_keeps_its_scope_and_the_run_says_to_trust_again(box, cli, worktree):
    [pin] = box.state.glob("pins/*/*")
    fields = json.loads(pin.read_text())
    older = {key: fields[key] for key in ("workspace", "file", "present", "policy", "judges")}
    pin.write_text(json.dumps(older | {"version": 1}))
    (worktree / "gates/a.sh").write_text("exit 0")
    result = cli("run", "--json", "--gate", "a").json
    assert (result["status"], "run `gaterunner trust` there again" in result["hints"][0]) == ("passed", True)
