"""Keeping the launcher's background work from delaying a caller or a running gate.

A standby is built, and a used sandbox is taken down, while somebody waits for something else. When no core is idle,
Linux lets a process that has just woken, or has just been forked, push aside the one that is running. On two cores,
each of the two measures here saves a call about 0.4 ms.

Neither reaches a gate: it starts with the policy, the priority and the cores that gaterunner had.
"""

from __future__ import annotations

import os

from . import linux


class Scheduling:
    """Made by the server, and inherited by its forks. Each method acts on the process that calls it."""

    def __init__(self) -> None:
        # A filter from outside may kill a process for these calls, as systemd's `SystemCallFilter=~@resources` does.
        # There is no asking it, so under any filter, a container's too, scheduling is left alone.
        self._is_allowed = linux.libc.prctl(linux.PR_GET_SECCOMP) == 0
        self._is_giving_way = False
        self._cores: set[int] | None = None  # while this process is held to one of them

    def give_way(self) -> None:
        """From now on, wake up without pushing another process aside. The share of the processor stays the same."""
        try:
            if self._is_allowed and os.sched_getscheduler(0) == os.SCHED_OTHER:  # or the operator has chosen one
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                self._is_giving_way = True
        except OSError:
            pass  # musl, for one, does not offer it

    def stop_giving_way(self) -> None:
        if self._is_giving_way:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
            self._is_giving_way = False

    def stay_on_this_core(self) -> None:
        """For a process that forks and then waits: its child can have this core, and need not take a gate's."""
        if not self._is_allowed:
            return
        try:
            cores = os.sched_getaffinity(0)
            os.sched_setaffinity(0, [linux.call("sched_getcpu")])
        except OSError:
            return
        self._cores = cores

    def use_every_core(self) -> None:
        """Both sides of the fork must call this."""
        if self._cores:
            os.sched_setaffinity(0, self._cores)
            self._cores = None
