import errno

import pytest
from unit.sites import TABLES, table

from gaterunner.kernel.sandbox import seccomp
from gaterunner.kernel.sandbox.strategy import Strategy

BWRAP, LANDLOCK = Strategy("bwrap", "direct", False, True, ()), Strategy("landlock", "direct", True, True, ())
NO_BROKER = LANDLOCK._replace(broker=False)
SYSCALLS = TABLES["syscalls"]
NAMES = {name for row in SYSCALLS["deny"] + SYSCALLS["broker"] for name in row.get("names") or row["calls"]}


@table(
    "strategy, abi, network, hides_folders, holding",
    {
        "bwrap": (BWRAP, 0, "none", True, ""),
        "bwrap without Unix sockets": (BWRAP._replace(unix_sockets=False), 4, "host", False, "no-unix"),
        "Landlock": (LANDLOCK, 6, "none", False, "landlock broker no-ip"),
        "with the host's network": (LANDLOCK, 6, "host", False, "landlock broker"),
        "with a hidden folder": (LANDLOCK, 6, "host", True, "landlock broker hidden-folders"),
        "without scopes": (LANDLOCK, 5, "host", False, "landlock broker broker-signals"),
        "with the right to truncate": (NO_BROKER, 3, "host", True, "landlock"),
        "without it": (NO_BROKER, 2, "host", True, "landlock no-truncate-right"),
    },
)
def test_conditions(strategy, abi, network, hides_folders, holding):
    assert seccomp.conditions(strategy, abi, network, hides_folders) == {"confined", *holding.split()}


def test_every_condition_in_the_table_can_hold():
    possible = seccomp.conditions(LANDLOCK._replace(unix_sockets=False), 1, "none", True)
    assert {row["when"] for row in SYSCALLS["deny"] + SYSCALLS["broker"] if "when" in row} == possible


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
        "chmod with a broker": ("landlock broker", "", ["chmod"], "broker"),
        "one's own limits": ("landlock broker", "", ["prlimit64", 0], "allow"),
        "another's limits": ("landlock broker", "", ["prlimit64", 1], "broker"),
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
        ("AARCH64", "chmod chown futimesat getdents ioperm iopl lchown modify_ldt open uselib utime utimes"),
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
