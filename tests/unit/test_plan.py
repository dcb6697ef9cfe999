import os

import pytest
from unit.sites import DANGER, table

from gaterunner.policy import judges, pins
from gaterunner.policy.environment import PRIVATE
from gaterunner.policy.model import Call, Request
from gaterunner.policy.plan import Planner

GATE = "judges = ['t']\ngates.g.script = 'gate.py'\n"
WRITE = "workspace-write"


def pinned(site, text="", mode="read-only"):
    planner = site.planner(GATE + text, mode=mode)
    pins.write(planner.policy, judges.digests(planner.policy, judges.find(planner.policy)))
    planner.policy = planner.policy._replace(pinned=True)
    return planner


def test_a_plan_joins_the_call_the_view_and_the_environment(site):
    site.make(".env")
    planner = site.planner("env.pass = ['A']", {"A": "b"}, mode=WRITE)
    plan = site.told(planner.plan(Request("gate.py", ["-q"])))
    assert (plan.policy, plan.stamps) == site.told((planner.policy, planner.tools().stamps))
    assert (plan.interpreter, plan.call.script, plan.call.argv) == ("@/usr/bin/python3", "@/ws/gate.py", ("-q",))
    assert (plan.access.mode, plan.access.readable, plan.access.writable) == (WRITE, ("@/usr",), ("@/ws",))
    assert (plan.guards.hidden, plan.guards.protected) == (("@/ws/.env",), ("@/ws/gate.py",))
    assert (plan.env["A"], plan.env["PATH"], plan.judges) == ("b", "@/usr/bin", None)
    assert "PYTHONPYCACHEPREFIX" not in plan.env and "RUFF_CACHE_DIR" not in plan.env


def test_an_outline_is_a_gates_plan_without_the_gate(site):
    planner = pinned(site, "env.pass = ['PATH']", WRITE)
    call = Call("", "", "", (), None, site.workspace, WRITE, 120)
    assert planner.outline(WRITE) == planner.plan(Request(gate="g"))._replace(call=call, interpreter="", judges=None)


def test_a_workspace_that_cannot_be_read_is_refused(site, closed):
    planner = site.planner()
    closed("@/ws")
    message = "the workspace @/ws is gone, or cannot be read"
    assert site.refusal(planner.plan, Request("gate.py")) == ("BAD_REQUEST", message)


def test_the_host_is_surveyed_again_only_when_it_has_changed(site):
    planner = site.planner()
    first = planner.tools()
    assert planner.tools() is first
    site.make("@/home/.pyenv/")
    assert site.told(planner.tools().readable) == ("@/home/.pyenv", "@/usr")


@pytest.mark.parametrize("trusted", [True, False])
def test_only_a_trusted_policy_shows_an_interpreter_by_naming_it(site, trusted):
    site.make("@/t/ruby*", "@/home/sh*")
    policy = site.policy("interpreters = {'.rb' = '../t/ruby'}")._replace(trusted=trusted)
    assert site.told(Planner(policy, {"PATH": ""}).tools().readable) == ("@/t/ruby",) * trusted


def test_pinned_judges_bind_named_gates_only(site):
    planner = pinned(site)
    assert planner.plan(Request(gate="g")).judges.files == judges.find(planner.policy).files
    site.make("t/new")
    assert site.refusal(planner.plan, Request(gate="g"))[0] == "JUDGE_CHANGED"
    assert planner.plan(Request("gate.py")).judges is None


@table(
    "text, mode, cache, is_hidden, is_moved",
    {
        "read-only": ("", "read-only", "t/__pycache__/", True, False),
        "scratch": ("", "scratch", "t/__pycache__/", True, False),
        "workspace-write": ("", WRITE, "t/__pycache__/", True, True),
        "no sandbox": ("", DANGER, "t/__pycache__/", False, True),
        "in a writable folder": ("write = ['t']", "read-only", "t/__pycache__/", True, True),
        "a link": ("", "read-only", "__pycache__ -> t", False, True),
        "none": ("", WRITE, "t/", False, False),
    },
)
def test_planted_bytecode_is_hidden_or_else_python_looks_elsewhere(site, text, mode, cache, is_hidden, is_moved):
    site.make(cache)
    plan = site.told(pinned(site, text, mode).plan(Request(gate="g")))
    assert plan.guards.hidden == ("@/ws/t/__pycache__",) * is_hidden
    assert plan.env.get("PYTHONPYCACHEPREFIX") == (PRIVATE + "/cache/bytecode" if is_moved else None)


def test_arguments_that_exec_would_not_take_are_refused(site, monkeypatch):
    planner, request = site.planner(), Request("gate.py", ["é" * 100])
    plan = planner.plan(request)
    strings = [plan.interpreter, plan.call.script, *request.argv, *plan.env, *plan.env.values()]
    limits = {"SC_ARG_MAX": sum(len(os.fsencode(string)) + 1 + 8 for string in strings)}
    monkeypatch.setattr(os, "sysconf", limits.__getitem__)
    assert planner.plan(request) == plan
    limits["SC_ARG_MAX"] -= 1
    message = f"the arguments together are more than this host's {limits['SC_ARG_MAX']} bytes"
    assert site.refusal(planner.plan, request) == ("ARGV_NOT_ALLOWED", message)
