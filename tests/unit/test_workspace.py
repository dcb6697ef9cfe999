import os

import pytest
from unit.sites import table

from gaterunner.policy import workspace
from gaterunner.trees import pinning
from gaterunner.util import paths


@pytest.fixture
def find(site, monkeypatch):
    """Finds the workspace from a folder, and looks no higher than the site's root."""
    ancestors = paths.ancestors
    monkeypatch.setattr(paths, "ancestors", lambda path: [up for up in ancestors(path) if up.startswith(site.root)])

    def find(current, named=None):
        site.make(current + "/")
        monkeypatch.chdir(site.at(current))
        return site.told(workspace.find(site.at(named), site.state))

    return find


@table(
    "tree, found",
    {
        "the current folder, with no marker": ([], "@/ws/a/b"),
        "a policy above": (["gaterunner.toml"], "@/ws"),
        "a git folder above": ([".git/"], "@/ws"),
        "the nearest marker": (["gaterunner.toml", "a/.git"], "@/ws/a"),
        "a marker here": ([".git/", "a/b/gaterunner.toml"], "@/ws/a/b"),
        "a marker that is a dangling link": (["gaterunner.toml -> gone"], "@/ws"),
    },
)
def test_the_default(site, find, tree, found):
    site.make(*tree)
    assert find("@/ws/a/b") == found


def test_a_pinned_folder_outranks_a_nearer_one(site, find):
    site.make("a/gaterunner.toml")
    pinning.write(site.policy(), {})
    assert find("@/ws/a") == find("@/ws") == "@/ws"


def test_a_named_one_is_taken_as_it_is_by_its_real_path(site, find):
    site.make(".git/", "a/", "link -> a")
    assert find("@/ws", "link") == "@/ws/a"


@pytest.mark.parametrize("current, chosen", [("@/home", "@/home"), ("@", "@"), ("@/home/notes", "@/home")])
def test_one_that_holds_the_home_folder_must_be_named(site, find, current, chosen):
    site.make("@/home/.git/")
    assert site.refusal(find, current) == (
        "BAD_POLICY",
        f"the workspace would be {chosen}, which holds the home folder; "
        "run from a project's folder, or name it with --workspace",
    )
    assert find(current, chosen) == chosen


@pytest.mark.parametrize("named", ["missing", "file", "a\0b"])
def test_a_named_one_must_be_a_folder(site, find, named):
    site.make("file")
    message = f"the workspace, {named!r}, is not a folder; name one that exists"
    assert site.refusal(find, "@/ws", named) == ("BAD_POLICY", message)


def test_the_current_folder_may_be_gone(site, monkeypatch):
    monkeypatch.chdir(site.workspace)
    os.rmdir(site.workspace)
    message = "the workspace, the current folder, is not a folder; name one that exists"
    assert site.refusal(workspace.find, None, site.state) == ("BAD_POLICY", message)


def test_an_empty_name_is_not_the_current_folder(site):
    message = "the workspace, '', is not a folder; name one that exists"
    assert site.refusal(workspace.find, "", site.state) == ("BAD_POLICY", message)
