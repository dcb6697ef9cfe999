"""Looking at the gate's processes in the host's /proc.

A monitor that has joined bwrap's mounts finds the sandbox's /proc there, which numbers processes differently
and does not show the monitor at all. So every monitor keeps the host's /proc as its current folder, and
paths into it are relative: "123/status", "self/fd/4".
"""

from __future__ import annotations

import errno
import os

from .linux import fail

_MOST_DESCENDANTS = 4096  # a walk must end, even while a gate forks without end


def status(pid: int | str, field: bytes, name: str = "status") -> list[bytes]:
    """Return the words of one row of a process's or thread's status, or of another file of that form."""
    try:
        with open(f"{pid}/{name}", "rb", 0) as file:
            _, found, rest = file.readall().partition(b"\n" + field + b":")
    except FileNotFoundError:
        raise fail(errno.ESRCH) from None
    if not found:
        raise fail(errno.ESRCH)
    return rest.partition(b"\n")[0].split()


def is_descendant(pid: int) -> bool:
    """Whether a process is below this one. As this one is a subreaper, all of a gate's are."""
    while pid > 1:
        pid = int(status(pid, b"PPid")[0])
        if pid == os.getpid():
            return True
    return False


def groups_below() -> set[int]:
    """The process groups of this process's descendants, other than its own."""
    found, groups = [os.getpid()], set()
    for pid in found:
        try:
            groups.add(os.getpgid(pid))
            for thread in os.listdir(f"{pid}/task") if len(found) < _MOST_DESCENDANTS else ():
                with open(f"{pid}/task/{thread}/children", "rb", 0) as file:
                    found += map(int, file.readall().split())
        except OSError:
            continue  # it has just ended
    return groups - {os.getpgrp()}
