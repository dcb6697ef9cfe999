"""Faults that are patches, as git and diff write them and as editors save them."""

import codecs
import shutil

import pytest

from gaterunner.errors import Refusal
from gaterunner.gates import faults, patch
from gaterunner.kernel import Cancel
from gaterunner.policy.model import Fault

DIFF = b"--- a/d/f\n+++ b/d/f\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
FILE = b"one\ntwo\nthree\n"


@pytest.fixture
def session(box):
    with box.session(standby=False, record=False) as opened:
        yield opened


@pytest.fixture
def applied(box, session):
    def apply(diff, content=FILE):
        box.write("d/f", content)
        with Cancel() as cancel:
            return patch.apply(session, patch.read(box.write("f.patch", diff)), cancel)["d/f"].content

    return apply


def crlf(data):
    return data.replace(b"\n", b"\r\n")


def test_a_patch_applies_however_it_and_its_file_were_saved(applied):
    for diff, content in [
        (codecs.BOM_UTF8 + crlf(DIFF), FILE),
        (DIFF, codecs.BOM_UTF8 + crlf(FILE)),
        (DIFF[:-1], FILE),
        (DIFF.replace(b" a/d/f", b" d/f.orig\t2020-01-01").replace(b" b/", b" "), FILE),
        (b"--- a/d/f\n+++ b/d/f\n@@ -2 +2 @@\n-two\n+2\n", FILE),
    ]:
        assert applied(diff, content).split() == [b"one", b"2", b"three"], diff


def test_a_hunk_may_have_moved_but_must_match(applied):
    assert applied(DIFF, b"zero\n" + FILE + b"four\n") == b"zero\none\n2\nthree\nfour\n"
    with pytest.raises(patch.Unusable, match="d/f: patch does not apply"):
        applied(DIFF, b"one\ntwo\nfour\n")


def test_a_malformed_patch_or_one_that_makes_a_link_is_unusable(applied):
    link = b"diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+target\n"
    for diff in (b"", b"hello\n", DIFF[:-7], DIFF.replace(b"-1,3", b"-x"), link):
        with pytest.raises(patch.Unusable, match=r"\w"):
            applied(diff)


def test_what_git_writes_gives_what_git_had(box, session):
    def tree(folder):
        files = [path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts]
        return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mode & 0o100) for path in files}

    long = "".join(f"line {number}\n" for number in range(40))
    before = {"a/edit": long, "gone": "x\n", "old name": long.upper(), "tail": "a\nb", "run": "true\n", 'é"\t': "1\n"}
    for name, content in before.items():
        box.write(name, content)
    box.commit()
    copy = shutil.copytree(box.workspace, box.outside / "copy")
    box.git("mv", "old name", "new näme")
    box.git("rm", "-q", "gone")
    (box.workspace / "run").chmod(0o755)
    after = {"a/edit": long.replace("line 3", "other\nline"), "new näme": long.upper() + "z", "tail": "a\nb\nc\n"}
    for name, content in (after | {'é"\t': "2", "b/sp ace": "new\n", "em pty": ""}).items():
        box.write(name, content)
    box.commit()
    wanted = tree(box.workspace)
    box.write("f.patch", box.git("format-patch", "--stdout", "-M", "-1").encode())
    with Cancel() as cancel:
        with pytest.raises(Refusal, match="does not apply"):
            faults.apply(Fault("f", patch="f.patch"), session, str(copy), {}, cancel)
        box.git("checkout", "-q", "HEAD^")
        faults.apply(Fault("f", patch="f.patch"), session, str(copy), {}, cancel)
    assert tree(copy) == wanted
