"""The shortcuts that a large copy takes: folders that are passed over."""

import os
import random
import shutil

import pytest

from gaterunner.copies import sync
from gaterunner.copies.sync import Mirror, seal
from gaterunner.util import paths

FOLDERS = ["", "a", "a/b", "a/b/c", "d", "d/é f"]


@pytest.fixture
def source(tmp_path, monkeypatch):
    """`seal` between the steps spares a wait for the stamps to settle."""
    monkeypatch.setattr(paths, "settled", lambda *_: True)
    for folder in FOLDERS:
        (tmp_path / "source" / folder).mkdir()
        for name in "xyz":
            (tmp_path / "source" / folder / name).write_text("0")
    return tmp_path / "source"


def content(root):
    return {str(path.relative_to(root)): path.is_file() and path.read_text() for path in root.rglob("*")}


def run(source, deed=lambda copy: None, **how):
    """One run's use of the mirror. Returns what the copy held at first, and the changes that were found."""
    copy, clock = source.parent / "copy", str(source.parent / "clock")
    kept = Mirror(str(copy), f"{copy}.index")
    kept.update(str(source), **how)
    seal(clock)
    held = content(copy)
    deed(copy)
    changes = kept.survey()
    kept.save()
    seal(clock)
    return held, changes


def edit(root, chance):
    folder = chance.choice([root, *sorted(path for path in root.rglob("*") if path.is_dir())])
    path, deed = folder / chance.choice("xyzn"), chance.choice(["write", "write", "remove", "folder", "nothing"])
    if path.is_dir():
        shutil.rmtree(path)
    elif deed == "write":
        path.write_text(str(chance.random()))
        os.utime(path, (5, 5))
    elif deed != "nothing":
        path.unlink(missing_ok=True)
        if deed == "folder":
            path.mkdir()


def test_the_copy_follows_any_edits_and_the_survey_finds_any_writes(source):
    chance = random.Random(15)
    for _ in range(25):
        edit(source, chance)
        held, changes = run(source, lambda copy: edit(copy, chance))
        left = content(source.parent / "copy")
        assert held == content(source)
        assert set(changes) == {path for path in held | left if held.get(path) != left.get(path)}


def test_only_the_folders_that_changed_are_listed(source, monkeypatch):
    run(source)
    listed, stamps = [], sync._stamps
    monkeypatch.setattr(sync, "_stamps", lambda cursor, *more: listed.append(1) or stamps(cursor, *more))
    run(source)
    assert not listed
    (source / "a/b/x").write_text("1")
    assert run(source)[0]["a/b/x"] == "1"
    assert len(listed) == 2  # that folder, and its copy


def test_a_folder_that_is_made_for_a_reserved_path_is_surveyed_whatever_the_stamps_say(source, monkeypatch):
    stamp = sync._stamp
    monkeypatch.setattr(sync, "_stamp", lambda found: 1 if found.st_mode & 0o40000 else stamp(found))

    def deed(copy):
        (copy / "a/made/out").mkdir(parents=True)
        (copy / "a/made/planted").touch()

    assert "a/made/planted" in run(source, deed, reserved=["a/made/out"])[1]
    assert run(source)[0] == content(source)


def test_an_index_that_cannot_be_read_is_made_anew(source):
    run(source, lambda copy: (copy / "a/planted").touch())
    shutil.rmtree(source.parent / "copy.index")
    (source.parent / "copy.index").write_text("of another format")
    assert run(source) == (content(source), {})
