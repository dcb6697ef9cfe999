"""Measuring a gate's whole process tree against its limits.

It is sampled, because the kernel's own limits do not fit: RLIMIT_AS breaks Node, Go and the JVM,
RLIMIT_NPROC does not bind root, and a cgroup is not ours to make.
"""

from __future__ import annotations

import os
import stat

from gaterunner.kernel.sandbox import bwrap
from gaterunner.kernel.sandbox.handle import SandboxHandle
from gaterunner.policy.model import Limits
from gaterunner.util import paths, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")
_ENTRIES_A_SAMPLE = 1000  # a large scratch copy is walked over several samples, so that none is slow


class Meter:
    def __init__(self, handle: SandboxHandle, limits: Limits, copied_bytes: int) -> None:
        self.cpu_s = 0.0
        self.max_rss_bytes = 0
        self._handle, self._limits = handle, limits
        self._allowance = copied_bytes
        self._walk: Iterator[int] | None = None
        self._walked = self._on_disk = 0

    def sample(self) -> tuple[str, str] | None:
        """The code and message of a limit that the tree is over, if any."""
        limits = self._limits
        pids = self._tree()
        if len(pids) > limits.processes:
            return "PROCESS_LIMIT", f"the gate had more than {limits.processes} processes (limits.processes)"
        resident = self._resident(pids)
        in_memory, on_disk = _nameless_files(pids)
        # Proportional sizes count a shared page once, but cost far more to read.
        if resident + in_memory > limits.memory and _proportional(pids) + in_memory > limits.memory:
            return (
                "MEMORY_LIMIT",
                f"the gate used more than {text.size(limits.memory)} of memory (limits.memory)",
            )
        return self.check_tmp(_ENTRIES_A_SAMPLE, on_disk if self._handle.key.strategy.runner == "landlock" else 0)

    def check_tmp(self, entries: int | None = None, nameless: int = 0) -> tuple[str, str] | None:
        """Without `entries`, all of the run's folder is measured now."""
        if self._tmpfs_bytes() + self._folder_bytes(entries) + nameless <= self._limits.tmp_bytes:
            return None
        most = text.size(self._limits.tmp_bytes)
        return "MEMORY_LIMIT", f"the gate wrote more than {most} of temporary files (limits.tmp_bytes)"

    def _tree(self) -> list[int]:
        """The gate's processes. The walk stops once there are too many."""
        facts = self._handle.facts
        found = [facts["monitor"]]
        for pid in found:
            for thread in paths.listing(f"/proc/{pid}/task"):
                found += map(int, _read(thread.path + "/children").split())
            if len(found) > self._limits.processes + 8:
                break
        return list(set(found) - {facts["monitor"], *facts["helpers"]})

    def _resident(self, pids: list[int]) -> int:
        sizes, ticks = [], 0
        for pid in pids:
            if fields := _read(f"/proc/{pid}/stat").rpartition(b")")[2].split():
                ticks += sum(map(int, fields[11:15]))
                sizes.append(int(fields[21]) * _PAGE or _resident_by_thread(pid))
        self.cpu_s = max(self.cpu_s, ticks / _TICKS)
        self.max_rss_bytes = max([self.max_rss_bytes, *sizes])
        return sum(sizes)

    def _tmpfs_bytes(self) -> int:
        if self._handle.key.strategy.runner != "bwrap":
            return 0
        root = f"/proc/{self._handle.facts['monitor']}/root"
        try:
            usages = [os.statvfs(root + path) for path in bwrap.own_tmpfs(self._handle.key.access)]
        except OSError:
            return 0  # the monitor is gone; the supervisor is about to hear of it
        return sum((usage.f_blocks - usage.f_bfree) * usage.f_frsize for usage in usages)

    def _folder_bytes(self, entries: int | None) -> int:
        if not self._handle.folder:
            return 0
        if self._walk is None or entries is None:
            self._walk, self._walked = _sizes(self._handle.folder), 0
        for count, size in enumerate(self._walk):
            self._walked += size
            if count == entries:
                break
        else:
            self._walk, self._on_disk = None, self._walked
        return max(self._on_disk, self._walked) - self._allowance


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", 0) as file:
            return file.readall()
    except OSError:
        return b""  # the process has just ended


def _resident_by_thread(pid: int) -> int:
    """A process whose first thread has exited reports no memory, though its other threads hold some."""
    sizes = [_read(thread.path + "/statm").split() for thread in paths.listing(f"/proc/{pid}/task")]
    return max((int(size[1]) for size in sizes if size), default=0) * _PAGE


def _proportional(pids: list[int]) -> int:
    import psutil

    total = 0
    for pid in pids:
        try:
            size: int = psutil.Process(pid).memory_full_info().pss
        except psutil.Error:
            size = 0  # ended, or not dumpable
        total += size or _resident_by_thread(pid)
    return total


def _nameless_files(pids: list[int]) -> tuple[int, int]:
    """Bytes in open files that no walk would find: memfds that are not mapped, and deleted files."""
    memfds: dict[int, int] = {}
    deleted: dict[int, int] = {}
    for pid in pids:
        for entry in paths.listing(f"/proc/{pid}/fd"):
            try:
                found = entry.stat()
                if stat.S_ISREG(found.st_mode) and not found.st_nlink and found.st_blocks:
                    kind = memfds if os.readlink(entry.path).startswith("/memfd:") else deleted
                    kind[found.st_ino] = found.st_blocks * 512
            except OSError:
                continue
    maps = b"".join(_read(f"/proc/{pid}/maps") for pid in pids) if memfds else b""
    return sum(size for inode, size in memfds.items() if b" %d " % inode not in maps), sum(deleted.values())


def _sizes(root: str) -> Iterator[int]:
    pending, linked = [root], set()
    while pending:
        for entry in paths.listing(pending.pop()):
            try:
                found = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if stat.S_ISDIR(found.st_mode):
                pending.append(entry.path)
            elif found.st_nlink > 1:
                if found.st_ino in linked:
                    continue
                linked.add(found.st_ino)
            yield found.st_blocks * 512
