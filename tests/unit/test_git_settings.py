import os

import pytest

from gaterunner.policy import git_settings


@pytest.fixture(autouse=True)
def _no_settings_of_the_hosts(monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_") or name == "XDG_CONFIG_HOME"]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    "text, pairs",
    [
        ("\ufeffa = 1\r\n[B]\r\n\tC=2\\\r\n3", [(".a", "1"), ("b.c", "23")]),
        ('[s "x]\\"]"] k = v\nflag\nl=\n', [("s.k", "v"), ("s.l", "")]),
        ("[s\nk=v", [("s.k", "v")]),
        ("[s] # k = no\n; k = no\nX=X", [("s.x", "X")]),
        ('[s]k= a \t b" c ;# "d  ; e = f\nl=m#n', [("s.k", "a \t b c ;# d"), ("s.l", "m")]),
        ('[s]k="" a""  ""\nl="open\nm=\\n\\t\\b\\\\\\"', [("s.k", "a  "), ("s.l", "open"), ("s.m", '\n\t\b\\"')]),
        ("[s]k=a\0b\0c\nl=\\", [("s.k", "a"), ("s.l", "")]),
        ("[s]k=\ra  bc\n[\\", [("s.k", "a  bc")]),
    ],
)
def test_parse(text, pairs):
    assert list(git_settings.parse(text)) == pairs


def test_values_are_of_the_named_keys_alone(site, monkeypatch):
    site.make('c = [Core]\nHooksPath = a\nhookspath =\n[other]\nhookspath = no\n[core "x"]\nhooksPath = b', "d = [a]")
    assert git_settings.values(site.at("@/ws/c"), "a.b", "core.hookspath") == ["a", "b"]
    monkeypatch.setattr(git_settings, "parse", None)
    assert git_settings.values(site.at("@/ws/d"), "a.b") == []


def test_the_users_files(site, monkeypatch):
    usual = ["/etc/gitconfig", "/usr/local/etc/gitconfig", "@/home/.gitconfig", "@/home/.config/git/config"]
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("GIT_CONFIG", "")
    assert site.told(git_settings.of_the_user()) == usual
    site.make("@/brew/bin/git -> ../cellar/bin/git", "@/brew/cellar/bin/git", "relative/git")
    monkeypatch.chdir(site.workspace)
    variables = {"XDG_CONFIG_HOME": "@/x", "GIT_CONFIG_SYSTEM": "@/s", "GIT_CONFIG_GLOBAL": "@/g", "GIT_CONFIG": "c"}
    for name, value in site.at(variables | {"PATH": "relative:@/none:@/brew/bin"}).items():
        monkeypatch.setenv(name, value)
    named = ["@/x/git/config", "@/s", "@/g", "@/ws/c", "@/brew/etc/gitconfig", "@/brew/cellar/etc/gitconfig"]
    assert site.told(git_settings.of_the_user()) == usual + named


def test_settings_in_variables(monkeypatch):
    variables = {"KEY_0": "core.hooksPath", "VALUE_0": "a", "KEY_1": "core.other", "VALUE_1": "no"}
    variables |= {"KEY_2": "core.hooksPath", "KEY_3": "includeIf.gitdir:a.b.path", "VALUE_3": "b"}
    variables["PARAMETERS"] = "'core.hooksPath'='c=d e' 'core.hookspath=f' 'flag'"
    for name, value in variables.items():
        monkeypatch.setenv("GIT_CONFIG_" + name, value)
    assert git_settings.of_the_environment("core.hookspath", "includeif.path") == ["a", "b", "c=d e", "f"]
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "'open")
    assert git_settings.of_the_environment("core.hookspath") == ["a"]
