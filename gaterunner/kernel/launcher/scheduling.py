"""Keeping the launcher's background work from delaying a caller.

A monitor wakes to build a standby, or to take a used sandbox down, just as a call is about to return. When no core is
idle, Linux lets a process that wakes push aside the one that is running. So between its jobs the launcher uses the
policy SCHED_BATCH, under which it waits its turn. On two cores that saves a call about 0.4 ms.

A gate starts with the policy and the priority that gaterunner had. Cores are left to Linux: holding the launcher to
one gains 1% on an idle machine, and loses 7% on a busy one.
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
