"""See which files a gate opens and writes, from outside its sandbox, with inotify.

This works for any language, and costs no run. But an opened file need not have been run, and a warm cache leaves an
unchanged file unopened.
"""

from __future__ import annotations

import ctypes
import errno
import os
import select
import struct
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gaterunner.kernel import Observer, Run
from gaterunner.result import Result

# From <sys/inotify.h>.
_IN_CLOSE_WRITE, _IN_OPEN, _IN_MOVED_TO, _IN_DELETE = 0x8, 0x20, 0x80, 0x200
_IN_Q_OVERFLOW, _IN_ONLYDIR, _IN_DONT_FOLLOW, _IN_ISDIR = 0x4000, 0x1000000, 0x2000000, 0x40000000
_WRITES = _IN_CLOSE_WRITE | _IN_MOVED_TO | _IN_DELETE
_EVENT = struct.Struct("iIII")  # the watch, the kind of event, a cookie, and the length of the name that follows
_READ_EVERY_S = 0.02  # reading in batches spares the gate a switch to our thread for each file
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Trace:
    """What one run did with the tree's files. Paths are from the workspace."""

    opened: frozenset[str] | None = None  # None if the host could not tell us
    written: frozenset[str] = frozenset()

    def may_have_opened(self, path: str) -> bool:
        return self.opened is None or path in self.opened


def combined(traces: Iterable[Trace]) -> Trace:
    """Return the trace of several runs taken as one."""
    opened: frozenset[str] | None = frozenset()
    written: frozenset[str] = frozenset()
    for trace in traces:
        opened = None if opened is None or trace.opened is None else opened | trace.opened
        written |= trace.written
    return Trace(opened, written)


class Tracer(Observer):
    """Traces one run on a copy.

    `folders` are the copy's folders, with "" for its root. `borrowed` are folders outside it to watch too, each by
    its name in the workspace and its real path.
    """

    name = "the trace of opened files"

    def __init__(self, folders: Collection[str], borrowed: Mapping[str, str]) -> None:
        self.trace = Trace()
        self._folders, self._borrowed = folders, borrowed
        self._watch: _Watch | None = None

    def on_start(self, run: Run, so_far: Result) -> None:
        if not run.scratch:
            return
        places = {name: os.path.join(run.scratch.work, name) for name in self._folders}
        try:
            self._watch = _Watch(places | dict(self._borrowed))
        except OSError:
            pass  # the user has no watches left. The trace then says that it does not know

    def on_end(self, run: Run | None, result: Result) -> Sequence[str]:
        seen = self._watch.finish() if self._watch else Trace()
        # No watch covers a folder that the gate has made, so its files are taken from the list of changes.
        changes = run.scratch.all_changes() if run and run.scratch and result.changes else []
        self.trace = Trace(seen.opened, seen.written | {path for path, _ in changes})
        return ()


class _Watch:
    """Collects events in a thread of its own, since Linux queues only so many. Raises OSError."""

    def __init__(self, folders: Mapping[str, str]) -> None:
        self._opened: set[tuple[int, bytes]] = set()
        self._written: set[tuple[int, bytes]] = set()
        self._has_overflowed = False
        self._names: dict[int, str] = {}
        self._should_stop = threading.Event()
        self._fd = _libc.inotify_init1(os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError(ctypes.get_errno(), "inotify is not available")
        for name, path in folders.items():
            watch = _libc.inotify_add_watch(
                self._fd, os.fsencode(path), _IN_OPEN | _WRITES | _IN_ONLYDIR | _IN_DONT_FOLLOW
            )
            if watch >= 0:
                self._names[watch] = name
            elif (code := ctypes.get_errno()) not in (errno.ENOENT, errno.ENOTDIR):
                os.close(self._fd)
                raise OSError(code, "a folder cannot be watched")
        self._thread = threading.Thread(target=self._collect, daemon=True)
        self._thread.start()

    def _collect(self) -> None:
        try:
            while not self._should_stop.wait(_READ_EVERY_S):
                self._drain()
            self._drain()
        finally:
            os.close(self._fd)

    def _drain(self) -> None:
        waiting = select.poll()
        waiting.register(self._fd, select.POLLIN)
        while waiting.poll(0):
            events, at = os.read(self._fd, 1 << 18), 0
            while at < len(events):
                watch, kind, _, length = _EVENT.unpack_from(events, at)
                at += _EVENT.size + length
                if kind & _IN_Q_OVERFLOW:
                    self._has_overflowed = True
                elif length and not kind & _IN_ISDIR:
                    seen = self._opened if kind & _IN_OPEN else self._written
                    seen.add((watch, events[at - length : at].rstrip(b"\0")))

    def finish(self) -> Trace:
        self._should_stop.set()
        self._thread.join()
        return Trace(None if self._has_overflowed else self._paths(self._opened), self._paths(self._written))

    def _paths(self, seen: set[tuple[int, bytes]]) -> frozenset[str]:
        return frozenset(os.path.join(self._names[watch], os.fsdecode(name)) for watch, name in seen)
