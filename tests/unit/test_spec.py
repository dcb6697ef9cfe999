import os
from types import SimpleNamespace

import pytest
from unit.sites import DANGER, access, guards, plan, table

from gaterunner.kernel.sandbox import bwrap, landlock, seccomp, spec
from gaterunner.kernel.sandbox.host import Host
from gaterunner.kernel.sandbox.landlock import READ, READ_DIR
from gaterunner.kernel.sandbox.places import Places
from gaterunner.kernel.sandbox.spec import SandboxKey
from gaterunner.kernel.sandbox.strategy import Strategy
from gaterunner.policy.environment import PRIVATE
from gaterunner.policy.staging import CACHE, Staging

HOST = Host(9, "/bin/bwrap", "x86_64")
PARTS = ["home", "tmp", "cache"]


def strategy(runner, layout="direct"):
    return Strategy(runner, layout, runner == "landlock", True, ())


def key_of(site, made, strategy, hides_folders=False, traced=False, **places):
    return spec.sandbox_key(made, strategy, Places(**site.at(places)), hides_folders=hides_folders, traced=traced)


@pytest.fixture
def planned(site, monkeypatch):
    """A plan in the site. The seccomp filter is stood in for by what it would be made from."""
    monkeypatch.setattr(seccomp, "add_to", lambda spec, *args, **named: spec.update(seccomp=(args, named)))
    site.make("@/usr/")

    def planned(hidden=(), **fields):
        shown = access(workspace="@/ws", readable=("@/usr",))._replace(**fields)
        return site.at(plan(None, shown, guards(hidden=tuple(hidden))))

    return planned


@pytest.mark.parametrize("runner, hidden, hides", [("bwrap", (), False), ("landlock", ("@/ws/.env",), True)])
def test_hiding_is_part_of_the_key_only_on_landlock(site, planned, runner, hidden, hides):
    made = planned(["@/ws/.env"])
    key = site.told(key_of(site, made, strategy(runner), hides_folders=True, traced=True, copy="/copy"))
    assert key == SandboxKey(
        strategy(runner), site.told(made.access), Places(copy="/copy"), hidden, hides, True, key.identities
    )


def replace(path):
    os.rename(path, path + ".old")
    os.mkdir(path)


@table(
    "change, path, on_bwrap, on_landlock",
    {
        "the workspace is replaced": (replace, "@/ws", True, True),
        "a grant is replaced": (replace, "@/out", True, True),
        "a grant's mode changes": (lambda path: os.chmod(path, 0o711), "@/out", True, True),
        "a new entry beside a hidden one": (os.mkdir, "@/ws/a/new", True, True),
        "a new entry above it": (os.mkdir, "@/ws/new", True, True),
        "a new entry elsewhere": (os.mkdir, "@/ws/b/new", False, False),
        "a new entry out of sight": (os.mkdir, "@/new", False, False),
        "a path that the survey watches for itself": (replace, "@/usr", False, False),
    },
)
def test_what_makes_a_prepared_sandbox_stale(site, planned, change, path, on_bwrap, on_landlock):
    site.make("a/key", "b/", "@/out/")
    made = planned(["@/ws/a/key"], writable=("@/out",))._replace(stamps={site.at("@/usr"): 1})

    def keys(made):
        return [key_of(site, made, strategy(runner)) for runner in ("bwrap", "landlock")]

    before = keys(made)
    assert before[0] != keys(made._replace(stamps={site.at("@/usr"): 2}))[0]
    change(site.at(path))
    assert [old != new for old, new in zip(before, keys(made), strict=True)] == [on_bwrap, on_landlock]


def test_a_replaced_cache_makes_a_prepared_sandbox_stale(site, planned):
    site.make("@/cache/")
    before = key_of(site, planned(), strategy("bwrap"), cache="@/cache")
    assert key_of(site, planned(), strategy("bwrap"), cache="@/cache") == before
    replace(site.at("@/cache"))
    assert key_of(site, planned(), strategy("bwrap"), cache="@/cache") != before


def build(site, made, strategy, abi=9, **settings):
    key = key_of(site, made, strategy, traced=True, **settings)
    return site.told(spec.build(key, HOST._replace(abi=abi), "/own"))


def common(site, own, layout):
    parts = ["files", "files_in_a_copy"] if layout == "copy" else ["files"]
    files = {f"{own}/gitconfig": "".join(site.tables["toolchains"][part]["gitconfig"] for part in parts).encode()}
    return {"bwrap": None, "broker": None, "files": files, "traced": True}


def test_without_a_sandbox_nothing_is_built(site, planned):
    nothing = dict.fromkeys(["bwrap", "landlock", "seccomp", "broker"])
    assert build(site, planned(mode=DANGER), strategy(None)) == nothing | {
        "folders": ["/own/home", "/own/tmp", "/own/cache"],
        "files": {},
        "traced": True,
    }


@table(
    "mode, layout, places, written",
    {
        "in place": ("read-only", "direct", {}, []),
        "an overlay": ("scratch", "overlay", {}, ["@/ws"]),
        "a copy": ("scratch", "copy", {"copy": "/copy"}, ["@/ws"]),
        "a read-only copy": ("read-only", "copy", {"copy": "/copy"}, []),
    },
)
def test_bwraps_spec(site, planned, mode, layout, places, written):
    site.make("@/out/")
    made = planned(mode=mode, writable=("@/out",))
    shown, chosen = site.told(made.access), strategy("bwrap", layout)
    writable = ["@/out", *written, *bwrap.TMPFS]
    assert build(site, made, chosen, abi=2, **places) == common(site, "/run/gate", layout) | {
        "bwrap": site.told(bwrap.render("/bin/bwrap", made.access, layout, "/own", Places(**places))),
        "landlock": landlock.ruleset(landlock.inside_bwrap(shown, writable), 2),
        "seccomp": (
            (chosen, shown),
            {"abi": 2, "own": "/run/gate", "writable": writable, "hidden": [], "hides_folders": False},
        ),
        "folders": ["/run/gate", *(f"/run/gate/{part}" for part in PARTS)],
        "rlimits": {"RLIMIT_CORE": 0, "RLIMIT_NPROC": 8192},
    }


def test_caches_are_hidden_and_are_no_secrets(site, planned):
    names = ["@/ws/.env", "@/ws/__pycache__", "@/ws/node_modules/.cache"]
    site.tables["caches"] = {"node_modules": {"written": [".cache"]}}
    made = planned(names)._replace(judges=SimpleNamespace(caches=[site.at(names[1])]))
    assert site.told(spec.secrets(made)) == [names[0], names[2]]
    assert site.told(spec.secrets(made._replace(staging=Staging(source="/source")))) == [names[0]]


def test_only_bwrap_freezes_the_folder_of_a_hidden_file(site, planned):
    made = planned(["@/ws/.env"])
    mounts = build(site, made, strategy("bwrap"))["bwrap"]
    assert (mounts["frozen"], mounts["layered"]) == ({"@/ws": [".env"]}, {})
    for runner, wanted in (("bwrap", b"1"), ("landlock", None)):
        _, _, env = spec.orders(made, key_of(site, made, strategy(runner)), "/own")["command"]
        assert env.get(b"GIT_DISCOVERY_ACROSS_FILESYSTEM") == wanted


def test_only_bwrap_lets_a_gate_write_borrowed_packages(site, planned):
    made = planned(mode="scratch")._replace(lent={"node_modules": "/main/node_modules"})
    built = build(site, made, strategy("bwrap", "copy"), copy="/copy")
    assert (built["bwrap"]["frozen"], built["bwrap"]["layered"]) == ({}, {"/main/node_modules": "/run/layers/0"})
    assert "/main/node_modules" in built["seccomp"][1]["writable"]
    assert key_of(site, made, strategy("landlock", "copy"), copy="/copy").layered == {}


def test_bwrap_does_without_a_landlock_that_would_break_renames(site, planned):
    assert build(site, planned(), strategy("bwrap"), abi=1)["landlock"] is None


def test_a_low_process_limit_leaves_room_for_threads(site, planned):
    assert build(site, planned(processes=1), strategy("bwrap"))["rlimits"]["RLIMIT_NPROC"] == 4096


@table(
    "mode, places, written, read, carved",
    {
        "in place": ("read-only", {}, [], [], ["@/usr", "@/ws"]),
        "a copy": ("scratch", {"copy": "/copy"}, ["/copy"], ["/copy"], ["@/usr"]),
        "a read-only copy, with a cache": ("read-only", {"copy": "/copy", "cache": "@/k"}, [], ["/copy"], ["@/usr"]),
    },
)
def test_landlocks_spec(site, planned, mode, places, written, read, carved):
    site.make("@/out/", "@/k/")
    made = planned(["@/out/key"], mode=mode, writable=("@/out",))
    layout = "copy" if places else "direct"
    chosen, folders = strategy("landlock", layout), [f"/own/{part}" for part in PARTS]
    writable = ["@/out", *written, *folders, *(["@/k"] if "cache" in places else [])]
    rules = landlock.rules(["/own/gitconfig", *read], writable)
    rules += [(path, READ, False) for path in [*carved, "/sys/fs/cgroup"]]
    assert build(site, made, chosen, hides_folders=True, **places) == common(site, "/own", layout) | {
        "landlock": landlock.ruleset(rules, 9),
        "seccomp": (
            (chosen, site.told(made.access)),
            {"abi": 9, "own": "/own", "writable": writable, "hidden": ["@/out/key"], "hides_folders": True},
        ),
        "folders": folders,
        "rlimits": {"RLIMIT_CORE": 0},
    }


def test_of_a_hidden_state_folder_only_the_runs_own_parts_can_be_listed(site, planned):
    site.make("@/state/keys/", "@/state/slot/copy/a/", "@/state/slot/cache/b/", "@/state/slot/other/")
    places = {"copy": "@/state/slot/copy", "cache": "@/state/slot/cache"}
    found = build(site, planned(["@/state"]), strategy("landlock", "copy"), **places)
    assert found["seccomp"][1]["hidden"] == ["@/state/keys", "@/state/slot/other"]


COPY = {"copy": "/copy"}


@table(
    "places, tree, fields, listed, read",
    {
        "a hidden file, and no link to it": ({}, ["a", "l -> key"], {}, ["@/ws"], ["@/usr", "@/ws/a"]),
        "a host's secret": ({}, ["@/usr/a", "@/usr/s"], {"secrets": ("@/usr/s",)}, ["@/usr", "@/ws"], ["@/usr/a"]),
        "a copy denies the original": (COPY, ["a"], {"readable": ("@",)}, ["@"], ["@/usr"]),
        "the original stays readable otherwise": ({}, ["a"], {"readable": ("@",)}, ["@", "@/ws"], ["@/usr", "@/ws/a"]),
        "a borrowed folder, less what is hidden": (
            COPY | {"borrowed": ("@/ws/.venv",)},
            ["a", ".venv/a", ".venv/s"],
            {"secrets": ("@/ws/.venv/s",)},
            ["@/ws/.venv"],
            ["@/usr", "@/ws/.venv/a"],
        ),
    },
)
def test_what_landlock_lets_a_gate_read(site, planned, places, tree, fields, listed, read):
    site.make("key", *tree)
    rules = build(site, planned(["@/ws/key"], **fields), strategy("landlock"), **places)["landlock"]["paths"]
    found = {path: rights for path, rights, _ in rules if path.startswith("@")}
    assert found == dict.fromkeys(listed, READ_DIR) | dict.fromkeys(read, READ)


def start(site, made, strategy, **places):
    message = site.told(spec.orders(made, key_of(site, made, strategy, **places), "/own"))
    cwd, argv, env = message.pop("command")
    return message | {"cwd": cwd, "argv": argv, "env": env}


@table(
    "runner, home, tmp, cache",
    {
        "bwrap": ("bwrap", b"/run/gate/home", b"/run/gate/tmp", b"/run/cache/go"),
        "landlock": ("landlock", b"/own/home", b"/own/tmp", b"@/k/go"),
    },
)
def test_the_orders_have_the_command_as_bytes_and_the_guards(site, planned, runner, home, tmp, cache):
    site.make("@/k/")
    guarded = site.at(guards(hidden=("@/ws/h",), protected=("@/ws/p",), immovable=("@/ws/a",)))
    env = {"HOME": PRIVATE + "/home", "TMPDIR": PRIVATE + "/tmp", "GOCACHE": CACHE + "/go", "ODD": "\udcff"}
    made = planned(mode="workspace-write", writable=("/tmp",))._replace(env=env, guards=guarded)
    assert start(site, made, strategy(runner), cache="@/k") == {
        "cwd": b"@/ws",
        "argv": [b"/usr/bin/python3", b"@/ws/gate.py", b"-q"],
        "env": {b"HOME": home, b"TMPDIR": tmp, b"GOCACHE": cache, b"ODD": b"\xff"},
        "hidden": ("@/ws/h",),
        "protected": ("@/ws/p",),
        "immovable": ("@/ws/a",),
    }


@pytest.mark.parametrize("field", ["workspace", "readable", "writable"])
@pytest.mark.parametrize("path, tmp", [("/tmp", "/run/gate/tmp"), ("/tmp/a", "/run/gate/tmp"), ("/tmp2", "/tmp")])
def test_tmpdir_is_tmp_only_where_that_shows_nothing_of_the_hosts(field, path, tmp):
    shown = access(workspace="/ws", readable=())._replace(**{field: path if field == "workspace" else (path,)})
    assert spec.temporary(SandboxKey(strategy("bwrap"), shown, Places(), (), False, False, None), "") == tmp


def test_the_gate_is_told_of_that_short_tmpdir():
    made = plan(None, access(), guards())._replace(env={"TMPDIR": PRIVATE + "/tmp", "HOME": PRIVATE + "/home"})
    key = SandboxKey(strategy("bwrap"), made.access, Places(), (), False, False, None)
    assert spec.orders(made, key, "/own")["command"][2] == {b"TMPDIR": b"/tmp", b"HOME": b"/run/gate/home"}


@pytest.mark.parametrize("runner, places, own", [("bwrap", COPY, b"/run/gate"), ("landlock", {}, b"/own")])
def test_where_the_workspace_is_at_its_own_path_a_search_path_stays_as_written(site, planned, runner, places, own):
    made = planned()._replace(env=site.at({"PYTHONPATH": "@/ws/lib/"}))
    assert start(site, made, strategy(runner), originals=("/main",), **places)["env"] == {
        b"PYTHONPATH": own + b"/cache:@/ws/lib/",
        b"GATERUNNER_CHECKOUTS": b"@/ws\n/main",
    }


def test_a_copy_lacks_what_is_hidden_so_only_the_rest_is_covered(site, planned):
    site.make("out/")
    hidden = ["@/ws/.env", "@/ws/.venv/key", "@/ws/node_modules/key", "@/ws/out/key", "@/usr/key"]
    made, borrowed = planned(hidden, writable=("@/ws/out",)), ("@/ws/.venv", "@/ws/node_modules")
    found = start(site, made, strategy("bwrap", "copy"), copy="/copy", borrowed=borrowed)
    assert found["hidden"] == ("@/ws/.venv/key", "/run/borrowed/node_modules/key", "@/ws/out/key", "@/usr/key")
    assert (found["cwd"], found["env"][b"PATH"]) == (b"@/ws", b"/usr/bin")


@pytest.mark.parametrize("given, moved", [({}, b""), ({"PYTHONPATH": "@/ws/lib:@/ws2"}, b":/copy/lib:@/ws2")])
def test_on_landlock_a_gate_is_pointed_at_the_copy(site, planned, given, moved):
    env = {"PATH": "@/ws/.venv/bin:@/ws/node_modules/.bin:/usr/bin", "OTHER": "@/ws"} | given
    made = planned()._replace(**site.at({"interpreter": "@/ws/.venv/bin/python3", "env": env}))
    borrowed = ("@/ws/.venv", "@/ws/node_modules")
    found = start(site, made, strategy("landlock", "copy"), copy="/copy", borrowed=borrowed, originals=("/main",))
    assert (found["cwd"], found["argv"]) == (b"/copy", [b"@/ws/.venv/bin/python3", b"/copy/gate.py", b"-q"])
    assert found["env"] == {
        b"PATH": b"@/ws/.venv/bin:/copy/node_modules/.bin:/usr/bin",
        b"PYTHONPATH": b"/own/cache" + moved,
        b"GATERUNNER_CHECKOUTS": b"/copy\n/main",
        b"OTHER": b"@/ws",
    }


@pytest.mark.parametrize("runner", ["landlock", None])
@pytest.mark.parametrize("originals", [(), ("/main",)])
def test_python_gets_a_hook_only_where_it_borrows_from_another_checkout(site, planned, runner, originals):
    site.make("@/install/gaterunner/data/tools/sitecustomize.py = hook")
    files = spec.build(key_of(site, planned(), strategy(runner), originals=originals), HOST, "/own")["files"]
    assert files.get("/own/cache/sitecustomize.py") == (b"hook" if originals else None)
