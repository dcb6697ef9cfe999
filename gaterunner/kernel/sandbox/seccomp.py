"""The syscall table as a seccomp program. Rules are chosen here; libseccomp only assembles them."""

from __future__ import annotations

import errno
import os

from gaterunner.kernel.launcher.linux import SetupError
from gaterunner.util import paths, tables

from .strategy import ABI_SCOPES, ABI_TRUNCATE, Strategy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from gaterunner.kernel.launcher.messages import SandboxSpec
    from gaterunner.policy.access import Access

    Rule = tuple[str | int, int, list[list[Any]]]  # a call, its action, and what its arguments must be

_ERRNO, NOTIFY = 0x00050000, 0x7FC00000
_X32_ONLY = 512  # where the kernel's common numbering pauses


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
    holding = conditions(strategy, abi, access.network, hides_folders)
    spec["seccomp"], calls = program(holding, access.allow_syscalls)
    if strategy.broker:
        spec["broker"] = {"calls": calls, "writable": writable, "hidden": list(hidden)}


def conditions(strategy: Strategy, abi: int, network: str, hides_folders: bool) -> set[str]:
    """Which of the table's `when` values hold."""
    landlock = strategy.runner == "landlock"
    holds = {
        "confined": True,
        "landlock": landlock,
        "broker": strategy.broker,
        "no-ip": landlock and network == "none",
        "no-unix": not strategy.unix_sockets,
        "no-truncate-right": landlock and abi < ABI_TRUNCATE,
        "broker-signals": strategy.broker and abi < ABI_SCOPES,
        "hidden-folders": strategy.broker and hides_folders,
    }
    return {name for name, value in holds.items() if value}


def rules(holding: set[str], allowed: Sequence[str]) -> tuple[list[Rule], dict[str, tuple[str, list[str]]]]:
    """The filter's rules, and for each call that goes to the broker, its action and arguments' names."""
    table = tables.load("syscalls")
    chosen: list[Rule] = []
    brokered: dict[str, tuple[str, list[str]]] = {}
    for row in table["deny"]:
        if "when" not in row or row["when"] in holding:
            names = [name for name in row["names"] if "when" in row or name not in allowed]
            chosen += _expand(row, names, _ERRNO | getattr(errno, row["errno"]))
    for row in table["broker"]:
        if row["when"] in holding:
            chosen += _expand(row, list(row["calls"]), NOTIFY if "broker" in holding else _ERRNO | errno.EPERM)
            brokered |= {name: (row["action"], args.split()) for name, args in row["calls"].items()}
    chosen += [(number, _ERRNO | errno.ENOSYS, []) for number in range(table["first_unknown"], _X32_ONLY)]
    return chosen, brokered


def _expand(row: dict[str, Any], names: list[str], action: int) -> list[Rule]:
    return [(name, action, args) for name in names for args in row.get("each", [row.get("args", [])])]


def program(holding: set[str], allowed: Sequence[str]) -> tuple[bytes, dict[int, tuple[str, list[str]]]]:
    """The assembled filter, and the broker's calls by number."""
    makers = __file__, os.path.join(tables.DATA, "policy", "syscalls.toml")
    source = repr((sorted(holding), allowed, os.uname().machine, list(map(paths.stamp, makers))))
    try:
        return tables.cached("seccomp", source.encode(), lambda: _assemble(*rules(holding, allowed)))
    except OSError as error:
        raise SetupError(f"libseccomp could not make the filter for this kernel: {error.strerror}") from None


def libseccomp() -> Any:
    try:
        import pyseccomp
    except (ImportError, OSError, RuntimeError) as error:
        raise SetupError(f"libseccomp is needed: install the libseccomp2 package; {error}") from None
    return pyseccomp


def version() -> str:
    import ctypes

    function = libseccomp()._libseccomp.seccomp_version
    function.restype = ctypes.POINTER(ctypes.c_uint * 3)
    return ".".join(map(str, function().contents))


def number(name: str | int) -> int:
    """A call's number here: negative if this architecture lacks it. A name that nothing knows is an error."""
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
    sieve = library.SyscallFilter(library.ALLOW)
    sieve.set_attr(library.Attr.ACT_BADARCH, library.KILL_PROCESS)
    sieve.set_attr(library.Attr.CTL_OPTIMIZE, 2)  # a binary search, not a list
    for name, action, args in chosen:
        if number(name) >= 0:
            sieve.add_rule(action, number(name), *(comparisons[how](index, *rest) for index, how, *rest in args))
    with open(os.memfd_create("seccomp"), "w+b") as file:
        sieve.export_bpf(file)
        file.seek(0)
        return file.read(), {number(name): entry for name, entry in brokered.items()}
