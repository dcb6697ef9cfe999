"""Building sandboxes, and keeping one prepared for the next call.

Building a sandbox takes most of a short call's time. So as soon as a gate starts, the pool starts on another sandbox
like it, the standby. That serves the next call only if the call's key is equal, and the key holds the identity of each
path that was granted. A standby is therefore never stale, and no sandbox serves two runs.

If calls come faster than sandboxes are built, the pool builds two at a time.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from gaterunner.kernel import leftovers
from gaterunner.kernel.cancel import Cancel
from gaterunner.kernel.launcher import wire
from gaterunner.kernel.launcher.linux import SetupError
from gaterunner.policy.access import Access
from gaterunner.util import paths

from . import spec
from .handle import ForkServer, SandboxHandle
from .host import Host
from .spec import SandboxKey

_STANDBYS = 2  # agents make one call at a time, in one or two modes
_LONGEST_TMP = 32  # a socket's path holds 108 bytes, and multiprocessing takes 32 of TMPDIR's


class Pool:
    """Owns the launcher's server, and the sandboxes that no call has taken yet."""

    def __init__(self, host: Host, *, standby: bool, fork: bool) -> None:
        self.host = host
        self._wants_standby = standby
        self._server: ForkServer | None
        self._unassigned: SandboxHandle | None
        self._reset()
        if fork:  # now, so that the server loads its code, and forks a monitor, while the call is planned
            try:
                self._server = ForkServer.forked()
                self._unassigned = SandboxHandle(self._server)
            except OSError:
                pass  # the first call tries again, and reports it

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._server = None
        self._unassigned = None
        self._standbys: list[SandboxHandle] = []

    def ready(self, key: SandboxKey, cancel: Cancel, idle: Callable[[], None]) -> SandboxHandle:
        """Return a sandbox with this key, once its gate is confined and waiting. Raises SetupError or OSError."""
        if self._pid != os.getpid():
            self._reset()  # a fork of the host program must not take its parent's sandboxes
        standby = self._take(key)
        handle = standby or self._open(key)
        try:
            if standby:
                standby.was_late = not wire.readable([standby.channel.fileno()], 0)
            else:
                handle.build(spec.build(key, self.host, handle.folder))
            idle()
            handle.wait_ready(cancel)
        except BaseException as error:
            handle.close()
            if standby and isinstance(error, SetupError):  # it may only have been killed while it waited
                return self.ready(key, cancel, idle)
            raise
        return handle

    def _take(self, key: SandboxKey) -> SandboxHandle | None:
        """Return a standby with this very key, if there is one. Others for the same mode are stale, and are closed."""
        with self._lock:
            if self._server and not self._server.is_alive():
                self.close()  # someone killed it
            for handle in [handle for handle in self._standbys if handle.key.access.mode == key.access.mode]:
                self._standbys.remove(handle)
                if handle.key == key and (not handle.folder or os.path.isdir(handle.folder)):
                    return handle
                handle.close()
        return None

    def _open(self, key: SandboxKey) -> SandboxHandle:
        strategy, access = key.strategy, key.access
        folder = _new_folder(access) if strategy.runner != "bwrap" or strategy.workspace == "overlay" else ""
        with self._lock:
            if not self._server:
                self._server = ForkServer.spawned(access.workspace)
            handle, self._unassigned = self._unassigned or SandboxHandle(self._server), None
        try:
            handle.assign(key, folder)
            if folder:  # made only now that its name is on the way to a monitor
                handle.claim = leftovers.make(folder)
            if strategy.workspace == "overlay":
                os.mkdir(folder + "/overlay")
                os.mkdir(folder + "/work")
                os.chmod(folder + "/work", os.stat(access.workspace).st_mode & 0o7777)
        except OSError:
            handle.close()
            raise
        return handle

    def replenish(self, used: SandboxHandle) -> None:
        """Start on a sandbox like the one just used. A copy gets none, since its mount points go with each run."""
        key = used.key
        if not self._wants_standby or key.strategy.workspace == "copy":
            return
        with self._lock:
            if not self._server:
                return
            alike = sum(other.key == key for other in self._standbys)
            has_room = alike == len(self._standbys)  # no standby of another mode would have to go
            wanted = _STANDBYS if has_room and (alike or used.was_late) else 1
            try:
                for _ in range(alike, wanted):
                    self._standbys.append(handle := self._open(key))
                    handle.build(spec.build(key, self.host, handle.folder) if handle.folder else used.spec)
            except (SetupError, OSError):
                pass  # the next call will build its own, and report what is wrong
            if len(self._standbys) > _STANDBYS:
                self._standbys.pop(0).close()

    def close(self) -> None:
        """End every sandbox, running or not. A later call would start afresh."""
        if self._pid != os.getpid():
            return
        with self._lock:
            while self._standbys:
                self._standbys.pop().close()
            if self._unassigned:
                self._unassigned.close()
            server, self._server, self._unassigned = self._server, None, None
            if server:
                server.close()


def _new_folder(access: Access) -> str:
    """Choose a name for a run's folder. It is short, since it holds TMPDIR, and if possible where no gate sees it."""
    bases = [os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm"]
    real = [os.path.realpath(base) for base in bases if os.path.isabs(base) and os.access(base, os.W_OK | os.X_OK)]
    fitting = [base for base in real if len(base) <= _LONGEST_TMP and not paths.within(base, access.workspace)]
    if not fitting:
        raise SetupError("no temporary folder is writable; set TMPDIR to one with a short path")
    while True:
        letters = "".join("abcdefghijklmnopqrstuvwxyz234567"[byte % 32] for byte in os.urandom(6))
        folder = os.path.join(min(fitting, key=access.shows), leftovers.PREFIX + letters)
        if not os.path.lexists(folder):
            return folder
