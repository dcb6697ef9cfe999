"""Scratch mode: an overlay, bwrap's copy and Landlock's copy must be the same to a gate."""

import os
import sysconfig
import venv

import pytest

from harness import passed, snapshot, wrap_bwrap


@pytest.fixture(params=["overlay", "copy", "landlock"])
def scratch(request, box):
    box.policy('scratch = "copy"' if request.param == "copy" else "")
    runner = "landlock" if request.param == "landlock" else "bwrap"
    return lambda source, name="gate.sh": box.run(source, name=name, mode="scratch", runner=runner, accept_gaps=[])


def changes(result):
    return {change.path: change.kind for change in result.changes}


def test_writes_are_listed_and_dropped(box, scratch):
    for name in (
        "edit",
        "same",
        "touch",
        "mode",
        "gone",
        "old/a",
        "old/sub/b",
        "redo/a",
        "redo/b",
        "to-folder",
        ".envrc",
    ):
        box.write(name, "one\n")
    source = """
        set -e
        echo two > edit; echo one > same; touch touch; chmod +x mode; rm -r gone old redo to-folder
        mkdir -p new/deep empty redo to-folder; echo > new/deep/é; echo two > redo/a; echo > to-folder/x
        ln -s edit link; echo two > .envrc; echo > fleeting; rm fleeting; cat link
    """
    box.write("gate.sh", source)
    before = snapshot(box.workspace)
    result = scratch(source)
    assert passed(result) == "two\n"
    assert snapshot(box.workspace) | {"gate.sh": 0} == before | {"gate.sh": 0}
    assert changes(result) == {
        **dict.fromkeys([".envrc", "edit", "mode", "redo/a", "to-folder"], "modified"),
        **dict.fromkeys(["gone", "old/a", "old/sub/b", "redo/b"], "deleted"),
        **dict.fromkeys(["empty", "link", "new/deep/é", "to-folder/x"], "added"),
    }


def test_the_list_is_bounded(scratch):
    result = scratch("for n in $(seq 250); do : > $n; done; mkdir closed; : > closed/x; chmod 0 closed")
    assert (len(result.changes), result.changes_omitted) == (200, 51)


def test_no_changes_is_an_empty_list_and_other_modes_have_none(box, scratch):
    assert scratch("true").changes == []
    assert box.run("pass").changes is None


def test_links_keep_their_meaning_and_reach_nothing_real(box, scratch):
    real, outside = box.write("real", "one\n"), box.write(box.outside / "file", "secret\n")
    (box.workspace / "absolute").symlink_to(real)
    (box.workspace / "out").symlink_to("../outside/file")
    os.mkfifo(box.workspace / "fifo")
    result = scratch("echo two > absolute; cat real; cat out; echo x > out; true")
    assert (passed(result), changes(result)) == ("two\n", {"real": "modified"})
    assert (real.read_text(), outside.read_text()) == ("one\n", "secret\n")


def test_git_can_commit(box, scratch):
    box.write("a")
    head = box.commit()
    assert passed(scratch("echo > b && git add b && git commit -qm more && git rev-list --count HEAD")) == "2\n"
    assert box.git("rev-parse", "HEAD") == head


def test_an_editable_install_imports_what_the_gate_sees(box, scratch):
    venv.create(box.workspace / ".venv", symlinks=True)
    site = sysconfig.get_path("purelib", "venv", {"base": box.workspace / ".venv"})
    box.write(f"{site}/project.pth", f"{box.workspace}/src\n")
    box.write("src/project.py", "VALUE = 'original'")
    source = (
        "import sys; open('src/project.py', 'w').write('VALUE = 2'); import project; print(project.VALUE, sys.prefix)"
    )
    assert passed(scratch(source, "gate.py")) == f"2 {box.workspace}/.venv\n"


def test_on_landlock_the_original_is_denied_even_where_it_is_readable(box):
    box.write("src/project.py")
    box.policy(f'read = ["{box.root}"]')
    source = f"import sys; sys.path.insert(0, '{box.workspace}/src'); import project"
    result = box.run(source, mode="scratch", runner="landlock")
    assert (result.status, any("denies the original" in hint for hint in result.hints)) == ("failed", True)
    passed(box.run(source, runner="landlock"))


def test_renaming_a_folder_needs_the_copy_and_the_hint_says_so(box):
    box.write("folder/a")
    source = "import os; os.rename('folder', 'moved'); print(os.getcwd())"
    assert 'scratch = "copy"' in box.run(source, mode="scratch", runner="bwrap").hints[0]
    box.policy('scratch = "copy"')
    result = box.run(source, mode="scratch", runner="bwrap")
    assert (passed(result), changes(result)) == (f"{box.workspace}\n", {"folder/a": "deleted", "moved/a": "added"})


def test_a_bwrap_without_overlays_gets_a_copy(box):
    box.write("gate.sh", "stat -f -c %T .; echo > new")
    words = ["run", "--mode", "scratch", "gate.sh"]
    old = wrap_bwrap(box, "'--overlay' in argv and sys.exit('bwrap: Unknown option --overlay-src')")
    with_overlay, without = box.json(*words), box.json(*words, env=old)
    assert [result["stdout"]["text"] == "overlayfs\n" for result in (with_overlay, without)] == [True, False]
    assert (without["sandbox"]["runner"], without["changes"]) == (
        "bwrap",
        [{"path": "new", "kind": "added", "kept": False}],
    )
