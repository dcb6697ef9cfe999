import os
from pathlib import Path

import pytest
from unit.sites import index

from gaterunner.policy import git_index
from gaterunner.util import tables
from gaterunner.util.tables import cached

NAMES = ["a", "a/bc", "a/bd/é", *("d/" + "n" * size for size in range(1, 9))]
NAMES += [letter * size for letter, size in zip("efghij", (127, 128, 129, 255, 300, 1), strict=True)]
NAMES += ["k/" + "a" * 200, "k/b"]


def write(site, content):
    site.make(".git/")
    Path(site.at("@/ws/.git/draft")).write_bytes(content)
    os.replace(site.at("@/ws/.git/draft"), site.at("@/ws/.git/index"))


@pytest.mark.parametrize("version, extended", [(2, False), (3, True), (4, False), (4, True)])
@pytest.mark.parametrize("id_size", [20, 32])
def test_every_form_of_index_is_read(version, extended, id_size):
    content = index(*NAMES, version=version, id_size=id_size, extended=extended)
    entries, end = git_index.parse(content, id_size)
    assert ([name for name, _ in entries], end) == (NAMES, len(content) - id_size)
    assert {content[place] for _, place in entries} == {0x40 if extended else 0xBF}


def test_a_path_is_never_longer_than_linux_allows():
    assert git_index.parse(index("a" * 5000), 20)[0][0][0] == "a" * 4096


@pytest.mark.parametrize("version", [2, 4])
def test_an_index_that_is_cut_short_is_refused(version):
    content = index("a", "b", version=version)
    for size in [*range(4), *range(12, len(content) - 28)]:
        with pytest.raises(ValueError):
            git_index.parse(content[:size], 20)


@pytest.mark.parametrize("place", [4, 8], ids=["version", "count"])
def test_a_header_that_makes_no_sense_is_refused(place):
    content = bytearray(index("a"))
    content[place] = 1
    with pytest.raises(ValueError):
        git_index.parse(bytes(content), 20)


def test_an_entry_needs_no_more_room_after_it_than_a_checksum_takes():
    assert git_index.parse(index("a")[:92], 20)[0] == [("a", 72)]


def test_the_tracked_files_in_some_paths(site):
    assert git_index.tracked(site.workspace, ["a"], "t") == {}
    write(site, index("a", "ab", "d/e/f", "g/a"))
    assert git_index.tracked(site.workspace, ["a", "d", "x"], "t") == {"a": 72, "d/e/f": 208}
    write(site, b"damaged")
    assert git_index.tracked(site.workspace, ["a"], "t") == {}


def test_the_repository_says_how_long_its_ids_are(site):
    site.make(".git/config = [extensions]\n\tobjectFormat = sha256")
    write(site, index("a", id_size=32))
    assert git_index.tracked(site.workspace, ["a"], "t") == {"a": 84}


def test_an_index_that_is_a_link_or_too_large_tracks_nothing(site, monkeypatch):
    write(site, index("a"))
    monkeypatch.setattr(git_index, "MAX_BYTES", 70)
    assert git_index.tracked(site.workspace, ["a"], "t") == {}
    monkeypatch.setattr(git_index, "MAX_BYTES", 1000)
    site.make("inner/.git/index -> ../../.git/index")
    assert git_index.tracked(site.at("@/ws/inner"), ["a"], "t") == {}


def test_one_answer_on_each_topic_is_remembered_until_the_index_is_written(site, monkeypatch):
    monkeypatch.setattr(tables, "cached", cached)
    read, reads = git_index.read, []
    monkeypatch.setattr(git_index, "read", lambda file: reads.append(file) or read(file))
    assert git_index.tracked(site.workspace, ["a"], "with no index, nothing is worth remembering") == {}
    write(site, index("a", "b"))
    asked = [("a", "t"), ("b", "u"), ("a", "t"), ("b", "t")]
    assert [list(git_index.tracked(site.workspace, [name], topic)) for name, topic in asked] == [[n] for n, _ in asked]
    write(site, index("a"))
    assert (git_index.tracked(site.workspace, ["b"], "t"), len(reads)) == ({}, 4)
    assert [name.split("-")[0] for name in os.listdir(site.at("@/xdg/gaterunner/cache"))] == ["tracked"] * 2
