"""Clones as people have them, and the bytes that a checkout gives."""

import hashlib
import random
import shlex
import shutil
from pathlib import Path

import pytest

from gaterunner.kernel import Cancel
from gaterunner.trees import commits
from gaterunner.trees.snapshots import Contents

POLICY = 'mode = "scratch"\njudges = ["gate.sh"]\n[gates.a]\nscript = "gate.sh"\n'
PATTERNS = [
    "*",
    "*.txt",
    "a.txt",
    "/a.txt",
    "d/*",
    "d/**",
    "**/e/*.bin",
    '"s p.txt"',
    "[a-b].*",
    "d/",
    "!a.txt",
    "\ufeff*",
]
WORDS = ["text", "-text", "!text", "text=auto", "eol=crlf", "eol=crlf", "eol=lf", "!eol", "binary", "dos", "-crlf"]
WORDS += ["ident", "-ident", "working-tree-encoding=UTF-16LE-BOM", "working-tree-encoding=latin1", "filter=other"]
WORDS += ["-dos", "-binary", "deep", "no@name", "\r", "-eol=crlf", "working-tree-encoding=unicode_escape"]
WORDS += ["working-tree-encoding=UTF-16", "working-tree-encoding=utf-8-sig", "text=input", "text=odd", "\f", "\0"]
MACROS = "[attr]deep deeper\n[attr]deeper deepest\n[attr]deepest dos\n[attr]dos text eol=crlf\n"
TEXTS = [b"a\nb\n", b"a\r\nb\n", b"\0\n", b"\1\2\n", b"", "é $Id$\n".encode(), b"a\rb\n", b"x" * 200 + b"\1\n"]


def test_a_commits_files_are_those_that_git_checks_out(box):
    chance = random.Random(1)
    box.write(".gitattributes", MACROS)
    box.commit()
    settings = {}
    for case in range(300):
        for name in ("a.txt", "b.bin", "s p.txt", "d/a.txt", "d/e/c.bin"):
            box.write(f"{case}/{name}", chance.choice(TEXTS))
        for folder in ("", "d/"):
            lines = [" ".join([chance.choice(PATTERNS), *chance.sample(WORDS, 2)]) for _ in range(4)]
            settings[f"{case}/{folder}.gitattributes"] = "\n".join(lines).encode()
    box.commit()  # before the attributes, so that the blobs are just these bytes
    for name, lines in settings.items():
        box.write(name, lines)
    box.write(".git/info/attributes", "* -text -ident !working-tree-encoding\n")
    commit = box.commit()
    box.git("clone", "-q", ".", clone := box.outside / "clone")
    contents = Contents(str(box.outside / "contents"))
    with box.session(standby=False, record=False) as session, Cancel() as cancel:
        found = commits.read(session, commit, contents, cancel)
    assert sum(entry != found.blobs[path] for path, entry in found.files.items()) > 30
    for path, entry in found.files.items():
        if not path.endswith(".gitattributes"):
            assert contents.read(entry.digest) == (clone / path).read_bytes(), path


class Origin:
    """A repository on `main`, whose gate is one line of shell, with branches to vet."""

    def __init__(self, box, cli):
        self.box, self.cli = box, cli

    def start(self, gate, files):
        for name, content in {"gaterunner.toml": POLICY, "gate.sh": gate, **files}.items():
            self.box.write(name, content)
        self.box.commit()
        self.box.git("branch", "-M", "main")

    def branch(self, name, files):
        self.box.git("checkout", "-qb", name, "main")
        for path, content in files.items():
            self.box.write(path, content)
        self.box.git("add", *files)
        self.box.git("commit", "-qm", name)
        self.box.git("checkout", "-qf", "main")

    def clone(self, *options):
        """Make the workspace a clone of what it was."""
        self.box.git("config", "uploadpack.allowFilter", "true")
        shutil.copytree(self.box.workspace, origin := self.box.outside / "origin")
        for entry in self.box.workspace.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        self.box.git("clone", "-q", *options, origin if "--shared" in options else f"file://{origin}", ".")

    def vet(self, *candidates):
        done = self.cli("vet", "--against", "main", *candidates)
        print(done.out, done.err)
        return done.status, done.out + done.err

    def mend_as_advised(self, said):
        self.box.git(*shlex.split(said.split("`git ")[1].split("`")[0]))


@pytest.fixture
def origin(box, cli):
    return Origin(box, cli)


def test_a_branch_gets_the_line_endings_that_its_own_attributes_give(origin):
    origin.start("grep -q \"^1$(printf '\\r')\" a.eml", {".gitattributes": "*.eml eol=crlf\n", "a.eml": b"1\r\n"})
    origin.branch("edits", {"a.eml": b"1\r\n2\r\n"})
    origin.branch("breaks", {".gitattributes": ""})
    answer = origin.cli("vet", "--json", "--against", "main", "edits", "breaks").json["candidates"]
    assert [each["verdict"] for each in answer.values()] == ["accepted", "rejected"]


def test_a_branch_that_names_an_encoding_which_only_git_may_know_is_for_review(origin):
    origin.start("grep -q good data", {"data": "good"})
    origin.branch("ebcdic", {".gitattributes": "other working-tree-encoding=IBM1047\n", "other": ""})
    status, said = origin.vet("ebcdic")
    assert status == 1 and "IBM1047" in said


def test_the_workspace_gets_the_line_endings_that_its_own_attributes_give(origin, box):
    origin.start("! grep -q \"$(printf '\\r')\" *.cfg", {".gitattributes": "new.cfg eol=crlf\n", "a.cfg": "1\n"})
    assert origin.vet()[0] == 0
    new = box.write("new.cfg", "1\n")
    assert origin.vet()[0] == 1
    new.unlink()
    box.write(".gitattributes", "*.cfg eol=crlf\n")
    assert origin.vet()[0] == 1


@pytest.mark.parametrize("path", ["lib/node_modules/a/index.js", ".venv/a.pth", "__pycache__/a.cpython-311.pyc"])
def test_a_branch_with_a_file_that_no_gate_is_shown_is_for_review(origin, path):
    origin.start("true", {})
    origin.branch("adds", {path: "never run"})
    status, said = origin.vet("adds")
    assert status == 1 and f"review: it adds or edits {path}" in said


def pointer(box, content):
    """Store content as Git LFS does. Returns its pointer, and where it lies."""
    digest = hashlib.sha256(content).hexdigest()
    stored = box.write(f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}", content)
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n", stored


def test_lfs_content_is_used_only_if_it_matches_its_pointer(origin, box):
    box.commit()
    box.write(".git/info/attributes", "* !filter\n")  # so that the workspace holds pointers, even with git-lfs here
    (old, stored_old), (new, stored) = pointer(box, b"good 1"), pointer(box, b"good 2")
    origin.start("grep -q good a.dat", {".gitattributes": "*.dat filter=lfs -text\n", "a.dat": old})
    origin.branch("fix", {"a.dat": new})
    box.git("config", "filter.lfs.smudge", "echo bad")  # which must not be run
    stored_old.unlink()
    assert "pointers in place of a.dat" in origin.vet()[1]
    stored_old.write_bytes(b"good 1")
    assert origin.vet()[0] == origin.vet("fix")[0] == 0
    stored.write_bytes(b"good 3")
    status, said = origin.vet("fix")
    assert status == 125 and "git lfs fetch" in said


@pytest.mark.parametrize("edit", [("\n", "\r\n"), ("spec/v1", "spec/v9")])
def test_a_pointer_that_git_lfs_did_not_write_gets_no_verdict(origin, box, edit):
    box.commit()
    box.write(".git/info/attributes", "* !filter\n")
    origin.start("true", {".gitattributes": "*.dat filter=lfs -text\n"})
    origin.branch("odd", {"a.dat": pointer(box, b"content")[0].replace(*edit).encode()})
    assert origin.vet("odd")[0] == 125


def test_with_filemode_off_executable_bits_are_those_of_the_index(origin, box):
    origin.start("test -x tool", {"tool": ""})
    box.git("config", "core.fileMode", "false")
    box.git("update-index", "--chmod=+x", "tool")
    assert origin.vet()[0] == 0
    box.commit()
    box.git("update-index", "--chmod=-x", "tool")
    assert origin.vet()[0] == 1


def test_with_filemode_off_every_file_may_look_executable(origin, box):
    origin.start("test ! -x data", {"data": ""})
    for file in box.workspace.glob("[a-z]*"):
        file.chmod(0o755)
    assert origin.vet()[0] == 1
    box.git("config", "core.fileMode", "false")
    assert origin.vet()[0] == 0


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_what_a_sparse_checkout_leaves_out_is_taken_from_the_index(origin, box, index):
    origin.start("grep -q good far/data", {"far/data": "good", "near/data": ""})
    origin.branch("breaks", {"far/data": "bad"})
    box.git("sparse-checkout", "set", index, "near")
    assert not (box.workspace / "far").exists()
    assert origin.vet()[0] == 0
    box.git("checkout", "-q", "breaks")
    assert origin.vet()[0] == 1


def test_a_shared_clone_is_vetted_and_a_gate_gets_its_objects_once_they_are_trusted(origin, box, cli):
    origin.start("true", {"log.sh": "git cat-file -p HEAD:data", "data": "lent"})
    origin.branch("fix", {"data": "new"})
    origin.clone("--shared")
    assert origin.vet()[0] == origin.vet("origin/fix")[0] == 0
    refused = cli("run", "log.sh")
    assert refused.status and "gaterunner trust" in refused.err
    assert f"{box.outside}/origin/.git/objects" in cli("trust", "--yes").out
    assert cli("run", "log.sh").out == "lent"
    shutil.copytree(box.outside / "origin", other := box.outside / "other")
    Path(".git/objects/info/alternates").write_text(f"{other}/.git/objects\n")  # as a caller might
    assert cli("run", "log.sh").status


@pytest.mark.parametrize(
    ("options", "kind"),
    [(["--depth=1", "--no-single-branch"], "shallow"), (["--depth=1"], "shallow"), (["--filter=blob:none"], "partial")],
)
def test_a_clone_that_lacks_something_is_told_the_command_that_mends_it(origin, box, options, kind):
    origin.start("true", {"data": "old"})
    origin.branch("fix", {"data": "new"})
    origin.clone(*options)
    status, said = origin.vet("origin/fix")
    assert status == 125 and f"a {kind} clone" in said
    origin.mend_as_advised(said)
    assert origin.vet("origin/fix")[0] == 0
