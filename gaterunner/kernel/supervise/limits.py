"""Measuring a gate's whole process tree against its limits.

It is sampled, because the limits that Linux gives every user do not fit: RLIMIT_AS breaks Node, Go and the JVM, and
RLIMIT_NPROC does not bind root. Behind the samples stand whatever hard limits this host offers: see cgroup.py.
"""

from __future__ import annotations

import os
import time

from gaterunner.kernel.sandbox import bwrap
from gaterunner.kernel.sandbox.handle import SandboxHandle
from gaterunner.policy.model import Limits
from gaterunner.util import paths, text

from .usage import ENTRY_BYTES, Usage, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .memory import Memory

    Stop = tuple[str, str]  # a code and a message

# How long one sample may spend walking a folder, in processor time. A larger folder takes several samples.
_WALK_S = 0.005
_URGENT_WALK_S = 0.25
_LAST_WALK_S = 0.02
_LAST_URGENT_WALK_S = 10.0
_UNWALKED_S = 2  # for so long, a cache is walked only if its file system has grown by a lot


class Meter:
    """Measures one gate against its limits. `copy` is the folder that takes a scratch gate's writes.

    What a gate writes to its cache, and to a copy that holds outputs, is meant to last. It counts as temporary files
    only once it is more than `cache_bytes`, since it will then not be kept.
    """

    def __init__(self, handle: SandboxHandle, limits: Limits, copy: str | None, *, has_outputs: bool) -> None:
        self._handle, self._limits = handle, limits
        self._memory: Memory | None = None
        self._made_at = time.monotonic()
        self._meminfo_at_start = read("/proc/meminfo")
        # Each folder is walked by itself, so that a large copy does not delay the count of the others.
        usages = []
        if handle.folder:
            in_folder = copy and os.path.dirname(copy) == handle.folder
            usages.append(Usage(handle.folder, skip=os.path.basename(copy) if copy and in_folder else None))
        self._lasting: list[Usage] = []
        if copy:
            since_ns = time.time_ns() if handle.key.strategy.workspace == "copy" else 0
            (self._lasting if has_outputs else usages).append(Usage(copy, since_ns=since_ns))
        if handle.key.places.cache:
            self._lasting.append(Usage(handle.key.places.cache, since_ns=time.time_ns()))
        self._used_at_start = {usage: _used_bytes(usage.folder) for usage in [*usages, *self._lasting]}

    @property
    def cpu_s(self) -> float:
        return self._memory.cpu_s if self._memory else 0.0

    @property
    def max_rss_bytes(self) -> int:
        return self._memory.max_rss_bytes if self._memory else 0

    def sample(self) -> Stop | None:
        """Return the limit that the gate is over, if any."""
        if not self._memory:
            from .memory import Memory  # a short gate is never sampled

            self._memory = Memory(self._handle.ipc_tables, self._handle.folder, self._meminfo_at_start)
        pids = self._tree()
        if len(pids) > self._limits.processes:
            return too_many_processes(self._limits)
        tmpfs = self._tmpfs_bytes()
        if self._memory.is_over(pids, self._limits.memory, sum(tmpfs.values())):
            return too_much_memory(self._limits)
        deleted = sum(size for (device, _), size in self._memory.deleted.items() if device not in tmpfs)
        return self._check_files(sum(tmpfs.values()) + deleted, _WALK_S, _URGENT_WALK_S)

    def last_sample(self) -> Stop | None:
        """Measure the files, which are all that is left once the gate has ended."""
        self.close()
        return self._check_files(sum(self._tmpfs_bytes().values()), _LAST_WALK_S, _LAST_URGENT_WALK_S, has_ended=True)

    def close(self) -> None:
        for usage in self._used_at_start:
            usage.reset()

    def _check_files(self, total: int, walk_s: float, urgent_walk_s: float, has_ended: bool = False) -> Stop | None:
        """Return the stop if the gate has written too much.

        Others write to the same file system, so its growth proves nothing. It only says when to look hard.
        Looking hard takes longer, and opens closed folders for a moment, which could upset a test of permissions.
        """
        most, room, elsewhere, lasting = self._limits.tmp_bytes, self._limits.cache_bytes, total, 0
        for usage, used in self._used_at_start.items():
            is_lasting = usage in self._lasting
            is_urgent = elsewhere + _used_bytes(usage.folder) - used > most // 2 + (room if is_lasting else 0)
            if is_lasting and not is_urgent and (has_ended or time.monotonic() < self._made_at + _UNWALKED_S):
                continue  # a walk would delay every warm run, and what is too large is dropped at the end
            size = usage.measure(urgent_walk_s if is_urgent else walk_s, may_unlock=is_urgent or has_ended)
            if is_lasting:
                lasting += size
            else:
                total += size
        if total + max(lasting - room, 0) <= most:
            return None
        besides = f" besides {text.size(room)} of cache and outputs (limits.cache_bytes)" if lasting > room else ""
        return "MEMORY_LIMIT", (
            f"the gate wrote more than {text.size(most)} of temporary files{besides}, "
            f"counting each as at least {text.size(ENTRY_BYTES)} (limits.tmp_bytes)"
        )

    def _tree(self) -> list[int]:
        """The gate's processes. The walk stops once there are too many."""
        facts = self._handle.facts
        found = [facts["monitor"]]
        for pid in found:
            for thread in paths.listing(f"/proc/{pid}/task"):
                found += map(int, read(thread.path + "/children").split())
            if len(found) > self._limits.processes + 8:
                break
        return list(set(found) - {facts["monitor"], *facts["helpers"]})

    def _tmpfs_bytes(self) -> dict[int, int]:
        """What each of the sandbox's own file systems holds, by device. Linux counts it for us."""
        if self._handle.key.strategy.runner != "bwrap":
            return {}
        root = f"/proc/{self._handle.facts['monitor']}/root"
        folders = [root + path for path in bwrap.own_tmpfs(self._handle.key.access)]
        try:
            return {os.stat(folder).st_dev: _used_bytes(folder) for folder in folders}
        except OSError:
            return {}  # the monitor is gone; the supervisor is about to hear of it


def too_much_memory(limits: Limits) -> Stop:
    return "MEMORY_LIMIT", f"the gate used more than {text.size(limits.memory)} of memory (limits.memory)"


def too_many_processes(limits: Limits) -> Stop:
    return "PROCESS_LIMIT", f"the gate had more than {limits.processes} processes (limits.processes)"


def _used_bytes(folder: str) -> int:
    """Return how much is used of the whole file system that the folder lies on."""
    try:
        system = os.statvfs(folder)
    except OSError:
        return 0
    return (system.f_blocks - system.f_bfree) * system.f_frsize + (system.f_files - system.f_ffree) * ENTRY_BYTES
