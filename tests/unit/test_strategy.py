import pytest
from unit.sites import DANGER, access, guards, plan, table

from gaterunner.kernel.sandbox.host import Host
from gaterunner.kernel.sandbox.strategy import Strategy, candidates, landlock_obstacle, unavailable
from gaterunner.result import Sandbox

BOTH, NEITHER = Host(9, "/usr/bin/bwrap", "x86_64"), Host(0, None, "x86_64")
WRITE = "workspace-write"
NONE = guards()


def ways(policy, access, guards=NONE, host=BOTH, can_overlay=True, hides_folders=False):
    return candidates(plan(policy, access, guards), host, can_overlay=can_overlay, hides_folders=hides_folders)


def bwrap(layout="direct"):
    return [Strategy("bwrap", layout, False, True, ())]


def landlock(layout="direct"):
    return [Strategy("landlock", layout, True, True, ()), Strategy("landlock", layout, False, True, ("file-metadata",))]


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
        "no sandbox": ("", DANGER, {"host": NEITHER}, [Strategy(None, "direct", False, True, ())]),
    },
)
def test_ways_come_best_first(site, text, mode, facts, found):
    assert ways(site.policy(text), access(mode), **facts) == found


BUILD, CACHE = access(writable=("/ws/build",)), access(writable=("/cache",))
PATHS, HIDDEN = "protected-paths hidden-paths", "hidden-paths"


# The last three columns: the gaps on bwrap, on Landlock, and those that Landlock has besides without its broker.
@table(
    "access, guards, abi, on_bwrap, on_landlock, without_broker",
    {
        "read-only": (access(), guards(hidden=("/ws/.env",)), 9, "", "", ""),
        "the first ABI with scopes": (access(), NONE, 6, "", "", ""),
        "an ABI without scopes": (access(), NONE, 5, "", "", "other-processes"),
        "the first ABI": (access(), NONE, 1, "", "", "other-processes"),
        "scratch": (access("scratch"), guards(hidden=("/ws/.env",)), 9, "", "", ""),
        "workspace-write": (access(WRITE), NONE, 9, "", PATHS, ""),
        "a writable folder": (BUILD, guards(hidden=("/ws/.env",)), 9, "", "", ""),
        "a protected path in it": (BUILD, guards(protected=("/ws/build/a",)), 9, "", "protected-paths", ""),
        "an absent one in it": (BUILD, guards(absent=("/ws/build/a",)), 9, "", "protected-paths", ""),
        "a hidden path in it": (BUILD, guards(hidden=("/ws/build/a",)), 9, "", HIDDEN, ""),
        "a host's secret in it": (CACHE._replace(secrets=("/cache/key",)), NONE, 9, "", HIDDEN, ""),
        "a grant of the workspace itself": (access(writable=("/ws",)), NONE, 9, "", "protected-paths", ""),
        "a writable folder above it": (access(WRITE, writable=("/", "/ws")), NONE, 9, "", PATHS, ""),
        "ptrace allowed": (access(allow_syscalls=("ptrace",)), NONE, 9, "", "", ""),
        "io_uring allowed": (
            access(allow_syscalls=("io_uring_setup",)),
            NONE,
            9,
            "host-sockets",
            "host-sockets file-metadata",
            "",
        ),
    },
)
def test_gaps(site, access, guards, abi, on_bwrap, on_landlock, without_broker):
    first, *_, brokered, last = ways(site.policy(), access, guards, BOTH._replace(abi=abi))
    assert (" ".join(first.gaps), " ".join(brokered.gaps)) == (on_bwrap, on_landlock)
    assert set(last.gaps) == {*brokered.gaps, "file-metadata", *without_broker.split()}


def test_landlock_cannot_keep_a_narrow_mode_below_a_writable_folder(site):
    below = access(writable=("/",))
    assert ways(site.policy(), below) == bwrap()
    assert landlock_obstacle(below) == (
        "it cannot keep a gate from writing a workspace that lies in /, which `write` grants"
    )


def test_only_the_broker_keeps_a_hidden_folder_from_being_listed(site):
    found = ways(site.policy(), access(), hides_folders=True)
    assert [(each.workspace, each.broker, each.hides_listings, each.gaps) for each in found[1:]] == [
        ("direct", True, True, ()),
        ("copy", True, True, ()),
        ("direct", True, False, ("hidden-paths",)),
        ("direct", False, True, ("hidden-paths", "file-metadata")),
    ]
    found = ways(site.policy(runner="landlock"), access(mode="scratch"), hides_folders=True)
    assert [(each.workspace, each.hides_listings) for each in found] == [
        ("copy", True),
        ("copy", False),
        ("copy", True),
    ]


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
        strategy = ways(policy, access(network=network), host=BOTH._replace(abi=abi))[0]
        return strategy.unix_sockets, strategy.gaps

    assert best() == (not leaks, ())
    assert best("host-sockets") == (True, ("host-sockets",) * leaks)


@pytest.mark.parametrize(
    "runner, gaps, enforcement", [("bwrap", [], "full"), ("landlock", ["hidden-paths"], "partial"), (None, [], "none")]
)
def test_what_a_result_says_of_a_way(runner, gaps, enforcement):
    strategy = Strategy(runner, "direct", False, True, tuple(gaps))
    assert strategy.sandbox("scratch") == Sandbox("scratch", runner, enforcement, gaps)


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
    assert unavailable(setting, host, failures, unaccepted) == (
        f"no sandbox, so nothing was run: {reasons}. `gaterunner doctor` shows this host's remedies"
    )
