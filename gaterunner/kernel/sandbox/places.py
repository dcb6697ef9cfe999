"""The folders that a service supplies for one run, and the kernel's checks of them.

The kernel does not make copies or caches. It grants them to a gate, though, so it checks where they lie and what they
lack. A fault in the service can then spoil a run, but it cannot show a gate a path that the plan hides.
"""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.kernel import leftovers
from gaterunner.policy.access import hidden_names
from gaterunner.policy.plan import Plan
from gaterunner.util import paths
from gaterunner.util.record import Record
from gaterunner.util.text import quoted

STORE = "warm"  # the part of the state folder that holds the slots


class Places(Record):
    slot: str | None = None  # the run's own part of the store, which holds its copy and its cache
    copy: str | None = None  # stands for the workspace
    cache: str | None = None  # is $GATERUNNER_CACHE
    borrowed: tuple[str, ...] = ()  # the workspace's own dependency folders, which the copy leads to
    # The checkouts to which a borrowed virtual environment may lead. Python is pointed at the gate's own instead.
    originals: tuple[str, ...] = ()
    git_index: tuple[str, str] | None = None  # a file for bwrap to mount, and git's index, which it stands for


def check_folders(plan: Plan, places: Places, *, needs_copy: bool) -> None:
    """Refuse folders that the plan does not allow. This comes before the sandbox is built on them."""
    if needs_copy != bool(places.copy):
        raise _fault("a copy of the workspace is missing" if needs_copy else "a copy of the workspace was not wanted")
    for folder in filter(None, (places.copy, places.cache)):
        if not (places.slot and _is_slot(plan, places.slot) and _lies_in(folder, places.slot)):
            raise _fault(f"{quoted(folder)} is not in the run's slot")
    for folder in places.borrowed:
        if not _lies_in(folder, plan.access.workspace) or paths.within_any(folder, plan.guards.hidden):
            raise _fault(f"{quoted(folder)} is hidden, or is not in the workspace")
    if places.git_index:
        file, index = places.git_index
        if not (_lies_in(file, _store(plan)) and plan.access.shows(index)):
            raise _fault(f"{quoted(file)} may not stand for git's index")


def hidden_in_copy(plan: Plan) -> list[str]:
    """Return the paths that a copy must lack, relative to its root."""
    workspace, source = plan.access.workspace, plan.staging.source
    hidden = [paths.shown(path, workspace) for path in plan.guards.hidden if paths.within(path, workspace)]
    if source:
        routes = map(paths.Route, hidden_names(plan.policy._replace(workspace=source)))
        hidden += [paths.shown(route.real, source) for route in routes if paths.within(route.real, source)]
    return hidden


def check_copy(plan: Plan, copy: str, hidden: list[str]) -> None:
    """Refuse a copy that holds a hidden path. Nothing is mounted over those, so the gate could read it.

    A link holds no content, and the sandbox decides whether it leads anywhere. An output holds only what gates built.
    """
    outputs = [output.path for output in plan.lasting.outputs] if plan.lasting else []
    for name in hidden:
        path = os.path.join(copy, name)
        is_masked = plan.access.can_write(os.path.join(plan.access.workspace, name))
        if os.path.lexists(path) and _lies_in(path, copy) and not (is_masked or paths.within_any(name, outputs)):
            raise _fault(f"the copy of the workspace holds {quoted(name)}, which is hidden")


def _store(plan: Plan) -> str:
    return os.path.realpath(os.path.join(plan.policy.state, STORE))


def _is_slot(plan: Plan, slot: str) -> bool:
    """A run with a scope must use that scope's slots, and no run may use a snapshot."""
    parent = os.path.dirname(slot)
    if plan.staging.caches:
        return parent == plan.staging.caches.folder
    name = os.path.basename(parent)
    if _lies_in(parent, _store(plan)):
        return name == "own" or name.startswith("isolated-")
    # Where the state folder cannot be written, the slots lie in a temporary folder.
    return name.startswith(leftovers.PREFIX) and not paths.within(parent, plan.access.workspace)


def _lies_in(path: str, folder: str) -> bool:
    """Whether `path` is below `folder`, and is reached through no link."""
    return path != folder and paths.within(path, folder) and os.path.realpath(path) == path


def _fault(problem: str) -> Refusal:
    return Refusal("INTERNAL", f"{problem}, so nothing was run. This is a fault in gaterunner")
