"""What lasts from one of a gate's runs to the next: its cache, and the outputs that it leaves or is shown."""

from __future__ import annotations

import os

from gaterunner.util import tables
from gaterunner.util.record import Record

from .model import READ_ONLY, SCRATCH, Gate, Policy
from .staging import CACHE


class Output(Record):
    path: str  # from the workspace
    owner: str  # the first gate to list it, among a gate and those that it needs
    is_kept: bool  # whether this gate's writes to it last


class Lasting(Record):
    # Gates that pass outputs to each other must find them at one path, so they share a copy of the workspace.
    # This names the group by one of its gates.
    group: str
    cache: bool
    outputs: tuple[Output, ...]  # a folder before those that lie in it


def lasting(policy: Policy, gate: Gate, mode: str) -> Lasting | None:
    """Return what lasts for a gate. Only a copy can show outputs, so one that writes the real workspace has none."""
    owners = _owners(policy, gate) if mode in (READ_ONLY, SCRATCH) else {}
    own = set(map(os.path.normpath, gate.outputs))
    outputs = tuple(
        Output(path=path, owner=owner, is_kept=mode == SCRATCH and path in own)
        for path, owner in sorted(owners.items())
        if mode == SCRATCH or owner != gate.name
    )
    if not (gate.cache or outputs):
        return None
    return Lasting(
        group=_group(policy, set(owners.values())) if outputs else gate.name, cache=gate.cache, outputs=outputs
    )


def running_order(policy: Policy, gate: Gate) -> list[Gate]:
    """Return all that a gate needs, directly or not, and then the gate. Each comes after its own needs."""
    ordered = []
    seen, trail = {gate.name}, [gate]
    while trail:
        need = next((name for name in trail[-1].needs if name not in seen), None)
        if need:
            seen.add(need)
            trail.append(policy.gates[need])
        else:
            ordered.append(trail.pop())
    return ordered


def _owners(policy: Policy, gate: Gate) -> dict[str, str]:
    """Return each output of a gate and of all that it needs, with the first gate to list it."""
    last_first = reversed(running_order(policy, gate))
    return {os.path.normpath(output): each.name for each in last_first for output in each.outputs}


def _group(policy: Policy, members: set[str]) -> str:
    """Name the group of these gates. Two are in one group if some gate sees the outputs of both."""
    others = [set(_owners(policy, gate).values()) for gate in policy.gates.values()]
    while joining := [owners for owners in others if owners & members and owners - members]:
        members = members.union(*joining)
    return min(members)


def environment(env: dict[str, str], policy: Policy, gate: Gate, outputs: tuple[Output, ...]) -> dict[str, str]:
    """Return a gate's environment, with each known tool pointed at the cache. What the policy sets or passes stands."""
    names = {output.path for output in outputs}
    ours = {"GATERUNNER_CACHE": CACHE}
    for name, tool in tables.load("caches")["tools"].items():
        if "variable" in tool and tool.get("unless") not in names:
            ours[tool["variable"]] = f"{CACHE}/{name}"
    chosen = {*policy.env.set, *policy.env.passed, *gate.env.set, *gate.env.passed}
    theirs = {name: value for name, value in env.items() if name in chosen}
    return {name: value for name, value in env.items() if name != "PYTHONDONTWRITEBYTECODE"} | ours | theirs
