import hashlib
import os

import pytest
from unit.sites import table

from gaterunner.errors import Refusal
from gaterunner.policy import judges
from gaterunner.util import listings, paths, work


def test_gates_scripts_and_patches_are_judges_too(site):
    site.make("t/a.py", "t/a.pyc", "t/__pycache__/b.py")
    faults = "faults = [{name = 'a', patch = 'p'}, {name = 'b', write = {}}]"
    policy = site.policy(f"judges = ['t/**/*.py*', 'absent']\n[gates.g]\nscript = 'g.sh'\n{faults}")
    assert site.told(judges.named(policy)) == (
        ["@/ws/absent", "@/ws/t/a.py", "@/ws/g.sh", "@/ws/p"],
        {"@/ws/t/a.pyc", "@/ws/t/__pycache__"},
    )


def test_a_workspace_may_lie_in_a_folder_named_like_a_cache(site):
    site.make("__pycache__/ws/a.py")
    assert not judges.cache_of(*site.at(("@/ws/__pycache__/ws/a.py", "@/ws/__pycache__/ws")))


@table(
    "named, tree, files, caches",
    {
        "a folder, to any depth": (["t"], ["t/a", "t/sub/b", "t/empty/", "c"], ["t/a", "t/sub/b"], []),
        "an absent one": (["a", "no", "b"], ["a", "b"], ["a", "b"], []),
        "a link and its target": (["t"], ["t/l -> ../real", "real/a"], ["real/a", "t/l"], []),
        "a dangling link": (["t"], ["t/l -> no"], ["t/l"], []),
        "a link to a file": (["t"], ["t/l -> ../a", "a"], ["a", "t/l"], []),
        "a link back up": (["t"], ["t/l -> .", "t/a"], ["t/a", "t/l"], []),
        "a link out, but not its target": (["l"], ["l -> ../next", "@/next -> out", "@/out/a"], ["l"], []),
        "a folder outside that is named": (["../next"], ["@/next -> out", "@/out/a"], ["@/out/a"], []),
        "caches among them": (
            ["t"],
            ["t/a", "t/a.pyc", "t/.mypy_cache/b", "t/s/__pycache__/c"],
            ["t/a"],
            ["t/.mypy_cache", "t/a.pyc", "t/s/__pycache__"],
        ),
        "what only has a cache's name": (
            ["t"],
            ["t/a.pyc/b", "t/b.pyc -> a.pyc/b", "t/.mypy_cache", "t/.ruff_cache -> a.pyc"],
            ["t/.mypy_cache", "t/.ruff_cache", "t/a.pyc/b", "t/b.pyc"],
            [],
        ),
        "a glob's match in a cache": (["**/c"], ["a.pyc/c", ".hypothesis/p/c"], ["a.pyc/c"], [".hypothesis"]),
        "bytecode beside a Python file only": (
            ["a.py", "s/b.sh", "t/c.py"],
            ["a.py", "__pycache__/", "s/b.sh", "s/__pycache__/", "t/c.py"],
            ["a.py", "s/b.sh", "t/c.py"],
            ["__pycache__"],
        ),
    },
)
def test_find(site, named, tree, files, caches):
    site.make(*tree)
    found = judges.find(site.policy(f"judges = {named}"))
    files, caches = ([os.path.join(site.workspace, site.at(name)) for name in names] for names in (files, caches))
    assert (found.files, found.caches) == ({file: paths.stamp(file) for file in files}, tuple(caches))


def test_digests_are_of_content_or_of_where_a_link_points(site, closed):
    site.make("t/a = text", "t/l -> a", "t/closed/b")
    os.mkfifo(site.at("@/ws/t/pipe"))
    closed("@/ws/t/closed")
    policy = site.policy("judges = ['t']")
    assert judges.digests(policy, judges.find(policy)) == {
        "t/a": hashlib.sha256(b"text").hexdigest(),
        "t/l": "link:a",
        "t/closed": "unreadable",
        "t/pipe": "unreadable",
    }


def test_differences():
    before, after = {"same": 1, "b": 1, "c": 1}, {"same": 1, "b": 2, "a": 1}
    assert judges.differences(before, after) == ["a (added)", "b (changed)", "c (deleted)"]


def test_a_judge_replaced_during_a_run_voids_the_verdict_even_with_the_same_content(site):
    site.make("t/a = text", "copy = text")
    policy = site.policy("judges = ['t']")
    before = judges.find(policy)
    assert judges.disturbed(policy, before) is None
    os.replace(site.at("@/ws/copy"), site.at("@/ws/t/a"))
    assert (
        judges.disturbed(policy, before) == "judges changed while the gate ran, so its verdict is void: t/a (changed)"
    )
    assert judges.disturbed(policy, None) is None


@table(
    "tests, tree, files",
    {
        "judges, scripts and the policy win": (
            ["**"],
            ["t/a", "t/j", "g.sh", "gaterunner.toml", "t/a.pyc", ".git/HEAD", ".venv/a", "deps/a"],
            ["t/a"],
        ),
        "a link, but not where it leads": (
            ["t", "l/a", "no", "z"],
            ["t/l -> ../s", "l -> s", "s/a", "z"],
            ["l", "t/l", "z"],
        ),
        "** stays out of dependencies": (["**/a"], ["deps/a", "t/deps/a"], ["t/deps/a"]),
    },
)
def test_find_tests(site, tests, tree, files):
    policy = site.policy(f"tests = {tests}\njudges = ['t/j']\ngates.g.script = 'g.sh'")
    site.make(*tree)
    found = judges.find_tests(policy._replace(unsearched=("deps",)))
    assert found.files == paths.stamps(f"{site.workspace}/{name}" for name in files)
    assert site.told(found.caches) == (("@/ws/t/a.pyc",) if "t/a.pyc" in tree else ())


def test_with_no_tests_there_are_none_whatever_the_judges(site):
    site.make("t/a", "t/a.pyc")
    assert judges.find_tests(site.policy("judges = ['t']")) == judges.Judges({}, ())


def test_a_folder_that_is_reached_twice_does_not_end_the_search(site):
    site.make("t/a/x", "t/b/x", "t/c/x")
    for seen in "abc":
        assert len(judges.find(site.policy(f"judges = ['t', 't/{seen}']")).files) == 3


@pytest.fixture
def later(monkeypatch):
    """No stamp is fresh."""
    monkeypatch.setattr(judges.time, "time_ns", lambda: 1 << 62)


@pytest.mark.parametrize(
    "path, matters",
    [
        *((path, True) for path in ("", "t", "t/sub", "t/sub/a", "glob", "glob/deep", "way", "real", "via", "py")),
        *((path, False) for path in ("other", "deps", "..")),
    ],
)
def test_what_was_found_stays_current_until_something_that_was_looked_at_changes(
    site, later, monkeypatch, path, matters
):
    site.make("t/sub/a", "t/l -> ../real/a", "real/a", "glob/deep/", "way/", "other/", "deps/", "via/", "py/a.py")
    policy = site.policy("judges = ['t', 'glob/**/x', 'way/absent', 'via/absent/*', 'py/a.py']")
    found = judges.find(policy)
    assert found.is_current()
    changed, stamp = os.path.normpath(f"{site.workspace}/{path}"), paths.stamp
    monkeypatch.setattr(paths, "stamp", lambda each: (0, 0, 0) if each == changed else stamp(each))
    assert found.is_current() is not matters


def test_nor_is_it_current_once_a_link_may_lead_into_the_dependencies(site, later):
    site.make("deps/p/x", "src -> ../next", "@/next -> out")
    found = judges.find(site.policy("judges = ['**/x']")._replace(unsearched=("deps",)))
    assert found.is_current()
    site.make("@/new -> ws/deps/p")
    os.replace(site.at("@/new"), site.at("@/next"))
    assert not found.is_current()


def test_a_fresh_stamp_proves_nothing(site, monkeypatch):
    site.make("a")
    monkeypatch.setattr(judges.time, "time_ns", lambda: 0)
    assert not judges.find(site.policy("judges = ['a']")).is_current()


def test_the_search_after_a_run_is_the_one_that_was_made_before_it(site):
    site.make("deps/a")
    policy = site.policy("judges = ['**/a']")
    before = judges.find(policy._replace(unsearched=("deps",)))
    assert judges.disturbed(policy, before._replace(looked_at=None)) is None


def test_the_files_are_bounded(site, monkeypatch):
    site.make("t/s/a", "t/l -> s")
    policy = site.policy("judges = ['t']")
    monkeypatch.setattr(judges, "MAX_FILES", 3)
    before = judges.find(policy)._replace(looked_at=None)
    site.make("t/b")
    message = "with t, the judges or the tests are over 3 files"
    assert site.refusal(judges.find, policy) == ("BAD_POLICY", message)
    assert (
        judges.disturbed(policy, before)
        == f"the judges could not be checked after the run, so its verdict is void: {message}"
    )


def test_the_bytes_are_bounded(site, monkeypatch):
    site.make("t/a = 12", "t/b = 1234", "t/c -> b", "t/d = 1", "t/e = 12", "t/f = 1")
    os.mkfifo(site.at("@/ws/t/c2"))
    monkeypatch.setattr(judges, "MAX_BYTES", 5)
    policy = site.policy("judges = ['t']")
    found = judges.digests(policy, judges.find(policy))
    assert [name for name in found if found[name] == "too large"] == ["t/b", "t/f"]


def test_a_cancel_is_no_verdict(site):
    site.make("t/a")
    policy = site.policy("judges = ['t']")
    before = judges.find(policy)._replace(looked_at=None)

    def cancelled():
        raise Refusal("CANCELLED", "")

    with work.cancellable(cancelled):
        assert site.refusal(judges.disturbed, policy, before)[0] == "CANCELLED"


def test_what_lies_too_deep_to_name_is_a_judge_that_cannot_be_read(site):
    policy = site.policy(f"judges = ['{'a' * 300}']")
    assert judges.digests(policy, judges.find(policy)) == {"a" * 300: "unreadable"}


@pytest.mark.parametrize("pinned", [False, True])
def test_a_large_tree_is_remembered_only_under_a_pin(site, monkeypatch, pinned):
    monkeypatch.setattr(listings, "LARGE", 1)
    monkeypatch.setattr(paths, "settled", lambda *_: True)
    site.make("a/judge")
    policy = site.policy("judges = ['**/judge']")._replace(pinned=pinned)
    assert site.told(list(judges.find(policy).files)) == ["@/ws/a/judge"]
    assert os.path.isdir(policy.state + "/listings") == pinned


APPROVED = '[project]\nversion = "1"\n[tool.a]\nb = 1\n'


@table(
    "name, now, stored, expected",
    {
        "a harmless key": ("pyproject.toml", APPROVED.replace('"1"', '"2"'), APPROVED, []),
        "a guarded key": ("pyproject.toml", APPROVED + "c = 1", APPROVED, ["pyproject.toml (changed in tool.a.c)"]),
        "a file that does not parse": ("pyproject.toml", "[", APPROVED, ["pyproject.toml (changed)"]),
        "a stored copy that is damaged": ("pyproject.toml", "", "", ["pyproject.toml (changed)"]),
        "a fixture": ("t/pyproject.toml", APPROVED + "\n", APPROVED, ["t/pyproject.toml (changed)"]),
    },
)
def test_a_settings_file_is_compared_with_its_stored_copy(site, name, now, stored, expected):
    pinned, digest = paths.hashed(APPROVED), paths.hashed(now)
    site.make(f"{name} = {now}", f"@/state/approved/contents/{pinned} = {stored}")
    policy = site.policy("judges = ['t/**']")
    found = judges.changed(policy, {"a": "1", "b": "1", name: pinned}, {"a": "1", "z": "1", name: digest})
    assert found == ["b (deleted)", *expected, "z (added)"]


def test_a_settings_file_that_was_written_after_it_was_hashed_has_changed(site):
    pinned = paths.hashed(APPROVED)
    site.make(f"pyproject.toml = {APPROVED}", f"@/state/approved/contents/{pinned} = {APPROVED}")
    found = judges.changed(site.policy(), {"pyproject.toml": pinned}, {"pyproject.toml": "other"})
    assert found == ["pyproject.toml (changed)"]
