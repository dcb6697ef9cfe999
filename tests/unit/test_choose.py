import pytest
from unit.sites import DANGER, guards, plan, table, view

from gaterunner.result import Sandbox
from gaterunner.sandbox import choose
from gaterunner.sandbox.choose import Way
from gaterunner.sandbox.host import Host

BOTH, NEITHER = Host(9, "/usr/bin/bwrap", "x86_64"), Host(0, None, "x86_64")
WRITE = "workspace-write"
NONE = guards()


def ways(policy, view, guards=NONE, host=BOTH, can_overlay=True, hides_folders=False):
    return choose.ways(plan(policy, view, guards), host, can_overlay=can_overlay, hides_folders=hides_folders)


def bwrap(layout="direct"):
    return [Way("bwrap", layout, False, True, ())]


def landlock(layout="direct"):
    return [Way("landlock", layout, True, True, ()), Way("landlock", layout, False, True, ("file-metadata",))]


@table(
    "text, mode, facts, found",
    {
        "bwrap first": ("", "read-only", {}, bwrap() + landlock()),
        "no bwrap": ("", "read-only", {"host": BOTH._replace(bwrap=None)}, landlock()),
        "no Landlock": ("", "read-only", {"host": BOTH._replace(abi=0)}, bwrap()),
        "neither": ("", "read-only", {"host": NEITHER}, []),
        "only bwrap": ("runner = 'bwrap'", "read-only", {}, bwrap()),
        "only Landlock": ("runner = 'landlock'", "read-only", {}, landlock()),
        "no fallback from a named runner": ("runner = 'bwrap'", "read-only", {"host": BOTH._replace(bwrap=None)}, []),
        "scratch": ("", "scratch", {}, bwrap("overlay") + bwrap("copy") + landlock("copy")),
        "scratch with no overlay": ("", "scratch", {"can_overlay": False}, bwrap("copy") + landlock("copy")),
        "scratch by copy": ("scratch = 'copy'", "scratch", {}, bwrap("copy") + landlock("copy")),
        "no sandbox": ("", DANGER, {"host": NEITHER}, [Way(None, "direct", False, True, ())]),
    },
)
def test_ways_come_best_first(site, text, mode, facts, found):
    assert ways(site.policy(text), view(mode), **facts) == found


BUILD, CACHE = view(writable=("/ws/build",)), view(writable=("/cache",))
PATHS, HIDDEN = "protected-paths hidden-paths", "hidden-paths"


# The last three columns: the gaps on bwrap, on Landlock, and those that Landlock has besides without its broker.
@table(
    "view, guards, abi, on_bwrap, on_landlock, without_broker",
    {
        "read-only": (view(), guards(hidden=("/ws/.env",)), 9, "", "", ""),
        "the first ABI with scopes": (view(), NONE, 6, "", "", ""),
        "an ABI without scopes": (view(), NONE, 5, "", "", "other-processes"),
        "the first ABI": (view(), NONE, 1, "", "", "other-processes"),
        "scratch": (view("scratch"), guards(hidden=("/ws/.env",)), 9, "", "", ""),
        "workspace-write": (view(WRITE), NONE, 9, "", PATHS, ""),
        "a writable folder": (BUILD, guards(hidden=("/ws/.env",)), 9, "", "", ""),
        "a protected path in it": (BUILD, guards(protected=("/ws/build/a",)), 9, "", "protected-paths", ""),
        "an absent one in it": (BUILD, guards(absent=("/ws/build/a",)), 9, "", "protected-paths", ""),
        "a hidden path in it": (BUILD, guards(hidden=("/ws/build/a",)), 9, "", HIDDEN, ""),
        "a host's secret in it": (CACHE._replace(secrets=("/cache/key",)), NONE, 9, "", HIDDEN, ""),
        "a grant of the workspace itself": (view(writable=("/ws",)), NONE, 9, "", "protected-paths", ""),
        "a writable folder above it": (view(WRITE, writable=("/", "/ws")), NONE, 9, "", PATHS, ""),
        "ptrace allowed": (view(allow_syscalls=("ptrace",)), NONE, 9, "", "", ""),
        "io_uring allowed": (
            view(allow_syscalls=("io_uring_setup",)),
            NONE,
            9,
            "host-sockets",
            "host-sockets file-metadata",
            "",
        ),
    },
)
def test_gaps(site, view, guards, abi, on_bwrap, on_landlock, without_broker):
    first, *_, brokered, last = ways(site.policy(), view, guards, BOTH._replace(abi=abi))
    assert (" ".join(first.gaps), " ".join(brokered.gaps)) == (on_bwrap, on_landlock)
    assert set(last.gaps) == {*brokered.gaps, "file-metadata", *without_broker.split()}


def test_landlock_cannot_keep_a_narrow_mode_below_a_writable_folder(site):
    below = view(writable=("/",))
    assert ways(site.policy(), below) == bwrap()
    assert choose.landlock_obstacle(below) == (
        "it cannot keep a gate from writing a workspace that lies in /, which `write` grants"
    )


def test_only_the_broker_keeps_a_hidden_folder_from_being_listed(site):
    found = ways(site.policy(), view(), hides_folders=True)
    assert [way.gaps for way in found] == [(), (), ("hidden-paths", "file-metadata")]


@pytest.mark.parametrize(
    "runner, network, abi, leaks",
    [
        ("bwrap", "none", 0, False),
        ("bwrap", "host", 5, True),
        ("bwrap", "host", 6, False),
        ("landlock", "none", 8, True),
        ("landlock", "none", 9, False),
    ],
)
def test_unix_sockets_that_would_leak_are_denied_unless_that_gap_is_accepted(site, runner, network, abi, leaks):
    def best(*accepted):
        policy = site.policy(runner=runner, accept_gaps=accepted)
        way = ways(policy, view(network=network), host=BOTH._replace(abi=abi))[0]
        return way.unix_sockets, way.gaps

    assert best() == (not leaks, ())
    assert best("host-sockets") == (True, ("host-sockets",) * leaks)


@pytest.mark.parametrize(
    "runner, gaps, enforcement", [("bwrap", [], "full"), ("landlock", ["hidden-paths"], "partial"), (None, [], "none")]
)
def test_what_a_result_says_of_a_way(runner, gaps, enforcement):
    way = Way(runner, "direct", False, True, tuple(gaps))
    assert way.sandbox("scratch") == Sandbox("scratch", runner, enforcement, gaps)


NO_BWRAP = "bwrap was not found outside the workspace; install the bubblewrap package, or set GATERUNNER_BWRAP"
NO_LANDLOCK = "landlock is not enabled in this kernel; it needs Linux 5.13, and landlock in lsm="


@table(
    "setting, host, failures, unaccepted, reasons",
    {
        "neither": ("auto", NEITHER, {}, (), f"{NO_BWRAP}; {NO_LANDLOCK}"),
        "a wrong name for bwrap": (
            "bwrap",
            NEITHER._replace(named_bwrap="/no"),
            {},
            (),
            "bwrap was not found outside the workspace; "
            "correct GATERUNNER_BWRAP, which is /no, or unset it and install the bubblewrap package",
        ),
        "only the named runner": ("landlock", NEITHER, {}, (), NO_LANDLOCK),
        "both failed": ("auto", BOTH, {"landlock": "b", "bwrap": "a"}, (), "bwrap failed (a); landlock failed (b)"),
        "gaps": (
            "auto",
            BOTH,
            {},
            ("protected-paths", "hidden-paths"),
            "what remains has gaps, which the operator may accept with "
            "--accept-gap protected-paths --accept-gap hidden-paths",
        ),
    },
)
def test_unavailable_gives_each_reason_with_its_remedy(setting, host, failures, unaccepted, reasons):
    assert choose.unavailable(setting, host, failures, unaccepted) == (
        f"no sandbox, so nothing was run: {reasons}. `gaterunner doctor` shows this host's remedies"
    )
