"""gaterunner's side of the launcher: the server's process, and one prepared sandbox (a cell)."""

from __future__ import annotations

import _socket
import os
import sys
import time

from gaterunner.kernel import launcher
from gaterunner.kernel.cancel import Cancel
from gaterunner.kernel.launcher import folders, wire
from gaterunner.kernel.launcher.linux import SetupError
from gaterunner.util import paths

from .spec import SandboxKey, private

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SETUP_S = 20  # a sandbox takes milliseconds to build; this is for a bwrap that hangs


class ForkServer:
    """The launcher's server. It exits, taking every gate along, when this process does."""

    @classmethod
    def spawned(cls, workspace: str) -> ForkServer:
        return cls(lambda control: _spawn(control, workspace))

    @classmethod
    def forked(cls) -> ForkServer:
        """Spares a Python start-up. Only for a process that has no other thread."""
        return cls(_fork)

    def __init__(self, start: Callable[[wire.Socket], int]) -> None:
        self._control, theirs = wire.pair(_socket.SOCK_SEQPACKET)
        try:
            self.pid = start(theirs)
        except OSError:
            self._control.close()
            raise
        finally:
            theirs.close()

    def is_alive(self) -> bool:
        return not wire.readable([self._control.fileno()], 0)

    def request(self, folder: str, descriptors: list[int]) -> None:
        wire.send_descriptors(self._control, b":" + os.fsencode(folder), descriptors)

    def close(self) -> None:
        """Returns when the server, its monitors and their gates are gone."""
        self._control.shutdown(_socket.SHUT_RDWR)  # close alone would leave it open in a fork of ours
        self._control.close()
        try:
            os.waitpid(self.pid, 0)
        except ChildProcessError:
            pass  # the host program reaps all children, or ignores SIGCHLD


def _fork(control: wire.Socket) -> int:
    host = os.getpid()
    if pid := os.fork():
        return pid
    try:
        from gaterunner.kernel.launcher.forkserver import serve

        serve(control.fileno(), host)
    finally:
        os._exit(1)


def _spawn(control: wire.Socket, workspace: str) -> int:
    # The real interpreter, and not a virtual environment's: that may lie in the workspace.
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    program = os.path.join(os.path.dirname(os.path.abspath(launcher.__file__)), "__main__.py")
    libraries = [path for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if os.path.isabs(path)]
    safe = ":".join(path for path in libraries if not paths.within(os.path.realpath(path), workspace))
    argv = [python, "-I", "-S", "-X", "utf8", program, str(os.getpid())]
    actions = [(os.POSIX_SPAWN_DUP2, control.fileno(), 0)]
    return os.posix_spawn(python, argv, {"LD_LIBRARY_PATH": safe} if safe else {}, file_actions=actions)


class SandboxHandle:
    """One monitor and its sandbox. It serves one run, and is then closed."""

    def __init__(self, server: ForkServer, key: SandboxKey, folder: str) -> None:
        self.key = key
        self.folder = folder  # the run's folder on the host, or ""
        self.spec: dict[str, Any] = {}
        self.facts: dict[str, Any] = {}  # the monitor's, once it is ready
        self.pipes: list[int] = []  # the gate's stdout and stderr
        self.channel, theirs = wire.pair()
        ends: list[int] = []
        try:
            for _ in range(2):
                reading, writing = os.pipe()
                self.pipes.append(reading)
                ends.append(writing)
            server.request(folder, [theirs.fileno(), *ends])
        except BaseException:
            self.close()
            raise
        finally:
            theirs.close()
            for fd in ends:
                os.close(fd)

    def build(self, spec: dict[str, Any]) -> None:
        """Start building; this does not wait."""
        self.spec = spec
        wire.send(self.channel, spec)

    def wait_ready(self, cancel: Cancel) -> None:
        """Raises SetupError unless the gate's process has confined itself, and is still waiting."""
        channel, deadline = self.channel.fileno(), time.monotonic() + SETUP_S
        while channel not in wire.readable([channel, cancel.fd], deadline - time.monotonic()):
            cancel.check()
            if time.monotonic() >= deadline:
                raise SetupError(f"the sandbox was not ready after {SETUP_S} s")
        report: Any = wire.receive(self.channel) or ("failed", "the launcher died")
        kind, detail = report
        if kind != "ready":
            raise SetupError(detail)
        if wire.readable([channel], 0):
            raise SetupError("the launcher died")
        self.facts = detail

    def private_folder(self) -> str:
        """The way from the host to the run's own folder. Under bwrap it exists only in the sandbox's mounts."""
        inside = private(self.key.strategy, self.folder)
        if self.key.strategy.runner == "bwrap":
            return f"/proc/{self.facts['monitor']}/root{inside}"
        return inside

    def close(self) -> None:
        """Dismiss the monitor, and remove the run's folder. No gate may still be running."""
        try:
            if self.folder:
                folders.remove(self.folder)
        except OSError:
            pass  # the monitor tries again
        try:
            self.channel.shutdown(_socket.SHUT_RDWR)
        except OSError:
            pass
        self.channel.close()
        while self.pipes:
            os.close(self.pipes.pop())
