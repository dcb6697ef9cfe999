"""Copies of the workspace, caches and outputs: the folders that a run gets besides the host's own.

The session hands `supply` to the kernel, which checks each folder before it grants it. So a fault here can give a wrong
result, but cannot weaken a sandbox. Whatever a gate has written is touched only through `kernel.nofollow`::

    prepare.py       one run's copy, cache and outputs
    in_place.py      a run that needs none of these
    outputs.py       which folders may be outputs
    slots.py         where they are stored, and when they are removed
    sync.py          bringing a copy up to date; index.py holds what it knows of each folder
    mtimes.py        making tools rebuild what has changed
    outdated.py      removing what no file's time would make a tool rebuild
    changes.py       what a gate wrote in scratch mode
    borrow.py        dependency folders, which are linked and not copied
    hidden_index.py  an index for git, where a tracked file is hidden
"""

from __future__ import annotations

from gaterunner.kernel import Strategy, Supply
from gaterunner.policy.plan import Plan

from . import hidden_index


def supply(plan: Plan, strategy: Strategy) -> Supply | None:
    """Return what supplies this run's folders, or None if this strategy cannot serve the plan."""
    tracked_hidden = hidden_index.tracked_hidden(plan)
    if strategy.workspace == "overlay" and tracked_hidden:
        return None  # git must get another index, and be able to replace it. Only a copy allows both
    if strategy.workspace == "direct" and not (plan.lasting or plan.lent or tracked_hidden):
        return Supply()
    # These are imported only now, since a plain `run` needs neither.
    if plan.lasting or strategy.workspace == "copy":
        from .prepare import Stage

        return Stage(plan, strategy, tracked_hidden)
    from .in_place import InPlace

    return InPlace(plan, strategy, tracked_hidden)
