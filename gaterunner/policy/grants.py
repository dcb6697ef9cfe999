"""What a policy grants: the folders that it lets others write, and all that goes beyond the defaults."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gaterunner.errors import Refusal
from gaterunner.util import paths
from gaterunner.util.text import listed

from . import keys
from .model import Gate, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from gaterunner.util.record import Record

    R = TypeVar("R", bound=Record)


def written(policy: Policy) -> list[str]:
    """Return where the `write` entries really lead."""
    return [paths.Route(paths.absolute(entry, policy.workspace)).real for entry in policy.write]


def untrusted(policy: Policy) -> list[str]:
    """Return the folders in which a caller or a gate can plant a link or a program."""
    return [policy.workspace, *written(policy)]


def beyond_defaults(policy: Policy) -> list[str]:
    """Return the grants that refuse every call until `trust`, each as a line of the file."""
    return _lines(policy, policy.gates.values(), keys.EVERY_CALL)


def of_call(policy: Policy, gate: Gate | None) -> list[str]:
    """Return the grants that refuse only the calls which use them, until `trust`. A plain script has no gate."""
    return _lines(policy, [gate] if gate else [], keys.ITS_CALLS)


def every(policy: Policy) -> list[str]:
    """Return all that `trust` would let the policy do."""
    return _lines(policy, policy.gates.values(), keys.EVERY_CALL, keys.ITS_CALLS, keys.NO_CALL)


def refuse_new(withheld: list[str] | None) -> None:
    if withheld:
        message = f"a running server or Runner takes no new grant; have the operator restart it for {listed(withheld)}"
        raise Refusal("POLICY_UNTRUSTED", message)


def _lines(policy: Policy, gates: Iterable[Gate], *kinds: str) -> list[str]:
    return [f"{name} = {value!r}" for key, name, value in each(policy, gates) if key.refuses in kinds]


def each(policy: Policy, gates: Iterable[Gate]) -> Iterator[tuple[keys.Key, str, Any]]:
    """Yield each grant of the policy and of these gates: its key, its name in the file, and its value."""
    # The operator's options are no grants, and they do not cover up those of the file.
    as_written = keys.fields(keys.POLICY, policy.given)
    policy = policy._replace(**{name: as_written[name] for name in policy.options})
    tables: list[tuple[str, dict[str, keys.Key], Record]]
    tables = [("", keys.POLICY, policy), ("env.", keys.ENV, policy.env), ("limits.", keys.LIMITS, policy.limits)]
    for gate in gates:
        tables += [(f"gates.{gate.name}.", keys.GATE, gate), (f"gates.{gate.name}.env.", keys.ENV, gate.env)]
        tables += [(f"gates.{gate.name}.faults[{n}].", keys.FAULT, fault) for n, fault in enumerate(gate.faults)]
    for prefix, table, values in tables:
        for name, key in table.items():
            value = getattr(values, keys.field(name))
            granted: Any = value != key.default and key.needs_trust(value, policy.workspace)
            if granted:
                yield key, prefix + name, list(granted) if isinstance(granted, tuple) else granted


def on_copies(policy: Policy) -> Policy:
    """Return the policy with the default in place of each key that does not hold on copies."""
    gates = {}
    for name, gate in policy.gates.items():
        faults = tuple(_on_copies(keys.FAULT, fault) for fault in gate.faults)
        gates[name] = _on_copies(keys.GATE, gate)._replace(env=_on_copies(keys.ENV, gate.env), faults=faults)
    env, limits = _on_copies(keys.ENV, policy.env), _on_copies(keys.LIMITS, policy.limits)
    return _on_copies(keys.POLICY, policy)._replace(env=env, limits=limits, gates=gates)


def _on_copies(table: dict[str, keys.Key], values: R) -> R:
    return values._replace(**{keys.field(name): key.default for name, key in table.items() if not key.on_copies})
