"""Building what a gate needs, when it is run alone. Otherwise it would be shown an old build, and could pass on it."""

from __future__ import annotations

from gaterunner.errors import Refusal
from gaterunner.policy import caches
from gaterunner.policy.model import Request
from gaterunner.policy.plan import Planner


def builders(planner: Planner, request: Request) -> list[str]:
    """Return the gates whose outputs this call would be shown, in the order in which to run them."""
    try:
        plan = planner.plan(request)
    except (Refusal, OSError):
        return []  # the call itself will say what is wrong
    if not (plan.call.gate and plan.lasting and plan.lasting.outputs):
        return []
    return [gate.name for gate in caches.running_order(plan.policy, plan.call.gate)[:-1] if gate.outputs]
