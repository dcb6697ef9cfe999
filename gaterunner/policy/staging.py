"""What a service, and never a caller, may say about the files that a run starts from."""

from __future__ import annotations

from collections.abc import Callable

from gaterunner.util.record import Record

CACHE = "\0/kept"  # in a plan's environment, stands for $GATERUNNER_CACHE until the run has been given one


class CacheScope:
    """Caches and outputs that are apart from the workspace's own. `session.caches.isolated` makes one."""

    folder: str  # where its runs keep them
    snapshot: str | None  # the folder that they start from
    is_cold: bool  # whether they start empty after all
    token: bytes  # what was kept under another token is dropped


class Staging(Record):
    # In scratch mode, a folder whose content the gate finds in place of the workspace's.
    source: str | None = None
    # In scratch mode, changes the copy before the gate sees it. It may raise Refusal.
    prepare_copy: Callable[[str], None] | None = None
    # With either of those and no scope, the gate's cache and outputs start empty and are dropped.
    caches: CacheScope | None = None
    # False for our own questions to git, which must see the workspace as it is and with nothing lent to it.
    borrows: bool = True
    # Paths from the workspace that the gate must not find. It gets a copy that lacks them.
    left_out: tuple[str, ...] = ()

    @property
    def alters_files(self) -> bool:
        return bool(self.source or self.prepare_copy)


IN_PLACE = Staging()  # the workspace as it stands
