"""The fork server: forks a monitor for each request, and ends them all when gaterunner has gone."""

from __future__ import annotations

import gc
import os

from . import monitor, wire
from .child import IGNORED
from .linux import call, signals
from .reaper import Reaper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def serve(control_fd: int, host_pid: int) -> NoReturn:
    try:
        _serve(_detach(control_fd), host_pid)
    finally:
        os._exit(0)


def _detach(control_fd: int) -> wire.Socket:
    """Shed all that came from the host program: its session, descriptors and signal settings."""
    gc.disable()  # a collection would copy every page of each fork, and close descriptors twice
    os.setsid()
    os.chdir("/")
    os.dup2(control_fd, 3, inheritable=control_fd == 3)
    os.set_inheritable(3, False)
    # Only as far as the highest that is open: a Python built without close_range closes them one by one.
    os.closerange(4, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    null = os.open("/dev/null", os.O_RDWR)
    for fd in {0, 1, 2} - {null}:
        os.dup2(null, fd)
    for number in signals.valid_signals() - {signals.SIGKILL, signals.SIGSTOP}:
        signals.signal(number, signals.SIG_IGN if number in IGNORED else signals.SIG_DFL)
    return wire.Socket(fileno=3)


def _serve(control: wire.Socket, host_pid: int) -> None:
    # The control socket alone would stay open in a fork of the host program.
    host = call("pidfd_open", host_pid, 0)
    lifeline, alive = os.pipe()
    reaper = Reaper()
    monitors: set[int] = set()

    def tidy(wait: bool) -> bool:
        remain = reaper.collect(wait)
        children = reaper.children()
        monitors.intersection_update(children)
        reaper.kill(children - monitors)  # what a killed monitor left behind
        return remain

    try:
        while host not in (events := wire.readable([control.fileno(), host, reaper.events])):
            if reaper.events in events:
                tidy(wait=False)
            if control.fileno() not in events:
                continue
            note, descriptors = wire.receive_descriptors(control, 1)
            if not note:
                break
            try:
                if not (pid := os.fork()):
                    os.close(alive)
                    control.close()
                    monitor.serve_one_run(lifeline, *descriptors)
                monitors.add(pid)
            except OSError:
                pass  # out of processes: the closed channel tells gaterunner
            for fd in descriptors:
                os.close(fd)
    finally:
        os.close(alive)
        while tidy(wait=True):
            pass
