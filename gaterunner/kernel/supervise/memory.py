"""Measuring what a gate's processes hold, from /proc.

Resident size misses memory that no process has touched through a mapping: a memfd that was filled with write(), a
shared mapping whose pages were dropped from the page tables, or a System V segment that was detached. So these
objects are found and measured as such, each once, whoever holds it and however.

Some cannot be measured without privileges: an object that is mapped and no longer open, one in flight in a socket,
and those of a process that has hidden its descriptors. They are all shared memory, so none can be larger than the
growth of the host's shared memory during the run, and that stands in for them.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence

from gaterunner.kernel.launcher import linux
from gaterunner.util import paths

from .usage import read

Identity = tuple[int, int]  # a device and an inode
Share = tuple[int, int]  # a process's part of the ordinary memory, and of the shared objects that it has mapped

_TICKS = os.sysconf("SC_CLK_TCK")
_IN_MEMORY = ("/memfd:", "/dev/zero")  # how /proc names a memfd, and an anonymous shared mapping
_DELETED = " (deleted)"
_KCMP_VM = 1
# For each table in /proc/sysvipc: the columns that count, and the bytes that Linux keeps for one of each.
_IPC_COLUMNS = {b"rss": 1, b"swap": 1, b"cbytes": 1, b"qnum": 64, b"nsems": 64}


class Memory:
    """One run's memory. Each sample also updates the attributes."""

    def __init__(self, ipc_tables: Sequence[int], run_folder: str, meminfo_at_start: bytes) -> None:
        self.cpu_s = 0.0
        self.max_rss_bytes = 0
        self.deleted: dict[Identity, int] = {}  # files that are held and have no name, which no walk can find
        self._ipc_tables = ipc_tables
        self._run_folder = run_folder
        self._shared_at_start = _host_shared(meminfo_at_start)
        self._used_at_start = _host_used(meminfo_at_start)
        self._objects: dict[Identity, int] = {}
        self._was_hiding = False

    def is_over(self, pids: list[int], most: int, in_tmpfs: int) -> bool:
        """Take a sample. `in_tmpfs` is the gate's share of the host's shared memory that `tmp_bytes` covers."""
        found = [_status(pid) for pid in pids]
        statuses = dict(found)
        self._note_usage(pids, statuses)
        objects = self._shared_objects(statuses, in_tmpfs) + sum(map(_ipc_bytes, self._ipc_tables))
        besides = sum(status.get(b"VmPTE", 0) for status in statuses.values())
        if besides + objects + sum(map(_resident, statuses.values())) <= most:
            return False
        shares = [_share(folder) or (_resident(status), 0) for folder, status in found]
        if besides + _total(shares, objects) <= most:
            return False
        if _host_used(read("/proc/meminfo")) - self._used_at_start - in_tmpfs > most:
            return True
        # A process that ended just now, or started another program, left its share to those that were read after it.
        # So count each only for what it still has. This alone would miss memory that is handed from fork to fork.
        lasting = [min(share, _share_now(pid), key=sum) for pid, share in zip(pids, shares, strict=True)]
        return besides + _total(lasting, objects) > most

    def _note_usage(self, pids: list[int], statuses: dict[str, dict[bytes, int]]) -> None:
        ticks = sum(sum(map(int, read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[11:15])) for pid in pids)
        self.cpu_s = max(self.cpu_s, ticks / _TICKS)
        self.max_rss_bytes = max([self.max_rss_bytes, *(status.get(b"VmRSS", 0) for status in statuses.values())])

    def _shared_objects(self, statuses: dict[str, dict[bytes, int]], in_tmpfs: int) -> int:
        held = _Held(self._run_folder)
        for folder, status in statuses.items():
            if status:  # else it has ended
                held.add_descriptors(folder)
                held.add_mappings(folder)
        # One that was closed since the last sample is taken to be as large as it was then.
        unmeasured = {identity: size for identity, size in held.unmeasured.items() if identity not in held.in_memory}
        remembered = {identity: size for identity, size in self._objects.items() if identity in unmeasured}
        self._objects = held.in_memory | remembered
        self.deleted = held.deleted
        known = sum(self._objects.values())
        # Honest programs pass descriptors too, but the other end takes them long before the next sample.
        is_hiding, self._was_hiding = held.is_hiding and self._was_hiding, held.is_hiding
        if not (is_hiding or unmeasured):
            return known
        growth = max(_host_shared(read("/proc/meminfo")) - self._shared_at_start - in_tmpfs - known, 0)
        return known + (growth if is_hiding else min(growth, sum(unmeasured.values())))


class _Held:
    """The nameless files of some processes, each once."""

    def __init__(self, run_folder: str) -> None:
        self.in_memory: dict[Identity, int] = {}
        self.deleted: dict[Identity, int] = {}
        self.unmeasured: dict[Identity, int] = {}  # in memory, with how far into each the mappings reach
        self.is_hiding = False
        self._run_folder = run_folder

    def add_descriptors(self, process: str) -> None:
        try:
            numbers = os.listdir(process + "/fd")
        except OSError as error:
            self.is_hiding |= isinstance(error, PermissionError)
            return
        for number in numbers:
            try:
                found = os.stat(f"{process}/fd/{number}")
                if stat.S_ISSOCK(found.st_mode):
                    in_flight = read(f"{process}/fdinfo/{number}").partition(b"scm_fds:")[2].split()
                    self.is_hiding |= in_flight[:1] not in ([], [b"0"])
                elif stat.S_ISREG(found.st_mode) and not found.st_nlink:
                    self._add(os.readlink(f"{process}/fd/{number}"), found)
            except OSError as error:  # mostly, it was just closed
                self.is_hiding |= isinstance(error, PermissionError)

    def add_mappings(self, process: str) -> None:
        for row in os.fsdecode(read(process + "/maps")).split("\n"):
            if not row.endswith(_DELETED):
                continue
            addresses, _, offset, device, inode, name = row.split(maxsplit=5)
            start, end = (int(address, 16) for address in addresses.split("-"))
            identity = os.makedev(*(int(part, 16) for part in device.split(":"))), int(inode)
            is_in_memory = name.startswith(_IN_MEMORY)
            is_temporary = self._run_folder and paths.within(name, self._run_folder)
            if identity in self.in_memory or identity in self.deleted or not (is_in_memory or is_temporary):
                continue
            try:
                self._add(name, os.stat(f"{process}/map_files/{start:x}-{end:x}"))  # only root may
            except OSError:
                if is_in_memory:
                    reach = int(offset, 16) + end - start
                    self.unmeasured[identity] = max(self.unmeasured.get(identity, 0), reach)

    def _add(self, name: str, found: os.stat_result) -> None:
        kind = self.in_memory if name.startswith(_IN_MEMORY) else self.deleted
        kind[found.st_dev, found.st_ino] = found.st_blocks * 512


def _sizes(content: bytes) -> dict[bytes, int]:
    """The rows of a /proc file that look like `VmRSS:  1024 kB`, in bytes."""
    rows = (row.split() for row in content.split(b"\n") if row.endswith(b" kB"))
    return {row[0].rstrip(b":"): int(row[1]) << 10 for row in rows if len(row) == 3 and row[1].isdigit()}


def _status(pid: int) -> tuple[str, dict[bytes, int]]:
    """A process's folder in /proc, and its sizes. Once its first thread has exited, only the others' show any."""
    folder = f"/proc/{pid}"
    if b"VmRSS" in (status := _sizes(read(folder + "/status"))):
        return folder, status
    for thread in paths.listing(folder + "/task"):
        if b"VmRSS" in (status := _sizes(read(thread.path + "/status"))):
            return f"/proc/{thread.name}", status
    return folder, {}


def _resident(status: dict[bytes, int]) -> int:
    return status.get(b"VmRSS", 0) + status.get(b"VmSwap", 0)


def _share(folder: str) -> Share | None:
    """Proportional sizes count a page once however many processes share it, but cost far more to read."""
    if _has_parents_memory(folder):
        return 0, 0
    sizes = _sizes(read(folder + "/smaps_rollup"))
    if not sizes:
        return None  # the process hides them, or has ended
    mapped = sizes.get(b"Pss_Shmem", 0)
    return sizes[b"Pss"] + sizes.get(b"SwapPss", 0) - mapped, mapped


def _has_parents_memory(folder: str) -> bool:
    """From vfork until it starts its program, a child runs in its parent's memory, and shows all of it as its own."""
    fields = read(folder + "/stat").rpartition(b")")[2].split()
    if not fields:
        return False
    pid, parent = int(os.path.basename(folder)), int(fields[1])
    try:
        return linux.call("kcmp", pid, parent, _KCMP_VM, 0, 0) == 0
    except OSError:
        return False  # a container may deny the call


def _share_now(pid: int) -> Share:
    """The second status is read last, so that a process that has just ended counts for nothing."""
    return _share(_status(pid)[0]) or (_resident(_status(pid)[1]), 0)


def _total(shares: list[Share], objects: int) -> int:
    ordinary = sum(size for size, _ in shares)
    mapped = sum(size for _, size in shares)
    return ordinary + max(mapped, objects)  # an object's mapped pages are among its own


def _host_used(meminfo: bytes) -> int:
    """The memory of all processes on the host, but for the files that they have mapped."""
    sizes = _sizes(meminfo)
    taken = sum(sizes.get(name, 0) for name in (b"AnonPages", b"Shmem", b"PageTables", b"SwapTotal"))
    return taken - sizes.get(b"SwapFree", 0)


def _host_shared(meminfo: bytes) -> int:
    return _sizes(meminfo).get(b"Shmem", 0)


def _ipc_bytes(table: int) -> int:
    """What the System V objects in one table hold. The monitor opened it, so it lists the sandbox's own."""
    os.lseek(table, 0, os.SEEK_SET)
    with open(table, "rb", 0, closefd=False) as file:
        header, *rows = (row.split() for row in file.readall().splitlines())
    weights = [_IPC_COLUMNS.get(name, 0) for name in header]
    return sum(int(value) * weight for row in rows for value, weight in zip(row, weights, strict=False) if weight)
