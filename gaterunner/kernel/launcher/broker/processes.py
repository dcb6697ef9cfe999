"""Calls that name a process or a thread."""

from __future__ import annotations

import errno
import os

from .. import procfs
from ..linux import fail
from .request import LET_THROUGH, Request

_PROCESS, _GROUP, _EVERYONE = 0, 1, 2  # as setpriority numbers them


def check_target(request: Request) -> int:
    """Let a signal, or a change of limits or priority, through if it is aimed at the gate's own processes."""
    args = request.args
    kind = request.number("io_kind") - 1 if "io_kind" in args else request.number("kind", _PROCESS)
    target = request.number("pid_or_group" if "pid_or_group" in args else "pid")
    if "pid_or_group" in args and target < 0:
        kind, target = (_GROUP if target < -1 else _EVERYONE), -target
    if kind not in (_PROCESS, _GROUP):
        raise fail(errno.EPERM)
    # A group lies within one session, and the gate's sessions hold none but its own processes.
    if target and not procfs.is_descendant(target if kind == _PROCESS else _member_of(target)):
        raise fail(errno.EPERM)
    return LET_THROUGH


def _member_of(group: int) -> int:
    for pid in [group, *(int(name) for name in os.listdir(".") if name.isdigit())]:
        try:
            if os.getpgid(pid) == group:
                return pid
        except ProcessLookupError:
            continue
    raise fail(errno.ESRCH)


def open_thread_name(request: Request) -> int:
    """Open /proc/self/task/ID/comm, as pthread_setname_np does. The rest of /proc must stay read-only.

    The descriptor is harmless in any other hands: Linux lets only a thread of the same process write to it.
    """
    try:
        folder, _, name = request.text("path").rpartition(b"/")
        parent, _, wanted = folder.rpartition(b"/")
        if (parent, name) != (b"/proc/self/task", b"comm"):
            return LET_THROUGH
        # The gate may number its threads in a namespace of its own. The one being named is usually the newest.
        for thread in reversed(os.listdir(f"{request.thread}/task")):
            if _own_number(thread) == wanted:
                flags = request.number("flags")
                fd = request.own(os.open(f"{request.thread}/task/{thread}/comm", flags & os.O_ACCMODE))
                return request.give(fd, flags)
    except OSError:
        pass
    return LET_THROUGH


def _own_number(thread: str) -> bytes | None:
    try:
        return procfs.status(thread, b"NSpid")[-1]
    except ProcessLookupError:
        return None
