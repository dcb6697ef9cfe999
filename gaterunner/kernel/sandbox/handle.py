"""gaterunner's side of the launcher: the server's process, and one prepared sandbox."""

from __future__ import annotations

import fcntl
import os
import time

from gaterunner.kernel import launcher
from gaterunner.kernel.cancel import Cancel
from gaterunner.kernel.launcher import folders, wire
from gaterunner.kernel.launcher.linux import SetupError, signals

from . import python
from .spec import SandboxKey
from .supply import Supply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gaterunner.kernel.launcher.messages import FirstReport, LastReport, Orders, Ready, SandboxSpec, Start

SETUP_S = 20  # a sandbox takes milliseconds to build; this is for a bwrap or a file system that hangs
_ANSWER_S = 2  # after that, how long the launcher has to say what it was waiting for, or to exit
_UNREAD_BYTES = 0x5411  # SIOCOUTQ
_CHILD_WAS_KILLED = 137  # a shell's exit status after SIGKILL


class ForkServer:
    """The launcher's server. It exits, taking every gate along, when this process does."""

    @classmethod
    def spawned(cls, workspace: str) -> ForkServer:
        program = os.path.join(os.path.dirname(launcher.__file__), "__main__.py")
        return cls(lambda control: python.spawn(program, str(os.getpid()), control.fileno(), workspace))

    @classmethod
    def forked(cls) -> ForkServer:
        """Start the server without a new Python. This is safe only in a process that has no other thread."""
        return cls(_fork)

    def __init__(self, start: Callable[[wire.Socket], int]) -> None:
        self._has_stalled = False
        self._control, theirs = wire.pair(wire.SOCK_SEQPACKET)
        try:
            self.pid = start(theirs)
        except OSError:
            self._control.close()
            raise
        finally:
            theirs.close()

    def is_alive(self) -> bool:
        return not wire.readable([self._control.fileno()], 0)

    def request(self, descriptors: list[int]) -> None:
        if self._has_stalled and self._has_unread_request():
            raise SetupError(self.note_stall())  # at once, or each strategy would wait in its turn
        wire.send_descriptors(self._control, b":", descriptors)

    def _has_unread_request(self) -> bool:
        return any(fcntl.ioctl(self._control.fileno(), _UNREAD_BYTES, bytes(4)))

    def note_stall(self) -> str:
        """Remember that a monitor has not answered in time, and return what is known of the cause."""
        self._has_stalled = True
        if self._has_unread_request():
            return f"the launcher did not start under {python.real()}"
        return "the launcher does not answer, as when a file system hangs"

    def close(self) -> None:
        """End the server, and wait until it, its monitors and their gates are gone."""
        self._control.shutdown(wire.SHUT_RDWR)  # close alone would leave it open in a fork of ours
        self._control.close()
        try:
            if not self._has_stalled:
                os.waitpid(self.pid, 0)
            elif not _exits_soon(self.pid):
                os.kill(self.pid, signals.SIGKILL)
                _exits_soon(self.pid)
        except ChildProcessError:
            pass  # the host program reaps all children, or ignores SIGCHLD


def _exits_soon(child: int) -> bool:
    deadline = time.monotonic() + _ANSWER_S
    while not os.waitpid(child, os.WNOHANG)[0]:
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.01)
    return True


def _fork(control: wire.Socket) -> int:
    host = os.getpid()
    if pid := os.fork():
        return pid
    try:
        from gaterunner.kernel.launcher.forkserver import serve

        serve(control.fileno(), host)
    finally:
        os._exit(1)


class SandboxHandle:
    """One monitor and its sandbox. It serves one run, and is then closed."""

    def __init__(self, server: ForkServer) -> None:
        self._server = server
        self.key: SandboxKey  # once it is assigned
        self.folder = ""  # the run's folder on the host, or ""
        self.claim: int | None = None  # holds the lock that marks the run's folder as in use
        self.spec: SandboxSpec  # once it is being built
        self.facts: Ready  # the monitor's, once it is ready
        self.listeners: dict[str, int] = {}  # for `connect`: listening sockets that the gate can reach
        self.ipc_tables: list[int] = []  # /proc/sysvipc's files, for the sandbox's own IPC namespace
        self.refused: list[str] = []  # once the gate has ended: TCP addresses that the broker kept it from
        self.pipes: list[int] = []  # the gate's stdout and stderr
        self.supply = Supply()  # its copy and caches, which are told how the gate ended
        self.was_late = False  # it was a standby, and was still being built when its call came
        self._was_stopped = False
        self.channel, theirs = wire.pair()
        ends: list[int] = []
        try:
            for _ in range(2):
                reading, writing = os.pipe()
                self.pipes.append(reading)
                ends.append(writing)
            server.request([theirs.fileno(), *ends])
        except BaseException:
            self.close()
            raise
        finally:
            theirs.close()
            for fd in ends:
                os.close(fd)

    def assign(self, key: SandboxKey, folder: str) -> None:
        """Say which sandbox this is to be. Once it has started, the monitor removes `folder` whatever becomes of us."""
        self.key, self.folder = key, folder
        wire.send(self.channel, {"folder": folder})

    def build(self, spec: SandboxSpec) -> None:
        """Start building; this does not wait."""
        self.spec = spec
        self.channel.settimeout(SETUP_S)  # a large spec does not fit in the socket until the monitor reads
        try:
            wire.send(self.channel, spec)
        except TimeoutError:
            raise SetupError(self._give_up()) from None
        finally:
            self.channel.setblocking(True)

    def _give_up(self) -> str:
        """Dismiss a monitor that is late. Returns the message, with the cause."""
        self.kill()
        report: FirstReport | None = None
        if wire.readable([self.channel.fileno()], _ANSWER_S):
            report = wire.receive(self.channel)
        cause = report[1] if report and report[0] == "failed" else self._server.note_stall()
        return f"the sandbox was not ready after {SETUP_S} s: {cause}"

    def wait_ready(self, cancel: Cancel) -> None:
        """Wait until the gate's process has confined itself. Raises SetupError if it has not, or has died since."""
        channel, deadline = self.channel.fileno(), time.monotonic() + SETUP_S
        while channel not in wire.readable([channel, cancel.fd], deadline - time.monotonic()):
            cancel.check()
            if time.monotonic() >= deadline:
                raise SetupError(self._give_up())
        report: FirstReport = wire.receive(self.channel) or ("failed", "the launcher died")
        if report[0] != "ready":
            raise SetupError(report[1])
        self.facts = report[1]
        self._receive_descriptors()
        if wire.readable([channel], 0):
            raise SetupError("the launcher died")

    def _receive_descriptors(self) -> None:
        names = self.facts["listeners"]
        if expected := len(names) + self.facts["ipc_tables"]:
            _, descriptors = wire.receive_descriptors(self.channel, 1)
            self.listeners = dict(zip(names, descriptors, strict=False))
            self.ipc_tables = descriptors[len(names) :]
            if len(descriptors) != expected:
                raise SetupError("the launcher died, or this process has too many open files")

    def order(self, message: Orders) -> None:
        wire.send(self.channel, message)

    def start(self, message: Start) -> None:
        self.supply.note("lost")  # until the monitor says otherwise
        wire.send(self.channel, message)

    def terminate(self) -> None:
        """Have the gate's processes sent SIGTERM."""
        self._was_stopped = True
        try:
            wire.send(self.channel, "terminate")
        except OSError:
            pass  # the monitor is gone, which the channel is about to show

    def kill(self) -> None:
        """Have the gate's processes killed. The last report still comes."""
        self.channel.shutdown(wire.SHUT_WR)

    def last_report(self) -> LastReport | None:
        """Wait for the monitor to say how the gate ended. None if the monitor was killed."""
        report: LastReport | None = wire.receive(self.channel)
        if report and report[0] == "ended":
            self.refused.extend(report[1]["refused"])
            was_stopped = self._was_stopped or report[1]["killed"] or _was_killed(report[1]["status"])
            self.supply.note("stopped" if was_stopped else "ended")
        elif report:
            self.supply.note("not started")
        return report

    def from_host(self, inside: str) -> str:
        """Return the host's path to one of the run's own folders. Under bwrap those exist only in the sandbox."""
        return f"/proc/{self.facts['monitor']}/root{inside}" if self.key.strategy.runner == "bwrap" else inside

    def close(self) -> None:
        """Dismiss the monitor, and remove the run's folder. No gate may still be running."""
        try:
            if self.folder:
                folders.remove(self.folder)
        except OSError:
            pass  # the monitor tries again
        if self.claim is not None:
            os.close(self.claim)  # first, so that the monitor is the last to let go of the folder
            self.claim = None
        try:
            self.channel.shutdown(wire.SHUT_RDWR)
        except OSError:
            pass
        self.channel.close()
        while self.listeners:
            os.close(self.listeners.popitem()[1])
        for descriptors in (self.pipes, self.ipc_tables):
            while descriptors:
                os.close(descriptors.pop())
        self.supply.close()


def _was_killed(status: int) -> bool:
    return os.WIFSIGNALED(status) or os.WEXITSTATUS(status) == _CHILD_WAS_KILLED
