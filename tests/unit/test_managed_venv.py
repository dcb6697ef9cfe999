"""The names here are those that Poetry and pipenv give to the environments of /home/me/app."""

import base64
import hashlib
import os
from pathlib import Path

import pytest

from gaterunner.policy import managed_venv
from gaterunner.policy.model import Request

APP = "/home/me/app"
POETRY, PIPENV = "app-_YZc6C64-py3.11", "app-UXt1G_oy"


@pytest.fixture
def home(site):
    return Path(site.at("@/home"))


@pytest.fixture
def make(home):
    def make(name, text=None):
        path = home / name
        (path / "bin" if text is None else path.parent).mkdir(parents=True, exist_ok=True)
        if text is not None:
            path.write_text(text)
        return str(path)

    return make


@pytest.mark.parametrize(
    ("venv", "variables", "settings"),
    [
        (f".cache/pypoetry/virtualenvs/{POETRY}", {}, {}),
        (f".cache/pypoetry/virtualenvs/{POETRY}", {}, {".config/pypoetry": "not = TOML"}),
        (f".cache/pypoetry/virtualenvs/{POETRY}", {}, {".config/pypoetry": "cache-dir = 1\nvirtualenvs = 'a'"}),
        (f"a/pypoetry/virtualenvs/{POETRY}", {"XDG_CACHE_HOME": "a"}, {}),
        (f"a/virtualenvs/{POETRY}", {"POETRY_CACHE_DIR": "a"}, {".config/pypoetry": 'cache-dir = "~/b"'}),
        (f"a/{POETRY}", {"POETRY_VIRTUALENVS_PATH": "a"}, {}),
        (f"a/virtualenvs/{POETRY}", {}, {".config/pypoetry": 'cache-dir = "~/a"'}),
        (f"a/{POETRY}", {"XDG_CONFIG_HOME": "b"}, {"b/pypoetry": 'virtualenvs.path = "~/a"'}),
        (f".cache/pypoetry/a/{POETRY}", {"POETRY_CONFIG_DIR": "b"}, {"b": 'virtualenvs.path = "{cache-dir}/a"'}),
        (f".local/share/virtualenvs/{PIPENV}", {}, {}),
        (f"a/virtualenvs/{PIPENV}", {"XDG_DATA_HOME": "a"}, {}),
        (f"a/{PIPENV}", {"WORKON_HOME": "a"}, {}),
    ],
)
def test_it_is_found_where_the_operator_keeps_it_and_for_no_other_checkout(make, home, venv, variables, settings):
    environ = {name: str(home / folder) for name, folder in variables.items()}
    for folder, text in settings.items():
        make(f"{folder}/config.toml", text)
    assert managed_venv.find(APP, environ) is None
    made = make(venv)
    assert (managed_venv.find(APP, environ), managed_venv.find(APP + "2", environ)) == (made, None)


def test_of_several_it_is_the_one_that_poetry_uses_or_else_the_last_installed_into(make):
    store = ".cache/pypoetry/virtualenvs/"
    older, newer = make(store + POETRY.replace("3.11", "3.12")), make(store + POETRY)
    os.utime(older + "/bin", (1, 1))
    assert managed_venv.find(APP, {}) == newer
    make(store + "envs.toml", f'[{POETRY.removesuffix("-py3.11")}]\nminor = "3.12"\n')
    assert managed_venv.find(APP, {}) == older


def test_a_relative_store_would_lie_in_the_workspace_and_is_not_searched(make, home, monkeypatch):
    venv = make(f"store/{PIPENV}")
    monkeypatch.chdir(home)
    assert managed_venv.find(APP, {"WORKON_HOME": "store"}) is None
    assert managed_venv.find(APP, {"WORKON_HOME": "~/store"}) == venv


def store(site, checkout):
    """Make the environment that pipenv would keep for a checkout."""
    mark = base64.urlsafe_b64encode(hashlib.sha256(site.at(checkout + "/Pipfile").encode()).digest()).decode()[:8]
    site.make(f"@/store/app-{mark}/bin/python3*", f"@/store/app-{mark}/pyvenv.cfg")
    return site.at(f"@/store/app-{mark}")


def test_a_worktree_uses_its_own_or_else_its_homes_and_a_venv_comes_first(site):
    policy, environ = site.policy()._replace(home=site.at("@/main")), site.at({"WORKON_HOME": "@/store"})
    assert managed_venv.of(policy, environ) is None
    homes = store(site, "@/main")
    assert managed_venv.of(policy, environ) == homes
    site.make("@/main/.venv/")
    assert managed_venv.of(policy, environ) is None
    own = store(site, "@/ws")
    assert managed_venv.of(policy, environ) == own
    site.make(".venv/")
    assert managed_venv.of(policy, environ) is None


def test_a_subfolders_counts_if_it_is_the_only_one_and_the_checkout_has_none(site):
    policy, environ = site.policy(), site.at({"WORKON_HOME": "@/store"})
    site.make("backend/", "docs/", "file")
    os.symlink("loop", site.at("@/ws/loop"))
    store(site, "@/ws/file")
    backends = store(site, "@/ws/backend")
    assert managed_venv.of(policy, environ) == backends
    store(site, "@/ws/docs")
    assert managed_venv.of(policy, environ) is None
    own = store(site, "@/ws")
    assert managed_venv.of(policy, environ) == own


def test_a_link_in_the_store_counts_only_if_no_gate_can_write_there(site):
    venv, environ = store(site, "@/ws"), site.at({"WORKON_HOME": "@/store"})
    os.rename(venv, site.at("@/elsewhere"))
    os.symlink(site.at("@/elsewhere"), venv)
    assert managed_venv.of(site.policy(), environ) == site.at("@/elsewhere")
    assert managed_venv.of(site.policy("write = ['@/store']"), environ) is None


def test_a_planner_takes_it_up_as_soon_as_it_is_made(site):
    site.make("@/store/other/bin/")
    planner = site.planner(environ={"WORKON_HOME": "@/store"})
    assert "VIRTUAL_ENV" not in planner.plan(Request("gate.py")).env
    venv = store(site, "@/ws")
    plan = planner.plan(Request("gate.py"))
    assert (plan.env["VIRTUAL_ENV"], plan.env["PATH"]) == (venv, site.at(f"{venv}/bin:@/usr/bin"))
    assert plan.access.readable == (venv, site.at("@/usr"))
    assert planner.plan(Request("gate.py")).stamps is plan.stamps
