"""Workspaces as people really have them. Each works, or gets a message that names the cause."""

import os
import shutil
import subprocess
import venv

import pytest

from harness import CONFINED_MODES, Box, passed

STATUS = "git status --short && git log --format=%s"


def hinted(result, *words):
    assert result.status == "failed"
    assert any(all(word in hint for word in words) for hint in result.hints), (result.hints, result.stderr.text)


@pytest.mark.parametrize("mode", CONFINED_MODES)
def test_git_status_in_a_linked_worktree(box, runner, mode):
    box.write("secret")
    box.commit()
    box.git("worktree", "add", "-q", box.root / "linked")
    linked = Box(box.root, "linked")
    source = f"{STATUS}; cat {box.workspace}/secret 2>/dev/null || echo unseen"
    assert passed(linked.run(source, name="gate.sh", runner=runner, mode=mode)) == "?? gate.sh\ntest\nunseen\n"


@pytest.mark.parametrize("mode", CONFINED_MODES)
def test_a_submodule(box, runner, mode):
    box.commit(cwd=box.outside)
    box.commit()
    box.git("submodule", "add", "-q", box.outside, "lib")
    result = Box(box.root, "workspace/lib").run(STATUS, name="gate.sh", runner=runner, mode=mode)
    if (runner, mode) == ("landlock", "scratch"):
        hinted(result, "submodule", "install bwrap")
    else:
        assert passed(result) == "?? gate.sh\ntest\n"


@pytest.mark.parametrize("how", ["file", "link", "commondir"])
def test_a_planted_git_pointer_shows_nothing(box, runner, how):
    box.commit(cwd=box.outside)
    box.git("worktree", "add", "-q", box.root / "theirs", cwd=box.outside)
    if how == "file":
        box.write(".git", f"gitdir: {box.outside}/.git/worktrees/theirs\n")
    elif how == "link":
        (box.workspace / ".git").symlink_to(box.root / "theirs/.git")
    else:
        box.write(".git/commondir", f"{box.outside}/.git\n")
        box.write(".git/gitdir", f"{box.workspace}/.git\n")
    assert box.run(f"cat {box.outside}/.git/config", name="gate.sh", runner=runner).status == "failed"


def test_a_package_in_a_monorepo(box, runner):
    box.commit()
    package = Box(box.root, "workspace/packages/app")
    hinted(package.run(STATUS, name="gate.sh", runner=runner), f'read = ["{box.workspace}"]')
    package.policy(f'read = ["{box.workspace}"]')
    assert passed(package.run(STATUS, name="gate.sh", runner=runner)).endswith("test\n")


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_settings_above_the_workspace_are_never_missed_in_silence(box, runner, mode):
    box.write("pyproject.toml", "[tool.ruff.lint]\nselect = ['T20']\n")
    box.commit()
    package = Box(box.root, "workspace/app")
    how = {"name": "gate.sh", "runner": runner, "mode": mode}
    grant, moved = f'read = ["{box.workspace}"]', (runner, mode) == ("landlock", "scratch")
    (hint,) = package.run("true", **how).hints
    assert ("install bwrap" if moved else grant) in hint
    package.policy(grant)
    result = package.run("cat ../pyproject.toml", **how)
    assert (result.status, result.hints) == (("failed", [hint]) if moved else ("passed", []))
    package.policy("")
    package.write("pyproject.toml", "[tool.ruff]\n")
    assert package.run("true", **how).hints == []


@pytest.mark.parametrize("mode", CONFINED_MODES)
def test_spaces_accents_and_glob_characters_in_paths(box, runner, mode):
    odd = Box(box.root, "mon projet [é], v2:*")
    odd.write("clé secrète", "x")
    odd.policy('hide = ["clé *"]')
    result = odd.run("ls 'mes tests'; cat clé* || echo hidden", name="mes tests/ça va.sh", runner=runner, mode=mode)
    is_gap = (runner, mode) == ("landlock", "workspace-write")
    assert (passed(result), result.script) == ("ça va.sh\n" + ("x" if is_gap else "hidden\n"), "mes tests/ça va.sh")


def test_a_workspace_of_another_user(box, runner):
    if os.geteuid():
        pytest.skip("only root can use another user's workspace; the suite also runs as root")
    box.write("file", "x")
    box.write("gate.sh")
    box.commit()
    subprocess.run(["chown", "-R", "4321:4321", box.workspace], check=True)
    assert passed(box.run(STATUS, name="gate.sh", runner=runner)).endswith("test\n")
    passed(box.run("echo >> file; tar cf a.tar file; tar xf a.tar", name="gate.sh", runner=runner, mode="scratch"))
    hinted(box.run("echo >> file", name="gate.sh", runner=runner, mode="workspace-write"), "owned by another user")
    box.workspace.chmod(0o750)
    closed = box.run("true", name="gate.sh", runner=runner)
    assert (closed.code, "owned by another user" in closed.message) == ("SANDBOX_UNAVAILABLE", True)


def test_a_shell_script_saved_on_windows(box):
    hinted(box.run(b"set -e\r\ntrue\r\n", name="gate.sh"), "CRLF")
    hinted(box.run(b"\xef\xbb\xbftrue\n", name="gate.sh"), "BOM")
    assert box.run(b"\xef\xbb\xbfprint(1)\r\n").hints == []


def program(box, path, says):
    box.write(path, f"#!/bin/sh\necho {says}\n").chmod(0o755)
    return path


@pytest.fixture
def home(box, monkeypatch):
    monkeypatch.setenv("HOME", str(box.outside))
    for name in ("PYENV_ROOT", "CARGO_HOME", "RUSTUP_HOME", "NVM_DIR", "CONDA_PREFIX", "GOROOT", "GOMODCACHE"):
        monkeypatch.delenv(name, raising=False)
    return box.outside


# What is on PATH, the file that it needs, and a credential that must stay behind.
MANAGERS = {
    "pyenv": (".pyenv/shims", ".pyenv/versions/3.99/lib/data", ".pypirc"),
    "uv": (".local/bin", ".local/share/uv/python/cpython-3.99/lib/data", ".local/share/uv/credentials/token"),
    "conda": ("miniforge3/bin", "miniforge3/conda-meta/data", "miniforge3/.condarc"),
    "nvm": (".nvm/versions/node/v99/bin", ".nvm/versions/node/v99/lib/data", ".npmrc"),
    "node": ("node-v99/bin", "node-v99/lib/node_modules/data", "node-v99/etc/npmrc"),
    "mise": (".local/share/mise/shims", ".local/share/mise/installs/node/99/data", ".config/mise/age.txt"),
    "rustup": (".cargo/bin", ".rustup/toolchains/stable/data", ".cargo/credentials.toml"),
    "go": ("sdk/go/bin", "sdk/go/pkg/tool/data", ".netrc"),
    "go modules": ("go/bin", "go/pkg/mod/data", ".config/go/env"),
}


@pytest.mark.parametrize("name", MANAGERS)
def test_a_version_managers_tool_wins_and_its_credentials_stay(box, runner, home, monkeypatch, name):
    folder, needed, credential = (home / path for path in MANAGERS[name])
    box.write(needed, "the operator's\n")
    box.write(credential, "secret\n")
    program(box, folder / "python3", f"$(cat {needed}) $(cat {credential} 2>/dev/null)")
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    assert passed(box.run("print('the system one')", runner=runner)) == "the operator's\n"


@pytest.mark.parametrize(
    ("toolchain", "credential"),
    [("node-v99", "etc/npmrc"), (".nvm/versions/node/v99", "etc/npmrc"), (".nvm/versions/node/v99", ".npmrc")],
)
def test_a_credential_saved_between_two_calls_stays_behind(box, runner, home, monkeypatch, toolchain, credential):
    prefix = home / toolchain
    box.write(prefix / "lib/node_modules/data")
    box.write(prefix / "etc/other", "shown")
    program(box, prefix / "bin/node", "theirs")
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=":")
    box.write("gate.sh", f"cat {prefix}/etc/other {prefix}/{credential} 2>/dev/null; true")
    with box.runner(runner=runner) as gates:
        assert passed(gates.run("gate.sh")) == "shown"
        box.write(prefix / credential, "secret")
        assert passed(gates.run("gate.sh")) == "shown"


def test_a_link_on_path_brings_its_target_as_in_a_nix_profile(box, runner, home, monkeypatch):
    store = program(box, home / "store/abc-make/bin/make", "theirs")
    (home / "store/profile/bin").mkdir(parents=True)
    (home / "store/profile/bin/make").symlink_to(store)
    (home / ".nix-profile").symlink_to(home / "store/profile")
    monkeypatch.setenv("PATH", str(home / ".nix-profile/bin"), prepend=":")
    assert passed(box.run("make", name="gate.sh", runner=runner)) == "theirs\n"


def test_a_tool_that_cannot_be_shown_is_never_swapped_for_another(box, runner, home, monkeypatch):
    theirs = program(box, home / "python3", "theirs")
    monkeypatch.setenv("PATH", str(home), prepend=":")
    result = box.run("print('the system one')", runner=runner)
    assert (result.code, f'read = ["{theirs}"]' in result.message) == ("INTERPRETER_NOT_FOUND", True)
    box.policy(f'read = ["{theirs}"]')
    assert passed(box.run("", runner=runner)) == "theirs\n"


@pytest.mark.parametrize("mode", CONFINED_MODES)
def test_a_version_file_above_the_workspace_is_seen(box, runner, mode):
    box.write(box.root / ".python-version", "3.99\n")
    assert passed(box.run("cat ../.python-version", name="gate.sh", runner=runner, mode=mode)) == "3.99\n"


def test_the_workspaces_venv_comes_first(box, runner):
    venv.create(box.workspace / ".venv", symlinks=True)
    assert passed(box.run("import sys; print(sys.prefix)", runner=runner)) == f"{box.workspace}/.venv\n"


def test_a_planted_venv_shows_nothing(box, runner, home):
    secret = box.write(home / "private/lib/python3.11/os.py", "secret")
    shutil.copy("/bin/cat", box.write(home / "private/bin/python3"))
    box.write(".venv/pyvenv.cfg", f"home = {home}/private/bin\n")
    (box.workspace / ".venv/bin").mkdir()
    (box.workspace / ".venv/bin/python3").symlink_to(home / "private/bin/python3")
    assert box.run(f"cat {secret}", name="gate.sh", runner=runner).status == "failed"
    assert f'read = ["{home}/private"]' in box.run("", runner=runner).message


@pytest.mark.parametrize("mode", CONFINED_MODES)
def test_a_worktree_in_a_bare_repository_does_not_see_the_others(box, runner, mode):
    box.commit()
    bare = box.root / "bare"
    box.git("clone", "-q", "--bare", ".", bare)
    for name in ("one", "two"):
        box.git("worktree", "add", "-q", name, cwd=bare)
    source = f"{STATUS}; cat {box.write(bare / 'two/secret')} 2>/dev/null || echo unseen"
    result = Box(box.root, "bare/one").run(source, name="gate.sh", runner=runner, mode=mode)
    assert passed(result) == "?? gate.sh\ntest\nunseen\n"


def test_git_finds_a_scratch_copy_clean_until_it_is_changed(box, runner):
    box.policy('scratch = "copy"')
    os.utime(box.write("old", "a"), (0, 0))
    box.commit()
    source = "git diff-index --quiet HEAD && printf b > old && ! git diff-index --quiet HEAD"
    passed(box.run(source, name="gate.sh", runner=runner, mode="scratch"))


def test_a_folder_of_another_group_in_an_overlay(box, needs):
    needs(os.geteuid() == 0, "root")
    os.chown(box.write("sub/file").parent, -1, 1234)
    write = {"source": "echo > sub/new", "name": "gate.sh", "runner": "bwrap", "mode": "scratch"}
    hinted(box.run(**write), 'scratch = "copy"')
    box.policy('scratch = "copy"')
    passed(box.run(**write))


def test_a_worktree_whose_node_modules_is_a_link_to_the_main_checkouts_needs_no_pin(box, runner, needs):
    needs("node")
    box.write(".gitignore", "node_modules\n")
    box.write("node_modules/pad/index.js", "console.log('found')")
    box.commit()
    box.git("worktree", "add", "-q", box.root / "linked")
    linked = Box(box.root, "linked")
    (linked.workspace / "node_modules").symlink_to(box.workspace / "node_modules")
    assert passed(linked.run("require('pad')", name="gate.js", runner=runner)) == "found\n"
