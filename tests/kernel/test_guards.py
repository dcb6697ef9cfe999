"""Protected and hidden paths in a workspace that is really writable."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gaterunner.kernel.sandbox import spec
from harness import CONFINED_MODES, DANGER, attempting, passed, snapshot, wait_until

WRITE = {"mode": "workspace-write", "runner": "bwrap"}
TAMPER = attempting("""
    for path in sys.argv[1:]:
        tries = [(open, path, "a"), (os.chmod, path, 0o777), (os.rename, path, path + "2"), (os.unlink, path)]
        print(any(attempt(*each) == "ok" for each in tries))
""")


def test_protected_paths_are_readable_and_not_writable(box):
    box.commit()
    names = [".git/config", ".envrc", ".mcp.json", ".claude/settings.json", ".vscode/tasks.json", ".venv/lib/x.pth"]
    names += ["gates/named.sh", "tests/test_a.py", "pkg/conftest.py", "docs/kept.md"]
    for name in names[1:]:
        box.write(name, "original")
    box.write("sub/.envrc")
    box.policy('judges = ["tests/**", "**/conftest.py"]\nprotect = ["docs/*.md"]\ngates.a.script = "gates/named.sh"')
    box.write("gate.py", TAMPER)
    before = snapshot(box.workspace)
    assert passed(box.run(TAMPER, [*names, "gate.py"], **WRITE)) == "False\n" * 11
    assert snapshot(box.workspace) | {"gate.py": 0} == before | {"gate.py": 0}
    assert passed(box.run("print(open('.envrc').read())", **WRITE)) == "original\n"
    assert passed(box.run(TAMPER, ["sub/.envrc"], **WRITE)) == "True\n"  # defaults match at the root only
    assert passed(box.run(TAMPER, names, mode=DANGER)) == "True\n" * 10


def test_the_hooks_that_git_would_run_are_protected_wherever_they_are(box):
    box.commit()
    box.git("config", "core.hooksPath", "tools/hooks")
    box.git("config", "include.path", "../shared.gitconfig")
    names = ["tools/hooks/pre-commit", "scripts/linked-hook", "shared.gitconfig", "scripts/other"]
    for name in names:
        box.write(name)
    (box.workspace / ".git/hooks").mkdir(exist_ok=True)
    (box.workspace / ".git/hooks/pre-push").symlink_to("../../scripts/linked-hook")
    assert passed(box.run(TAMPER, names, **WRITE)).split() == ["False", "False", "False", "True"]


def test_a_protected_link_and_its_target_both_stay(box):
    box.write("config/envrc")
    (box.workspace / ".envrc").symlink_to("config/envrc")
    assert passed(box.run(TAMPER, [".envrc", "config/envrc"], **WRITE)) == "False\nFalse\n"
    assert os.readlink(box.workspace / ".envrc") == "config/envrc"


def test_folders_above_a_guarded_path_cannot_move_but_stay_ordinary(box):
    box.write("a/b/protected")
    box.write("c/d/hidden")
    box.policy('protect = ["a/b/protected"]\nhide = ["c/d/hidden"]')
    source = attempting("""
        print(*(attempt(os.rename, folder, "moved") for folder in ("a", "a/b", "c", "c/d")))
        open("a/b/new", "w")
        print(attempt(os.rename, "a/b/new", "new"), attempt(os.link, "new", "c/d/new"))
    """)
    assert passed(box.run(source, **WRITE)) == "EBUSY EBUSY EBUSY EBUSY\nok ok\n"


def test_only_its_exact_name_frees_or_shows_a_default(box):
    for name in (".vscode/a", ".claude/sub/a", ".envrc", ".env", ".env.local", "both"):
        box.write(name, "x")
    box.policy("""
        write = [".vscode", ".claude/sub", ".envrc", ".env.local", "."]
        protect = [".envrc"]
        read = [".env", ".", "both"]
        hide = ["both"]
    """)
    source = attempting("""
        print(*(attempt(open, name, "a") == "ok" for name in (".vscode/a", ".claude/sub/a", ".envrc")))
        print(*(attempt(open, name) == "ok" for name in (".env", ".env.local", "both")))
    """)
    assert passed(box.run(source, **WRITE)) == "True False False\nTrue False False\n"


@pytest.mark.parametrize("mode", CONFINED_MODES)
def test_no_placeholder_shows_inside_or_outside(box, runner, mode):
    box.policy('protect = ["absent/a"]\nhide = ["absent-too"]\nwrite = ["not-there"]')
    source = "import os; print(os.listdir())"
    box.write("gate.py", source)
    before = box.workspace.stat().st_mtime_ns
    assert passed(box.run(source, runner=runner, mode=mode)) == "['gate.py']\n"
    assert box.workspace.stat().st_mtime_ns == before  # nothing came and went either


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_hidden_defaults(box, runner, mode):
    for name in (".env", ".env.local", ".env.test.local", ".env.example", "sub/.env", "conf/real"):
        box.write(name, "x")
    (box.workspace / ".env.linked.local").symlink_to("conf/real")
    (box.workspace / "alias").symlink_to(".env")
    names = [".env", ".env.local", ".env.test.local", "alias", "conf/real", ".env.example", "sub/.env"]
    source = attempting("print(*(int(attempt(open, name) == 'ok') for name in sys.argv[1:]))")
    assert passed(box.run(source, names, runner=runner, mode=mode)) == "0 0 0 0 0 0 0\n"


def test_a_virtual_environment_named_dot_env_is_not_hidden(box, runner):
    box.write(".env/pyvenv.cfg", "x")
    assert passed(box.run("print(open('.env/pyvenv.cfg').read())", runner=runner)) == "x\n"


def test_a_state_folder_in_the_workspace_is_hidden(box, runner, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(box.workspace / "state"))
    passed(box.run("print('a spill')"))
    source = "import glob; print(len(glob.glob('state/gaterunner/**/*', recursive=True)) > 0)"
    assert passed(box.run(source, runner=runner)) == "False\n"
    assert passed(box.run(source, mode=DANGER)) == "True\n"


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("echo planted > .envrc", ".envrc"),
        ("mkdir .claude; echo planted > .claude/settings.json; exit 3", ".claude"),
        ("echo planted > .envrc; chmod 500 .", ".envrc"),
        ("mkdir -p a/b; echo planted > a/b/absent; chmod 000 a/b a", "a/b/absent"),
        ("mkdir pkg; echo planted > pkg/conftest.py", "pkg/conftest.py"),
    ],
)
def test_a_protected_path_that_the_gate_creates_is_moved_aside(box, runner, source, name):
    box.policy('judges = ["**/conftest.py"]' if "conftest" in name else 'protect = ["a/b/absent"]')
    result = box.run(source, name="gate.sh", mode="workspace-write", runner=runner)
    assert (result.status, result.code) == ("stopped", "PROTECTED_PATH")
    assert not os.path.lexists(box.workspace / name)
    kept = Path(re.search(r"moved to (.*?)\)", result.message)[1])
    assert kept.is_relative_to(box.state)
    assert (kept / "settings.json" if kept.is_dir() else kept).read_text() == "planted\n"


def test_it_is_moved_aside_after_a_time_out_too(box, runner):
    with box.runner("workspace-write", runner) as gates:
        box.write("gate.sh", "echo > .envrc; sleep 30")
        result = gates.run("gate.sh", timeout_s=1.5)
    assert result.code == "PROTECTED_PATH"
    assert "did not end" in result.hints[0]


def test_moving_aside_never_follows_a_link_that_the_gate_made(box, runner):
    theirs = box.write(box.outside / "b/absent", "the operator's")
    box.policy('protect = ["a/b/absent"]')
    result = box.run(f"ln -s {box.outside} a", name="gate.sh", mode="workspace-write", runner=runner)
    assert result.code == "PROTECTED_PATH"
    assert theirs.read_text() == "the operator's"
    assert not os.path.lexists(box.workspace / "a")


def test_existing_judges_and_ordinary_writes_trip_nothing(box, runner):
    box.write("tests/conftest.py")
    box.write("real/conftest.py")
    (box.workspace / "linked").symlink_to("real")
    (box.workspace / ".vscode").symlink_to(box.outside)
    box.policy('judges = ["**/conftest.py", "tests/**", "linked/conftest.py"]\nprotect = ["a/b/absent"]')
    passed(box.run("mkdir -p a/b; echo > a/b/other; echo > .env", name="g.sh", mode="workspace-write", runner=runner))
    assert (box.workspace / "a/b/other").exists()


@pytest.mark.parametrize("first_ends_with", ["true", "rm .envrc"])
def test_two_runs_cannot_hand_each_other_a_planted_path(box, first_ends_with):
    box.write("first.sh", f"echo > .envrc; until test -e begun; do sleep 0.01; done; {first_ends_with}")
    box.write("second.sh", "echo > begun; until test -e ended; do sleep 0.01; done; echo planted > .envrc")
    with box.runner(**WRITE) as gates, ThreadPoolExecutor() as threads:
        first = threads.submit(gates.run, "first.sh")
        wait_until((box.workspace / ".envrc").exists)
        second = threads.submit(gates.run, "second.sh")
        first.result()
        box.write("ended")
        assert second.result().code == "PROTECTED_PATH"
        assert not (box.workspace / ".envrc").exists()
        box.write(".envrc")  # the operator's, between runs
        passed(gates.run("second.sh", mode="scratch"))
        passed(box.run("true", name="gate.sh", **WRITE))


def test_a_gate_cannot_lead_a_later_grant_elsewhere(box, runner):
    cache, secret = box.outside / "cache", box.write(box.outside / "other/secret", "x")
    (cache / "go").mkdir(parents=True)
    box.policy(f'write = ["{cache}", "{cache}/go"]')
    passed(box.run(f"rmdir {cache}/go; ln -s {secret.parent} {cache}/go", name="gate.sh", runner=runner))
    assert box.run(f"cat {secret}", name="gate.sh", runner=runner).status == "failed"
    assert passed(box.run(f"cat {secret}", name="gate.sh", mode=DANGER)) == "x"


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_a_writable_folder_above_the_workspace_does_not_open_it(box, runner, mode):
    box.policy(f'write = ["{box.root}"]')
    result = box.run(f"echo > {box.workspace}/new", name="gate.sh", runner=runner, mode=mode)
    assert not (box.workspace / "new").exists()
    assert (result.code == "SANDBOX_UNAVAILABLE" and str(box.root) in result.message) == (runner == "landlock")


@pytest.mark.parametrize("mode", ["workspace-write", "scratch"])
@pytest.mark.parametrize("pattern", ["keys/secret", "keys/sub/secret", "keys/sub/*", "keys/*/secret"])
def test_a_hidden_file_stays_hidden_in_a_folder_that_a_gate_closed(box, mode, pattern):
    name = pattern.replace("sub/*", "sub/secret").replace("*", "sub")
    box.write(name, "secret\n")
    box.policy(f'hide = ["{pattern}"]')
    if os.geteuid() == 0 and name == "keys/secret":  # root plans past the folder, and the monitor cannot follow
        os.chown(box.workspace / "keys", 0, 4242)  # a group that bwrap does not map
    passed(box.run("chmod 000 keys", name="gate.sh", **WRITE))
    reopen = f"chmod 700 keys; cat {name}; echo tried"
    assert passed(box.run(reopen, name="gate.sh", mode=mode, runner="bwrap")) == "tried\n"
    assert passed(box.run(reopen, name="gate.sh", mode=DANGER)) == "secret\ntried\n"


def test_a_protected_file_stays_protected_in_a_folder_that_a_gate_closed(box):
    file = box.write("hooks/kept", "original\n")
    box.policy('protect = ["hooks/kept"]')
    passed(box.run("chmod 000 hooks", name="gate.sh", **WRITE))
    reopen = "chmod 700 hooks; echo gate > hooks/kept; :"
    passed(box.run(reopen, name="gate.sh", **WRITE))
    file.parent.chmod(0o700)
    assert file.read_text() == "original\n"
    passed(box.run(reopen, name="gate.sh", mode=DANGER))
    assert file.read_text() == "gate\n"


@pytest.mark.parametrize("swapped", ["above", "above/shown"])
def test_a_link_put_in_a_grants_way_after_planning_shows_nothing_more(box, runner, monkeypatch, swapped):
    box.write(box.outside / "above/shown/file", "granted")
    box.write(box.outside / "other/above/shown/file", "secret")
    box.policy(f'read = ["{box.outside}/above/shown"]')
    source = f"cat {box.outside}/above/shown/file {box.outside}/other/above/shown/file; echo ran"
    assert passed(box.run(source, name="gate.sh", runner=runner)) == "grantedran\n"

    def build_then_swap(*arguments, build=spec.build):
        message = build(*arguments)
        if not (box.outside / swapped).is_symlink():
            (box.outside / swapped).rename(box.outside / "moved")
            (box.outside / swapped).symlink_to(box.outside / "other" / swapped)
        return message

    monkeypatch.setattr(spec, "build", build_then_swap)
    result = box.run(source, name="gate.sh", runner=runner)
    assert (result.code, result.stdout.text) in [("SANDBOX_UNAVAILABLE", ""), (None, "ran\n")]
