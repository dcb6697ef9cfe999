"""A warm run gives the verdict that a cold one would, whatever has happened to the files in between."""

import os
import time

import pytest

from gaterunner.copies import outdated
from gaterunner.policy.model import Request
from gaterunner.policy.staging import Staging
from gaterunner.session import caches
from harness import Watcher, passed

OLD = 10**9
# It builds by the files' times, and then prints what it has rebuilt and all that it holds.
MAKEFILE = """
all: $(patsubst src/%,$(OUT)/%,$(wildcard src/*))
\t@cat $(OUT)/*
$(OUT)/%: src/%
\t@mkdir -p $(OUT); cat $< > $@; printf '+$* '
"""
PLACES = {
    "a cache, in place": ("mode = 'read-only'", "cache = true", "$GATERUNNER_CACHE/built"),
    "a cache, in a copy": ("mode = 'scratch'\nscratch = 'copy'", "cache = true", "$GATERUNNER_CACHE/built"),
    "outputs": ("mode = 'scratch'", "outputs = ['out']", "out"),
}


def write_old(box, name, content):
    os.utime(path := box.write(name, content), (OLD, OLD))
    return path


def move_in_an_older_file(box):
    write_old(box, "elsewhere", "9").rename(box.workspace / "src/a")


def move_in_an_older_folder(box):
    (box.workspace / "src").rename(box.workspace / "aside")
    (box.workspace / "older").rename(box.workspace / "src")


def repoint_a_link(box):
    (box.workspace / "src/c").unlink()
    (box.workspace / "src/c").symlink_to("../older/a")


def change_the_rules(box):
    box.write("Makefile", MAKEFILE.replace("cat $< >", "tr 1 6 < $< >").encode())


def change_the_script(box):
    script = box.workspace / "gates/build.sh"
    script.write_text(script.read_text().replace("make", "make SHELL=gates/other-shell"))


EDITS = [
    (move_in_an_older_file, "923"),
    (move_in_an_older_folder, "78"),
    (repoint_a_link, "127"),
    (lambda box: (box.workspace / "src/b").unlink(), "13"),
    (change_the_rules, "623"),
    (change_the_script, "523"),
]


@pytest.fixture
def build(box, define):
    """`build(place)` sets up a project and builds it once. It returns a function that builds it again."""
    sessions = []

    def start(place):
        top, keys, out = PLACES[place]
        define(top, build=(f'make -s OUT="{out}"', keys))
        box.write("Makefile", MAKEFILE.encode())
        box.write("gates/other-shell", '#!/bin/sh\nexec sh -c "$(echo "$2" | sed "s/cat src/tr 1 5 < src/")"\n')
        (box.workspace / "gates/other-shell").chmod(0o755)
        for name, content in {"src/a": "1", "src/b": "2", "three": "3", "older/a": "7", "older/b": "8"}.items():
            write_old(box, name, content)
        (box.workspace / "src/c").symlink_to("../three")
        sessions.append(session := box.session(standby=False, record=False))

        def again(staging=None):
            return passed(session.run(Request(gate="build"), staging=staging or Staging()).result)

        assert again() == "+a +b +c 123"
        return again

    yield start
    for session in sessions:
        session.close()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("edit", "built"), EDITS)
def test_nothing_old_is_left_after_an_edit(box, build, place, edit, built):
    again = build(place)
    edit(box)
    assert again().split()[-1] == built


@pytest.mark.parametrize("place", PLACES)
def test_an_ordinary_edit_rebuilds_only_what_it_outdates(box, build, place):
    box.write(".a.swp"), box.write(".git/ORIG_HEAD")
    again = build(place)
    (box.workspace / ".a.swp").unlink()
    (box.workspace / ".git/ORIG_HEAD").unlink()
    assert again() == "123"
    time.sleep(0.02)  # a file's time comes from a coarser clock than the end of the last run
    box.write("src/b", "44")
    assert [again(), again()] == ["+b 1443", "1443"]


def test_an_old_product_in_the_workspace_is_rebuilt_in_every_run(box, define):
    define("mode = 'scratch'\nscratch = 'copy'", build=("make -s OUT=out", "cache = true"))
    box.write("Makefile", MAKEFILE.encode())
    write_old(box, "out/a", "old")
    os.utime(box.write("src/a", "new"), (OLD + 9, OLD + 9))
    with box.runner() as gates:
        assert [passed(gates.run(gate="build")) for _ in range(2)] == ["+a new"] * 2


def test_edits_to_the_copy_in_quick_succession_are_each_built(box, define):
    define("mode = 'scratch'", show=("python3 -S -c 'import app; print(app.VALUE)'", "cache = true"))
    box.write("app.py", "VALUE = 0\n")
    with box.session(standby=False, record=False) as session, caches.isolated(session.policy, None) as scope:
        for value in (1, 2, 3, None):
            edit = value and (lambda copy, value=value: box.write(f"{copy}/app.py", f"VALUE = {value}\n"))
            staging = Staging(prepare_copy=edit or (lambda copy: None), caches=scope)
            assert passed(session.run(Request(gate="show"), staging=staging).result) == f"{value or 0}\n"


@pytest.mark.parametrize(
    ("note", "left"),
    [
        (lambda changes: changes.note_gone("a"), {"go": 50, "mypy": 50, "cargo": 50}),
        (lambda changes: changes.note_changed("a", is_link=True), {"go": 50}),
        (lambda changes: changes.note_time(9 * 10**9, looks_same=False), {"go": 50, "mypy": 50, "cargo": 8, "own": 8}),
        (lambda changes: changes.note_time(9 * 10**9, looks_same=True), {"go": 50, "cargo": 8, "own": 8}),
    ],
)
def test_each_tool_keeps_what_it_can_judge_by_itself(tmp_path, note, left):
    cache = tmp_path / "kept/cache-x"
    for name in ("go", "mypy", "cargo", "own"):
        (cache / name).mkdir(parents=True)
        os.utime(cache / name, (50, 50))
    changes = outdated.Outdated(str(tmp_path))
    note(changes)
    changes.apply(str(cache.parent))
    assert {path.name: path.stat().st_mtime for path in cache.iterdir()} == left


def test_a_gate_that_is_run_alone_gets_a_new_build_of_what_it_needs(box, define):
    builds = "mkdir -p out; cp source out/built; test -s source", "outputs = ['out']"
    define("mode = 'scratch'", build=builds, tests=("cat out/built", "needs = ['build']"))
    with box.runner() as gates:
        for content in ("1", "2"):
            box.write("source", content)
            assert passed(gates.run(gate="tests")) == content
        box.write("source")
        failed = gates.run(gate="tests")
        assert (failed.gate, failed.status, "tests was not run" in failed.hints[0]) == ("build", "failed", True)
        refused = gates.run(gate="tests", argv=["--not-allowed"])
        assert (refused.gate, refused.status) == ("tests", "refused")


def test_whoever_watches_a_gate_sees_its_build_too(box, define):
    define("mode = 'scratch'", build=("echo built", "outputs = ['out']"), tests=("true", "needs = ['build']"))
    pieces = []
    with box.session(standby=False, record=False) as session:
        passed(session.run(Request(gate="tests"), None, [Watcher(lambda: pieces.append(1))]).result)
    assert pieces == [1]


def test_compare_does_not_use_the_caches_that_other_runs_wrote(box, define, cli):
    script = 'test -z "$1" || touch "$GATERUNNER_CACHE/planted"; test -e "$GATERUNNER_CACHE/planted" -o -s source'
    define(tests=(script, "cache = true\nallow_args = ['plant']"))
    box.write("source", "right")
    assert cli("baseline").status == 0
    box.write("source")
    with box.runner() as gates:
        passed(gates.run(gate="tests", argv=["plant"]))
        passed(gates.run(gate="tests"))
    assert "DIVERGE: regressed" in cli("compare").out
