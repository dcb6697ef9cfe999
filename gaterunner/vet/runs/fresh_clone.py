"""The first runs of an approved tree, which find out what a fresh clone of it needs of the ignored files.

The gates first run with every ignored file that `trust` stored. If they touch none, that is all. Otherwise they run
again with none, as on a fresh clone, which shows which of those files they build and whether they need the others.
All these runs start with empty caches, so that the gates open every file that they use.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.trees import approved_store, snapshots
from gaterunner.trees.snapshots import Files
from gaterunner.util import paths

from . import stand_ins, tracing
from .builds import Builds
from .executor import Executor
from .tree_runner import builders

Outcomes = dict[str, Outcome]
_ROOM_IN_TIME_OUT = 4  # a gate runs beside others only if it could take this many times as long


def run(executor: Executor, jobs: int | None, installs: dict[str, str], keep_caches: Callable[[], None]) -> Outcomes:
    """Run the gates on the approved tree, and fill in `executor.builds`.

    `keep_caches` is called right after each run that may be the one whose outcomes are returned.
    """
    files, stored = executor.approved.files, executor.approved.ignored
    executor.builds.take(builds := Builds(installs=installs))
    outcomes = executor.check_cold(files, stored, jobs)
    keep_caches()
    trace = _trace(executor, outcomes)
    touched = {path for path in stored if trace.may_have_opened(path) or path in trace.written}
    if touched:
        bare = executor.check_cold(files, {}, jobs)
        needs_none = all(is_as_good(bare.get(name), outcome) for name, outcome in outcomes.items())
        built = _trace(executor, bare).written & stored.keys()
        builds.products, builds.unneeded = _old_builds(executor, built, touched, needs_none)
        executor.builds.take(builds)
        if builds.products or builds.unneeded:
            is_bare_enough = needs_none or not executor.ignored
            outcomes = bare if is_bare_enough else executor.check_cold(files, executor.ignored, jobs)
            keep_caches()
    builds.built = _outermost_new(executor, _trace(executor, outcomes).written.union(builds.products))
    for name, outcome in outcomes.items():
        if (opened := executor.trace(outcome.result).opened) is not None:
            builds.opened[name] = sorted(opened)
        if _can_run_side_by_side(executor, executor.session.policy.gates[name], outcome):
            builds.side_by_side.append(name)
    executor.builds.take(builds)
    return outcomes


def _trace(executor: Executor, outcomes: Outcomes) -> tracing.Trace:
    return tracing.combined(executor.trace(outcome.result) for outcome in outcomes.values())


def _outermost_new(executor: Executor, written: frozenset[str]) -> list[str]:
    """Return the written paths that the tree lacks. A folder that the gates made stands for all that lies in it."""
    recorded = executor.approved.recorded
    given = {*executor.approved.files, *executor.ignored, *(recorded.empty if recorded else ())}
    given |= {folder for path in given for folder in snapshots.folders_above(path)}
    found = set()
    for path in written - given:
        if not (approved_store.is_cache(path) or path.startswith(".git/")):
            found.add([path, *(folder for folder in snapshots.folders_above(path) if folder not in given)][-1])
    taken = [*executor.approved.borrowed, *executor.approved.data]
    return sorted(
        path for path in found if not any(paths.within(each, path) or paths.within(path, each) for each in taken)
    )


def _old_builds(
    executor: Executor, built: frozenset[str], touched: set[str], needs_none: bool
) -> tuple[list[str], list[str]]:
    """Return the `products` and the `unneeded` files of `Builds`."""
    stored: Files = executor.approved.ignored
    code = {path for path, entry in stored.items() if stand_ins.holds_code(path, entry, executor.approved.contents)}
    if not needs_none:
        # Something is missed, and it may be a file that the gates made anew: opening a database makes an empty one.
        return sorted(built & code), []
    # What lies beside the products in a folder of their own was built from files that are gone.
    homes = set(map(os.path.dirname, built & code)) - set(map(os.path.dirname, executor.approved.files))
    products = built | {path for path in code if os.path.dirname(path) in homes}
    return sorted(products), sorted((touched & code) - products)


def is_as_good(without: Outcome | None, reference: Outcome) -> bool:
    """Return whether a gate passed without some files, and ran as many tests as it did with them.

    A gate that fails either way shows nothing: its failure may hide the need.
    """
    return without is not None and without.result.status == "passed" and _count_run(without) >= _count_run(reference)


def _count_run(outcome: Outcome) -> int:
    return sum(case.status != "skipped" for case in outcome.cases or ())


def _can_run_side_by_side(executor: Executor, gate: Gate, outcome: Outcome) -> bool:
    """Return whether two runs of this gate can go on at once, and neither notice the other.

    On Landlock each copy lies at another path, which makes the caches useless. Two runs would share a service.
    """
    policy, result = executor.session.policy, outcome.result
    chain = [gate, *(policy.gates[name] for name in builders(policy, gate.name))]
    if policy.network != "none" or policy.connect or any(each.connect for each in chain):
        return False
    has_time = result.duration_s * _ROOM_IN_TIME_OUT < (gate.timeout_s or policy.limits.timeout_s)
    return has_time and bool(result.sandbox and result.sandbox.runner == "bwrap")
