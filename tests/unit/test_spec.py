import os

import pytest
from unit.sites import DANGER, access, guards, plan, table

from gaterunner.kernel.sandbox import bwrap, landlock, seccomp, spec
from gaterunner.kernel.sandbox.host import Host
from gaterunner.kernel.sandbox.landlock import READ, READ_DIR
from gaterunner.kernel.sandbox.spec import SandboxKey
from gaterunner.kernel.sandbox.strategy import Strategy
from gaterunner.policy.environment import PRIVATE

HOST = Host(9, "/bin/bwrap", "x86_64")
PARTS = ["home", "tmp", "cache"]


def strategy(runner, layout="direct"):
    return Strategy(runner, layout, runner == "landlock", True, ())


@pytest.fixture
def planned(site, monkeypatch):
    """A plan in the site. A seccomp program is stood in for by what it would be made from."""
    monkeypatch.setattr(seccomp, "add_to", lambda spec, *args, **named: spec.update(seccomp=(args, named)))
    site.make("@/usr/")

    def planned(hidden=(), **fields):
        shown = access(workspace="@/ws", readable=("@/usr",))._replace(**fields)
        return site.at(plan(None, shown, guards(hidden=tuple(hidden))))

    return planned


@pytest.mark.parametrize("runner, hidden, hides", [("bwrap", (), False), ("landlock", ("@/ws/.env",), True)])
def test_hiding_is_part_of_the_design_only_on_landlock(site, planned, runner, hidden, hides):
    made = planned(["@/ws/.env"])
    key = site.told(spec.sandbox_key(made, strategy(runner), True, True))
    assert key == SandboxKey(strategy(runner), site.told(made.access), hidden, hides, False, True, key.identities)


@table(
    "entry, layout, hidden, keeps",
    {
        "a copy": (".venv/", "copy", [], True),
        "an overlay": (".venv/", "overlay", [], False),
        "no .venv": ("other/", "copy", [], False),
        "a link, which could lead anywhere": (".venv -> ../usr", "copy", [], False),
        "a hidden one": (".venv/", "copy", ["@/ws/.venv"], False),
    },
)
def test_a_copy_borrows_a_real_venv(site, planned, entry, layout, hidden, keeps):
    site.make(entry)
    assert spec.sandbox_key(planned(hidden), strategy("bwrap", layout), False, False).keeps_venv is keeps


def replace(path):
    os.rename(path, path + ".old")
    os.mkdir(path)


@table(
    "change, path, on_bwrap, on_landlock",
    {
        "the workspace is replaced": (replace, "@/ws", True, True),
        "a grant is replaced": (replace, "@/out", True, True),
        "a grant's mode changes": (lambda path: os.chmod(path, 0o711), "@/out", True, True),
        "a new entry beside a hidden one": (os.mkdir, "@/ws/a/new", False, True),
        "a new entry above it": (os.mkdir, "@/ws/new", False, True),
        "a new entry elsewhere": (os.mkdir, "@/ws/b/new", False, False),
        "a new entry out of sight": (os.mkdir, "@/new", False, False),
        "a path that the survey watches for itself": (replace, "@/usr", False, False),
    },
)
def test_what_makes_a_prepared_sandbox_stale(site, planned, change, path, on_bwrap, on_landlock):
    site.make("a/key", "b/", "@/out/")
    made = planned(["@/ws/a/key"], writable=("@/out",))._replace(stamps={site.at("@/usr"): 1})

    def keys(made):
        return [spec.sandbox_key(made, strategy(runner), False, False) for runner in ("bwrap", "landlock")]

    before = keys(made)
    assert before[0] != keys(made._replace(stamps={site.at("@/usr"): 2}))[0]
    change(site.at(path))
    assert [old != new for old, new in zip(before, keys(made), strict=True)] == [on_bwrap, on_landlock]


def build(site, made, strategy, abi=9, hides_folders=False):
    return site.told(spec.build(spec.sandbox_key(made, strategy, hides_folders, True), HOST._replace(abi=abi), "/own"))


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


@pytest.mark.parametrize("layout", ["direct", "overlay", "copy"])
def test_bwraps_spec(site, planned, layout):
    site.make("@/out/", ".venv/")
    made = planned(writable=("@/out",), allow_syscalls=("ptrace",))
    shown = site.told(made.access)
    writable = [*bwrap.TMPFS, "@/out", *["@/ws"] * (layout != "direct")]
    assert build(site, made, strategy("bwrap", layout), abi=2) == common(site, "/run/gate", layout) | {
        "bwrap": site.told(bwrap.render("/bin/bwrap", made.access, layout, "/own", layout == "copy")),
        "landlock": landlock.ruleset(landlock.inside_bwrap(shown, writable), 2),
        "seccomp": (
            (strategy("bwrap", layout), shown),
            {"abi": 2, "own": "/run/gate", "writable": writable, "hidden": (), "hides_folders": False},
        ),
        "folders": ["/run/gate", *(f"/run/gate/{part}" for part in PARTS)],
        "rlimits": {"RLIMIT_CORE": 0, "RLIMIT_NPROC": 8192},
    }


def test_bwrap_does_without_a_landlock_that_would_break_renames(site, planned):
    assert build(site, planned(), strategy("bwrap"), abi=1)["landlock"] is None


def test_a_low_process_limit_leaves_room_for_threads(site, planned):
    assert build(site, planned(processes=1), strategy("bwrap"))["rlimits"]["RLIMIT_NPROC"] == 4096


@pytest.mark.parametrize("layout", ["direct", "copy"])
def test_landlocks_spec(site, planned, layout):
    site.make("@/out/")
    made = planned(["@/out/key"], writable=("@/out",))
    folders = [f"/own/{part}" for part in PARTS]
    writable = ["@/out", *folders, *["/own/work"] * (layout == "copy")]
    trees = [("@/usr", READ, False), *[("@/ws", READ, False)] * (layout == "direct")]
    assert build(site, made, strategy("landlock", layout), hides_folders=True) == common(site, "/own", layout) | {
        "landlock": landlock.ruleset(landlock.rules(["/own/gitconfig"], writable) + trees, 9),
        "seccomp": (
            (strategy("landlock", layout), site.told(made.access)),
            {"abi": 9, "own": "/own", "writable": writable, "hidden": ("@/out/key",), "hides_folders": True},
        ),
        "folders": folders,
        "rlimits": {"RLIMIT_CORE": 0},
    }


def test_landlock_may_have_no_broker(site, planned):
    assert build(site, planned(), strategy("landlock")._replace(broker=False))["broker"] is None


@table(
    "layout, tree, fields, listed, read",
    {
        "a hidden file, and no link to it": ("direct", ["a", "l -> key"], {}, ["@/ws"], ["@/usr", "@/ws/a"]),
        "a host's secret": (
            "direct",
            ["@/usr/a", "@/usr/s"],
            {"secrets": ("@/usr/s",)},
            ["@/usr", "@/ws"],
            ["@/usr/a"],
        ),
        "a copy denies the original": ("copy", ["a"], {"readable": ("@",)}, ["@"], ["@/usr"]),
        "the original stays readable otherwise": (
            "direct",
            ["a"],
            {"readable": ("@",)},
            ["@", "@/ws"],
            ["@/usr", "@/ws/a"],
        ),
        "a copy's borrowed .venv": ("copy", ["a", ".venv/"], {}, [], ["@/usr", "@/ws/.venv"]),
    },
)
def test_what_landlock_lets_a_gate_read(site, planned, layout, tree, fields, listed, read):
    site.make("key", *tree)
    rules = build(site, planned(["@/ws/key"], **fields), strategy("landlock", layout))["landlock"]["paths"]
    found = {path: rights for path, rights, _ in rules if path.startswith("@")}
    assert found == dict.fromkeys(listed, READ_DIR) | dict.fromkeys(read, READ)


def go(site, made, strategy):
    message = site.told(spec.start_message(made, spec.sandbox_key(made, strategy, False, False), "/own"))
    cwd, argv, env = message.pop("command")
    return message | {"cwd": cwd, "argv": argv, "env": env}


@pytest.mark.parametrize("runner, home", [("bwrap", b"/run/gate/home"), ("landlock", b"/own/home")])
def test_the_go_has_the_command_as_bytes_and_the_guards(site, planned, monkeypatch, runner, home):
    monkeypatch.setattr("time.monotonic", lambda: 1000)
    guarded = site.at(guards(hidden=("@/ws/h",), protected=("@/ws/p",), immovable=("@/ws/a",)))
    made = planned()._replace(env={"HOME": PRIVATE + "/home", "ODD": "\udcff"}, guards=guarded)
    assert go(site, made, strategy(runner)) == {
        "cwd": b"@/ws",
        "argv": [b"/usr/bin/python3", b"@/ws/gate.py", b"-q"],
        "env": {b"HOME": home, b"ODD": b"\xff"},
        "hidden": ("@/ws/h",),
        "protected": ("@/ws/p",),
        "immovable": ("@/ws/a",),
        "deadline": 1000 + 30 + spec.BACKSTOP_S,
    }


def test_a_copy_lacks_what_is_hidden_so_only_the_rest_is_covered(site, planned):
    site.make(".venv/")
    found = go(site, planned(["@/ws/.env", "@/ws/.venv/key", "@/usr/key"]), strategy("bwrap", "copy"))
    assert (found["hidden"], found["cwd"]) == (("@/ws/.venv/key", "@/usr/key"), b"@/ws")


@pytest.mark.parametrize("given, moved", [({}, b""), ({"PYTHONPATH": "@/ws/lib:@/ws2"}, b"/own/work/lib:@/ws2:")])
def test_on_landlock_a_gate_is_pointed_at_the_copy(site, planned, given, moved):
    site.make(".venv/lib/python3.11/site-packages/own.pth = import x\n@/ws/src\n@/ws2\n")
    env = {"PATH": "@/ws/.venv/bin:@/ws/bin:/usr/bin"} | given
    made = planned()._replace(**site.at({"interpreter": "@/ws/.venv/bin/python3", "env": env}))
    found = go(site, made, strategy("landlock", "copy"))
    assert (found["cwd"], found["argv"]) == (b"/own/work", [b"@/ws/.venv/bin/python3", b"/own/work/gate.py", b"-q"])
    assert found["env"] == {b"PATH": b"@/ws/.venv/bin:/own/work/bin:/usr/bin", b"PYTHONPATH": moved + b"/own/work/src"}
