"""Where copies, caches and outputs are kept between runs, and when they go.

They lie in the state folder, which no gate sees, and a run is granted only its own parts::

    warm/WORKSPACE/
        own/SLOT/              for ordinary runs
        isolated-N/SLOT/       for the runs of one scope. The same names serve again, since tools go by paths
        snapshot-KEY/GROUP/    what a scope starts from. No gate is ever granted any of this

    SLOT/
        work/                  the copy of the workspace
        kept/NAME/             a gate's cache, or an output
        shown/NAME/            the copy of an output that a gate gets if it may not change the original
        record                 what they were made with, and their size. Its time is that of their last use
        stamps                 for a run in the workspace itself, its files as the last run found them
        borrowed               the same for the folders under `borrow`
        busy                   there while a run has the slot, and so also after one that was killed

Whoever uses a slot, a scope's folder or a snapshot holds a lock on that folder.
"""

from __future__ import annotations

import errno
import marshal
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

from gaterunner.kernel import STORE, leftovers, nofollow
from gaterunner.policy.model import Policy
from gaterunner.policy.staging import CacheScope
from gaterunner.util import locks, paths, state, work

from . import mtimes, outdated
from .sync import Mirror, seal

_LEAST_FREE_BYTES = 1 << 20


def short(text: str) -> str:
    return paths.hashed(text)[:12]


def area(state_folder: str, workspace: str) -> str:
    return os.path.join(state_folder, STORE, short(workspace))


def make_area(state_folder: str, workspace: str) -> str:
    """Return a workspace's part of the store. When making it, drop the parts of workspaces that are gone."""
    folder = area(state_folder, workspace)
    if not os.path.exists(folder + "/workspace"):
        for other in paths.listing(os.path.dirname(folder)):
            named = paths.peek(other.path + "/workspace")
            if named and not os.path.isdir(named):
                clear(other.path)
        state.make(state_folder, STORE, short(workspace))
        state.write(folder + "/workspace", os.fsencode(workspace), durable=False)
    disk = os.statvfs(folder)
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES:  # a gate would fail for its cache's sake
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder)
    return folder


def snapshot_folder(policy: Policy, key: str) -> str:
    return f"{area(policy.state, policy.home)}/snapshot-{short(key)}"


def lock(folder: str, *, wait: bool = False, make: bool = True) -> int | None:
    """Lock a folder, and return a descriptor for `unlock`. Return None if it is held, or absent and not made."""
    while True:
        try:
            if make:
                os.makedirs(folder, 0o700, exist_ok=True)
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            if make and os.path.isdir(os.path.dirname(os.path.dirname(folder))):
                continue  # it was pruned just now
            if make:
                raise
            return None
        try:
            is_taken = locks.take(fd)
            if is_taken and os.path.samestat(os.fstat(fd), os.stat(folder)):
                return fd
            if not (is_taken or wait):
                os.close(fd)
                return None
        except FileNotFoundError:
            pass  # whoever held it has removed it
        except OSError:
            os.close(fd)
            raise
        os.close(fd)
        work.check()
        time.sleep(0.01)


def unlock(fd: int) -> None:
    locks.release(fd)
    os.close(fd)


def lock_first(prefix: str, *, wait: bool = False) -> tuple[str, int]:
    """Lock the first free one of the folders PREFIX-0, PREFIX-1 and so on. With `wait`, always the first."""
    number = 0
    while (fd := lock(f"{prefix}-{number}", wait=wait)) is None:
        number += 1
    return f"{prefix}-{number}", fd


def read(slot: str, name: str = "record") -> dict[str, Any]:
    """Read one of a slot's files. One that is absent or damaged reads as empty."""
    try:
        with open(f"{slot}/{name}", "rb") as file:
            found: dict[str, Any] = marshal.loads(file.read())
            return found
    except (OSError, ValueError, EOFError):
        return {}


def write(slot: str, content: dict[str, Any], name: str = "record") -> None:
    state.write(f"{slot}/{name}", marshal.dumps(content), durable=False)


def copy_kept(source: str | None, slot: str) -> None:
    """Make a slot's caches and outputs equal to another's, or else empty."""
    wanted = [entry.name for entry in paths.listing(source + "/kept")] if source else []
    for entry in paths.listing(slot + "/kept"):
        if entry.name not in wanted:
            if entry.name.startswith(outdated.CACHE):
                nofollow.empty(entry.path)
            else:
                nofollow.remove(entry.path)
    for name in wanted:
        copy_folder(f"{source}/kept/{name}", slot, f"kept/{name}")
    seal(slot + "/clock")


def copy_folder(source: str, slot: str, name: str) -> None:
    mirror = Mirror(f"{slot}/{name}", f"{slot}/{name.replace('/', '-')}.index")
    mirror.update(source)
    mirror.save()


def seed(slot: str, snapshot: str | None, toolchain: outdated.Toolchain) -> tuple[dict[str, Any], mtimes.Basis]:
    """Start a slot afresh, from a snapshot if there is one that these tools made.

    Returns the snapshot's record, and the versions of the files that it was made from. Both are empty without one.
    """
    for name in ("record", "stamps", "borrowed"):
        nofollow.remove(f"{slot}/{name}")
    fd = lock(snapshot, wait=True, make=False) if snapshot else None
    if snapshot is None or fd is None:
        copy_kept(None, slot)
        return {}, {}
    try:
        record = read(snapshot)
        if not record or outdated.tools_differ(record["toolchain"], toolchain):
            copy_kept(None, slot)
            return {}, {}
        os.utime(snapshot + "/record")
        copy_kept(snapshot, slot)
        write(slot, read(snapshot, "borrowed"), "borrowed")
        return record, read(snapshot, "basis")
    finally:
        unlock(fd)


class Scope(CacheScope):
    """Holds caches and outputs that start from a snapshot, are shared by some runs, and are then dropped."""

    def __init__(self, policy: Policy, key: str | None) -> None:
        self._policy = policy
        self.snapshot = None if key is None else snapshot_folder(policy, key)
        self.reset()
        try:
            self.folder, self._lock = lock_first(make_area(policy.state, policy.workspace) + "/isolated")
            self._is_temporary = False
        except OSError:  # a state folder that cannot be written must not keep gates from running
            self.folder = f"{os.path.realpath(tempfile.gettempdir())}/{leftovers.PREFIX}{os.urandom(6).hex()}"
            self._lock, self._is_temporary = leftovers.make(self.folder), True

    @property
    def has_snapshot(self) -> bool:
        return bool(self.snapshot and any(read(entry.path) for entry in paths.listing(self.snapshot)))

    def reset(self, *, cold: bool = False) -> None:
        """Drop all that has been written so far. With `cold`, the next runs start empty. No run may be under way."""
        self.is_cold = cold
        self.token = os.urandom(8)

    def save(self) -> None:
        """Make the snapshot from what the runs so far have kept. No run may be under way.

        Only runs with a `source` count: in the workspace itself, a file that git ignores could have had a say.
        """
        if not self.snapshot or self._is_temporary:
            return
        make_area(self._policy.state, self._policy.home)
        for slot in sorted((entry.path for entry in paths.listing(self.folder)), reverse=True):
            record = read(slot)
            if record.get("token") == self.token and record["has_source"] and not os.path.exists(slot + "/busy"):
                _save(slot, record, f"{self.snapshot}/{record['group']}")

    def close(self) -> None:
        try:
            if self._is_temporary:
                nofollow.remove(self.folder)
                return
            with work.cancellable(lambda: None):
                for entry in paths.listing(self.folder):
                    self._restore(entry.path)
        except OSError:
            pass  # the next scope has another token, and so believes nothing that is left
        finally:
            unlock(self._lock)
        evict(self._policy)

    def _restore(self, slot: str) -> None:
        """Keep only what equals the workspace or the snapshot, so that the next scope has little to copy."""
        record = read(slot)
        if not record or os.path.exists(slot + "/busy"):
            nofollow.remove(slot)
        elif record["is_altered"] or record["token"]:
            if record["is_altered"]:
                for name in ("work", "work.index"):
                    nofollow.remove(f"{slot}/{name}")
                record["copy_bytes"] = 0
            nofollow.remove(slot + "/shown")
            snapshot = self.snapshot and f"{self.snapshot}/{record['group']}"
            kept_bytes = seed(slot, snapshot, record["toolchain"])[0].get("bytes", 0)
            if kept_bytes or record["copy_bytes"]:
                write(slot, record | {"token": None, "is_altered": False, "bytes": kept_bytes})
            else:
                nofollow.remove(slot)


def _save(slot: str, record: dict[str, Any], snapshot: str) -> None:
    fd = lock(snapshot, wait=True)
    assert fd is not None
    try:
        nofollow.remove(snapshot + "/record")  # until it is back, nobody starts from what lies here
        copy_kept(slot, snapshot)
        versions = Mirror(slot + "/work", slot + "/work.index").versions()
        write(snapshot, {path: known for path, known in versions.items() if not paths.within(path, ".git")}, "basis")
        write(snapshot, read(slot, "borrowed"), "borrowed")
        write(snapshot, record | {"copy_bytes": 0})
    finally:
        unlock(fd)


def units(folder: str) -> list[tuple[str, list[str]]]:
    """Return what can be removed from a workspace's area: each folder to lock, with the slots that it holds."""
    found = []
    for entry in paths.listing(folder):
        slots = [slot.path for slot in paths.listing(entry.path)]
        if entry.name.startswith("isolated-"):
            found.append((entry.path, slots))
        else:
            found += [(slot, [slot]) for slot in slots]
    return found


def evict(policy: Policy, sparing: str = "") -> None:
    """Remove the least recently used slots, until the caches and outputs fit `cache_bytes`, and the copies do too."""
    found = []
    for unit, slots in units(area(policy.state, policy.workspace)):
        records = [read(slot) for slot in slots]
        used_ns = max((stamp[2] for slot in slots if (stamp := paths.stamp(slot + "/record"))), default=0)
        sizes = [sum(record.get(name, 0) for record in records) for name in ("bytes", "copy_bytes")]
        found.append((used_ns, unit, sizes))
    totals = [sum(sizes[kind] for *_, sizes in found) for kind in (0, 1)]
    for _, unit, sizes in sorted(found):
        helps = any(size and total > policy.limits.cache_bytes for size, total in zip(sizes, totals, strict=True))
        if helps and unit != sparing and _remove_if_free(unit, lambda _: 1):
            totals = [total - size for size, total in zip(sizes, totals, strict=True)]


def clear(folder: str) -> int:
    """Remove a workspace's area, less what is in use. Returns the bytes freed."""
    freed = sum(_remove_if_free(unit, nofollow.size) for unit, _ in units(folder))
    for entry in paths.listing(folder):
        if entry.name != "workspace" and not entry.name.startswith("isolated-"):
            _tidy(entry.path)
    if [entry.name for entry in paths.listing(folder)] == ["workspace"]:
        _tidy(folder + "/workspace")
    _tidy(folder)
    return freed


def _tidy(path: str) -> None:
    """Remove a file, or a folder if it is empty."""
    try:
        os.rmdir(path) if os.path.isdir(path) else os.unlink(path)
    except OSError:
        pass


def _remove_if_free(folder: str, measure: Callable[[str], int]) -> int:
    """Remove a folder unless it is in use. Return what `measure` said of it, or 0 if it is still there."""
    try:
        fd = lock(folder, make=False)
        if fd is None:
            return 0
        try:
            size = measure(folder)
            nofollow.remove(folder + "/record")  # first, so that half a slot is never believed
            nofollow.remove(folder)
        finally:
            unlock(fd)
    except OSError:
        return 0
    return size
