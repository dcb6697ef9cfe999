import os
import shutil
from pathlib import Path

import pytest
from unit.sites import index, table

from gaterunner.policy import secrets
from gaterunner.util import listings, paths


def hidden(site, policy):
    return [paths.shown(path, site.workspace) for path in secrets.in_workspace(policy)]


def track(site, checkout, *names):
    site.make(f"{checkout}/.git/")
    Path(site.at(f"{checkout}/.git/index")).write_bytes(index(*names))


@table(
    "text, tree, found",
    {
        "at any depth": ("", [".env.production", "a/b/.env", "a/.envrc", "a/x.env"], [".env.production", "a/b/.env"]),
        "links to files": ("", ["a/.env -> ../real", "real", ".env.b -> a", ".env.c -> gone"], ["a/.env"]),
        "but through no link": ("", ["@/out/.env", "a -> @/out"], []),
        "not among dependencies": ("", ["a/node_modules/p/.env", "v/pyvenv.cfg", "v/.env", "w/x/.env"], ["w/x/.env"]),
        "nor in a conda environment": ("", ["c/conda-meta/", "c/.env"], []),
        "a marker does not take out the workspace": ("", ["CMakeCache.txt", "a/.env"], ["a/.env"]),
        "a build lies beside a manifest": ("", ["a/Makefile", "a/build/.env", "b/build/.env"], ["b/build/.env"]),
        "a gate's output": ("gates.g = {script = 'g', outputs = ['out/']}", ["out/.env", "a/out/.env"], ["a/out/.env"]),
        "its exact name shows one": ("read = ['a', 'b/.env']", ["a/.env", "b/.env"], ["a/.env"]),
    },
)
def test_which_files_are_secret(site, text, tree, found):
    site.make(*tree)
    assert hidden(site, site.policy(text)._replace(trusted=True)) == found


def test_an_untrusted_policy_cannot_show_a_secret_by_calling_its_folder_an_output(site):
    site.make("app/.env")
    assert hidden(site, site.policy("gates.g = {script = 'g', outputs = ['app']}")) == ["app/.env"]


def test_under_a_pin_a_new_marker_shows_no_secret(site):
    site.make("app/CACHEDIR.TAG", "app/.env", "out/CACHEDIR.TAG", "out/.env", "data/.env")
    assert hidden(site, site.policy()._replace(tracked=(), unsearched=("out", "data"))) == ["app/.env", "data/.env"]
    track(site, "@/ws", "app/.env")
    assert secrets.tracked_now(site.policy()) == ("app/.env",)


def test_the_state_folder_is_not_searched(site):
    site.make("state/.env")
    assert hidden(site, site.policy()._replace(state=site.at("@/ws/state"))) == []


NAMES = [".env", ".env.a.local", ".env.example", ".env.local", ".env.production", "a/.env", "a/.env.local"]


def test_a_tracked_file_is_readable_but_for_the_usual_secrets_at_the_root(site):
    site.make(*NAMES)
    track(site, "@/ws", *(name for name in NAMES if name != ".env.production"))
    assert hidden(site, site.policy()) == [".env", ".env.a.local", ".env.local", ".env.production"]
    pinned = site.policy("read = ['.env.production']")._replace(tracked=())
    assert secrets.tracked_now(pinned) == (".env.example", "a/.env", "a/.env.local")


def test_a_pin_says_what_is_tracked_whatever_the_index_says_later(site):
    site.make(".env", ".env.example", ".env.production")
    track(site, "@/ws", ".env.production")
    assert hidden(site, site.policy()._replace(tracked=(".env", ".env.example"))) == [".env", ".env.production"]
    assert len(hidden(site, site.policy()._replace(tracked=()))) == 3


def test_the_nearest_repository_says_what_is_tracked(site):
    site.make(".env.example", "sub/.env.a", "sub/.env.b")
    track(site, "@", "ws/.env.example", "ws/sub/.env.b")
    track(site, "@/ws/sub", ".env.a")
    assert hidden(site, site.policy()) == ["sub/.env.b"]


@table(
    "may_enter, is_own, found",
    {"may be entered": (True, False, ["a"]), "may be opened": (False, True, ["a"]), "neither": (False, False, [])},
)
def test_a_folder_that_cannot_be_listed_is_hidden_if_a_gate_could_get_in(
    site, closed, monkeypatch, may_enter, is_own, found
):
    site.make("a/.env", "b/c/.env")
    closed("@/ws/a")
    owner = os.geteuid()
    monkeypatch.setattr(os, "access", lambda path, how: may_enter and how == os.X_OK and path.endswith("/a"))
    monkeypatch.setattr(os, "geteuid", lambda: owner if is_own else owner + 1)
    assert hidden(site, site.policy()) == [*found, "b/c/.env"]


def test_a_folder_that_vanishes_is_passed_over(site, monkeypatch):
    site.make("a/.env")
    read = listings.read
    monkeypatch.setattr(listings, "read", lambda folder: (read(folder), shutil.rmtree(site.at("@/ws/a")))[0])
    assert hidden(site, site.policy()) == []


def test_a_large_tree_is_listed_again_only_where_it_has_changed(site, monkeypatch):
    monkeypatch.setattr(listings, "LARGE", 1)
    monkeypatch.setattr(paths, "settled", lambda taken, now: True)
    site.make("a/.env", "b/Makefile", "b/build/.env", "c/x", "v/pyvenv.cfg", "v/.env", "@/other/x")
    assert hidden(site, site.policy()) == ["a/.env"]
    secrets.in_workspace(site.policy()._replace(workspace=site.at("@/other")))
    read, listed = listings.read, []
    monkeypatch.setattr(listings, "read", lambda folder: listed.append(folder) or read(folder))
    os.rename(site.at("@/ws/c"), site.at("@/old"))
    site.make("c/.env")
    assert hidden(site, site.policy()) == ["a/.env", "c/.env"]
    assert set(site.told(listed)) - {"@/ws"} == {"@/ws/c"}


@pytest.mark.parametrize("reach, is_hidden", [(os.R_OK, True), (os.X_OK, True), (0, False)])
def test_a_systems_secrets_are_hidden_if_this_user_could_get_at_them(site, monkeypatch, reach, is_hidden):
    site.make("@/etc/shadow", "@/etc/passwd", "@/etc/closed", "@/etc/link -> ../own", "@/own")
    site.make("@/etc/ssl/private -> ../../keys", "@/keys/")
    os.chmod(site.at("@/etc/closed"), 0o773)
    os.chmod(site.at("@/own"), 0o600)
    monkeypatch.setattr(os, "access", lambda path, how: bool(how & reach))
    assert sorted(site.told(secrets.on_host())) == ["@/etc/closed", "@/etc/shadow", "@/keys"] * is_hidden


@pytest.mark.parametrize("user, deep", [(0, ["@/etc/app/a/token", "@/etc/app/names", "@/etc/app/shut"]), (1, [])])
def test_for_root_all_of_etc_is_searched(site, monkeypatch, user, deep):
    site.tables["paths"]["secret_folders"] = site.at(["@/etc", "@/etc/ssh"])
    modes = {"app/a/token": 0o640, "app/shut": 0o751, "app/names": 0o754, "app/shut/key": 0o600, "ssh/key": 0o600}
    site.make("@/etc/app/a/token", "@/etc/app/a/open", "@/etc/app/shut/key", "@/etc/app/names/", "@/etc/ssh/key")
    for name, mode in modes.items():
        os.chmod(site.at("@/etc/" + name), mode)
    monkeypatch.setattr(os, "geteuid", lambda: user)
    assert sorted(site.told(secrets.on_host())) == [*deep, "@/etc/ssh/key"]


def test_no_entry_of_etc_ends_the_search(site, monkeypatch):
    site.make("@/etc/a -> b", "@/etc/b", "@/etc/c")
    os.chmod(site.at("@/etc/c"), 0o600)
    entries = sorted(paths.listing(site.at("@/etc")), key=lambda entry: entry.name)
    os.unlink(site.at("@/etc/b"))
    monkeypatch.setattr(paths, "listing", lambda folder: entries)
    assert site.told(secrets.on_host()) == ("@/etc/c",)
