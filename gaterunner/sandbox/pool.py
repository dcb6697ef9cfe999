"""Getting a sandbox for a Plan: try each way in turn, and keep one prepared for the next call."""

from __future__ import annotations

import _thread
import os
import time

from .. import paths
from ..cancel import Cancel
from ..errors import Refusal
from ..launcher.linux import MACHINES, SetupError
from ..policy.model import DANGER, SCRATCH
from ..policy.plan import Plan
from ..policy.view import View
from ..result import Sandbox
from . import choose, spec
from .cell import Cell, Server
from .host import Host
from .spec import Design

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .scratch import Scratch

_STANDBYS = 2  # agents make one call at a time, in one or two modes
_RETRY_S = 60  # how long a way that failed is passed over, as long as a later one works
_LONGEST_TMP = 32  # a socket's path holds 108 bytes, and multiprocessing takes 32 of TMPDIR's


class Unavailable(Refusal):
    def __init__(self, message: str, mode: str, way: choose.Way | None = None) -> None:
        super().__init__("SANDBOX_UNAVAILABLE", message)
        self.sandbox = Sandbox(mode, way.runner if way else None, "none", list(way.gaps) if way else [])


class Pool:
    def __init__(self, host: Host, *, standby: bool, fork: bool) -> None:
        self.host = host
        self._wants_standby = standby
        self._server: Server | None
        self._reset()
        if fork:  # now, so that the server loads its code while the call is planned
            try:
                self._server = Server.forked()
            except OSError:
                pass  # the first call tries again, and reports it

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = _thread.RLock()
        self._server = None
        self._standbys: list[Cell] = []
        self._failed: dict[tuple[str, choose.Way], tuple[Design, float]] = {}

    def obtain(
        self,
        plan: Plan,
        cancel: Cancel,
        *,
        traced: bool = False,
        edit: Callable[[str], None] | None = None,
        meanwhile: Callable[[], None] | None = None,
    ) -> tuple[Cell, Scratch | None]:
        """A cell whose gate is confined and waiting. Raises Refusal.

        `edit` is given a scratch copy to change before the gate sees it. `meanwhile` is work that can
        be done while the sandbox is being built.
        """
        if self._pid != os.getpid():
            self._reset()  # a fork of the host program must not take its parent's cells
        view = plan.view
        self._check_host(view)
        hidden = set(plan.guards.hidden) - set(plan.judges.caches if plan.judges else ())
        hides_folders = any(os.path.isdir(path) for path in hidden)
        can_overlay = view.mode == SCRATCH and not edit and _is_ours(view.workspace)
        ways = choose.ways(plan, self.host, can_overlay=can_overlay, hides_folders=hides_folders)
        failures = {"landlock": obstacle} if (obstacle := choose.landlock_obstacle(view)) else {}
        usable = [way for way in ways if set(way.gaps) <= set(plan.policy.accept_gaps)]
        designs = (spec.design(plan, way, hides_folders, traced) for way in usable)
        deferred: list[Design] = []
        for queue in (designs, deferred):
            for design in queue:
                failed, when = self._failed.get((view.mode, design.way), (None, 0))
                if queue is designs and failed == design and time.monotonic() < when + _RETRY_S:
                    deferred.append(design)
                    continue
                try:
                    return self._ready(plan, design, cancel, edit, meanwhile)
                except (SetupError, OSError) as error:
                    failures[design.way.runner or "the launcher"] = str(error)
                    self._failed[view.mode, design.way] = design, time.monotonic()
        if view.mode == DANGER:
            raise Refusal("INTERNAL", f"the gate could not be started: {failures['the launcher']}")
        gappy = next((way for way in ways if way not in usable), None)
        missing = tuple(gap for gap in gappy.gaps if gap not in plan.policy.accept_gaps) if gappy else ()
        raise Unavailable(choose.unavailable(plan.policy.runner, self.host, failures, missing), view.mode, gappy)

    def _check_host(self, view: View) -> None:
        if view.mode == DANGER:
            return
        if self.host.machine not in MACHINES:
            raise Unavailable(f"gaterunner confines on x86_64 and aarch64, not {self.host.machine}", view.mode)
        if os.geteuid() == 0 and (closed := _closed_to_plain_root(view.workspace)):
            raise Unavailable(
                f"{closed} is owned by another user and closed to others, and a gate has none of root's "
                "capabilities; run gaterunner as the owner",
                view.mode,
            )

    def _ready(
        self,
        plan: Plan,
        design: Design,
        cancel: Cancel,
        edit: Callable[[str], None] | None,
        meanwhile: Callable[[], None] | None,
    ) -> tuple[Cell, Scratch | None]:
        standby = self._take(design)
        cell = standby or self._open(design)
        try:
            scratch = None
            if design.view.mode == SCRATCH:
                from .scratch import Scratch

                scratch = Scratch(design.view.workspace, cell.folder + "/work")
                if design.way.workspace == "copy":
                    scratch.copy(design, plan.guards.hidden, cancel, edit)
            if not standby:
                cell.build(spec.build(design, self.host, cell.folder))
            if meanwhile:
                meanwhile()
            cell.wait_ready(cancel)
        except BaseException as error:
            cell.close()
            if standby and isinstance(error, SetupError):  # it may only have been killed while it waited
                return self._ready(plan, design, cancel, edit, None)
            raise
        return cell, scratch

    def _take(self, design: Design) -> Cell | None:
        """A standby of this very design. Others for the same mode are stale, and go."""
        with self._lock:
            if self._server and not self._server.is_alive():
                self.close()  # someone killed it
            for cell in [cell for cell in self._standbys if cell.design.view.mode == design.view.mode]:
                self._standbys.remove(cell)
                if cell.design == design and (not cell.folder or os.path.isdir(cell.folder)):
                    return cell
                cell.close()
        return None

    def _open(self, design: Design) -> Cell:
        way, view = design.way, design.view
        folder = _new_folder(view) if way.runner == "landlock" or way.workspace != "direct" else ""
        with self._lock:
            if not self._server:
                self._server = Server.spawned(view.workspace)
            cell = Cell(self._server, design, folder)
        try:
            # Made only now that a keeper has the name, so that it is removed however this process ends.
            if folder:
                os.mkdir(folder, 0o700)
            if way.workspace == "overlay":
                os.mkdir(folder + "/overlay")
                os.mkdir(folder + "/work")
                os.chmod(folder + "/work", os.stat(view.workspace).st_mode & 0o7777)
        except OSError:
            cell.close()
            raise
        return cell

    def replenish(self, used: Cell) -> None:
        """Start on a sandbox like the one just used. A copy cannot be made ahead: it would be stale."""
        design = used.design
        if not self._wants_standby or design.way.workspace == "copy":
            return
        with self._lock:
            if not self._server:
                return
            try:
                self._standbys.append(cell := self._open(design))
                cell.build(spec.build(design, self.host, cell.folder) if cell.folder else used.spec)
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


def _new_folder(view: View) -> str:
    """A name for a run's folder, if possible where no gate can see another's."""
    bases = [os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm"]
    real = [os.path.realpath(base) for base in bases if os.path.isabs(base) and os.access(base, os.W_OK | os.X_OK)]
    fitting = [base for base in real if len(base) <= _LONGEST_TMP and not paths.within(base, view.workspace)]
    if not fitting:
        raise SetupError("no temporary folder is writable; set TMPDIR to one with a short path")
    return os.path.join(min(fitting, key=view.shows), "gate-" + os.urandom(6).hex())
