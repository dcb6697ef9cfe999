"""Choosing how to confine a plan, and getting a sandbox that does.

Whether a runner works on a host cannot be told from its version, so each strategy is really tried, best first,
until one gives a confined process. A strategy that has failed goes to the back of the queue for a minute.
"""

from __future__ import annotations

import os
import time

from gaterunner.errors import Refusal
from gaterunner.kernel.cancel import Cancel
from gaterunner.kernel.launcher.arch import MACHINES
from gaterunner.kernel.launcher.linux import SetupError
from gaterunner.policy.access import Access
from gaterunner.policy.model import DANGER, SCRATCH
from gaterunner.policy.plan import Plan
from gaterunner.result import Sandbox
from gaterunner.util import paths

from . import places, spec
from .handle import SandboxHandle
from .standby import Pool
from .strategy import Strategy, candidates, landlock_obstacle, unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .supply import Supplier, Supply

    Ready = Callable[[spec.SandboxKey], SandboxHandle]

_RETRY_S = 60  # how long a strategy that failed is passed over, as long as a later one works


class Unavailable(Refusal):
    """No sandbox could be had. `sandbox` is what the result says of that."""

    def __init__(self, message: str, mode: str, strategy: Strategy | None = None) -> None:
        super().__init__("SANDBOX_UNAVAILABLE", message)
        self.sandbox = Sandbox(
            mode=mode,
            runner=strategy.runner if strategy else None,
            enforcement="none",
            gaps=list(strategy.gaps) if strategy else [],
        )


class Chooser:
    """Finds a strategy that works for each plan. `pool` builds the sandboxes, and `supplier` makes their folders."""

    def __init__(self, pool: Pool, supplier: Supplier) -> None:
        self.pool = pool
        self._supplier = supplier
        # For each mode and strategy, what it last failed to give, and when. Hiding a folder can be what failed.
        self._failed: dict[tuple[str, Strategy], tuple[tuple[Access, list[str]], float]] = {}

    def obtain(
        self, plan: Plan, cancel: Cancel, idle: Callable[[], None] = lambda: None, *, traced: bool = False
    ) -> SandboxHandle:
        """Return a sandbox whose gate is confined and waiting. `idle` is called while it is built. Raises Refusal."""
        access, host = plan.access, self.pool.host
        _check_host(host.machine, access)
        folders = [path for path in spec.secrets(plan) if os.path.isdir(path)]  # whose listings must be hidden too
        can_overlay = access.mode == SCRATCH and not plan.needs_copy and _is_ours(access.workspace)
        strategies = candidates(plan, host, can_overlay=can_overlay, hides_folders=bool(folders))
        if plan.needs_copy:
            strategies = [strategy._replace(workspace="copy") for strategy in strategies]
        failures = {"landlock": obstacle} if (obstacle := landlock_obstacle(access)) else {}
        usable = [strategy for strategy in strategies if set(strategy.gaps) <= set(plan.policy.accept_gaps)]

        def ready(key: spec.SandboxKey) -> SandboxHandle:
            return self.pool.ready(key, cancel, idle)

        for strategy in sorted(usable, key=lambda strategy: self._failed_lately(access, folders, strategy)):
            try:
                if supply := self._supplier(plan, strategy):
                    return self._try(plan, strategy, supply, folders, ready, traced=traced)
            except (SetupError, OSError) as error:
                failures[strategy.runner or "the launcher"] = str(error)
                self._failed[access.mode, strategy] = (access, folders), time.monotonic()
        if access.mode == DANGER:
            raise Refusal("INTERNAL", f"the gate could not be started: {failures['the launcher']}")
        gappy = next((strategy for strategy in strategies if strategy not in usable), None)
        missing = tuple(gap for gap in gappy.gaps if gap not in plan.policy.accept_gaps) if gappy else ()
        raise Unavailable(unavailable(plan.policy.runner, host, failures, missing), access.mode, gappy)

    def _failed_lately(self, access: Access, folders: list[str], strategy: Strategy) -> bool:
        failed, when = self._failed.get((access.mode, strategy), (None, 0))
        return failed == (access, folders) and time.monotonic() < when + _RETRY_S

    def _try(
        self, plan: Plan, strategy: Strategy, supply: Supply, folders: list[str], ready: Ready, *, traced: bool
    ) -> SandboxHandle:
        handle = None
        try:
            supplied = supply.claim()
            places.check_folders(plan, supplied, needs_copy=strategy.workspace == "copy")
            hides_folders = strategy.hides_listings and any(_is_listable(each, plan, supplied) for each in folders)
            key = spec.sandbox_key(plan, strategy, supplied, hides_folders=hides_folders, traced=traced)
            handle = ready(key)
            hidden = places.hidden_in_copy(plan) if supplied.copy else []
            supply.fill(list(hidden), handle.from_host(spec.temporary(key, handle.folder)), handle.folder)
            if supplied.copy:
                places.check_copy(plan, supplied.copy, hidden)
        except BaseException:
            if handle:
                handle.close()
            supply.close()
            raise
        handle.supply = supply
        return handle


def _check_host(machine: str, access: Access) -> None:
    if access.mode == DANGER:
        return
    if machine not in MACHINES:
        raise Unavailable(f"gaterunner confines on {' and '.join(MACHINES)}, not {machine}", access.mode)
    if os.geteuid() == 0 and (closed := _closed_to_plain_root(access.workspace)):
        raise Unavailable(
            f"{closed} is owned by another user and closed to others, and a gate has none of root's "
            "capabilities; run gaterunner as the owner",
            access.mode,
        )


def _is_listable(folder: str, plan: Plan, supplied: places.Places) -> bool:
    """Whether Landlock's rules would let a gate list this hidden folder. With a copy, they deny the workspace."""
    access = plan.access
    if supplied.copy and paths.within(folder, access.workspace):
        return paths.within_any(folder, (*access.readable, *access.writable, *supplied.borrowed))
    return True


def _is_ours(workspace: str) -> bool:
    """An overlay cannot copy up a file whose owner or group the user namespace does not map."""
    found = os.stat(workspace)
    return (found.st_uid, found.st_gid) == (os.geteuid(), os.getegid())


def _closed_to_plain_root(workspace: str) -> str | None:
    """Return the workspace, or a folder above it, if root could not enter it without its capabilities."""
    for folder in [workspace, *paths.ancestors(workspace)]:
        found = os.stat(folder)
        if found.st_uid and not found.st_mode & (0o010 if found.st_gid == os.getegid() else 0o001):
            return folder
    return None
