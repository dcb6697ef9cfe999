import os

import pytest
from unit.sites import table

from gaterunner.policy import toolchains


def discover(site, programs=(), **environ):
    untrusted = site.at(["@/ws", "@/writable"])
    return toolchains.discover(site.workspace, untrusted, site.at({"PATH": ""} | environ), site.at(list(programs)))


def readable(site, tree, programs=(), **environ):
    site.make(*tree)
    return list(site.told(discover(site, programs, **environ).readable))


def test_path_keeps_its_order_less_relative_entries_and_repeats():
    assert toolchains.search_path({"PATH": "/b/:bin::.:~/bin:/a:/b"}) == ["/b", "/a"]
    assert toolchains.search_path({}) == os.defpath.split(":")


def test_system_folders_come_with_the_links_that_lead_to_them(site):
    site.make("@/usr/real/", "@/usr/bin -> real", "@/bin -> usr/bin", "@/other/")
    tools = site.told(discover(site, PATH="@/bin"))
    assert (tools.readable, tools.links, tools.path) == (("@/usr",), {"@/bin": "usr/bin"}, ("@/bin",))


@table(
    "folder, tree, shown",
    {
        "a plain folder": ("@/t/bin", ["@/t/bin/", "@/t/private"], ["@/t/bin"]),
        "a missing one": ("@/t/bin", [], []),
        "a toolchain's": ("@/t/bin", ["@/t/bin/", "@/t/lib/python3.11/"], ["@/t"]),
        "shims": ("@/t/shims", ["@/t/shims/", "@/t/libexec/pyenv"], ["@/t"]),
        "conda's": ("@/t/condabin", ["@/t/condabin/", "@/t/conda-meta/"], ["@/t"]),
        "another of a toolchain's folders": ("@/t/tools", ["@/t/tools/", "@/t/conda-meta/"], ["@/t/tools"]),
        "never the home folder": ("@/home", ["@/home/"], []),
        "nor as a prefix": ("@/home/bin", ["@/home/bin/", "@/home/lib/node_modules/"], ["@/home/bin"]),
        "nor a shared one": ("@/opt/bin", ["@/opt/bin/", "@/opt/conda-meta/"], ["@/opt/bin"]),
        "nor what holds one": ("@", [], []),
        "nothing by way of the workspace": ("@/ws/bin", ["bin -> ../t", "@/t/"], []),
        "nor by a link that a gate can make": ("@/writable/bin", ["@/writable/bin -> ../t", "@/t/"], []),
        "nor by its word on a base": (
            "@/writable/bin",
            ["@/writable/bin/", "@/writable/pyvenv.cfg = home = @/t", "@/t/"],
            ["@/writable"],
        ),
        "a plain file in a folder whose links are followed": ("@/b", ["@/b/x*"], ["@/b"]),
        "a link's target": ("@/b", ["@/b/x -> ../t/x", "@/t/x*", "@/t/y*"], ["@/b", "@/t/x"]),
        "its toolchain": ("@/b", ["@/b/x -> ../t/bin/x", "@/t/bin/x*", "@/t/lib/rustlib/"], ["@/b", "@/t"]),
        "each toolchain on its way": (
            "@/b",
            ["@/b/x -> ../v/bin/x", "@/v/bin/x -> @/t/x", "@/v/pyvenv.cfg", "@/t/x*"],
            ["@/b", "@/t/x", "@/v"],
        ),
        "all the packages that were installed with it": (
            "@/b",
            ["@/b/x -> @/g/node_modules/p/node_modules/q/x", "@/g/node_modules/p/node_modules/q/x*", "@/g/other"],
            ["@/b", "@/g/node_modules"],
        ),
        "those beside it": ("@/b", ["@/b/x -> @/g/node_modules/x", "@/g/node_modules/x*"], ["@/b", "@/g/node_modules"]),
        "a linked package, less its dot files and links": (
            "@/b",
            ["@/b/x -> @/p/cli/x", "@/p/cli/x*", "@/p/package.json", "@/p/.git/", "@/p/l -> ../s", "@/s"],
            ["@/b", "@/p/cli", "@/p/package.json"],
        ),
        "not a package that is the home folder": (
            "@/b",
            ["@/b/x -> @/home/x", "@/home/x*", "@/home/package.json"],
            ["@/b", "@/home/x"],
        ),
        "nor one that a gate can write": (
            "@/b",
            ["@/b/x -> @/writable/x", "@/writable/x*", "@/writable/package.json"],
            ["@/b", "@/writable/x"],
        ),
        "only if it is a program": ("@/b", ["@/b/x -> ../t/x", "@/b/y -> ../t", "@/t/x"], ["@/b"]),
        "a virtual environment's base": (
            "@/v/bin",
            ["@/v/bin/", "@/v/pyvenv.cfg = other = @/o\nhome = @/p=3/bin", "@/p=3/bin/", "@/p=3/lib/python3/", "@/o/"],
            ["@/p=3", "@/v"],
        ),
        "one that is its own base": ("@/v/bin", ["@/v/bin/", "@/v/pyvenv.cfg = home = @/v/bin"], ["@/v"]),
        "the distribution's links are not followed": ("@/usr/bin", ["@/usr/bin/x -> @/t/x", "@/t/x*"], ["@/usr"]),
        "nor its prefixes read": (
            "@/b",
            ["@/b/x -> @/usr/bin/x", "@/usr/bin/x*", "@/usr/pyvenv.cfg = home = @/t", "@/t/"],
            ["@/b", "@/usr"],
        ),
    },
)
def test_a_folder_on_path(site, folder, tree, shown):
    assert readable(site, tree, PATH=folder) == shown


def test_the_home_folder_is_never_shown_whatever_the_table_says(site):
    site.tables["toolchains"]["shared"] = []
    assert readable(site, ["@/home/"], PATH="@/home") == []


def test_every_link_on_the_way_to_a_shown_folder_is_kept(site):
    site.make("@/a/", "@/b/", "@/to-a -> a", "@/to-b -> b")
    assert site.told(discover(site, PATH="@/to-a:@/to-b").links) == {"@/to-a": "a", "@/to-b": "b"}


def test_links_in_usr_local_are_followed(site, monkeypatch):
    monkeypatch.setattr(toolchains, "_LOCAL", site.root + toolchains._LOCAL)
    assert readable(site, ["@/usr/local/bin/x -> @/t/x", "@/t/x*"], PATH="@/usr/local/bin") == ["@/t/x", "@/usr"]


def test_a_prefix_that_holds_the_workspace_is_not_shown(site):
    site.make("@/t/bin/", "@/t/conda-meta/", "@/t/ws/")
    tools = toolchains.discover(site.at("@/t/ws"), [], {"PATH": site.at("@/t/bin")}, [])
    assert site.told(tools.readable) == ("@/t/bin",)


def test_our_own_python_and_named_interpreters_are_shown(site):
    tree = ["@/python/bin/python3*", "@/python/lib/python3.11/", "@/t/ruby*"]
    assert readable(site, tree, ["@/t/ruby"]) == ["@/python", "@/t/ruby"]


@pytest.mark.parametrize("entry, is_shown", [("", True), ("/", False), (" -> other", False)])
def test_a_version_file_above_the_workspace_is_shown_if_it_is_a_plain_file(site, entry, is_shown):
    assert readable(site, ["@/other", "@/.made-up-version" + entry]) == ["@/.made-up-version"] * is_shown


CARGO = ["@/home/.cargo/bin/", "@/home/.cargo/credentials.toml"]


@table(
    "tree, environ, shown, env",
    {
        "its usual home, less credentials": (CARGO, {}, ["@/home/.cargo/bin"], {"CARGO_HOME": "@/home/.cargo"}),
        "the operator's": ([*CARGO, "@/c/git/"], {"CARGO_HOME": "@/c"}, ["@/c/git"], {"CARGO_HOME": "@/c"}),
        "never a relative one": (CARGO, {"CARGO_HOME": "."}, [], {}),
        "its version, with it": (
            ["@/home/.pyenv/"],
            {"PYENV_VERSION": "3"},
            ["@/home/.pyenv"],
            {"PYENV_VERSION": "3", "PYENV_ROOT": "@/home/.pyenv"},
        ),
        "its version, without it": ([], {"PYENV_VERSION": "3"}, [], {"PYENV_VERSION": "3"}),
        "one with only settings": (["@/m/"], {"MISE_CONFIG_DIR": "@/m"}, [], {"MISE_CONFIG_DIR": "@/m"}),
    },
)
def test_a_tool(site, tree, environ, shown, env):
    site.make(*tree)
    tools = site.told(discover(site, **environ))
    assert (list(tools.readable), tools.env) == (shown, env)


def test_a_tools_home_is_the_first_that_exists(site):
    site.tables["toolchains"]["tool"] = [{"variable": "T", "homes": ["~/a", "~/b", "~/c"], "read": ["."]}]
    assert readable(site, ["@/home/b/", "@/home/c/"]) == ["@/home/b"]


@pytest.mark.parametrize("environ, home", [({"DATA": "@/d"}, "@/d/a/t"), ({"AB": "@/d"}, "@/home/t")])
def test_a_tools_home_may_start_from_a_variable(site, environ, home):
    tool = {"homes": ["$DATA/a/t", "~/t"], "set": {"T": "--in={home}"}}
    site.tables["toolchains"]["tool"] = [tool]
    site.make("@/d/a/t/", "@/home/t/")
    assert site.told(discover(site, **environ, **{"": "@/d"}).env) == {"T": f"--in={home}"}


def test_some_stores_are_shown_only_to_a_workspace_that_uses_the_tool(site):
    site.tables["toolchains"]["tool"] = [{"variable": "T", "homes": ["~/t"], "read": ["."], "used_by": ".t.yaml"}]
    assert readable(site, ["@/home/t/"]) == []
    assert readable(site, [".t.yaml"]) == ["@/home/t"]


@table(
    "entries, copied",
    {
        "a plain index": (["@/home/t/db = me@a https://b/c@d/e"], b"me@a https://b/c@d/e"),
        "one with a login": (["@/home/t/db = https://token@b/c"], None),
        "none": ([], None),
        "one that a caller could choose": (["@/home/t/db -> @/ws/db", "db = rows"], None),
    },
)
def test_an_index_that_a_tool_must_write_is_copied_or_the_store_is_not_used(site, entries, copied):
    site.tables["toolchains"]["tool"] = [{"variable": "T", "homes": ["~/t"], "copy": "db", "pass": ["V"]}]
    site.make("@/home/t/", *entries)
    tools = site.told(discover(site, V="1"))
    assert tools.copies == ((("db", copied),) if copied else ())
    assert tools.env == ({"V": "1", "T": "@/home/t"} if copied else {"V": "1"})
    assert "@/home/t/db" in tools.stamps


def test_a_home_whose_content_is_searched_is_watched(site):
    site.tables["toolchains"]["tool"] = [{"variable": "T", "homes": ["~/t"], "read": ["v*"]}]
    site.make("@/home/t/")
    assert "@/home/t" in site.told(discover(site).stamps)


def test_the_libraries_beside_a_program_are_shown_but_not_where_a_link_among_them_leads(site):
    site.make("@/t/bin/", "@/t/lib/", "@/t/a.so", "@/t/b.so.1", "@/t/a.sock", "@/t/share -> private", "@/t/private")
    tools = site.told(discover(site, PATH="@/t/bin"))
    assert tools.readable == ("@/t/a.so", "@/t/b.so.1", "@/t/bin", "@/t/lib")
    assert "@/t/lib64" not in tools.stamps


@pytest.mark.parametrize("text", ["jobs = 2", "Token", "password", "SECRET", "api-key", "https://a:b@host"])
def test_settings_are_shown_unless_they_may_hold_a_secret(site, text):
    assert readable(site, [f"@/c/config = {text}"], CARGO_HOME="@/c") == ["@/c/config"] * (text == "jobs = 2")


def test_a_toolchains_credentials_are_hidden(site):
    site.make("@/j/.netrc", "@/j/.npmrc -> other", "@/j/other", "@/j/condarc/", "@/g/pip.conf")
    assert site.told(discover(site, JAVA_HOME="@/j", GOROOT="@/g").secrets) == ("@/g/pip.conf", "@/j/.netrc")


@table(
    "tree, change, is_noticed",
    {
        "an unrelated file": ([], "@/home/notes", False),
        "a new folder on PATH": ([], "@/b/", True),
        "a new program in one": (["@/b/"], "@/b/x*", True),
        "in one inside a toolchain": (["@/home/.pyenv/b/", "@/b -> home/.pyenv/b"], "@/b/x*", True),
        "behind a linked system folder": (["@/t/", "@/bin -> t"], "@/t/x*", True),
        "a link's target appears": (["@/usr/", "@/t/"], "@/bin -> t", True),
        "a tool is installed": ([], "@/home/.cargo/", True),
        "its settings appear": (["@/home/.cargo/"], "@/home/.cargo/config", True),
        "a secret's folder appears": (["@/etc/"], "@/etc/ssl/", True),
        "a credential appears in a toolchain": (["@/home/.pyenv/etc/"], "@/home/.pyenv/etc/npmrc", True),
    },
)
def test_a_survey_knows_when_it_is_out_of_date(site, tree, change, is_noticed):
    site.make("@/home/", *tree)
    # A ctime moves in ticks of some milliseconds, so a folder's listing stands in for it.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "gaterunner.util.paths.stamp",
            lambda path: os.listdir(path) if os.path.isdir(path) else os.path.lexists(path),
        )
        tools = discover(site, PATH="@/b")
        assert tools.is_current()
        site.make(change)
        assert tools.is_current() is not is_noticed


def test_a_link_with_no_target_is_something_where_nothing_was(site):
    tools = discover(site)._replace(stamps={site.at("@/b"): None})
    assert tools.is_current()
    site.make("@/b -> later")
    assert not tools.is_current()
