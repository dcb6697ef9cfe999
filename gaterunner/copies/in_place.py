"""What a run gets if it needs no slot: it is in the workspace itself, or on an overlay."""

from __future__ import annotations

from gaterunner.kernel import Places, Strategy, Supply
from gaterunner.policy import dependencies
from gaterunner.policy.plan import Plan

from . import hidden_index
from .changes import OverlayScratch


class InPlace(Supply):
    """Supplies a run that needs no slot. `tracked_hidden` is what `hidden_index.tracked_hidden` returned."""

    def __init__(self, plan: Plan, strategy: Strategy, tracked_hidden: list[int]) -> None:
        self._plan, self._strategy, self._tracked_hidden = plan, strategy, tracked_hidden

    def claim(self) -> Places:
        return self._completed(Places())

    def _completed(self, places: Places) -> Places:
        """Add the checkouts that Python must be steered away from, and git's index."""
        plan, runner = self._plan, self._strategy.runner
        originals = {real.removesuffix("/" + name) for name, real in plan.lent.items() if dependencies.is_whole(name)}
        if places.copy and runner == "landlock" and any(map(dependencies.is_whole, places.borrowed)):
            originals.add(plan.access.workspace)
        if self._tracked_hidden and runner == "bwrap":
            places = places._replace(git_index=hidden_index.for_mounting(plan, places, self._tracked_hidden))
        return places._replace(originals=tuple(sorted(originals)))

    def fill(self, hidden: list[str], tmp: str, folder: str) -> None:
        if self._strategy.workspace == "overlay":
            self.scratch = OverlayScratch(self._plan.access.workspace, folder + "/work")
