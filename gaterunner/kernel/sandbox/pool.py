"""Getting a sandbox for a Plan: try each way in turn, and keep one prepared for the next call."""

from __future__ import annotations

import _thread
import os
import time

from gaterunner.errors import Refusal
from gaterunner.kernel import leftovers
from gaterunner.kernel.cancel import Cancel
from gaterunner.kernel.launcher.linux import MACHINES, SetupError
from gaterunner.policy.access import Access
from gaterunner.policy.model import DANGER, SCRATCH
from gaterunner.policy.plan import Plan
from gaterunner.result import Sandbox
from gaterunner.util import paths

from . import spec
from .handle import ForkServer, SandboxHandle
from .host import Host
from .spec import SandboxKey
from .strategy import Strategy, candidates, landlock_obstacle, unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .scratch import Scratch

_STANDBYS = 2  # agents make one call at a time, in one or two modes
_RETRY_S = 60  # how long a way that failed is passed over, as long as a later one works
_LONGEST_TMP = 32  # a socket's path holds 108 bytes, and multiprocessing takes 32 of TMPDIR's


class Unavailable(Refusal):
    def __init__(self, message: str, mode: str, strategy: Strategy | None = None) -> None:
        super().__init__("SANDBOX_UNAVAILABLE", message)
        self.sandbox = Sandbox(
            mode, strategy.runner if strategy else None, "none", list(strategy.gaps) if strategy else []
        )


class Pool:
    def __init__(self, host: Host, *, standby: bool, fork: bool) -> None:
        self.host = host
        self._wants_standby = standby
        self._server: ForkServer | None
        self._reset()
        if fork:  # now, so that the server loads its code while the call is planned
            try:
                self._server = ForkServer.forked()
            except OSError:
                pass  # the first call tries again, and reports it

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = _thread.RLock()
        self._server = None
        self._standbys: list[SandboxHandle] = []
        self._failed: dict[tuple[str, Strategy], tuple[SandboxKey, float]] = {}

    def obtain(
        self,
        plan: Plan,
        cancel: Cancel,
        *,
        traced: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> tuple[SandboxHandle, Scratch | None]:
        """A cell whose gate is confined and waiting. Raises Refusal.

        `meanwhile` is work that can be done while the sandbox is being built.
        """
        if self._pid != os.getpid():
            self._reset()  # a fork of the host program must not take its parent's cells
        access = plan.access
        self._check_host(access)
        hidden = set(plan.guards.hidden) - set(plan.judges.caches if plan.judges else ())
        hides_folders = any(os.path.isdir(path) for path in hidden)
        is_in_place = not (plan.staging.source or plan.staging.prepare_copy)
        can_overlay = access.mode == SCRATCH and is_in_place and _is_ours(access.workspace)
        ways = candidates(plan, self.host, can_overlay=can_overlay, hides_folders=hides_folders)
        failures = {"landlock": obstacle} if (obstacle := landlock_obstacle(access)) else {}
        usable = [strategy for strategy in ways if set(strategy.gaps) <= set(plan.policy.accept_gaps)]
        keys = (spec.sandbox_key(plan, strategy, hides_folders, traced) for strategy in usable)
        deferred: list[SandboxKey] = []
        for queue in (keys, deferred):
            for key in queue:
                failed, when = self._failed.get((access.mode, key.strategy), (None, 0))
                if queue is keys and failed == key and time.monotonic() < when + _RETRY_S:
                    deferred.append(key)
                    continue
                try:
                    return self._ready(plan, key, cancel, meanwhile)
                except (SetupError, OSError) as error:
                    failures[key.strategy.runner or "the launcher"] = str(error)
                    self._failed[access.mode, key.strategy] = key, time.monotonic()
        if access.mode == DANGER:
            raise Refusal("INTERNAL", f"the gate could not be started: {failures['the launcher']}")
        gappy = next((strategy for strategy in ways if strategy not in usable), None)
        missing = tuple(gap for gap in gappy.gaps if gap not in plan.policy.accept_gaps) if gappy else ()
        raise Unavailable(unavailable(plan.policy.runner, self.host, failures, missing), access.mode, gappy)

    def _check_host(self, access: Access) -> None:
        if access.mode == DANGER:
            return
        if self.host.machine not in MACHINES:
            raise Unavailable(f"gaterunner confines on x86_64 and aarch64, not {self.host.machine}", access.mode)
        if os.geteuid() == 0 and (closed := _closed_to_plain_root(access.workspace)):
            raise Unavailable(
                f"{closed} is owned by another user and closed to others, and a gate has none of root's "
                "capabilities; run gaterunner as the owner",
                access.mode,
            )

    def _ready(
        self,
        plan: Plan,
        key: SandboxKey,
        cancel: Cancel,
        meanwhile: Callable[[], None] | None,
    ) -> tuple[SandboxHandle, Scratch | None]:
        standby = self._take(key)
        handle = standby or self._open(key)
        try:
            scratch = None
            if key.access.mode == SCRATCH:
                from .scratch import Scratch

                scratch = Scratch(key.access.workspace, handle.folder + "/work", plan.staging.source)
                if key.strategy.workspace == "copy":
                    scratch.copy(key, plan.guards.hidden, cancel, plan.staging.prepare_copy)
            if not standby:
                handle.build(spec.build(key, self.host, handle.folder))
            if meanwhile:
                meanwhile()
            handle.wait_ready(cancel)
        except BaseException as error:
            handle.close()
            if standby and isinstance(error, SetupError):  # it may only have been killed while it waited
                return self._ready(plan, key, cancel, None)
            raise
        return handle, scratch

    def _take(self, key: SandboxKey) -> SandboxHandle | None:
        """A standby of this very design. Others for the same mode are stale, and go."""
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
        folder = _new_folder(access) if strategy.runner != "bwrap" or strategy.workspace != "direct" else ""
        with self._lock:
            if not self._server:
                self._server = ForkServer.spawned(access.workspace)
            handle = SandboxHandle(self._server, key, folder)
        try:
            # Made only now that a monitor has the name, so that it is removed however this process ends.
            if folder:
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
        """Start on a sandbox like the one just used. A copy cannot be made ahead: it would be stale."""
        key = used.key
        if not self._wants_standby or key.strategy.workspace == "copy":
            return
        with self._lock:
            if not self._server:
                return
            try:
                self._standbys.append(handle := self._open(key))
                handle.build(spec.build(key, self.host, handle.folder) if handle.folder else used.spec)
            except (SetupError, OSError):
                pass  # the next call will build its own, and report what is wrong
            if len(self._standbys) > _STANDBYS:
                self._standbys.pop(0).close()

    def close(self) -> None:
        """End every cell, running or not. A later call would start afresh."""
        if self._pid != os.getpid():
            return
        with self._lock:
            while self._standbys:
                self._standbys.pop().close()
            server, self._server = self._server, None
            if server:
                server.close()


def _is_ours(workspace: str) -> bool:
    """An overlay cannot copy up a file whose owner or group the user namespace does not map."""
    found = os.stat(workspace)
    return (found.st_uid, found.st_gid) == (os.geteuid(), os.getegid())


def _closed_to_plain_root(workspace: str) -> str | None:
    for folder in [workspace, *paths.ancestors(workspace)]:
        found = os.stat(folder)
        if found.st_uid and not found.st_mode & (0o010 if found.st_gid == os.getegid() else 0o001):
            return folder
    return None


def _new_folder(access: Access) -> str:
    """A name for a run's folder, if possible where no gate can see another's."""
    bases = [os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm"]
    real = [os.path.realpath(base) for base in bases if os.path.isabs(base) and os.access(base, os.W_OK | os.X_OK)]
    fitting = [base for base in real if len(base) <= _LONGEST_TMP and not paths.within(base, access.workspace)]
    if not fitting:
        raise SetupError("no temporary folder is writable; set TMPDIR to one with a short path")
    return os.path.join(min(fitting, key=access.shows), "gate-" + os.urandom(6).hex())
