import errno
import os

import pytest
from unit.sites import TABLES, access, table

from gaterunner.kernel.sandbox import network, seccomp
from gaterunner.kernel.sandbox.strategy import Strategy

BWRAP, LANDLOCK = Strategy("bwrap", "direct", False, True, ()), Strategy("landlock", "direct", True, True, ())
NO_BROKER = LANDLOCK._replace(broker=False)
SYSCALLS = TABLES["syscalls"]
NAMES = {name for row in SYSCALLS["deny"] + SYSCALLS["broker"] for name in row.get("names") or row["calls"]}


HOST, WRITES = access(network="host"), access(network="host", writable=("/out",))
LOOPBACK, SHM = access(private=("loopback",)), access(network="host", private=("shm",))
NO_UNIX = LANDLOCK._replace(unix_sockets=False)
ON_BWRAP, BROKERED = "listening thread-names touch", "landlock broker listening thread-names"
OLD = f"{BROKERED} broker-signals loopback no-udp"
CONDITIONS = {
    "bwrap": (BWRAP, access(), 0, "hides_folders is_root", ON_BWRAP),
    "bwrap without Unix sockets": (BWRAP._replace(unix_sockets=False), HOST, 4, "", f"{ON_BWRAP} no-unix"),
    "bwrap has its own of both": (BWRAP, access(private=("loopback", "shm")), 9, "", ON_BWRAP),
    "Landlock": (LANDLOCK, access(), 6, "", f"{BROKERED} no-ip"),
    "with the host's network": (LANDLOCK, HOST, 6, "", BROKERED),
    "with a hidden folder": (LANDLOCK, HOST, 6, "hides_folders", f"{BROKERED} hidden-folders"),
    "without scopes": (LANDLOCK, HOST, 5, "", f"{BROKERED} broker-signals"),
    "with the right to truncate": (NO_BROKER, HOST, 3, "hides_folders", "landlock"),
    "without it": (NO_BROKER, HOST, 2, "hides_folders", "landlock no-truncate-right"),
    "a user who writes": (LANDLOCK, WRITES, 6, "", BROKERED),
    "root who writes": (LANDLOCK, WRITES, 6, "is_root", f"{BROKERED} no-set-id"),
    "root who writes, on bwrap": (BWRAP, WRITES, 6, "is_root", f"{ON_BWRAP} no-set-id set-id-chmod"),
    "a loopback": (LANDLOCK, LOOPBACK, 10, "", f"{BROKERED} loopback udp"),
    "without rights for UDP": (LANDLOCK, LOOPBACK, 9, "", f"{BROKERED} loopback no-udp"),
    "with rights for TCP": (NO_UNIX, LOOPBACK, 4, "", f"{OLD} only-unix-streams"),
    "without them": (NO_UNIX, LOOPBACK, 3, "", f"{OLD} only-unix-streams no-tcp-rights"),
    "no loopback without a broker": (NO_BROKER, LOOPBACK, 10, "", "landlock no-ip"),
    "none beside the host's": (LANDLOCK, LOOPBACK._replace(network="host"), 10, "", BROKERED),
    "a port": (NO_UNIX, access(connect=("localhost:80",)), 4, "", f"{OLD} only-unix-streams"),
    "a socket, among the gate's own": (LANDLOCK, access(connect=("/run/a",)), 4, "", OLD),
    "shm": (LANDLOCK, SHM, 6, "", "landlock broker listening shm"),
    "no shm without a broker": (NO_BROKER, SHM, 6, "", "landlock"),
    "none beside the host's shm": (LANDLOCK, SHM._replace(writable=("/dev/shm",)), 6, "", BROKERED),
}


@table("strategy, access, abi, facts, holding", CONDITIONS)
def test_conditions(strategy, access, abi, facts, holding):
    given = {name: name in facts for name in ("hides_folders", "is_root")}
    assert seccomp.conditions(strategy, access, abi=abi, **given) == {"confined", *holding.split()}


def test_every_condition_in_the_table_can_hold():
    possible = {name for *_, holding in CONDITIONS.values() for name in holding.split()}
    named = {row["when"] for row in SYSCALLS["deny"] + SYSCALLS["broker"] if "when" in row}
    assert named ^ possible == {"confined", "listening"}


def test_what_the_first_program_allows_jumps_to_the_start_of_the_second():
    allow, other, second = bytes.fromhex("060000000000ff7f"), b"12345678", b"a second"
    jump_over_2, jump_over_0 = bytes.fromhex("0500000002000000"), bytes.fromhex("0500000000000000")
    assert seccomp.chain(allow + other + allow, second) == jump_over_2 + other + jump_over_0 + second


def outcome(holding, allowed, call, *values):
    """What the chosen rules do with one call: "allow", "broker" or an errno's name."""
    tests = {
        "is": lambda value, other: value & 0xFFFFFFFF == other,
        "not": lambda value, other: value != other,
        "above": lambda value, other: value > other,
        "masked": lambda value, mask, other: value & mask == other,
    }
    rules, _ = seccomp.rules({"confined", *holding.split()}, allowed.split())
    for name, action, args in rules:
        if name == call and all(tests[how](values[index], *rest) for index, how, *rest in args):
            return "broker" if action == 0x7FC00000 else errno.errorcode[action - 0x50000]
    return "allow"


@table(
    "holding, allowed, call, expected",
    {
        "an ordinary call": ("", "", ["read"], "allow"),
        "ptrace": ("", "", ["ptrace"], "EPERM"),
        "ptrace, allowed": ("", "ptrace", ["ptrace"], "allow"),
        "its neighbour": ("", "ptrace", ["process_vm_readv"], "EPERM"),
        "a fork": ("", "", ["clone", 17], "allow"),
        "a user namespace": ("", "", ["clone", 0x10000011], "EPERM"),
        "clone3, so that libc falls back": ("", "", ["clone3"], "ENOSYS"),
        "TIOCSTI, whatever its high bits": ("", "", ["ioctl", 0, 1 << 32 | 0x5412], "EPERM"),
        "a row with a condition cannot be lifted": ("", "ioctl", ["ioctl", 0, 0x541C], "EPERM"),
        "AF_VSOCK": ("", "", ["socket", 40, 1, 0], "EAFNOSUPPORT"),
        "TCP in a namespace": ("", "", ["socket", 2, 1, 0], "allow"),
        "TCP without one": ("no-ip", "", ["socket", 2, 1, 0], "EACCES"),
        "a stream pair, always": ("no-unix", "", ["socketpair", 1, 1], "allow"),
        "a datagram pair that could leak": ("no-unix", "", ["socketpair", 1, 2], "EACCES"),
        "chmod under bwrap": ("", "", ["chmod"], "allow"),
        "chmod with a broker": ("landlock broker listening", "", ["chmod"], "broker"),
        "one's own limits": ("landlock broker listening", "", ["prlimit64", 0], "allow"),
        "another's limits": ("landlock broker listening", "", ["prlimit64", 1], "broker"),
        "another's limits, with no broker": ("landlock", "", ["prlimit64", 1], "EPERM"),
        "the last known number": ("", "", [SYSCALLS["first_unknown"] - 1], "allow"),
        "the first unknown one": ("", "", [SYSCALLS["first_unknown"]], "ENOSYS"),
        "the last unknown one": ("", "", [511], "ENOSYS"),
    },
)
def test_rules(holding, allowed, call, expected):
    assert outcome(holding, allowed, *call) == expected


def test_the_broker_is_told_of_its_calls_and_their_arguments():
    assert seccomp.rules({"confined"}, ())[1] == {}
    brokered = seccomp.rules({"broker"}, ())[1]
    assert (brokered["fchmod"], brokered["lremovexattr"]) == (
        ("chmod", ["fd", "mode"]),
        ("removexattr", ["link", "name"]),
    )


@pytest.mark.parametrize(
    "architecture, lacking",
    [
        ("X86_64", ""),
        # Only what the kernel's generic table leaves out: older forms, and x86's own.
        (
            "AARCH64",
            "access chmod chown creat futimesat getdents ioperm iopl lchown link lstat mkdir mknod modify_ldt open "
            "rename rmdir stat unlink uselib utime utimes",
        ),
    ],
)
def test_every_name_resolves(architecture, lacking):
    """libseccomp answers -1 for a name that it does not know, and below that for one an architecture lacks."""
    library = seccomp.libseccomp()
    arch = getattr(library.Arch, architecture)
    numbers = {name: library.resolve_syscall(arch, name) for name in NAMES}
    given = SYSCALLS["numbers"]
    assert all(numbers[name] < 0 or numbers[name] == number for name, number in given.items())
    numbers |= given
    assert [name for name, number in numbers.items() if number == -1] == []
    assert sorted(name for name, number in numbers.items() if number < 0) == lacking.split()
    assert max(numbers.values()) < SYSCALLS["first_unknown"]


@pytest.fixture
def finished(monkeypatch):
    """What `add_to` adds to a spec. A program is stood in for by what it would be made from."""
    monkeypatch.setattr(seccomp, "program", lambda holding, allowed: ((holding, allowed), "calls"))
    monkeypatch.setattr(network, "add_to", lambda spec, *args, **named: spec.update(network=(args, named)))

    def finish(strategy, access, uid=1000):
        monkeypatch.setattr(os, "geteuid", lambda: uid)
        spec = {"broker": None}
        seccomp.add_to(spec, strategy, access, abi=10, own="/own", writable=["/w"], hidden=("/h",), hides_folders=True)
        return spec

    return finish


def test_bwrap_gets_a_second_filter_for_hosts_with_no_listener(finished):
    spec = finished(BWRAP, access(allow_syscalls=("ptrace",)))
    fallback = {"confined"}, ("ptrace",)
    assert spec == {
        "seccomp": ({"confined", *ON_BWRAP.split()}, ("ptrace",)),
        "broker": {"calls": "calls", "writable": ["/"], "hidden": [], "fallback": fallback},
    }


def test_landlocks_broker_is_told_what_may_change(finished):
    assert finished(LANDLOCK, WRITES) == {
        "seccomp": ({"confined", "hidden-folders", *BROKERED.split()}, ()),
        "broker": {"calls": "calls", "writable": ["/w"], "hidden": ["/h"]},
    }


def test_root_may_make_a_set_uid_file_only_on_a_private_tmpfs(finished):
    assert finished(BWRAP, WRITES, uid=0)["broker"]["set_id_allowed"] == ["/tmp", "/var/tmp", "/dev/shm", "/run"]
    assert finished(LANDLOCK, WRITES, uid=0)["broker"]["set_id_allowed"] == []
    assert finished(NO_BROKER, WRITES, uid=0)["broker"] is None


@pytest.mark.parametrize(
    ("strategy", "wanted"), [(BWRAP, access(connect=("/a",))), (LANDLOCK, LOOPBACK), (LANDLOCK, SHM)]
)
def test_connect_and_private_are_added_last(finished, strategy, wanted):
    spec = finished(strategy, wanted)
    assert spec["network"] == ((strategy, wanted), {"abi": 10, "own": "/own", "holding": spec["seccomp"][0]})
