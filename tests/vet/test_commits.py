"""`vet --against`: what a commit approves, whatever a caller does to .git."""

import os
import subprocess
import zlib

from gaterunner.policy import load
from gaterunner.trees.approved_store import Approved
from gaterunner.trees.snapshots import EXECUTABLE, FILE, LINK, Contents, Entry
from gaterunner.vet.approved_tree import ApprovedTree
from gaterunner.vet.runs.tree_folder import TreeFolder


def test_a_commit_needs_no_pin(project, box, runner):
    commit = box.commit()
    project.mend()
    box.commit()
    receipt = box.outside / "receipt.json"
    answer = project.vet("--against", "HEAD~", "--runner", runner, "--receipt", receipt)
    assert answer["verdict"] == "accepted"
    said = project.cli("verify", "--json", "--vetted", receipt).json
    assert said["ok"] and said["statement"]["predicate"]["vet"]["approved"]["commit"] == commit
    project.append("gaterunner.toml", "timeout_s = 1\n")
    assert project.outcome("--against", commit) == ("review", "judge-changed")


def test_a_ref_grants_no_more_than_an_unpinned_policy(project, box):
    project.replace("gaterunner.toml", "roots", f"read = [{str(box.outside)!r}]\nroots")
    project.mend()
    commit = box.commit()
    done = project.cli("vet", "--json", "--against", "HEAD")
    assert (done.status, done.json["code"]) == (125, "POLICY_UNTRUSTED")
    assert project.outcome("--against", commit) == ("accepted",)
    project.approve()
    assert project.outcome("--against", "HEAD") == ("accepted",)


def test_neither_a_replace_ref_nor_an_edited_object_changes_what_is_approved(project, box):
    commit = box.commit()
    blob = box.git("rev-parse", "HEAD:tests/test_calc.py")
    project.replace("tests/test_calc.py", "8642", "4323")
    box.git("replace", commit, box.commit())
    assert "4323" in box.git("show", f"{commit}:tests/test_calc.py")
    assert project.outcome("--against", commit) == ("review", "test-changed")
    forged = (box.workspace / "tests/test_calc.py").read_bytes()
    stored = box.workspace / ".git/objects" / blob[:2] / blob[2:]
    stored.unlink()
    stored.write_bytes(zlib.compress(b"blob %d\0%b" % (len(forged), forged)))
    done = project.cli("vet", "--against", commit)
    assert (done.status, "not what its id says" in done.err) == (2, True)


def test_a_checkout_with_other_line_ends_is_no_change(project, box):
    project.mend()
    box.commit()
    project.write("pytest.ini", b"[pytest]\r\n")
    answer = project.vet("--against", "HEAD")
    assert (answer["verdict"], answer["lines_changed"]) == ("accepted", 0)


def test_the_stage_holds_each_tree_exactly_and_git_finds_it_whole_and_clean(box):
    contents, folder = Contents(str(box.outside / "contents")), box.outside / "stage"

    def entry(content, mode=FILE):
        return Entry(mode, contents.add(content.encode()))

    first = {"a/b/c é.txt": entry("one" * 999), "a.b": entry(""), "a/run": entry("two", EXECUTABLE)}
    second = {"a": entry(str(box.workspace), LINK), "a.b/in": entry("three")}
    box.git("init", "-q")
    recorded = Approved(first, {}, [], [], {}, empty=["a/empty"])
    policy = load.empty(str(box.workspace), str(box.state))
    stage = TreeFolder(str(folder), ApprovedTree(policy, first, {}, contents, {}, recorded, (), tag="v1"))
    for tree in (first, second, first):
        stage.show(tree, {}, borrowed=(), renewed=(), check=lambda: None)
        assert (folder / "a/empty").exists() == (tree is first)
        assert box.git("status", "--short", cwd=folder) == ""
        assert subprocess.run(["git", "fsck", "--strict"], cwd=folder, capture_output=True).returncode == 0
        assert set(box.git("ls-tree", "-rz", "--name-only", "HEAD", cwd=folder).split("\0")) == {*tree, ""}
    assert os.listdir(box.workspace) == [".git"]
