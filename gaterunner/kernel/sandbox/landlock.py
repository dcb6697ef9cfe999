"""What a gate may reach, as Landlock rules: for the Landlock runner and as a second layer inside bwrap."""

from __future__ import annotations

import os

from gaterunner.policy.access import Access
from gaterunner.util import paths, tables

from .strategy import ABI_RENAME, ABI_SCOPES, ABI_SOCKET_FILES, ABI_TRUNCATE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from gaterunner.kernel.launcher.messages import LandlockRule, LandlockRules

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
MAKE_CHAR, MAKE_BLOCK = 1 << 6, 1 << 11
REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_SINCE = {
    1: REFER - 1,
    ABI_RENAME: REFER,
    ABI_TRUNCATE: TRUNCATE,
    5: IOCTL_DEV,
    ABI_SOCKET_FILES: RESOLVE_UNIX,
}
_SCOPES = 0b11  # abstract sockets and signals

READ = EXECUTE | READ_FILE | READ_DIR
# RESOLVE_UNIX is granted nowhere: the gate's own sockets stay reachable without it.
WRITE = (RESOLVE_UNIX - 1) & ~(MAKE_CHAR | MAKE_BLOCK)
DEVICE = READ_FILE | WRITE_FILE | TRUNCATE | IOCTL_DEV


def ruleset(rules: Iterable[LandlockRule], abi: int) -> LandlockRules:
    """Deny all that this ABI can, less `rules`."""
    handled = sum(rights for since, rights in _SINCE.items() if abi >= since)
    return {
        "handled": handled,
        "scoped": _SCOPES if abi >= ABI_SCOPES else 0,
        "file_rights": EXECUTE | DEVICE,
        "paths": [(path, rights & handled, required) for path, rights, required in rules],
    }


def rules(readable: Iterable[str], writable: Iterable[str]) -> list[LandlockRule]:
    devices = [(path, DEVICE, False) for path in [*tables.load("paths")["devices"], "/dev/ptmx", "/dev/pts/ptmx"]]
    granted = [(path, READ, True) for path in [*readable, "/proc"]] + [(path, WRITE, True) for path in writable]
    return devices + granted


def inside_bwrap(access: Access, writable: Sequence[str]) -> list[LandlockRule]:
    """Return the rules for the second layer inside bwrap. Mounts do the hiding there, and /dev/pts is private."""
    return [
        *rules([*access.readable, access.workspace], writable),
        ("/", READ_DIR, True),
        ("/dev/pts", DEVICE, True),
    ]


def carve(root: str, hidden: Sequence[str], entries: Callable[[str], Iterable[str]]) -> list[LandlockRule]:
    """Grant reading of a tree less its hidden paths. Rules only add, so their siblings are granted one by one."""
    below = [path for path in hidden if paths.within(path, root)]
    if paths.within_any(root, hidden):
        return []
    if not below:
        return [(root, READ, False)]
    carved = [(root, READ_DIR, False)]
    touched = {os.path.join(root, paths.shown(path, root).partition("/")[0]) for path in below}
    for entry in entries(root):
        carved += carve(entry, below, entries) if entry in touched else [(entry, READ, False)]
    return carved
