"""What lasts between a gate's runs, as decided from the policy alone."""

import pytest
from unit.sites import table

from gaterunner.copies.outputs import check as check_outputs
from gaterunner.policy import caches
from gaterunner.policy.caches import Lasting, Output
from gaterunner.policy.staging import CACHE


def policy_of(site, top="", **gates):
    return site.policy(top + "".join(f"\n[gates.{name}]\nscript = 'g.sh'\n{keys}" for name, keys in gates.items()))


def lasting(policy, name, mode="scratch"):
    return caches.lasting(policy, policy.gates[name], mode)


def test_a_gate_keeps_only_what_it_asks_for(site):
    policy = policy_of(site, a="outputs = ['out']", plain="", warm="cache = true")
    assert lasting(policy, "plain") is None
    assert lasting(policy, "warm") == Lasting(group="warm", cache=True, outputs=())


def test_a_gate_sees_the_outputs_of_all_that_it_needs_and_keeps_its_own(site):
    policy = policy_of(
        site,
        generate="outputs = ['./gen/', 'shared']",
        build="needs = ['generate']\noutputs = ['build']",
        docs="needs = ['generate']\noutputs = ['build/html', 'build']",
        tests="needs = ['build', 'docs']\noutputs = ['shared/', 'logs']",
    )
    needed = [Output("build", "build", False), Output("build/html", "docs", False), Output("gen", "generate", False)]
    own = [Output("logs", "tests", True), Output("shared", "generate", True)]
    assert lasting(policy, "tests") == Lasting(group="build", cache=False, outputs=(*needed, *own))
    assert lasting(policy, "tests", "read-only").outputs == (*needed, Output("shared", "generate", False))


@pytest.mark.parametrize("mode", ["read-only", "workspace-write", "danger-full-access"])
def test_only_scratch_mode_has_a_gates_own_outputs(site, mode):
    policy = policy_of(site, a="outputs = ['a']", b="needs = ['a']\noutputs = ['b']")
    assert lasting(policy, "a", mode) is None
    assert (lasting(policy, "b", mode) is None) == (mode != "read-only")


def test_gates_whose_outputs_ever_meet_are_one_group(site):
    owners = {name: f"outputs = ['{name}']" for name in "abcd"}
    policy = policy_of(site, **owners, x="needs = ['b', 'c']", y="needs = ['c', 'd']")
    assert [lasting(policy, name).group for name in "abcdxy"] == list("abbbbb")


def environment(site, env, top="", keys="", outputs=()):
    policy = policy_of(site, top, g=keys)
    return caches.environment(env, policy, policy.gates["g"], tuple(Output(path, "g", True) for path in outputs))


def test_each_tool_with_a_variable_is_pointed_at_its_own_folder(site):
    tools = {"go": {"variable": "GO"}, "cargo": {"variable": "CARGO", "unless": "target"}, "tsc": {}}
    site.tables["caches"] = {"tools": tools}
    before = {"PATH": "/bin", "GO": "/elsewhere", "PYTHONDONTWRITEBYTECODE": "1"}
    after = {"PATH": "/bin", "GATERUNNER_CACHE": CACHE, "GO": CACHE + "/go"}
    assert environment(site, before, outputs=["build"]) == after | {"CARGO": CACHE + "/cargo"}
    assert environment(site, before, outputs=["target"]) == after


@pytest.mark.parametrize("name", ["GOCACHE", "PYTHONDONTWRITEBYTECODE"])
@pytest.mark.parametrize("line", ["env.set.{} = 'chosen'", "env.pass = ['{}']"])
@pytest.mark.parametrize("where", ["top", "keys"])
def test_what_the_policy_sets_or_passes_stands(site, name, line, where):
    assert environment(site, {name: "chosen"}, **{where: line.format(name)})[name] == "chosen"


def check(site, top, tracked=()):
    outputs = (Output("free", "other", True), Output("out/b", "g", True))
    check_outputs(policy_of(site, top, g=""), outputs, list(tracked))


@table(
    "top, tree, tracked, named",
    {
        "a tracked file": ("", [], ["out/b/a.c", "out/b/z.c"], "out/b/a.c"),
        "a protected path": ("protect = ['out/b/p']", [], [], "out/b/p"),
        "a part of a protected folder": ("protect = ['out']", [], [], "out/b"),
        "a judge, even if absent": ("judges = ['out/b/j']", [], [], "out/b/j"),
        "where tests would lie": ("tests = ['out/b/t/*.py']", [], [], "out/b/t"),
        "a part of the tests' folder": ("tests = ['out']", [], [], "out/b"),
        "a part of a judges' folder, named in full": ("judges = ['@/ws/o*']", [], [], "out/b"),
        "a judge that a glob finds": ("judges = ['**/j']", ["out/b/j", "j"], [], "out/b/j"),
        "a test that a glob finds": ("tests = ['**/t']", ["out/b/t"], [], "out/b/t"),
        "the first of several": ("judges = ['**/j']", ["out/b/j"], ["out/b/z.c"], "out/b/z.c"),
        "a protected path, with tracked files elsewhere": ("protect = ['out/b/p']", [], ["a.c"], "out/b/p"),
    },
)
def test_an_output_may_stand_in_for_nothing_that_counts(site, top, tree, tracked, named):
    site.make(*tree)
    assert site.refusal(check, site, top, tracked) == (
        "BAD_POLICY",
        f"gates.g.outputs: 'out/b' would stand in for '{named}', which is tracked by git, a test, a judge or "
        "protected; list a folder that holds only what the gate builds",
    )


def test_a_folder_of_built_files_will_do(site):
    site.make("out/b/a.o", "out/b2/j", "t/a")
    assert check(site, "judges = ['**/j']\ntests = ['t']\nprotect = ['out/b2']", ["out/b2/a.c"]) is None
