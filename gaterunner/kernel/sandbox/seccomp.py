"""The syscall table as a seccomp program. Rules are chosen here; libseccomp only assembles them."""

from __future__ import annotations

import ctypes
import errno
import os

from gaterunner.kernel.launcher.linux import SetupError, call
from gaterunner.util import paths, tables

from . import bwrap
from .strategy import ABI_SCOPES, ABI_TCP, ABI_TRUNCATE, ABI_UDP, Strategy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from gaterunner.kernel.launcher.messages import SandboxSpec
    from gaterunner.policy.access import Access

    Rule = tuple[str | int, int, list[list[Any]]]  # a call, its action, and what its arguments must be
    Program = tuple[bytes, dict[int, tuple[str, list[str]]]]  # the assembled filter, and the broker's calls by number

_ERRNO, NOTIFY = 0x00050000, 0x7FC00000
_X32_ONLY = 512  # where the kernel's common numbering pauses
_BWRAP_LISTENING = {"listening", "thread-names", "touch"}  # the conditions that end where there is no listener
_MFD_CLOEXEC = 1
# BPF, as both supported machines lay it out: an operation, two short jumps, and an operand.
_STEP_BYTES = 8
_RETURN_ALLOW = bytes.fromhex("0600 0000 0000ff7f")
_JUMP = bytes.fromhex("0500 0000")
_programs: dict[str, Program] = {}  # by all that decides them


def add_to(
    spec: SandboxSpec,
    strategy: Strategy,
    access: Access,
    *,
    abi: int,
    own: str,
    writable: list[str],
    hidden: Sequence[str],
    hides_folders: bool,
) -> None:
    """Finish a spec that has its mounts and its Landlock rules: add the filter, and what the broker needs.

    `own` is the run's folder, and `writable` all that the gate may write, both as the gate sees them.
    """
    holding = conditions(strategy, access, abi=abi, hides_folders=hides_folders, is_root=os.geteuid() == 0)
    spec["seccomp"], calls = program(holding, access.allow_syscalls)
    if strategy.runner == "bwrap":
        # The mounts bind the monitor too, so it has no paths to check. Without a listener the gate still runs.
        fallback, _ = program(holding - _BWRAP_LISTENING, access.allow_syscalls)
        spec["broker"] = {"calls": calls, "writable": ["/"], "hidden": [], "fallback": fallback}
    elif strategy.broker:
        spec["broker"] = {"calls": calls, "writable": writable, "hidden": list(hidden)}
    if spec["broker"] and "no-set-id" in holding:
        # Nothing can be moved out of a tmpfs. On Landlock, a temporary file could be moved into the workspace.
        spec["broker"]["set_id_allowed"] = bwrap.own_tmpfs(access) if strategy.runner == "bwrap" else []
    if access.connect or holding & {"loopback", "shm"}:
        from . import network  # only a gate that uses it pays for the import

        network.add_to(spec, strategy, access, abi=abi, own=own, holding=holding)


def conditions(strategy: Strategy, access: Access, *, abi: int, hides_folders: bool, is_root: bool) -> set[str]:
    """Return which of the table's `when` values hold. The table's opening says what each means."""
    landlock, broker = strategy.runner == "landlock", strategy.broker
    isolated = landlock and access.network == "none"
    loopback = isolated and broker and ("loopback" in access.private or bool(access.connect))
    shm = broker and "shm" in access.private and not access.shows("/dev/shm")
    listening = broker or not landlock
    no_set_id = is_root and bool(access.writable)
    holds = {
        "confined": True,
        "landlock": landlock,
        "broker": broker,
        "listening": listening,
        "no-ip": isolated and not loopback,
        "no-unix": not strategy.unix_sockets and not loopback,
        "only-unix-streams": not strategy.unix_sockets and loopback,
        "no-truncate-right": landlock and abi < ABI_TRUNCATE,
        "broker-signals": broker and abi < ABI_SCOPES,
        "hidden-folders": broker and hides_folders,
        "no-set-id": no_set_id,
        "set-id-chmod": no_set_id and not broker,
        "thread-names": listening and not shm,
        "touch": not landlock,
        "loopback": loopback,
        "no-tcp-rights": loopback and abi < ABI_TCP,
        "udp": loopback and abi >= ABI_UDP,
        "no-udp": loopback and abi < ABI_UDP,
        "shm": shm,
    }
    return {name for name, value in holds.items() if value}


def rules(holding: set[str], allowed: Sequence[str]) -> tuple[list[Rule], dict[str, tuple[str, list[str]]]]:
    """Return the filter's rules, and for each call that goes to the broker, its action and arguments' names."""
    table = tables.load("syscalls")
    chosen: list[Rule] = []
    brokered: dict[str, tuple[str, list[str]]] = {}
    for row in table["deny"]:
        if "when" not in row or row["when"] in holding:
            names = [name for name in row["names"] if "when" in row or name not in allowed]
            chosen += _expand(row, names, _ERRNO | getattr(errno, row["errno"]))
    for row in table["broker"]:
        if row["when"] in holding:
            chosen += _expand(row, list(row["calls"]), NOTIFY if "listening" in holding else _ERRNO | errno.EPERM)
            brokered |= {name: (row["action"], args.split()) for name, args in row["calls"].items()}
    chosen += [(number, _ERRNO | errno.ENOSYS, []) for number in range(table["first_unknown"], _X32_ONLY)]
    return chosen, brokered


def _expand(row: dict[str, Any], names: list[str], action: int) -> list[Rule]:
    return [(name, action, args) for name in names for args in row.get("each", [row.get("args", [])])]


def program(holding: set[str], allowed: Sequence[str]) -> Program:
    """Return the assembled filter for these conditions. It is shared, so callers must not change it."""
    makers = __file__, os.path.join(tables.DATA, "policy", "syscalls.toml")
    source = repr((sorted(holding), allowed, os.uname().machine, list(map(paths.stamp, makers))))
    if source not in _programs:
        try:
            _programs[source] = tables.cached("seccomp", source.encode(), lambda: _assemble(*rules(holding, allowed)))
        except OSError as error:
            raise SetupError(f"libseccomp could not make the filter for this kernel: {error.strerror}") from None
    return _programs[source]


def libseccomp() -> Any:
    try:
        import pyseccomp
    except (ImportError, OSError, RuntimeError) as error:
        raise SetupError(f"libseccomp is needed: install the libseccomp2 package; {error}") from None
    return pyseccomp


def version() -> str:
    function = libseccomp()._libseccomp.seccomp_version
    function.restype = ctypes.POINTER(ctypes.c_uint * 3)
    return ".".join(map(str, function().contents))


def number(name: str | int) -> int:
    """Return a call's number, which is negative if this architecture lacks it. An unknown name is an error."""
    library = libseccomp()
    if isinstance(name, int):
        return name
    found: int = tables.load("syscalls")["numbers"].get(name) or library.resolve_syscall(library.Arch.NATIVE, name)
    if found == -1:
        raise SetupError(f"this libseccomp does not know the system call {name}; upgrade it to 2.5.2 or later")
    return found


def _assemble(chosen: list[Rule], brokered: dict[str, Any]) -> tuple[bytes, dict[int, Any]]:
    library = libseccomp()
    comparisons: dict[str, Any] = {
        "is": lambda index, value: library.Arg(index, library.MASKED_EQ, 0xFFFFFFFF, value),
        "not": lambda index, value: library.Arg(index, library.NE, value),
        "above": lambda index, value: library.Arg(index, library.GT, value),
        "masked": lambda index, mask, value: library.Arg(index, library.MASKED_EQ, mask, value),
    }

    def export(part: list[Rule]) -> bytes:
        sieve = library.SyscallFilter(library.ALLOW)
        sieve.set_attr(library.Attr.ACT_BADARCH, library.KILL_PROCESS)
        sieve.set_attr(library.Attr.CTL_OPTIMIZE, 2)  # a binary search, not a list
        for name, action, args in part:
            if number(name) >= 0:
                sieve.add_rule(action, number(name), *(comparisons[how](index, *rest) for index, how, *rest in args))
        with open(call("memfd_create", b"seccomp", _MFD_CLOEXEC), "w+b") as file:
            sieve.export_bpf(file)
            file.seek(0)
            return file.read()

    # Where two rules match one call, libseccomp keeps the broader. A denial must win, so those are tried first.
    denying = export([rule for rule in chosen if rule[1] != NOTIFY])
    notifying = export([rule for rule in chosen if rule[1] == NOTIFY])
    return chain(denying, notifying), {number(name): entry for name, entry in brokered.items()}


def chain(first: bytes, second: bytes) -> bytes:
    """Join two BPF programs into one that asks `second` about whatever `first` allows."""
    steps = [first[start : start + _STEP_BYTES] for start in range(0, len(first), _STEP_BYTES)]
    for index, step in enumerate(steps):
        if step == _RETURN_ALLOW:
            steps[index] = _JUMP + (len(steps) - index - 1).to_bytes(4, "little")
    return b"".join(steps) + second
