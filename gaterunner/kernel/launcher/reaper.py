"""Collecting a process tree. A subreaper inherits every orphan below it, setsid or not."""

from __future__ import annotations

import os

from . import linux


class Reaper:
    """Makes this process a subreaper, and remembers how its children ended."""

    def __init__(self) -> None:
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        self.events = linux.child_events()
        # Opened now: inside bwrap's mount namespace, /proc does not show this process.
        self._children = os.open("/proc/thread-self/children", os.O_RDONLY)
        self.watched: dict[int, int | None] = {}  # pid → wait status, once it has one
        self.cpu_s = 0.0
        self.max_rss_bytes = 0

    def children(self) -> set[int]:
        listing = b""
        while part := os.pread(self._children, 65536, len(listing)):
            listing += part
        return set(map(int, listing.split()))

    def collect(self, wait: bool = False) -> bool:
        """Reap the children that have ended, first waiting for one if asked. False if none remain."""
        try:
            os.read(self.events, 4096)
        except BlockingIOError:
            pass
        while True:
            try:
                pid, status, usage = os.wait4(-1, _ALL_CHILDREN | (0 if wait else os.WNOHANG))
            except ChildProcessError:
                return False
            if not pid:
                return True
            wait = False
            self.cpu_s += usage.ru_utime + usage.ru_stime
            self.max_rss_bytes = max(self.max_rss_bytes, usage.ru_maxrss * 1024)
            if self.watched.get(pid, 0) is None:
                self.watched[pid] = status

    def kill(self, pids: set[int]) -> None:
        """Kill children. Their ids cannot have been reused, as only this process reaps them."""
        for pid in pids:
            try:
                os.kill(pid, linux.signals.SIGKILL)
            except PermissionError:
                pass  # an unconfined gate ran a setuid program

    def sweep(self) -> None:
        """Kill and reap, one generation after another, until nothing is left below this process."""
        remain = self.collect()
        while remain:
            children = self.children()
            self.kill(children)
            remain = self.collect(wait=bool(children))


_ALL_CHILDREN = 0x40000000  # __WALL: also children made by clone with another exit signal
