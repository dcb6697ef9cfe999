"""Compare the grants of two policies, for `trust` to show and for a running server to refuse."""

from __future__ import annotations

from typing import Any

from gaterunner.policy import grants
from gaterunner.policy.model import MODES, Policy, wider


def added(old: Policy, new: Policy) -> list[str]:
    """Return the grants of `new` that go beyond those of `old`. A shorter list or a lower limit does not."""
    had = {name: value for _, name, value in grants.each(old, old.gates.values())}
    now = grants.each(new, new.gates.values())
    return [f"{name} = {value!r}" for _, name, value in now if not (name in had and _is_within(value, had[name]))]


def _is_within(value: Any, old: Any) -> bool:
    if isinstance(value, list):
        return all(item in old for item in value)
    if value in MODES:
        return not wider(value, old)
    return bool(value <= old if isinstance(value, int | float) else value == old)
