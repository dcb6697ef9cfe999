import json
import tomllib
from pathlib import Path

import pytest

from gaterunner.errors import Refusal
from gaterunner.policy import checkers, grants, keys, load, pins, schema
from gaterunner.policy.model import Env, Fault, Gate, Limits, Policy, Request
from gaterunner.policy.plan import Planner

GATE = "gates.g.script = 'gate.py'\n"
FROM_THE_PIN = {"alternates", "trusted", "pinned", "home", "unsearched", "tracked", "withheld"}
NO_KEYS = {
    Policy: {"workspace", "state", "file", "given", "options", "env", "limits", "gates"} | FROM_THE_PIN,
    Gate: {"name", "env", "faults"},
}
TABLES = {Policy: keys.POLICY, Env: keys.ENV, Limits: keys.LIMITS, Gate: keys.GATE, Fault: keys.FAULT}
PREFIXES = {"": keys.POLICY, "env.": keys.ENV, "limits.": keys.LIMITS, "gates.g.": keys.GATE, "gates.g.env.": keys.ENV}
# Whatever a key's type is, one of these is likely to be a value that reaches for more than the defaults give.
GREEDY = [True, 10**12, "@/private", "host", "workspace-write", ["@/private"], ["../private"], [".env"], ["SECRET"]]
GREEDY += [["localhost:1"], ["ptrace"], ["host-sockets"]]


@pytest.mark.parametrize("left_out", ["needs_trust", "on_copies"])
def test_a_key_must_say_whether_it_needs_trust_and_holds_on_copies(left_out):
    said = {"needs_trust": keys.never, "on_copies": True}
    del said[left_out]
    with pytest.raises(TypeError, match=left_out):
        keys.Key(checkers.paths, (), **said)


@pytest.mark.parametrize("model", TABLES)
def test_the_model_has_no_setting_that_is_not_a_declared_key(model):
    defaults = keys.fields(TABLES[model], {})
    assert set(model.__match_args__) - NO_KEYS.get(model, set()) == set(defaults)
    assert {name: getattr(model, name, default) for name, default in defaults.items()} == defaults


def reach(site, text):
    """What a gate can get at under this policy while it is not trusted, or None if the call is refused."""
    site.make("gaterunner.toml = " + text)
    try:
        policy = load.load(site.workspace, site.state, None, {})
        plan = Planner(policy, site.at({"PATH": "@/usr/bin", "SECRET": "made-up"})).plan(Request(gate="g"))
    except Refusal:
        return None
    access = plan.access
    found = {*access.readable, *access.writable, *access.connect, *access.allow_syscalls, access.network}
    found |= {*plan.env.values(), *policy.accept_gaps, *plan.call.gate.keep, *map(str, vars(policy.limits).items())}
    return found | {site.at("@/ws/.env")}.difference(plan.guards.hidden)


@pytest.mark.parametrize("key", [prefix + name for prefix, table in PREFIXES.items() for name in table])
def test_no_key_lets_an_untrusted_policy_reach_further(site, key):
    site.make("@/usr/bin/python3*", "gate.py", ".env", "@/private/file")
    usual = reach(site, GATE + "gates.g.cache = true") | reach(site, GATE)
    for value in GREEDY:
        assert (reach(site, f"{GATE}{key} = {json.dumps(value)}") or set()) <= usual, value


def test_on_copies_a_gate_loses_what_would_let_it_write(site, keys_built_afresh):
    kept = "read = ['/a']\nconnect = ['localhost:1']\nenv.pass = ['A']\nlimits.memory = 5\n" + GATE
    kept += "gates.g.env.B = 'c'\ngates.g.faults = [{name = 'f', patch = 'p'}]\n"
    lost = "mode = 'workspace-write'\nwrite = ['b']\ngates.g.keep = ['c']\ngates.g.mode = 'workspace-write'"
    assert grants.on_copies(site.policy(kept + lost))._replace(given={}) == site.policy(kept)._replace(given={})


@pytest.mark.parametrize("title, name", [("ENV", "pass"), ("LIMITS", "memory"), ("FAULT", "expect"), ("GATE", "argv")])
def test_every_table_is_asked_whether_its_keys_hold_on_copies(site, monkeypatch, title, name):
    table = getattr(keys, title)
    monkeypatch.setitem(table, name, table[name]._replace(on_copies=False))
    text = "env.pass = ['A']\nlimits.memory = 5\n" + GATE + "gates.g.env.pass = ['A']\ngates.g.argv = ['-q']\n"
    policy = grants.on_copies(site.policy(text + "gates.g.faults = [{name = 'f', patch = 'p', expect = 'x'}]"))
    gate = policy.gates["g"]
    now = {"pass": policy.env.passed + gate.env.passed, "memory": policy.limits.memory, "argv": gate.argv}
    assert (now | {"expect": gate.faults[0].expect})[name] == table[name].default


def test_the_defaults_are_the_documented_ones():
    page = next(filter(Path.exists, (folder / "docs/policy.md" for folder in Path(__file__).parents))).read_text()
    documented = schema.validate(tomllib.loads(page.split("```toml\n")[1].split("```")[0]))
    tables = {"env": keys.ENV, "limits": keys.LIMITS}
    shipped = {name: {key: table[key].default for key in table} for name, table in tables.items()}
    assert documented == {"version": 1, **keys.fields(keys.POLICY, {}), **shipped}


def test_a_new_key_changes_the_digest_of_no_policy_that_lacks_it(site):
    text = "mode = 'scratch'\nlimits.memory = '1GiB'\n" + GATE + "gates.g.env.A = 'b'\ngates.g.timeout_s = 5"
    assert pins.policy_digest(site.policy(text)) == "09fbf18a4e81c23f9712856e410404cd87cdcdecda1bf629d850895f8868d0b3"
