"""The caches with which a check runs if it is to get a receipt: the approved tree's, and never the caller's."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.policy import pins
from gaterunner.policy.model import Policy
from gaterunner.policy.staging import IN_PLACE, Staging
from gaterunner.session import aio, caches


@asynccontextmanager
async def approved_caches(policy: Policy) -> AsyncIterator[Staging]:
    """Runs with this staging share their caches and outputs, and what they write there is dropped at the end."""
    if not any(gate.cache or gate.outputs for gate in policy.gates.values()):
        yield IN_PLACE
        return
    key = await aio.cancellable(lambda cancel: _snapshot(policy, cancel))
    with caches.isolated(policy, key) as scope:
        yield Staging(caches=scope)


def _snapshot(policy: Policy, cancel: Cancel) -> str | None:
    """The name of the approved tree's snapshot, which is made if need be. With None, the caches start empty."""
    try:
        pin = pins.find(policy) if policy.pinned else None
        if not (pin and pin.approved):
            return None
        key: str = pin.approved["id"]
        with caches.isolated(policy, key) as scope:
            has_snapshot = scope.has_snapshot
        if not has_snapshot:
            _run_approved_tree(policy, cancel)
        return key
    except (Refusal, OSError):
        return None  # the check that follows will say what is wrong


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
