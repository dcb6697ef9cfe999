"""`list_gates`: what the policy lets a caller run."""

from __future__ import annotations

import json
from typing import Any

from gaterunner.policy import admit
from gaterunner.policy.model import Gate, Policy
from gaterunner.session import tool_schemas
from gaterunner.util.text import line, size

from .answers import Answer


def list_gates(policy: Policy) -> Answer:
    gates = {name: _facts(policy, gate) for name, gate in policy.gates.items()}
    limits = policy.limits
    rows = [f"named gates: {len(gates) or 'none'}", *(_row(name, facts, policy) for name, facts in gates.items())]
    extensions = list(policy.interpreters)
    rows += [
        f"scripts: {' '.join(extensions)} in {tool_schemas.places(policy)}"
        if policy.roots
        else "scripts: none may run",
        f"mode: {policy.mode}; network: {policy.network}",
        f"limits: timeout_s {limits.timeout_s:g} (at most {limits.max_timeout_s:g}), "
        f"{size(limits.output_bytes)} of output shown, {size(limits.memory)} of memory, {limits.processes} processes, "
        f"{limits.max_args} arguments of {limits.max_arg_chars} characters",
    ]
    structured = {
        "gates": gates,
        "roots": tool_schemas.roots(policy),
        "extensions": extensions,
        "mode": policy.mode,
        "network": policy.network,
        "limits": vars(limits),
    }
    return Answer("\n".join(map(line, rows)), structured)


def _facts(policy: Policy, gate: Gate) -> dict[str, Any]:
    """Never its environment, which may hold secrets, nor its faults, which would tell a caller what to dodge."""
    optional = {
        "report": gate.report,
        "keep": list(gate.keep),
        "manual": gate.manual,
        "connect": [*policy.connect, *gate.connect],
    }
    return {
        "description": gate.description,
        "script": gate.script,
        "argv": list(gate.argv),
        "allow_args": list(gate.allow_args),
        "needs": list(gate.needs),
        "mode": admit.ceiling(policy, gate),
        "timeout_s": gate.timeout_s or policy.limits.timeout_s,
    } | {key: value for key, value in optional.items() if value}


def _row(name: str, facts: dict[str, Any], policy: Policy) -> str:
    parts = [facts["description"]] if facts["description"] else []
    parts.append(f"runs {facts['script']}")
    if facts["argv"]:
        parts[-1] += " " + json.dumps(facts["argv"], ensure_ascii=False)
    parts.append(
        f"each of argv must match {' or '.join(facts['allow_args'])}" if facts["allow_args"] else "takes no argv"
    )
    for key, words in (("needs", "needs"), ("keep", "changes the workspace's"), ("connect", "may connect to")):
        if facts.get(key):
            parts.append(f"{words} {', '.join(facts[key])}")
    if facts.get("manual"):
        parts.append("runs only when named")
    if facts["mode"] != policy.mode:
        parts.append(f"mode {facts['mode']}")
    if facts["timeout_s"] != policy.limits.timeout_s:
        parts.append(f"timeout_s {facts['timeout_s']:g}")
    return f"- {name}: {'; '.join(parts)}"
