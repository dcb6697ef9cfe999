import os
import sys

import pytest
from unit.sites import DANGER, table

from gaterunner.policy import caches, judges
from gaterunner.policy.environment import PRIVATE
from gaterunner.policy.model import Call, Request
from gaterunner.policy.plan import Planner
from gaterunner.policy.staging import CACHE, IN_PLACE, CacheScope, Staging
from gaterunner.trees import pinning

GATE = "judges = ['t']\ngates.g.script = 'gate.py'\n"
WRITE = "workspace-write"


def pinned(site, text="", mode="read-only"):
    planner = site.planner(GATE + text, mode=mode)
    pinning.write(planner.policy, judges.digests(planner.policy, judges.find(planner.policy)))
    planner.policy = planner.policy._replace(pinned=True)
    return planner


def planner_of(site, text="", mode="scratch", **fields):
    """With gate g, whose table `text` continues, and trusted."""
    site.make("@/usr/bin/python3*", "gate.py")
    policy = site.policy(GATE + text, mode=mode)._replace(trusted=True, **site.at(fields))
    return Planner(policy, {"PATH": site.at("@/usr/bin")})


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
    assert planner.tools().stamps is first.stamps
    site.make("@/home/.pyenv/")
    assert site.told(planner.tools().readable) == ("@/home/.pyenv", "@/usr")


def test_each_plan_sees_the_modes_in_etc_as_they_are_then(site):
    site.make("@/etc/token", "@/g/.netrc")
    planner = site.planner(environ={"GOROOT": "@/g"})
    assert site.told(planner.plan(Request("gate.py")).access.secrets) == ("@/g/.netrc",)
    os.chmod(site.at("@/etc/token"), 0o600)
    assert site.told(planner.plan(Request("gate.py")).access.secrets) == ("@/etc/token", "@/g/.netrc")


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


def test_pinned_judges_move_the_tools_caches_out_of_the_workspace_for_named_gates_only(site):
    planner = pinned(site, mode=WRITE)
    assert "RUFF_CACHE_DIR" in planner.plan(Request(gate="g")).env
    assert "RUFF_CACHE_DIR" not in planner.plan(Request("gate.py")).env


def test_an_outline_protects_no_script(site, monkeypatch):
    monkeypatch.chdir(site.workspace)
    planner = planner_of(site, "write = ['/']", WRITE)
    assert "/" not in planner.outline(WRITE).guards.protected


def test_a_gates_script_outside_the_workspace_is_shown(site):
    site.make("@/gates/out.py", "@/gates/other.py")
    plan = planner_of(site, "gates.out.script = '../gates/out.py'").plan(Request(gate="out"))
    assert site.told(plan.access.readable) == ("@/gates/out.py", "@/usr")


CONNECT = "connect = ['localhost:1']\ngates.g.connect = ['localhost:2', 'localhost:1']\n"


@table(
    "text, mode, asked, connect",
    {
        "a gate has its own and the policy's": ("", "scratch", Request(gate="g"), ("localhost:1", "localhost:2")),
        "a script has the policy's": ("", "scratch", Request("gate.py"), ("localhost:1",)),
        "the host's network needs none": ("network = 'host'", "scratch", Request(gate="g"), ()),
        "nor does a run with no sandbox": ("", DANGER, Request(gate="g"), ()),
    },
)
def test_connect(site, text, mode, asked, connect):
    assert planner_of(site, CONNECT + text, mode).plan(asked).access.connect == connect


def test_a_socket_that_a_caller_could_redirect_is_refused(site):
    code, message = site.refusal(planner_of(site, "connect = ['@/ws/s']").plan, Request(gate="g"))
    assert (code, message.partition(" passes")[0]) == ("BAD_POLICY", "connect: the way to '@/ws/s'")


def test_what_is_private_or_copied_for_a_tool_is_part_of_the_access(site):
    planner = planner_of(site, "private = ['shm']")
    planner._tools = planner.tools()._replace(copies=(("db", b"rows"),))
    access = planner.plan(Request(gate="g")).access
    assert (access.private, access.copies) == (("shm",), (("db", b"rows"),))


def test_other_files_can_be_shown_in_scratch_mode_only(site):
    staging = Staging(prepare_copy=print)
    assert planner_of(site).plan(Request(gate="g"), staging).staging == staging
    message = "only scratch mode can show other files, and this is read-only"
    planner = planner_of(site, mode="read-only")
    assert site.refusal(planner.plan, Request(gate="g"), staging) == ("MODE_NOT_ALLOWED", message)


def test_a_staged_tree_supplies_the_script_and_is_not_held_to_the_pin(site):
    planner, staging = pinned(site, mode="scratch"), Staging(source=site.at("@/tree"))
    site.make("t/new", "@/tree/gate.py", "@/tree/staged.py", "node_modules/tool.py", "node_modules/.cache/", "own.py")
    plan = site.told(planner.plan(Request(gate="g"), staging))
    assert (plan.judges, plan.guards.hidden) == (None, ("@/ws/node_modules/.cache",))
    for script in ("staged.py", "node_modules/tool.py"):
        assert planner.plan(Request(script), staging).call.script == f"{site.workspace}/{script}"
    assert site.refusal(planner.plan, Request("own.py"), staging)[0] == "SCRIPT_NOT_FOUND"


def test_a_script_in_place_is_looked_up_as_linux_would(site):
    assert site.refusal(planner_of(site).plan, Request("gate.py/"))[0] == "SCRIPT_NOT_FOUND"


def test_a_worktree_is_lent_its_homes_dependencies_less_what_the_policy_hides(site):
    site.make("@/main/node_modules/tool.py", "@/main/node_modules/a.key", "@/main/node_modules/.cache/", "t/a.pyc")
    planner = planner_of(site, "hide = ['**/*.key']", WRITE, home="@/main")
    pinning.write(planner.policy, judges.digests(planner.policy, judges.find(planner.policy)))
    plan = site.told(planner.plan(Request(gate="g")))
    assert (plan.lent, plan.env["NODE_PATH"]) == ({"node_modules": "@/main/node_modules"}, "@/main/node_modules")
    assert plan.access.readable == ("@/main/node_modules", "@/usr")
    assert plan.guards.hidden == ("@/main/node_modules/a.key", "@/ws/t/a.pyc")
    assert site.told(planner.outline(WRITE).lent) == plan.lent
    assert planner.plan(Request("node_modules/tool.py")).call.script == site.at("@/ws/node_modules/tool.py")
    assert planner.plan(Request(gate="g"), Staging(borrows=False)).lent == {}


def test_a_staged_tree_has_both_kinds_of_a_lent_folders_files_hidden(site):
    site.make("@/main/node_modules/a.key", "@/main/node_modules/.cache/", "@/tree/gate.py")
    planner = planner_of(site, "hide = ['**/*.key']", home="@/main")
    hidden = planner.plan(Request(gate="g"), Staging(source=site.at("@/tree"))).guards.hidden
    assert site.told(hidden) == ("@/main/node_modules/.cache", "@/main/node_modules/a.key")


def test_a_worktree_with_no_pin_is_lent_what_it_links_to(site):
    own = "@/main/.git/worktrees/ws"
    site.make(f".git = gitdir: {own}", f"{own}/gitdir = @/ws/.git", f"{own}/commondir = ../..")
    site.make("@/main/.venv/", ".venv -> ../main/.venv")
    assert site.told(planner_of(site).plan(Request(gate="g")).lent) == {".venv": "@/main/.venv"}


def test_a_plain_call_imports_nothing_for_the_features_that_it_does_not_use(site, monkeypatch):
    planner = planner_of(site)
    for name in ("caches", "dependencies", "network"):
        monkeypatch.delattr(f"gaterunner.policy.{name}", raising=False)
        monkeypatch.setitem(sys.modules, f"gaterunner.policy.{name}", None)
    plan = planner.plan(Request(gate="g"))
    assert (plan.staging, plan.lent, plan.lasting, plan.needs_copy) == (IN_PLACE, {}, None, False)


@pytest.mark.parametrize("keys", ["cache = true", "outputs = ['target']", "cache = true, outputs = ['target']"])
def test_a_gates_cache_and_outputs_are_in_its_plan_and_in_no_other(site, keys):
    planner = planner_of(site, f"gates.k = {{script = 'gate.py', {keys}}}")
    plan = planner.plan(Request(gate="k"))
    assert plan.lasting == caches.lasting(planner.policy, plan.call.gate, "scratch") is not None
    assert plan.env.get("GATERUNNER_CACHE") == (CACHE if "cache" in keys else None)
    assert ("CARGO_TARGET_DIR" in plan.env) == ("target" not in keys)
    assert [planner.plan(asked).lasting for asked in (Request(gate="g"), Request("gate.py"))] == [None, None]


@table(
    "text, mode, staging, lent, needs_copy",
    {
        "outputs": ("gates.g.outputs = ['b']", "scratch", IN_PLACE, {}, True),
        "a cache alone": ("gates.g.cache = true", "scratch", IN_PLACE, {}, False),
        "a cache from a snapshot": ("gates.g.cache = true", "scratch", Staging(caches=CacheScope()), {}, True),
        "a fixer": ("gates.g.keep = ['*']", "scratch", IN_PLACE, {}, True),
        "a fixer that is narrowed": ("gates.g.keep = ['*']", "read-only", IN_PLACE, {}, False),
        "an edited tree": ("", "scratch", Staging(prepare_copy=print), {}, True),
        "a lent folder": ("", "read-only", IN_PLACE, {"node_modules": "/main/node_modules"}, True),
        "a lent .venv that it links to": ("", "read-only", IN_PLACE, {".venv": "/main/.venv"}, False),
        "the real workspace": ("", WRITE, IN_PLACE, {"node_modules": "/main/node_modules"}, False),
    },
)
def test_what_takes_a_copy_of_the_workspace(site, text, mode, staging, lent, needs_copy):
    site.make(".venv -> /main/.venv")
    plan = planner_of(site, text, mode).plan(Request(gate="g"), staging)
    assert plan._replace(lent=lent).needs_copy is needs_copy


def test_a_withheld_grant_refuses_the_calls_that_would_use_it(site):
    policy = site.planner("gates.a.script = 'gate.py'\ngates.b.script = 'gate.py'").policy

    def plan(withheld, **request):
        return Planner(policy._replace(withheld=withheld), site.at({"PATH": "@/usr/bin"})).plan(Request(**request))

    said = ("POLICY_UNTRUSTED", "a running server or Runner takes no new grant; have the operator restart it for x = 1")
    assert site.refusal(plan, {None: ["x = 1"]}, script="gate.py") == said
    assert site.refusal(plan, {"a": ["x = 1"]}, gate="a") == said
    assert plan({"a": ["x = 1"]}, gate="b") and plan({"a": ["x = 1"]}, script="gate.py")
