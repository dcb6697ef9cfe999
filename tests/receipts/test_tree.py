"""What the digest covers, and what it runs."""

import hashlib
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaterunner.trees import split_index, tree


@pytest.fixture
def survey(box):
    def read():
        with box.session(standby=False) as session:
            return tree.survey(session.policy, tree.Meter())

    return read


def test_one_byte_mode_name_or_link_target_is_detected(box, define, issue, failures):
    define('judges = ["judge.log"]', unit="true")
    box.write(".gitignore", "*.log\n.venv/\n")
    source, large = box.write("src/a.py", "x = 1\n"), box.write("large", bytes(200_000))
    link, added = box.workspace / "link", box.workspace / "src/new"
    link.symlink_to("src/a.py")
    box.commit()
    forced = box.write("forced.log", "a")
    box.git("add", "-f", forced)
    box.write(".git/info/exclude", "private\n")
    others = [box.write(name, "a") for name in ("untracked", "private", "judge.log", os.fsdecode(b"\xff\n"))]
    receipt = issue()

    def detected(change, undo):
        change()
        found = list(failures(receipt))
        undo()
        return found == ["tree"]

    def flip(file):
        before, content = file.stat(), file.read_bytes()
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def point(target):
        link.unlink()
        link.symlink_to(target)

    for file in (source, large, forced, *others):
        assert detected(lambda file=file: flip(file), lambda file=file: flip(file)), file
    assert detected(lambda: source.chmod(0o755), lambda: source.chmod(0o644))
    assert detected(lambda: point("./src/a.py"), lambda: point("src/a.py"))
    assert detected(lambda: (link.unlink(), link.write_text("src/a.py")), lambda: point("src/a.py"))
    assert detected(added.touch, added.unlink)
    assert detected(lambda: source.rename(added), lambda: added.rename(source))
    assert detected(source.unlink, lambda: source.write_text("x = 1\n"))
    box.write("noise.log")
    box.write(".venv/lib/anything.py")
    assert not failures(receipt)


def test_the_digest_is_the_documented_one(box, survey):
    box.write("b/c", "text")
    box.write("b.sh").chmod(0o755)
    (box.workspace / "a").symlink_to("/nowhere")
    (box.workspace / "empty").mkdir()
    os.mkfifo(box.workspace / "fifo")
    rows = [("120000", b"/nowhere", "a"), ("100755", b"", "b.sh"), ("100644", b"text", "b/c")]
    listing = "".join(f"{mode} {hashlib.sha256(content).hexdigest()} {path}\0" for mode, content, path in rows)
    assert survey().digest() == hashlib.sha256(listing.encode()).hexdigest()


def test_no_exclusion_counts_but_the_trees_own(box, survey, monkeypatch):
    for name in ("global", "local", "ignored", "sub/ignored", "sub/kept"):
        box.write(name)
    box.write(".gitignore", b"\xef\xbb\xbfignored\r\nkept\r\n")
    box.write("sub/.gitignore", "!kept")
    box.git("init", "-q")
    box.write(".git/info/exclude", "local")
    box.write(box.outside / "git/ignore", "global")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(box.outside))
    assert box.git("check-ignore", "global", "local").split() == ["global", "local"]
    assert sorted(survey().files) == [b".gitignore", b"global", b"local", b"sub/.gitignore", b"sub/kept"]


def test_patterns_mean_what_they_mean_to_git(box):
    box.git("init", "-q")
    for name in ("a/a/a", "a/a/b", "a/b/ab", "a/ab", "b/a/b", "b/b", "ab", "a b", "[", "*", "!a", "-"):
        box.write(name)
    pieces = ["a", "b", "/", "/", "*", "/**", "**/", "?", "[a-b]", "[!a]", "[[:alpha:]]", "[", "\\*", "\\!", " ", "-"]
    pattern = st.tuples(st.sampled_from(["", "", "!"]), st.lists(st.sampled_from(pieces), max_size=4).map("".join))
    with box.session(standby=False) as session:
        policy = session.policy

    # Against its own manual, git lets the stars of `a**/b` cross folders. The digest follows the manual.
    documented = pattern.map("".join).filter(lambda line: not re.search(r"[^/*]\*\*", line.lstrip("!")))

    @settings(max_examples=150)
    @given(st.lists(documented, max_size=4))
    def agree(patterns):
        box.write(".gitignore", "\n".join(patterns).encode())
        listed = box.git("ls-files", "-z", "--others", "--exclude-per-directory=.gitignore")
        covered = tree.survey(policy, tree.Meter()).files
        assert set(covered) == set(listed.encode().split(b"\0")) - {b""}

    agree()


@pytest.mark.parametrize("form", ["--index-version=2", "--index-version=4", "--split-index"])
@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_the_index_lists_what_it_lists_to_git(box, form, hashes):
    box.git("init", "-q", f"--object-format={hashes}")
    assert split_index.all_paths(str(box.workspace)) == []
    for number in range(400):
        box.write(f"d{number // 200}/f{number:03}")
    box.write("l" * 200 + "/" + "o" * 200)
    box.git("add", ".")
    box.git("config", "splitIndex.maxPercentChange", "100")
    box.git("update-index", form)
    box.git("rm", "-qr", "--cached", "d0", "d1/f333")
    box.git("add", box.write("d1/f300", "edited"), box.write("né w"))
    box.git("add", "--intent-to-add", box.write("planned"))
    listed = box.git("ls-files", "-z").split("\0")[:-1]
    assert (len(listed), sorted(split_index.all_paths(str(box.workspace)))) == (202, sorted(listed))


def test_nothing_from_the_workspace_runs_outside_the_sandbox(box, define, issue, failures, monkeypatch):
    define(unit="true")
    box.write(".gitignore", "*.log\n.venv/\n")
    box.write(".gitattributes", "* filter=trap diff=trap\n")
    box.commit()
    box.git("add", "-f", box.write("forced.log"))  # only git can tell that this counts
    sprung = box.outside / "sprung"
    for name in ("trap", ".git/hooks/post-index-change", ".venv/bin/git", "bin/git", "bin/bwrap"):
        box.write(name, f"#!/bin/sh\n: > {sprung}\n").chmod(0o755)
    for setting in ("core.fsmonitor", "core.pager", "filter.trap.clean", "diff.trap.textconv"):
        box.git("config", setting, box.workspace / "trap")
    box.git("ls-files")
    sprung.unlink()  # the control: git, run plainly, springs it
    monkeypatch.setenv("PATH", str(box.workspace / "bin"), prepend=":")
    receipt = issue()
    assert not failures(receipt)
    box.write("forced.log", "edited")
    assert list(failures(receipt)) == ["tree"]
    assert not sprung.exists()


def test_what_cannot_be_read_is_never_passed_over(box, cli, define, issue, failures):
    define(unit="true")
    box.write(".gitignore", "*.log\n")
    box.write("noise.log")
    box.commit()
    receipt = issue()
    locked = box.write("locked")
    locked.chmod(0)
    assert ("has changed" if os.access(locked, os.R_OK) else "locked could not be read") in failures(receipt)["tree"]
    locked.unlink()
    box.write(".git/index", "damaged")
    assert "the index of .git could not be read" in failures(receipt)["tree"]
    box.write(".gitignore", "#" * (1 << 20))
    assert ".gitignore is larger than" in failures(receipt)["tree"]
    done = cli("check", "--json", "--receipt", receipt)
    assert (done.status, done.json["gates"]["unit"]["status"], receipt.exists()) == (1, "passed", False)
