import os

import pytest
from unit.sites import table

from gaterunner.policy import load, pins, schema
from gaterunner.policy.model import Env, Fault, Gate, Limits, Policy
from gaterunner.trees import pinning
from gaterunner.util import tables
from gaterunner.util.tables import cached

WIDE = "mode = 'workspace-write'"


def loaded(site, named=None, **options):
    return load.load(site.workspace, site.state, site.at(named), options)


def test_with_no_file_the_defaults_are_the_documented_ones(site):
    assert site.told(loaded(site)) == Policy(
        workspace="@/ws",
        state="@/state",
        file="@/ws/gaterunner.toml",
        given={},
        options={},
        mode="read-only",
        roots=("workspace",),
        runner="auto",
        network="none",
        scratch="auto",
        require_tests=False,
        **dict.fromkeys(["accept_gaps", "read", "write", "protect", "hide", "judges", "allow_syscalls"], ()),
        **dict.fromkeys(["tests", "connect", "private", "borrow"], ()),
        interpreters={".py": "python3", ".js": "node", ".mjs": "node", ".sh": "bash"},
        env=Env((), {}),
        limits=Limits(120, 600, 16384, 256 << 20, 4 << 30, 512, 2 << 30, 5 << 30, 1024, 4096, "hint"),
        gates={},
        home="@/ws",
    )


def test_options_outrank_the_file_except_that_gaps_add_up(site):
    site.make("@/p.toml = mode = 'scratch'\nrunner = 'bwrap'\naccept_gaps = ['hidden-paths']")
    policy = loaded(site, "@/p.toml", mode="read-only", accept_gaps=("host-sockets",))
    assert (policy.mode, policy.runner, policy.accept_gaps) == ("read-only", "bwrap", ("hidden-paths", "host-sockets"))
    assert policy.options == {"mode": "read-only", "accept_gaps": ("host-sockets",)}


def test_gates_and_environments_become_values(site):
    policy = site.policy(
        "env.pass = ['A']\ngates.plain.script = 'a.py'\n"
        "gates.full = {script = 'b.py', argv = ['-q'], env.B = 'c', faults = [{name = 'f', patch = 'p'}]}"
    )
    assert policy.env == Env(("A",), {})
    assert policy.gates == {
        "plain": Gate("plain", "a.py", Env((), {})),
        "full": Gate("full", "b.py", Env((), {"B": "c"}), argv=("-q",), faults=(Fault("f", patch="p"),)),
    }


@pytest.mark.parametrize(
    "limits, timeout_s", [("max_timeout_s = 10", 10), ("max_timeout_s = 200", 120), ("timeout_s = 600", 600)]
)
def test_the_default_time_out_follows_a_lower_maximum(site, limits, timeout_s):
    site.make(f"gaterunner.toml = limits.{limits}")
    assert loaded(site).limits.timeout_s == timeout_s


@pytest.mark.parametrize(
    "text, key", [("limits.timeout_s = 11", "limits"), ("gates.g = {script = 's', timeout_s = 11}", "gates.g")]
)
def test_a_time_out_above_the_maximum_is_an_error(site, text, key):
    site.make(f"gaterunner.toml = limits.max_timeout_s = 10\n{text}")
    assert site.refusal(loaded, site) == (
        "BAD_POLICY",
        f"@/ws/gaterunner.toml: {key}.timeout_s: 11 is above limits.max_timeout_s, 10; "
        "lower the one or raise the other",
    )


@table(
    "entry, named, problem",
    {
        "a named file that is missing": ("other", "p.toml", "cannot be read: No such file or directory"),
        "a dangling link": ("gaterunner.toml -> gone", None, "cannot be read: No such file or directory"),
        "a folder": ("gaterunner.toml/", None, "cannot be read: not a regular file"),
        "not UTF-8": ("gaterunner.toml = # \udcff", None, "is not UTF-8 text; save it as UTF-8"),
        "not TOML": (
            "gaterunner.toml = mode = scratch",
            None,
            "is not valid TOML: Invalid value (at line 1, column 8)",
        ),
        "an escape in a key": ('gaterunner.toml = env."\\n" = 1', None, r"env.\n: unknown key; use one of: pass, set"),
    },
)
def test_a_file_that_cannot_be_used(site, entry, named, problem):
    site.make(entry)
    assert site.refusal(loaded, site, named) == ("BAD_POLICY", f"@/ws/{named or 'gaterunner.toml'}: {problem}")


def test_a_locale_that_cannot_spell_the_policy(site, monkeypatch):
    site.make("gaterunner.toml = read = ['caf\xe9']")
    assert loaded(site).read == ("caf\xe9",)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsencode", lambda text: text.encode("ascii"))
        refusal = site.refusal(loaded, site)
    assert refusal == ("BAD_POLICY", "@/ws/gaterunner.toml: holds letters that this locale lacks; set LC_ALL=C.UTF-8")


def test_a_file_is_never_read_in_part(site, monkeypatch):
    site.make("gaterunner.toml = \ufeffmode = 'scratch'")
    monkeypatch.setattr(load, "MAX_BYTES", os.path.getsize(site.at("@/ws/gaterunner.toml")))
    assert loaded(site).mode == "scratch"
    monkeypatch.setattr(load, "MAX_BYTES", load.MAX_BYTES - 1)
    message = "@/ws/gaterunner.toml: is larger than 1 MiB; a policy is a short text file"
    assert site.refusal(loaded, site) == ("BAD_POLICY", message)


def test_a_huge_file_is_read_only_as_far_as_shows_it_too_large(site, monkeypatch):
    site.make("gaterunner.toml = " + "#" * 100)
    monkeypatch.setattr(load, "MAX_BYTES", 10)
    monkeypatch.setattr(load, "validate", lambda file, source: {"read": (source.decode(),)})
    assert loaded(site, "gaterunner.toml").read == ("#" * 11,)


def test_a_file_is_validated_again_when_it_or_its_checkers_change(site, monkeypatch):
    validate, seen = schema.validate, []
    monkeypatch.setattr(schema, "validate", lambda document: seen.append(document) or validate(document))
    monkeypatch.setattr(tables, "cached", cached)
    monkeypatch.setattr("gaterunner.util.paths.stamp", os.path.isfile)
    monkeypatch.setattr(load, "__file__", site.at("@/install/load.py"))
    changes = ["other", *(f"@/install/{name}.py" for name in ("schema", "keys", "checkers", "model", "network"))]
    changes += ["@/install/gaterunner/data/policy/syscalls.toml", "gaterunner.toml"]
    site.make("gaterunner.toml = mode = 'scratch'")
    history = [(loaded(site).mode, len(seen))]
    for change in changes:
        site.make(change)
        history.append((loaded(site).mode, len(seen)))
    assert history == [("scratch", 1), *(("scratch", count) for count in range(1, 8)), ("read-only", 8)]
    assert [name.split("-")[0] for name in os.listdir(site.at("@/xdg/gaterunner/cache"))] == ["policy"]


@table(
    "tree, named, file",
    {
        "found": ([f"gaterunner.toml = {WIDE}"], None, "@/ws/gaterunner.toml"),
        "named": ([f"sub/p.toml = {WIDE}"], "sub/p.toml", "@/ws/sub/p.toml"),
        "named through a link to the workspace": ([f"p.toml = {WIDE}", "@/l -> ws"], "@/l/p.toml", "@/ws/p.toml"),
        "named through a link in it too": ([f"p.toml = {WIDE}", "l -> ."], "l/p.toml", "@/ws/l/p.toml"),
        "outside, by a link in the workspace": ([f"@/p.toml = {WIDE}", "l -> ../p.toml"], "l", "@/ws/l"),
        "inside, by a link outside": ([f"p.toml = {WIDE}", "@/l -> ws/p.toml"], "@/l", "@/l"),
    },
)
def test_a_policy_that_a_caller_could_have_chosen_may_not_grant_more(site, tree, named, file):
    site.make(*tree)
    assert site.refusal(loaded, site, named) == (
        "POLICY_UNTRUSTED",
        f"{file} lies in the workspace, where a caller can edit it, and grants more than the defaults: "
        f"{WIDE}; review it and run `gaterunner trust`",
    )


def test_a_modest_policy_in_the_workspace_loads_untrusted(site):
    site.make("gaterunner.toml = mode = 'scratch'")
    policy = loaded(site)
    assert (policy.mode, policy.trusted, policy.pinned) == ("scratch", False, False)


@pytest.mark.parametrize("named", ["@/ws2/p.toml", "@/link"])
def test_a_policy_outside_is_the_operators(site, named):
    site.make(f"@/ws2/p.toml = {WIDE}", "@/link -> ws/../ws2/p.toml")
    policy = loaded(site, named)
    assert (policy.mode, policy.trusted, policy.pinned) == ("workspace-write", True, False)


def test_a_pinned_policy_is_trusted_until_it_is_edited_or_deleted(site):
    pinned = site.policy(WIDE)
    site.make(f"gaterunner.toml = {WIDE}")
    pinning.write(pinned, {})
    assert loaded(site) == pinned._replace(trusted=True, pinned=True)
    site.make("gaterunner.toml = mode = 'read-only'")
    message = f"@/ws/gaterunner.toml has changed since it was pinned; {pins.REMEDY}"
    assert site.refusal(loaded, site) == ("POLICY_UNTRUSTED", message)
    os.unlink(pinned.file)
    message = f"@/ws/gaterunner.toml was pinned and is gone; {pins.REMEDY}"
    assert site.refusal(loaded, site) == ("POLICY_UNTRUSTED", message)


def test_the_pin_says_which_folders_go_unsearched(site):
    pinning.write(site.policy()._replace(unsearched=("deps",)), {})
    assert loaded(site).unsearched == ("deps",)


def test_the_operators_choices_are_all_that_it_takes_to_open_one(site, monkeypatch):
    site.make("@/p.toml = network = 'host'", "sub/.git/")
    state = site.at("@/xdg/gaterunner")
    options = {"mode": "scratch", "runner": "bwrap", "accept_gaps": ("hidden-paths",)}
    opened = load.open_policy(site.workspace, site.at("@/p.toml"), *options.values())
    assert opened == load.load(site.workspace, state, site.at("@/p.toml"), options)
    pinning.write(load.parse(site.workspace, state, None, {}), {})
    monkeypatch.chdir(site.at("@/ws/sub"))
    assert load.open_policy().workspace == site.workspace


def test_the_empty_policy_owes_nothing_to_the_workspace(site):
    defaults = loaded(site)
    site.make(f"gaterunner.toml = {WIDE}")
    assert load.empty(site.workspace, site.state) == defaults


def test_having_no_policy_can_be_pinned(site):
    pinning.write(site.policy(), {})
    assert loaded(site).pinned
    site.make("gaterunner.toml = mode = 'scratch'")
    assert site.refusal(loaded, site)[0] == "POLICY_UNTRUSTED"


def test_only_options_that_are_given_count():
    assert load.options(None, None, []) == {}
    chosen = {"mode": "scratch", "runner": "auto", "accept_gaps": ("hidden-paths",)}
    assert load.options("scratch", "auto", ["hidden-paths"]) == chosen


@pytest.mark.parametrize(
    "options, message",
    [
        (("", None, []), "'' is not a mode; use one of: read-only, scratch, workspace-write, danger-full-access"),
        ((None, "docker", []), "'docker' is not a runner; use one of: auto, bwrap, landlock"),
        (
            (None, None, ["all"]),
            "'all' is not a gap; use one of: "
            "protected-paths, hidden-paths, host-sockets, other-processes, file-metadata",
        ),
    ],
)
def test_an_unknown_option(site, options, message):
    assert site.refusal(load.options, *options) == ("BAD_POLICY", message)


def test_an_empty_name_is_not_taken_for_none(site):
    assert site.refusal(loaded, site, "") == ("BAD_POLICY", "the policy's path is empty; name a file")


def test_one_gap_in_place_of_a_list(site):
    refusal = site.refusal(load.options, None, None, "hidden-paths")
    assert refusal == ("BAD_POLICY", "accept_gaps must be a list, such as ['hidden-paths']")


def test_a_pin_gives_back_the_policy_that_it_approved(site):
    pinning.write(site.policy(WIDE)._replace(alternates=("/lent",)), {}, text=WIDE, tracked=["a/.env"])
    like = site.policy(runner="bwrap")
    pin = pins.find(like)
    from_the_pin = {"trusted": True, "pinned": True, "tracked": ("a/.env",), "alternates": ("/lent",)}
    assert load.approved(pin, like) == site.policy(WIDE, runner="bwrap")._replace(**from_the_pin)
    assert load.approved(pin._replace(tracked=None), like).tracked is None
    assert [load.approved(pin._replace(text=text), like) for text in (None, "")] == [None, None]
    assert site.refusal(load.approved, pin._replace(text="a = 1"), like)[1].startswith("the approved policy: a:")
