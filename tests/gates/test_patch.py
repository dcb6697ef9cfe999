import codecs
import difflib
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaterunner.errors import Refusal
from gaterunner.gates import faults, patch
from gaterunner.policy.model import Fault

DIFF = b"--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- x\n", "++ y\n", "@@ -1 +1 @@\n", "\\ z\n", "é\f\n"]))


def applied(diff, content):
    (change,) = patch.parse(diff)
    return patch.apply(change.hunks, content)


@given(LINES, LINES, st.integers(0, 3))
def test_any_diff_turns_the_old_into_the_new(old, new, context):
    if diff := "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=context)):
        assert applied(diff.encode(), "".join(old).encode()) == "".join(new).encode()


@given(st.lists(st.sampled_from([*DIFF.splitlines(True), b"diff --git a/f b/f\n", b"\\\n", b"\n", b"\xff", b'"\\'])))
def test_any_jumble_applies_or_is_unusable(rows):
    try:
        results = [patch.apply(change.hunks, b"one\ntwo\nthree\n") for change in patch.parse(b"".join(rows))]
    except patch.Unusable as error:
        assert str(error)
    else:
        assert results


@pytest.mark.parametrize("patch_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("file_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_line_ends_and_a_bom_are_tolerated_and_kept(patch_end, file_end, mark):
    diff = codecs.BOM_UTF8 + DIFF.replace(b"\n", patch_end)
    assert applied(diff, mark + b"one\ntwo\nthree\n".replace(b"\n", file_end)) == (
        mark + b"one\n2\nthree\n".replace(b"\n", file_end)
    )


def test_a_hunk_may_have_moved_but_must_match():
    assert applied(DIFF, b"zero\none\ntwo\nthree\n") == b"zero\none\n2\nthree\n"
    with pytest.raises(patch.Unusable, match="does not match"):
        applied(DIFF, b"one\ntwo\nfour\n")


@pytest.mark.parametrize(
    "diff",
    [
        b"",
        b"hello\n",
        DIFF[:-7],
        DIFF + b"+more\n",
        DIFF.replace(b"-1,3", b"-x"),
        DIFF.split(b"b/f\n")[1],
        b"--- /dev/null\n+++ /dev/null\n",
        b"diff --git a/f b/f\nGIT binary patch\n",
        b"diff --git a/f b/f\nnew file mode 120000\n--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+target\n",
    ],
)
def test_a_malformed_patch_is_unusable(diff):
    with pytest.raises(patch.Unusable):
        patch.parse(diff)


def test_what_git_writes_gives_what_git_had(box):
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
    faults.apply(Fault("f", patch="f.patch"), str(box.workspace), str(copy), {})
    assert tree(copy) == wanted
    with pytest.raises(Refusal, match="does not apply"):
        faults.apply(Fault("f", patch="f.patch"), str(box.workspace), str(copy), {})
