"""`trust` and `trust --judges` on a project that is pinned already."""

import hashlib
import io
import json
import sys

import pytest

from gaterunner.trees import approved_store, pinning

TOP = 'judges = ["*.ini"]\ntests = ["tests/**"]\n'
FILES = {"a.ini": "x = 1\n", "b.ini": "", "src/a.py": "one\n", "tests/test_a.py": "assert 1\n", ".gitignore": ".venv\n"}


@pytest.fixture
def pinned(box, cli, define):
    for name, content in FILES.items():
        box.write(name, content)
    box.write(".venv/lib/site-packages/old/__init__.py")
    define(TOP, a="true")
    assert "installed dependencies, approved as they stand:\n  .venv\n" in cli("trust", "--yes").out


def pin(box):
    (found,) = pinning.every(str(box.state))
    return found


def approved(box):
    state = str(box.state)
    files = approved_store.load(state, pin(box).approved["id"]).files
    return {name: approved_store.contents(state).read(entry.digest).decode() for name, entry in files.items()}


def edit_everything(box, define):
    define(TOP + 'network = "host"', a="true")
    for name, content in {"a.ini": "x = 2\n", "c.ini": "new\n", "src/a.py": "two\n", "src/b.py": ""}.items():
        box.write(name, content)
    box.write("tests/test_a.py", "assert 2\n")
    (box.workspace / "b.ini").unlink()
    for name in ("a.py", "b.py"):
        box.write(f".venv/lib/site-packages/new/{name}")


JUDGES = """\
new grants:
  network = 'host'
policy:
  gaterunner.toml (changed)
    @@ -1,5 +1,5 @@
     judges = ["*.ini"]
     tests = ["tests/**"]
    -
    +network = "host"
     [gates.a]
     script = "gates/a.sh"
judges:
  a.ini (changed)
    @@ -1 +1 @@
    -x = 1
    +x = 2
  b.ini (deleted)
  c.ini (added)
    @@ -0,0 +1 @@
    +new
"""
TESTS_AND_SOURCE = """\
tests:
  tests/test_a.py (changed)
    @@ -1 +1 @@
    -assert 1
    +assert 2
source:
  src/a.py (changed)
  src/b.py (added)
"""
INSTALLED = "installed dependencies:\n  .venv/lib/site-packages/new (2 files added)\n"


def shown(done):
    return "".join(row for row in done.out.splitlines(keepends=True) if not row.startswith("warning: "))


def test_trust_shows_what_has_changed_and_nothing_else(box, cli, define, pinned):
    assert cli("trust", "--yes").out == "nothing has changed since the last trust\npinned\n"
    edit_everything(box, define)
    assert shown(cli("trust", "--yes")) == JUDGES + TESTS_AND_SOURCE + INSTALLED + "pinned\n"
    assert approved(box)["src/a.py"] == "two\n"


def test_judges_alone_approves_no_source_and_no_test(box, cli, define, pinned):
    first, before = pin(box), approved(box)
    edit_everything(box, define)
    assert "`gaterunner trust --judges`" in cli("check", "--json").json["message"]
    done = cli("trust", "--judges", "--yes")
    assert shown(done) == JUDGES + INSTALLED + "the approved source and tests stay as they were\npinned\n"
    del before["b.ini"]
    policy = (box.workspace / "gaterunner.toml").read_text()
    assert approved(box) == before | {"a.ini": "x = 2\n", "c.ini": "new\n", "gaterunner.toml": policy}
    assert (pin(box).tests, pin(box).earlier) == (first.tests, [{"id": first.approved["id"], "text": first.text}])
    answer = cli("check", "--json").json
    assert (answer["ok"], answer["changed_tests"]) == (True, ["tests/test_a.py"])

    assert cli("trust", "--judges", "--yes").out.startswith("no judge has changed\n")
    approved_store.prune(str(box.state), 0)
    assert len(pin(box).earlier) == 1 and approved_store.load(str(box.state), first.approved["id"])
    assert shown(cli("trust", "--yes")).startswith(TESTS_AND_SOURCE)
    assert pin(box).earlier == []


@pytest.mark.parametrize("name", ["src/a.py", "tests/test_a.py"])
@pytest.mark.parametrize("by", ["a link", "the policy"])
def test_an_edited_file_cannot_be_approved_by_making_it_a_judge(box, cli, define, pinned, name, by):
    before = pin(box)
    box.write(name, "cheat\n")
    if by == "a link":
        (box.workspace / "c.ini").symlink_to(name)
    else:
        define(TOP.replace('"*.ini"', f'"*.ini", "{name}"'), a="true")
    answer = cli("trust", "--judges", "--yes", "--json").json
    assert (answer["code"], name in answer["message"], pin(box)) == ("POLICY_UNTRUSTED", True, before)
    box.write(name, FILES[name])
    assert name in cli("trust", "--judges", "--yes", "--json").json["judges"]


def test_judges_alone_takes_no_word_from_gitignore_or_the_index(box, cli, pinned):
    box.write(".gitignore", "big\n")
    for name in ("big/pyvenv.cfg", ".env.production"):
        box.write(name)
    box.commit()
    cli("trust", "--judges", "--yes")
    assert (pin(box).unsearched, pin(box).tracked) == ([], [])
    answer = cli("trust", "--yes", "--json").json
    assert answer["new_grants"] == ["gates may read .env.production, which git tracks"]
    assert "big/ (no longer searched)" in answer["changes"]


def test_judges_alone_needs_a_pin(box, cli, define):
    define(TOP, a="true")
    done = cli("trust", "--judges", "--yes", "--json")
    assert (done.json["code"], pinning.every(str(box.state))) == ("POLICY_UNTRUSTED", [])


def test_what_is_written_while_the_operator_reads_is_not_approved(box, cli, define, pinned, monkeypatch):
    class Keyboard(io.BytesIO):
        def readline(self):
            box.write("src/a.py", "slipped in\n")
            return b"y\n"

        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Keyboard()))
    define(TOP + 'env.pass = ["A"]', a="true")
    assert "with the new grants (env.pass = ['A'])? [y/N]" in cli("trust").err
    assert approved(box)["src/a.py"] == "one\n"


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"x = 1\r\n", "only its line endings differ"), (b"\0", "not text"), (b"\x1b[2J\xff", "+\\x1b[2J\\xff")],
)
def test_a_diff_is_text_whatever_the_file_holds(box, cli, pinned, content, said):
    box.write("a.ini", content)
    assert said in cli("trust").out


@pytest.mark.parametrize("words", [[], ["--judges"]])
def test_trusting_again_mends_a_damaged_store(box, cli, pinned, words):
    before = approved(box)
    stored = box.state / "approved/contents" / hashlib.sha256(FILES["tests/test_a.py"].encode()).hexdigest()
    stored.write_text("")
    box.write("tests/test_a.py", "")
    answer = cli("vet", "--json").json
    assert (answer["code"], "damaged" in answer["message"]) == ("POLICY_UNTRUSTED", True)
    box.write("tests/test_a.py", FILES["tests/test_a.py"])
    assert cli("trust", "--yes", *words).status == 0
    assert approved(box) == before


def test_a_damaged_record_is_replaced_by_trust_and_never_by_judges_alone(box, cli, pinned):
    record = box.state / "approved/trees" / (pin(box).approved["id"] + ".json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"files": {}}))
    assert cli("trust", "--judges", "--yes", "--json").json["code"] == "POLICY_UNTRUSTED"
    assert "cannot be listed" in cli("trust", "--yes").out
    assert "src/a.py" in approved(box)
