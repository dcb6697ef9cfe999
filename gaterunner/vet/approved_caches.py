"""What a check starts from if someone will rely on its verdict, as with a receipt.

It gets the approved tree's caches, and never the caller's. It also goes without the workspace's old build products,
so that the gates build them anew, as on a fresh clone.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.policy import admit, pins
from gaterunner.policy.model import SCRATCH, Policy
from gaterunner.policy.staging import Staging
from gaterunner.session import aio, caches
from gaterunner.trees import approved_store
from gaterunner.trees.walk import NoDigest, Walk

from .runs import builds


@asynccontextmanager
async def approved_caches(policy: Policy) -> AsyncIterator[Staging]:
    """Yield a staging whose runs share their caches and outputs. What they write there is dropped at the end."""
    key, left_out = await aio.cancellable(lambda cancel: _prepare(policy, cancel))
    if not _keeps_anything(policy):
        yield Staging(left_out=left_out)
        return
    with caches.isolated(policy, key) as scope:
        yield Staging(caches=scope, left_out=left_out)


def _keeps_anything(policy: Policy) -> bool:
    return any(gate.cache or gate.outputs for gate in policy.gates.values())


def _can_build(policy: Policy) -> bool:
    """Return whether every gate could build again what is left out. A read-only one could not."""
    return all(admit.ceiling(policy, gate) == SCRATCH for gate in policy.gates.values() if not gate.manual)


def _prepare(policy: Policy, cancel: Cancel) -> tuple[str | None, tuple[str, ...]]:
    """Run the approved tree if need be. Return the name of its caches' snapshot, and the paths to leave out.

    With no name, the caches start empty.
    """
    try:
        pin = pins.find(policy) if policy.pinned else None
        if not (pin and pin.approved):
            return None, ()
        key: str = pin.approved["id"]
        if _needs_a_run(policy, key):
            _run_approved_tree(policy, cancel)
        known = builds.load(policy, key)
        return key, _old_builds(policy, known.built, cancel) if known and _can_build(policy) else ()
    except (Refusal, NoDigest, OSError):
        return None, ()  # the check that follows will say what is wrong


def _needs_a_run(policy: Policy, key: str) -> bool:
    if not _keeps_anything(policy):
        is_known = not _can_build(policy) or builds.load(policy, key)
        return not is_known and bool(approved_store.load(policy.state, key).ignored)
    with caches.isolated(policy, key) as scope:
        return not (scope.has_snapshot and builds.load(policy, key))


def _old_builds(policy: Policy, built: list[str], cancel: Cancel) -> tuple[str, ...]:
    """Return those of these paths that the workspace holds, unless the digest that is signed covers them."""
    present = [path for path in built if os.path.lexists(os.path.join(policy.workspace, path))]
    if not present:
        return ()
    walk = Walk(policy, lambda _: cancel.check())
    covered = {os.fsdecode(path).removesuffix("/") for path in (*walk.files, *walk.folders)}
    return tuple(path for path in present if path not in covered)


def _run_approved_tree(policy: Policy, cancel: Cancel) -> None:
    from . import approved_tree  # these are slow to import, and are needed once for each `trust`
    from .runs import work_folders
    from .vetter import Vetter

    with work_folders.temporary(policy.state) as folder:
        try:
            approved = approved_tree.of_pin(approved_tree.Setting.of(policy), os.path.join(folder, "contents"))
        except approved_tree.PolicyChanged:
            return
        vetter = Vetter(approved, folder, cancel)
        if not vetter.dependencies.findings():
            with (
                vetter.executor(cancel) as executor,
                executor.session.span("the approved tree", trial=True) as executor.span,
            ):
                vetter.warm_up(executor)
