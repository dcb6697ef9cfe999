import hashlib
import os

from unit.sites import table

from gaterunner.policy import judges
from gaterunner.util import paths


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
