"""Getting a sandbox for a plan, and keeping one prepared for the next call.

Whether a runner works on a host cannot be told from its version, so each strategy is really tried, best first,
until one gives a confined process. A strategy that has failed goes to the back of the queue for a minute.

Building a sandbox takes most of a call's time. So as soon as a gate starts, the pool starts on another sandbox like
it, the standby. That serves the next call only if the call's key is equal, and the key holds the identity of each
path that was granted. A standby is therefore never stale, and no sandbox serves two runs.

The pool keeps a second standby in two cases. If calls come faster than sandboxes are built, two are built at a time.
If the caller pauses between calls, as an agent does, the second is held back and built in the next pause: building
beside a running gate slows it by 1 to 2 ms.
"""

from __future__ import annotations

import _thread  # importing threading would cost `gaterunner run` about 1 ms
import os
import time

from gaterunner.errors import Refusal
from gaterunner.kernel import leftovers
from gaterunner.kernel.cancel import Cancel
from gaterunner.kernel.launcher import wire
from gaterunner.kernel.launcher.linux import MACHINES, SetupError
from gaterunner.policy.access import Access
from gaterunner.policy.model import DANGER, SCRATCH
from gaterunner.policy.plan import Plan
from gaterunner.result import Sandbox
from gaterunner.util import paths, tables

from . import spec
from .handle import ForkServer, SandboxHandle
from .host import Host
from .places import Places
from .spec import SandboxKey
from .strategy import Strategy, candidates, landlock_obstacle, unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gaterunner.kernel.launcher.messages import LastReport, Start

    from .scratch import Scratch
    from .stage import Stage

_STANDBYS = 2  # agents make one call at a time, in one or two modes
_PAUSE_S = 0.02  # between calls: about enough to build a sandbox in
_RETRY_S = 60  # how long a strategy that failed is passed over, as long as a later one works
_LONGEST_TMP = 32  # a socket's path holds 108 bytes, and multiprocessing takes 32 of TMPDIR's
_CHILD_WAS_KILLED = 137  # a shell's exit status after SIGKILL


class Unavailable(Refusal):
    def __init__(self, message: str, mode: str, strategy: Strategy | None = None) -> None:
        super().__init__("SANDBOX_UNAVAILABLE", message)
        self.sandbox = Sandbox(
            mode=mode,
            runner=strategy.runner if strategy else None,
            enforcement="none",
            gaps=list(strategy.gaps) if strategy else [],
        )


class StagedHandle(SandboxHandle):
    """A sandbox with the copy and the caches that it was given, if any. It tells them how the gate ended."""

    stage: Stage | None = None
    was_late = False  # it was a standby, and its call had to wait for it
    was_early = False  # it was a standby, and its call and the one before each came after a pause
    is_held = False  # it has its spec, and its monitor has not been sent that yet
    _was_stopped = False

    def start(self, message: Start) -> None:
        if self.stage:
            self.stage.outcome = "lost"  # until the monitor says otherwise
        super().start(message)

    def terminate(self) -> None:
        self._was_stopped = True
        super().terminate()

    def last_report(self) -> LastReport | None:
        report = super().last_report()
        if self.stage and report:
            if report[0] == "failed":
                self.stage.note_end("not started")
            elif self._was_stopped or report[1]["killed"] or _was_killed(report[1]["status"]):
                self.stage.note_end("stopped")
            else:
                self.stage.note_end("ended")
        return report

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self.stage:
                self.stage.close()


def _was_killed(status: int) -> bool:
    return os.WIFSIGNALED(status) or os.WEXITSTATUS(status) == _CHILD_WAS_KILLED


class Pool:
    def __init__(self, host: Host, *, standby: bool, fork: bool) -> None:
        self.host = host
        self._wants_standby = standby
        self._server: ForkServer | None
        self._unassigned: StagedHandle | None
        self._reset()
        if fork:  # now, so that the server loads its code, and forks a monitor, while the call is planned
            try:
                self._server = ForkServer.forked()
                self._unassigned = StagedHandle(self._server)
            except OSError:
                pass  # the first call tries again, and reports it

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = _thread.RLock()
        self._server = None
        self._unassigned = None
        self._standbys: list[StagedHandle] = []
        self._last_ended = 0.0  # when the last call did
        self._pauses = 0  # how many calls in a row have come after a pause
        self._failed: dict[tuple[str, Strategy], tuple[Access, float]] = {}

    def obtain(
        self,
        plan: Plan,
        cancel: Cancel,
        *,
        traced: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> tuple[StagedHandle, Scratch | None]:
        """A sandbox whose gate is confined and waiting. Raises Refusal.

        `meanwhile` is work that can be done while the sandbox is being built.
        """
        if self._pid != os.getpid():
            self._reset()  # a fork of the host program must not take its parent's sandboxes
        access = plan.access
        self._check_host(access)
        hides_folders = _hides_folders(plan)
        tracked_hidden = _tracked_hidden(plan)
        # git must get another index then, and in scratch mode be able to replace it. Only a copy allows both.
        can_overlay = access.mode == SCRATCH and not (plan.needs_copy or tracked_hidden) and _is_ours(access.workspace)
        strategies = candidates(plan, self.host, can_overlay=can_overlay, hides_folders=hides_folders)
        if plan.needs_copy:
            strategies = [strategy._replace(workspace="copy") for strategy in strategies]
        failures = {"landlock": obstacle} if (obstacle := landlock_obstacle(access)) else {}
        usable = [strategy for strategy in strategies if set(strategy.gaps) <= set(plan.policy.accept_gaps)]
        for strategy in sorted(usable, key=lambda strategy: self._failed_lately(access, strategy)):
            try:
                return self._try(
                    plan, strategy, cancel, meanwhile, tracked_hidden, hides_folders=hides_folders, traced=traced
                )
            except (SetupError, OSError) as error:
                failures[strategy.runner or "the launcher"] = str(error)
                self._failed[access.mode, strategy] = access, time.monotonic()
        if access.mode == DANGER:
            raise Refusal("INTERNAL", f"the gate could not be started: {failures['the launcher']}")
        gappy = next((strategy for strategy in strategies if strategy not in usable), None)
        missing = tuple(gap for gap in gappy.gaps if gap not in plan.policy.accept_gaps) if gappy else ()
        raise Unavailable(unavailable(plan.policy.runner, self.host, failures, missing), access.mode, gappy)

    def _failed_lately(self, access: Access, strategy: Strategy) -> bool:
        failed, when = self._failed.get((access.mode, strategy), (None, 0))
        return failed == access and time.monotonic() < when + _RETRY_S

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

    def _try(
        self,
        plan: Plan,
        strategy: Strategy,
        cancel: Cancel,
        meanwhile: Callable[[], None] | None,
        tracked_hidden: list[int],
        *,
        hides_folders: bool,
        traced: bool,
    ) -> tuple[StagedHandle, Scratch | None]:
        stage = handle = None
        try:
            places = Places()
            if plan.lasting or strategy.workspace == "copy":
                from .stage import Stage

                stage = Stage(plan, strategy, tracked_hidden)
                places = stage.claim()
            if plan.lent or places.borrowed:
                places = places._replace(originals=_originals(plan, strategy, places))
            if tracked_hidden and strategy.runner == "bwrap":
                from . import hidden_index

                places = places._replace(git_index=hidden_index.for_mounting(plan, places, tracked_hidden))
            key = spec.sandbox_key(plan, strategy, places, hides_folders=hides_folders, traced=traced)
            handle = self._ready(key, cancel, meanwhile)
            if stage:
                stage.fill(_temporary_from_host(handle))
        except BaseException:
            if handle:
                handle.close()
            if stage:
                stage.close()
            raise
        handle.stage = stage
        if strategy.workspace == "overlay":
            from .scratch import OverlayScratch

            return handle, OverlayScratch(plan.access.workspace, handle.folder + "/work")
        return handle, stage.scratch if stage else None

    def _ready(self, key: SandboxKey, cancel: Cancel, meanwhile: Callable[[], None] | None) -> StagedHandle:
        standby = self._take(key)
        handle = standby or self._open(key)
        self._pauses = self._pauses + 1 if time.monotonic() > self._last_ended + _PAUSE_S else 0
        if standby:
            standby.was_late = not wire.readable([standby.channel.fileno()], 0)
            standby.was_early = not standby.was_late and self._pauses > 1  # one pause may come before a burst
        try:
            if not standby or standby.is_held:
                handle.build(spec.build(key, self.host, handle.folder))
            if meanwhile:
                meanwhile()
            handle.wait_ready(cancel)
        except BaseException as error:
            handle.close()
            if standby and isinstance(error, SetupError):  # it may only have been killed while it waited
                return self._ready(key, cancel, None)
            raise
        return handle

    def _take(self, key: SandboxKey) -> StagedHandle | None:
        """A standby with this very key. Others for the same mode are stale, and go."""
        with self._lock:
            if self._server and not self._server.is_alive():
                self.close()  # someone killed it
            for handle in [handle for handle in self._standbys if handle.key.access.mode == key.access.mode]:
                self._standbys.remove(handle)
                if handle.key == key and (not handle.folder or os.path.isdir(handle.folder)):
                    return handle
                handle.close()
        return None

    def _open(self, key: SandboxKey) -> StagedHandle:
        strategy, access = key.strategy, key.access
        folder = _new_folder(access) if strategy.runner != "bwrap" or strategy.workspace == "overlay" else ""
        with self._lock:
            if not self._server:
                self._server = ForkServer.spawned(access.workspace)
            handle, self._unassigned = self._unassigned or StagedHandle(self._server), None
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

    def replenish(self, used: StagedHandle) -> StagedHandle | None:
        """Start on a sandbox like the one just used. Not for a copy, whose mount points go with each run.

        Returns the one that is held back, if any, for `call_ended`.
        """
        key, held = used.key, None
        if not self._wants_standby or key.strategy.workspace == "copy":
            return None
        with self._lock:
            if not self._server:
                return None
            alike = sum(other.key == key for other in self._standbys)
            has_room = alike == len(self._standbys)  # no standby of another mode would have to go
            wanted = _STANDBYS if has_room and (alike or used.was_late or used.was_early) else 1
            try:
                for place in range(alike, wanted):
                    self._standbys.append(handle := self._open(key))
                    handle.spec = spec.build(key, self.host, handle.folder) if handle.folder else used.spec
                    if place > 0 and used.was_early:
                        held, handle.is_held = handle, True
                    else:
                        handle.build(handle.spec)
            except (SetupError, OSError):
                pass  # the next call will build its own, and report what is wrong
            if len(self._standbys) > _STANDBYS:
                self._standbys.pop(0).close()
        return held

    def call_ended(self, plan: Plan, held: StagedHandle | None) -> None:
        """Build the standby that was held back, unless its key no longer says what it would be built on."""
        with self._lock:
            self._last_ended = time.monotonic()
            if not held or held not in self._standbys:  # another call may have taken it
                return
            key = held.key
            try:
                now = spec.sandbox_key(
                    plan, key.strategy, key.places, hides_folders=key.hides_folders, traced=key.traced
                )
                if now == key:
                    held.is_held = False
                    held.build(held.spec)
                    return
            except (SetupError, OSError):
                pass  # as in `replenish`
            self._standbys.remove(held)
            held.close()

    def close(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """End every sandbox, running or not. A later call would start afresh.

        `meanwhile` is work that can be done while the launcher exits.
        """
        if self._pid != os.getpid():
            return
        with self._lock:
            while self._standbys:
                self._standbys.pop().close()
            if self._unassigned:
                self._unassigned.close()
            server, self._server, self._unassigned = self._server, None, None
            if server:
                server.close(meanwhile)


def _hides_folders(plan: Plan) -> bool:
    """Whether a folder's listing must be hidden too, which costs time on Landlock. A cache's names are no secret."""
    hidden = set(plan.guards.hidden) - set(plan.judges.caches if plan.judges else ())
    if plan.staging.source:
        written = tables.load("caches")["node_modules"]["written"]
        hidden = {path for path in hidden if not any(path.endswith(f"/node_modules/{name}") for name in written)}
    return any(os.path.isdir(path) for path in hidden)


def _tracked_hidden(plan: Plan) -> list[int]:
    """Where git's index lists the hidden files that it tracks. See hidden_index.py."""
    workspace, caches = plan.access.workspace, plan.judges.caches if plan.judges else ()
    hidden = [path for path in plan.guards.hidden if paths.within(path, workspace) and path not in caches]
    if not hidden or plan.staging.source or not plan.staging.borrows:
        return []
    from gaterunner.kernel import git_index

    return list(git_index.tracked(workspace, [paths.shown(path, workspace) for path in hidden], "hidden").values())


def _originals(plan: Plan, strategy: Strategy, places: Places) -> tuple[str, ...]:
    from gaterunner.policy.dependencies import is_whole

    found = {real.removesuffix("/" + name) for name, real in plan.lent.items() if is_whole(name)}
    if places.copy and strategy.runner == "landlock" and any(map(is_whole, places.borrowed)):
        found.add(plan.access.workspace)
    return tuple(sorted(found))


def _temporary_from_host(handle: SandboxHandle) -> str:
    inside = spec.temporary(handle.key, handle.folder)
    return f"/proc/{handle.facts['monitor']}/root{inside}" if handle.key.strategy.runner == "bwrap" else inside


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
    """A name for a run's folder: if possible where no gate can see another's, and short, since it holds TMPDIR."""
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
