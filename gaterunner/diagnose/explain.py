"""What a call would get, and why: read off the same plan that a run would use."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from gaterunner.copies import borrow, slots
from gaterunner.errors import Refusal
from gaterunner.kernel import Kernel, Strategy, Unavailable
from gaterunner.policy import access, admit, globs, keys, secrets
from gaterunner.policy.model import DANGER, SCRATCH, Policy, Request, wider
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, tables

from .denials import liftable_calls

_SANDBOX_KEYS = ("runner", "accept_gaps", "network", "read", "write", "protect", "hide", "allow_syscalls")
_FLAGS = {"mode": "--mode", "runner": "--runner", "accept_gaps": "--accept-gap"}


def report(kernel: Kernel, request: Request) -> dict[str, Any]:
    """The sandbox is really built, since a runner is chosen by trying it. No gate is started."""
    policy = kernel.policy
    has_call = request.script is not None or request.gate is not None
    decision = {"status": "allowed" if has_call else "no script given", "code": None, "message": None}
    plan, strategy, sandbox = kernel.planner.outline(policy.mode), None, None
    try:
        plan = kernel.planner.plan(request) if has_call else plan
        strategy = kernel.rehearse(plan)
        sandbox = strategy.sandbox(plan.access.mode)
    except Refusal as refusal:
        decision = {"status": refusal.status, "code": refusal.code, "message": refusal.message}
        sandbox = refusal.sandbox if isinstance(refusal, Unavailable) else None
    standing = "pinned" if policy.pinned else "the operator's" if policy.trusted else "not pinned"
    return {
        "ok": decision["code"] is None,
        "workspace": policy.workspace,
        "policy": f"{policy.file} ({standing})" if os.path.lexists(policy.file) else "none: the defaults",
        "decision": decision,
        "command": [plan.interpreter, plan.call.script, *plan.call.argv] if plan.interpreter else None,
        "sandbox": sandbox and vars(sandbox),
        "settings": _settings(policy),
        "paths": _paths(plan),
        "caches": _caches(plan),
        "env": sorted(plan.env),  # names only: values may be secret
        "no_effect": list(_no_effect(kernel, plan, strategy)),
    }


def _settings(policy: Policy) -> dict[str, dict[str, Any]]:
    given, settings = policy.given, {}

    def add(key: str, value: object, is_given: bool) -> None:
        origins = [policy.file] if is_given else []
        if key in policy.options:  # an option replaces what the file says, but for the gaps, which add up
            origins = [*origins, _FLAGS[key]] if key == "accept_gaps" else [_FLAGS[key]]
        settings[key] = {"value": value, "origin": " and ".join(origins) or "default"}

    for key in keys.POLICY:
        add(key, getattr(policy, key), key in given)
    for key, value in {"pass": policy.env.passed, "set": policy.env.set}.items():
        add(f"env.{key}", value, key in given.get("env", {}))
    for key, value in vars(policy.limits).items():
        add(f"limits.{key}", value, key in given.get("limits", {}))
    for name, gate in given.get("gates", {}).items():
        for key, value in gate.items():
            add(f"gates.{name}.{key}", [fault["name"] for fault in value] if key == "faults" else value, True)
    return settings


def _paths(plan: Plan) -> dict[str, list[str]]:
    seen, guards = plan.access, plan.guards
    if seen.mode == DANGER:
        return {}
    return {
        "readable": [seen.workspace, *seen.readable],
        "writable": list(seen.writable),
        "protected": list(guards.protected),
        "protected_if_created": list(guards.absent),
        "hidden": [*guards.hidden, *seen.secrets],
        "borrowed": list(plan.lent.values()),
    }


def _caches(plan: Plan) -> dict[str, Any]:
    """What is kept for this workspace, and what this call would keep or be shown."""
    policy, lasting = plan.policy, plan.lasting
    folder = slots.area(policy.state, policy.workspace)
    kept = []
    for _, folders in sorted(slots.units(folder)):
        for slot in folders:
            record = slots.read(slot)
            if record.get("bytes") or record.get("copy_bytes"):
                use = paths.shown(slot, folder).partition("/")[0].partition("-")[0]
                sizes = {"bytes": record["bytes"], "copy_bytes": record["copy_bytes"]}
                kept.append({"gate": record.get("gate"), "use": use, "folder": slot, **sizes})
    return {
        "cache": bool(lasting and lasting.cache),
        "outputs": {output.path: output.owner for output in lasting.outputs} if lasting else {},
        "kept": kept,
        "limit_bytes": policy.limits.cache_bytes,
    }


def _idle_gate_keys(policy: Policy) -> Iterator[str]:
    for name, gate in policy.gates.items():
        mode = admit.ceiling(policy, gate)
        for key in ("outputs", "keep"):
            if getattr(gate, key) and mode != SCRATCH:
                yield f'gates.{name}.{key}: the gate runs in {mode} mode, and this needs mode = "scratch"'
        if wider(mode, SCRATCH):
            for need in gate.needs:
                if policy.gates[need].outputs and admit.ceiling(policy, policy.gates[need]) == SCRATCH:
                    yield f"gates.{need}.outputs: {name} runs in {mode} mode, so it sees the real folders instead"


def _no_effect(kernel: Kernel, plan: Plan, strategy: Strategy | None) -> Iterator[str]:
    policy, seen, guards = kernel.policy, plan.access, plan.guards
    workspace = policy.workspace
    modes = {policy.mode, *(admit.ceiling(policy, gate) for gate in policy.gates.values())}
    yield from _idle_gate_keys(policy)
    if modes == {DANGER}:
        yield from (f"{key}: there is no sandbox in {DANGER}" for key in _SANDBOX_KEYS if key in policy.given)
        return
    for key in ("read", "write"):
        for entry in getattr(policy, key):
            if why := _idle_grant(key, entry, plan, modes):
                yield f"{key} = {entry!r}: {why}"
    for name, obstacle in borrow.obstacles(plan).items():
        if obstacle:
            yield f"borrow = {name!r}: {obstacle}"
    for key in ("hide", "protect", "judges"):
        for pattern in getattr(policy, key):
            if not any(map(os.path.lexists, globs.expand(pattern, workspace))):
                yield f"{key} = {pattern!r}: it matches nothing now"
    if policy.protect and not (seen.writable or guards.protected or len(modes) > 1):
        yield f"protect: nothing is writable in {seen.mode} mode"
    if policy.judges and not policy.pinned:
        yield "judges: a change to them is not noticed until `gaterunner trust` pins them"
    if policy.scratch != "auto" and SCRATCH not in modes:
        yield "scratch: no gate runs in scratch mode"
    for root in policy.roots:
        if root != "workspace" and not os.path.exists(admit.resolve(root, workspace) or ""):
            yield f"roots = {root!r}: it does not exist, or is a link that leaves the workspace"
    yield from (f"env.pass = {name!r}: it is not set" for name in policy.env.passed if name not in kernel.environ)
    for name in policy.allow_syscalls:
        if name not in liftable_calls():
            yield f"allow_syscalls = {name!r}: it is not among the calls that this can allow"
    for gap in policy.accept_gaps:
        if strategy and gap not in strategy.gaps:
            yield f"accept_gaps = {gap!r}: this sandbox does not have that gap"


def _idle_grant(key: str, entry: str, plan: Plan, modes: set[str]) -> str | None:
    policy, workspace = plan.policy, plan.access.workspace
    path = paths.absolute(entry, workspace)
    inside, defaults = paths.within(path, workspace), tables.load("paths")
    if key == "write" and inside and not any(access.writes_apply(policy, mode) for mode in modes):
        return f"the workspace is not written in {policy.mode} mode"
    if paths.shown(path, workspace) in defaults["protected"] and key == "write":
        return None  # frees it, present or not
    if not access.grant(entry, policy):
        return "it does not exist, or is reached through a link in the workspace or a `write` folder"
    if paths.within_any(path, plan.guards.hidden):
        return "it is hidden, which comes first"
    if key == "write" and paths.within_any(path, plan.guards.protected):
        return "it is protected, and only a default's exact name frees it"
    if key == "read" and inside and path not in secrets.in_workspace(policy._replace(read=())):
        return "the workspace is readable already"
    return None
