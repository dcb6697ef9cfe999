import os
import sys

import pytest
from unit.sites import table

from gaterunner.copies.sync import seal
from gaterunner.policy import globs
from gaterunner.util import listings, paths


@pytest.mark.parametrize(
    "name, pattern, matches",
    [
        ("a.py", "a.py", True),
        ("a.pyc", "a.py", False),
        (".hidden", "*", True),
        ("a.py", "*.py", True),
        ("a.pyc", "*.py", False),
        (".env.test.local", ".env.*.local", True),
        (".env.local", ".env.*.local", False),
        ("x.env.a.local", ".env.*.local", False),
        ("aba", "a*ba", True),
        ("a-b-c", "a*b*c", True),
        ("a-c", "a*b*c", False),
        ("a1", "a?", True),
        ("a1", "a[0-9]", True),
        ("A1", "a[0-9]", False),
    ],
)
def test_matches(name, pattern, matches):
    assert globs.matches(name, pattern) is matches
    assert globs.matches_any(name, ["other", pattern]) is matches


TREE = [
    "a.key", ".b.key", "sub/c.key", "sub/deep/d.key", "sub/e.txt", "other/c.key", "sub/.git/f.key", "[x].pem",
    ".git/g.key", ".venv/h.key", "@/out/i.key", "door -> ../out", "link.key -> missing",
]  # fmt: skip


@table(
    "pattern, found",
    {
        "no wildcard, even if absent": ("X/missing", ["X/missing"]),
        "one folder, dot files and links too": ("*.key", [".b.key", "a.key", "link.key"]),
        "a wildcard folder, never a link": ("*/[ci].key", ["other/c.key", "sub/c.key"]),
        "any depth": ("sub/**/*.key", ["sub/.git/f.key", "sub/c.key", "sub/deep/d.key"]),
        "not into the root's .git, .venv or links": ("**/[f-i].key", ["sub/.git/f.key"]),
        "each path once": ("**/**/d.key", ["sub/deep/d.key"]),
        "a closing ** names the folder": ("sub/**/**", ["sub"]),
        "** alone names the workspace": ("**", [""]),
        "a name that looks like a pattern": ("[x].pem", ["[x].pem"]),
        "a missing folder": ("missing/*", []),
        "a file for a folder": ("a.key/*", []),
    },
)
def test_expand(site, pattern, found):
    site.make(*TREE)
    assert site.told(globs.expand(pattern, site.workspace)) == [f"@/ws/{name}".rstrip("/") for name in found]


def test_a_glob_may_lie_outside(site):
    site.make("@/home/a.key")
    assert site.told(globs.expand("~/*.key", site.workspace)) == ["@/home/a.key"]


def test_the_workspaces_own_name_is_no_pattern():
    assert globs.base("sub/*.key/x", "/w[s]") == ("/w[s]/sub", ["*.key", "x"])
    assert globs.base("/w[s]2/x", "/w[s]") == ("/", ["w[s]2", "x"])


def test_a_closing_double_star_adds_nothing_to_a_wildcard_folder():
    assert globs.base("*/**", "/ws") == ("/ws", ["*"])


def test_a_folder_that_vanishes_does_not_end_the_search(site, monkeypatch):
    site.make("a/x.key", "b/x.key", "c/x.key")
    scandir, seen = os.scandir, []

    def losing_the_first_subfolder(path):
        seen.append(path)
        return scandir(path + "/gone" * (len(seen) == 2))

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", losing_the_first_subfolder)
        assert len(globs.expand("*/*.key", site.workspace)) == 2


def test_the_default_patterns_do_without_fnmatch_which_is_slow_to_import(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "fnmatch", None)
    assert globs.matches_any(".env.a.local", site.tables["paths"]["hidden"])


def test_a_folder_that_cannot_be_listed_counts_as_a_match(site, closed):
    site.make("a/x.key", "b/x.key", "c/x.key", "d/x.key")
    closed("@/ws/b")
    closed("@/ws/c")
    assert site.told(globs.expand("*/*.key", site.workspace)) == ["@/ws/a/x.key", "@/ws/b", "@/ws/c", "@/ws/d/x.key"]


@table(
    "pattern, covered, others",
    {
        "a folder, however it is spelled": ("./sub/", ["sub", "sub/a/b"], ["sub2", "a/sub"]),
        "any depth, or none": ("**/t/*.py", ["t/a.py", "a/t/t/a.py", "t/a.py/b"], ["t", "t/s/a.py"]),
        "** in the middle": ("a/*/**/**/z", ["a/b/z", "a/b/c/d/z"], ["a/z", "b/b/z"]),
        "everything": ("**", ["a", "a/b"], []),
        "a name that looks like a pattern": ("p/[id].ts", ["p/[id].ts", "p/i.ts"], ["p/id.ts"]),
        "an absolute one": ("/**/a", [], ["a"]),
    },
)
def test_covers(pattern, covered, others):
    assert [path for path in covered + others if globs.covers(pattern, path)] == covered


def test_an_absolute_glob_covers_what_it_names_in_the_workspace():
    assert globs.covers("/ws/*.py", "a.py", "/ws") and globs.covers("/*/a.py", "a.py", "/ws")


def test_a_search_lists_each_folder_once_and_only_where_a_match_can_lie(site):
    site.make("a/a/a/x", "a/y", "deps/x", "deps/p/z", "other/deps/x")
    patterns = ["**/" * 30 + "a/**/a/**/x", "**/x", "*/y", "absent", "de*/*/z"]
    search = globs.Search(patterns, site.workspace, ["deps"])
    found = ["absent", "a/a/a/x", "a/y", "deps/p/z", "other/deps/x"]
    assert site.told(search.found) == [f"@/ws/{name}" for name in found]
    assert len(search.listed) == len(set(search.listed)) == 8
    assert site.told(globs.Search(["a*/y"], site.workspace).listed) == ["@/ws", "@/ws/a"]


@table(
    "tree, found",
    {
        "a link into one": (["src -> deps/p"], ["deps/p/x"]),
        "a link to the whole of one": (["a/src -> ../deps"], ["deps/p/x", "deps/q/x"]),
        "links that lead on, and round": (
            ["src -> deps/p", "deps/p/next -> ../q", "deps/q/back -> ../p"],
            ["deps/p/x", "deps/q/x"],
        ),
        "a link to a file, or to nothing": (["a -> deps/p/x", "b -> deps/none"], []),
        "a link that leads elsewhere": (["src -> ../out", "@/out/x"], []),
        "an unsearched folder that is itself a link": (["venv -> deps/p", ".venv -> deps/q"], []),
    },
)
def test_a_link_cannot_take_a_match_out_of_sight_in_an_unsearched_folder(site, tree, found):
    site.make("deps/p/x", "deps/q/x", *tree)
    search = globs.Search(["**/x"], site.workspace, ["deps", "venv"])
    assert site.told(search.found) == [f"@/ws/{name}" for name in found]


def test_each_glob_follows_such_a_link(site):
    site.make("deps/p/x", "deps/p/y", "src -> deps/p")
    assert site.told(globs.Search(["**/x", "**/y"], site.workspace, ["deps"]).found) == [
        "@/ws/deps/p/x",
        "@/ws/deps/p/y",
    ]


def test_a_search_is_bounded(site, monkeypatch):
    site.make("a", "b", "c")
    monkeypatch.setattr(globs, "MAX_COMPARISONS", 4)
    assert len(globs.expand("**/a", site.workspace)) == 1
    assert site.refusal(globs.Search, ["**/a", "*/b"], site.workspace) == (
        "BAD_POLICY",
        "the policy's globs were given up in @/ws, after 4 comparisons; "
        "use fewer of them, or start each from a narrower folder",
    )
    monkeypatch.setattr(globs, "MAX_COMPARISONS", 3)
    assert site.refusal(globs.expand, "**/a", site.workspace)


@pytest.fixture
def listed(site, monkeypatch):
    """The folders that are really read. Every tree counts as large, and as settled."""
    monkeypatch.setattr(listings, "LARGE", 1)
    monkeypatch.setattr(paths, "settled", lambda *_: True)
    folders, read = [], listings.read
    monkeypatch.setattr(listings, "read", lambda folder: folders.append(folder) or read(folder))
    return folders


def test_a_search_reads_again_only_the_folders_that_changed(site, listed):
    site.make("a/x.key", "a/other", "a/b/y.pem", "a/b/deep", "c/deep/z", "c/l.key -> no", "d/")
    site.policy("")

    def search(*patterns, workspace="@/ws"):
        listed.clear()
        return site.told(globs.Search(patterns, site.at(workspace), (), site.at("@/state")).found)

    patterns = "**/*.key", "**/deep/z", "**/y.pem"
    found = ["@/ws/a/b/y.pem", "@/ws/a/x.key", "@/ws/c/deep/z", "@/ws/c/l.key"]
    assert (search(*patterns), len(listed)) == (found, 6)
    (kept,) = paths.listing(site.at("@/state/listings"))
    remembered = paths.peek(kept.path)
    assert ("x.key" in remembered, "other" in remembered, remembered.count("deep")) == (True, False, 2)
    assert search("**/other") == ["@/ws/a/other"]
    assert (search(*patterns), listed) == (found, [])
    seal(site.at("@/clock"))
    site.make("d/new.key")
    assert (search(*patterns), site.told(listed)) == ([*found, "@/ws/d/new.key"], ["@/ws/d"])
    assert (search(*patterns, workspace="@/ws/d"), search(*patterns)[-1], listed) == (
        ["@/ws/d/new.key"],
        "@/ws/d/new.key",
        [],
    )
    for _ in range(2):  # without a `**` there is too little to remember
        assert (search("a/*.key"), len(listed)) == (["@/ws/a/x.key"], 1)
