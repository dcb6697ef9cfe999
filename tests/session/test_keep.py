"""Fixers: which of a scratch gate's writes reach the workspace, seen from the host."""

import os

import pytest

from gaterunner.policy.model import Request
from harness import Watcher, passed, snapshot


@pytest.fixture
def fix(box, runner):
    """Runs a shell command as a fixer. `meanwhile` is called when it prints."""

    def run(command, keep="['**']", top="", meanwhile=lambda: None, **request):
        if not (box.workspace / "gates/fix.sh").exists():
            box.write("gates/fix.sh", 'eval "$1"')
        box.policy(f"{top}\n[gates.fix]\nscript = 'gates/fix.sh'\nmode = 'scratch'\nallow_args = ['.*']\nkeep = {keep}")
        with box.session(runner=runner, accept_gaps=[], standby=False, record=False) as session:
            return session.call(Request(gate="fix", argv=[command], **request), observers=[Watcher(meanwhile)])

    return run


def kept(result):
    return {change.path: change.kept for change in result.changes}


def test_matching_writes_are_kept_and_no_others(box, fix):
    for name in ("a.py", "gone.py", "tool.py", "notes.txt"):
        box.write(name, "old")
    (box.workspace / "a.py").chmod(0o640)
    os.link(box.workspace / "a.py", box.outside / "same-inode")
    command = (
        "mkdir -p new/é; for f in a.py notes.txt new/é/b.py; do printf new > $f; done; rm gone.py; chmod 6777 tool.py"
    )
    result = fix(command + "; exit 1", "['**/*.py']")
    assert kept(result) == {"a.py": True, "gone.py": True, "new/é/b.py": True, "notes.txt": False, "tool.py": True}
    files = {name: (mode & 0o7777, text) for name, (mode, _, text) in snapshot(box.workspace).items() if text}
    assert files == {
        "gates/fix.sh": (0o644, b'eval "$1"'),
        "a.py": (0o640, b"new"),
        "new/é/b.py": (0o644, b"new"),
        "notes.txt": (0o644, b"old"),
        "tool.py": (0o755, b"old"),
    }
    assert (box.outside / "same-inode").read_text() == "old"  # so it was replaced whole, and not written in place
    assert (result.status, result.hints) == ("failed", [])


BARRED = {
    "gates/fix.sh": "a judge",
    "setup.cfg": "a judge",
    "deep/new.ini": "a judge",
    "real-checks/new": "a judge",
    ".envrc": "protected",
    ".claude/settings.json": "protected",
    "hooks/pre-commit": "protected",
    "vendor/.git/hooks/post-checkout": "protected",
    "new.lock": "protected",
    ".env": "hidden",
    ".env.new.local": "hidden",
    "secret": "hidden",
}


def test_never_a_judge_or_a_protected_or_hidden_path(box, fix):
    for name in ("setup.cfg", ".env", "secret", "real-checks/old", "hooks/old", "plain"):
        box.write(name, "old")
    box.write("gates/fix.sh", 'eval "$1"')
    (box.workspace / "checks").symlink_to("real-checks")
    (box.workspace / ".husky").symlink_to("hooks")
    before = snapshot(box.workspace)
    top = "judges = ['setup.cfg', '**/*.ini', 'checks']\nprotect = ['*.lock']\nhide = ['secret']"
    result = fix(f"for f in plain {' '.join(BARRED)}; do mkdir -p $(dirname $f); printf '#' >> $f; done", top=top)
    assert kept(result) == dict.fromkeys(BARRED, False) | {"plain": True}
    assert snapshot(box.workspace) | {"plain": 0} == before | {"plain": 0}
    for name, why in BARRED.items():
        assert any(hint.startswith(f"not kept, since it is {why}: ") and name in hint for hint in result.hints), name


def test_never_a_link_or_through_one(box, fix):
    victim = box.write(box.outside / "folder/victim", "real")
    box.write("file", "old")
    (box.workspace / "link").symlink_to(victim)
    (box.workspace / "way").symlink_to(victim.parent)
    result = fix(
        f"rm link way file; echo > link; mkdir way; echo > way/victim; ln -s {victim} file; ln -s / new; mkfifo fifo"
    )
    assert not any(kept(result).values()) and len(result.changes) == 6
    assert (victim.read_text(), (box.workspace / "file").read_text()) == ("real", "old")
    assert sorted(os.listdir(box.workspace)) == ["file", "gates", "link", "way"]


def test_never_over_a_file_that_changed_meanwhile(box, fix):
    names = ["edited", "removed", "made", "doomed", "still"]
    for name in ("edited", "removed", "doomed", "still"):
        box.write(name, "old")

    def meanwhile():
        for name in ("edited", "made", "doomed"):
            box.write(name, "own")
        (box.workspace / "removed").unlink()

    result = fix(f"for f in {' '.join(names)}; do printf fix > $f; done; rm doomed; echo", meanwhile=meanwhile)
    assert kept(result) == dict.fromkeys(names, False) | {"still": True}
    found = {file.name: file.read_text() for file in box.workspace.iterdir() if file.is_file()}
    assert found == {"edited": "own", "made": "own", "doomed": "own", "still": "fix"}
    assert "changed in the workspace while the gate ran" in result.hints[0]


def test_nothing_is_kept_of_a_gate_that_was_killed_or_narrowed(box, fix):
    box.write("a", "old")
    killed = fix("printf half > a; kill -9 $$")
    assert (kept(killed), "did not run to its end" in killed.hints[0]) == ({"a": False}, True)
    assert fix("printf new > a", mode="read-only").status == "failed"
    assert (box.workspace / "a").read_text() == "old"


def test_more_are_kept_than_are_listed(box, fix):
    result = fix("for n in $(seq 210); do : > a$n; : > z$n.py; done", "['*.py']")
    assert len(list(box.workspace.glob("*.py"))) == 210
    assert all(kept(result).values()) and len(result.changes) + result.changes_omitted == 420


def test_a_gate_that_passes_on_edits_that_were_dropped_gets_a_hint(box, fix):
    box.write("app.js", "bad")
    box.commit()
    box.write("build/app.o", "old")
    (hint,) = fix("echo good > app.js; echo > build/app.o; git add app.js", "[]").hints
    assert "app.js" in hint and "app.o" not in hint and ".git" not in hint
    quiet = fix("echo > build/app.o; echo > new; touch app.js", "[]")
    assert (passed(quiet), quiet.hints) == ("", [])
    assert fix("echo good > app.js; exit 1", "[]").hints == fix("echo good > app.js", "['*.js']").hints == []
