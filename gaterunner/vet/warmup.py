"""Making the snapshot of the caches from which receipts start, if no `vet` has yet."""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.policy import pins
from gaterunner.policy.model import Policy
from gaterunner.session import caches

from . import folders, standard
from .core import Vetter


def ensure(policy: Policy, cancel: Cancel) -> None:
    """Run the gates once on the approved tree. If that cannot be done, receipts merely start with empty caches."""
    if not (policy.pinned and any(gate.cache or gate.outputs for gate in policy.gates.values())):
        return
    try:
        pin = pins.find(policy)
        if not (pin and pin.approved):
            return
        with caches.isolated(policy, pin.approved["id"]) as scope:
            if scope.has_snapshot:
                return
        with folders.temporary(policy.state) as folder:
            approved = standard.of_pin(standard.Setting.of(policy), os.path.join(folder, "contents"))
            vetter = Vetter(approved, folder, cancel)
            if not vetter.dependencies.findings():
                with vetter.bench(cancel) as bench, bench.session.span("the approved tree", trial=True) as bench.span:
                    vetter.warm_up(bench)
    except (Refusal, standard.PolicyChanged, OSError):
        pass  # the check that follows will say what is wrong
