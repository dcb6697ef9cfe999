"""What the kernel asks of the service that makes copies and caches. `gaterunner.copies` implements it."""

from __future__ import annotations

from .places import Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from os import stat_result
    from typing import Literal

    from gaterunner.policy.plan import Plan

    from .strategy import Strategy

    # "stopped": its processes were ended for it. "lost": nobody saw them end, so one may still be writing.
    Outcome = Literal["not started", "ended", "stopped", "lost"]
    Kind = Literal["added", "modified", "deleted"]
    # Returns None if it cannot serve the plan by this strategy. The kernel then tries the next one.
    Supplier = Callable[[Plan, Strategy], "Supply | None"]


class Scratch:
    """Tells what a gate in scratch mode did to its workspace. Ask it only once the gate has ended.

    `work` is the copy, or the overlay's upper layer.
    """

    def __init__(self, workspace: str, work: str) -> None:
        self.workspace = workspace
        self.work = work

    def all_changes(self) -> list[tuple[str, Kind]]:
        """Return the changes in order of path. A folder is listed only if it is empty or its mode has changed."""
        raise NotImplementedError

    def started_from(self, path: str, found: stat_result | None) -> bool:
        """Whether the gate started from this very file of the workspace. Only a copy can tell."""
        return False


class Supply:
    """The folders of one run. The kernel calls these methods in order. This base class supplies no folder."""

    scratch: Scratch | None = None  # set by `fill`, in scratch mode

    def claim(self) -> Places:
        """Make the folders that the sandbox is built on. Raises OSError or Refusal."""
        return Places()

    def fill(self, hidden: list[str], tmp: str, folder: str) -> None:
        """Bring them up to date, now that the sandbox is known to work. Raises OSError or Refusal.

        A copy must lack the `hidden` paths. `tmp` is the gate's TMPDIR and `folder` the run's, as the host sees them.
        """

    def note(self, outcome: Outcome) -> None:
        """Learn what has become of the gate. Until the first call, it is "not started"."""

    def finish(self) -> list[str]:
        """Store what should outlast the run, and return hints for its result."""
        return []

    def close(self) -> None:
        """Release the folders. This is called however the run went."""
