"""Fixers: which of a scratch gate's writes reach the workspace, seen from the host."""

import errno
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gaterunner.kernel import writeback
from gaterunner.policy.model import Request
from gaterunner.session import backups
from harness import Watcher, passed, snapshot


@pytest.fixture
def fix(box, runner):
    """Runs a shell command as a fixer. `meanwhile` is called when it prints."""

    def run(command, keep="['**']", top="", meanwhile=lambda: None, **request):
        if not (box.workspace / "gates/fix.sh").exists():
            box.write("gates/fix.sh", 'eval "$1"')
        box.policy(f"{top}\n[gates.fix]\nscript = 'gates/fix.sh'\nmode = 'scratch'\nallow_args = ['.*']\nkeep = {keep}")
        with box.session(runner=runner, accept_gaps=[], standby=False, record=False) as session:
            return session.run(Request(gate="fix", argv=[command], **request), observers=[Watcher(meanwhile)]).result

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
    assert result.status == "failed"
    (hint,) = result.hints
    backup = {name: (mode & 0o777, text) for name, (mode, _, text) in snapshot(Path(hint.split()[-1])).items()}
    assert backup == {"a.py": (0o640, b"old"), "gone.py": (0o644, b"old"), "tool.py": (0o644, b"old")}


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
    assert kept(result) == dict.fromkeys(BARRED, False) | {"plain": False}
    assert snapshot(box.workspace) == before
    for name, why in BARRED.items():
        if "/.git/" in name:  # git writes there in passing, which stops no other write
            assert kept(fix(f"mkdir -p $(dirname {name}); echo | tee plain {name}")) == {"plain": True, name: False}
            continue
        assert any(hint.startswith(f"not kept, since it is {why}: ") and name in hint for hint in result.hints), name


def test_a_formatters_edit_to_a_judge_is_dropped_alone_unless_a_file_moved_there(box, fix):
    for name in ("setup.cfg", "plain", "moved"):
        box.write(name, name)
    result = fix("echo >> setup.cfg; echo >> plain", top="judges = ['setup.cfg']")
    assert (result.status, kept(result)) == ("passed", {"plain": True, "setup.cfg": False})
    assert "not kept, since it is a judge: 'setup.cfg'" in result.hints
    assert fix("mv moved setup.cfg", top="judges = ['setup.cfg']").code == "NOT_KEPT"
    assert [(box.workspace / name).read_text() for name in ("setup.cfg", "moved")] == ["setup.cfg", "moved"]


def test_a_tracked_file_is_no_by_product_whatever_its_folder_is_called(box, fix):
    for name in ("src/a.py", "src/build/b.py"):
        box.write(name, "old")
    for words in (["init", "-q"], ["add", "src"]):
        subprocess.run(["git", *words], cwd=box.workspace, check=True)
    result = fix("echo new | tee src/a.py src/build/b.py", top="protect = ['src/build/b.py']")
    assert (result.code, kept(result)) == ("NOT_KEPT", {"src/a.py": False, "src/build/b.py": False})
    assert (box.workspace / "src/a.py").read_text() == "old"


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
    assert kept(result) == dict.fromkeys(names, False)
    found = {file.name: file.read_text() for file in box.workspace.iterdir() if file.is_file()}
    assert found == {"edited": "own", "made": "own", "doomed": "own", "still": "old"}
    assert "changed in the workspace while the gate ran" in result.hints[0]


def test_nothing_is_kept_of_a_gate_that_was_killed_or_narrowed(box, fix):
    box.write("a", "old")
    killed = fix("printf half > a; kill -9 $$")
    assert (kept(killed), "did not run to its end" in killed.hints[0]) == ({"a": False}, True)
    assert fix("printf new > a", mode="read-only").status == "failed"
    assert (box.workspace / "a").read_text() == "old"


KILLED = "sh -c ': > a; kill -9 $$'"
DAMAGED = {
    f"{KILLED} 2>/dev/null; exit $?": "a signal killed its tool",
    f"{KILLED}; true": "Killed",
    f"echo x | xargs {KILLED}; true": "terminated by signal 9",
    "printf half > a; echo rest > /dev/full; true": "No space left on device",
    ": > a; exit 1": "it had emptied 'a'",
    "mv a a.new": "may be a rename",
    "tr a-z A-Z < a > a.new; echo >> a.new; rm a": "may be a rename",
    "cat a >> other; rm a": "may be a rename",
    "mkdir .git; mv a .git/a": "may be a rename",
}


def test_nothing_is_kept_if_a_file_may_be_cut_short_or_half_renamed(box, fix):
    box.write("a", "a day of work")
    box.write("b", "old")
    box.write("other", "old")
    for command, why in DAMAGED.items():
        result = fix(f"echo new > b; {command}", "['a', 'b', '.git/*']")
        assert why in result.hints[0], command
        assert (result.status, result.code) == ("failed", None if result.exit_code else "NOT_KEPT")
        assert [(box.workspace / name).read_text() for name in "ab"] == ["a day of work", "old"]
    whole = fix(": > b; mv a c; mkdir -p empty __pycache__; echo > __pycache__/x.pyc", "['?', 'empty']")
    assert kept(whole) == {"a": True, "b": True, "c": True, "__pycache__/x.pyc": False, "empty": False}


EDITS = "printf new > a; mkdir -p d/e; mv b d/e/b; printf new > c; rm z"


def contents(box):
    return {name: (mode, text) for name, (mode, _, text) in snapshot(box.workspace).items()}


@pytest.fixture
def before(box):
    for name in "abcz":
        box.write(name, name).chmod(0o600)
    box.write("gates/fix.sh", 'eval "$1"')
    return contents(box)


@pytest.mark.parametrize("runner", ["bwrap"])
def test_a_write_that_fails_at_any_step_leaves_the_workspace_as_it_was(box, fix, before, monkeypatch):
    for module, name, steps in ((writeback, "_copy", 7), (writeback, "_replace", 5)):
        for failing in range(steps):
            real, calls = getattr(module, name), iter(range(99))

            def full(*args, real=real, calls=calls, failing=failing):
                if next(calls) == failing:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real(*args)

            with monkeypatch.context() as patch:
                patch.setattr(module, name, full)
                result = fix(EDITS)
            assert "No space left" in result.hints[0] and not any(kept(result).values())
            assert contents(box) == before
    assert all(kept(fix(EDITS)).values())
    passed(fix("mv d/e/b d/b; rmdir d/e"))
    assert os.listdir(box.workspace / "d") == ["b"]


CRASH = """
import os, sys
from gaterunner import cli
from gaterunner.kernel import writeback
replace = writeback._replace
writeback._replace = lambda root, path, draft: os._exit(9) if path == sys.argv[-1] else replace(root, path, draft)
cli.dispatch(sys.argv[1:])
"""


@pytest.mark.parametrize("dies_at", ["a", "z"])
def test_the_next_call_undoes_what_a_crash_left_but_not_a_later_edit(box, before, dies_at):
    file = box.policy("[gates.fix]\nscript = 'gates/fix.sh'\nmode = 'scratch'\nallow_args = ['.*']\nkeep = ['**']")
    words = ["run", "--policy", file, "--gate", "fix", EDITS, dies_at]
    assert subprocess.run([sys.executable, "-c", CRASH, *words], cwd=box.workspace).returncode == 9
    assert contents(box) != before
    (box.workspace / "c").write_text("own")
    with box.runner() as gates:
        first, second = (gates.run(gate="fix", argv=["true"]).hints for _ in range(2))
    assert "have been undone" in first[0] and second == []
    assert contents(box) == before | {"c": (before["c"][0], b"own")}


@pytest.mark.parametrize("runner", ["bwrap"])
def test_a_backup_outlasts_prune_for_a_week(box, fix, cli, monkeypatch):
    box.write("a", "old")
    backup = Path(fix("rm a").hints[0].split()[-1])
    now = time.time()
    for days, is_kept in ((6.9, True), (7.1, False)):
        monkeypatch.setattr(backups, "time", SimpleNamespace(time=lambda days=days: now + days * 86400))
        assert (cli("prune").status, backup.exists()) == (0, is_kept)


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
    assert fix("echo good > app.js; exit 1", "[]").hints == []
    assert "dropped" not in str(fix("echo good > app.js", "['*.js']").hints)
