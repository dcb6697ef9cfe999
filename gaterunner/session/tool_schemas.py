"""The tools that a policy offers, as a model is told of them. This imports neither mcp nor trio.

The schemas keep to `type`, `enum`, `items` and `required`, which every host and model API takes.
Bounds are stated in words, and enforced by admission.
"""

from __future__ import annotations

from typing import Any, TypedDict

from gaterunner.kernel import spills
from gaterunner.policy import admit
from gaterunner.policy.model import MODES, Policy, wider
from gaterunner.util import paths
from gaterunner.util.text import line, listed, size


class Tool(TypedDict):
    name: str
    description: str
    input_schema: dict[str, Any]


def offered(policy: Policy) -> list[Tool]:
    tools = [run_gate(policy), _list_gates(), _read_output(), _check(policy), _falsify(policy), _vet(policy)]
    return [tool for tool in tools if tool]


def roots(policy: Policy) -> list[str]:
    return [line(paths.shown(root, policy.workspace)) for root in admit.roots(policy)]


def places(policy: Policy) -> str:
    return listed(["the workspace" if root == "." else root for root in roots(policy)]) or "no folder"


def widest_mode(policy: Policy) -> str:
    return max([policy.mode, *(admit.ceiling(policy, gate) for gate in policy.gates.values())], key=MODES.index)


def run_gate(policy: Policy) -> Tool | None:
    """None if the policy lets nothing run."""
    limits, choices = policy.limits, []
    fields: dict[str, Any] = {}
    if policy.roots:
        choices.append(f"`script`, a file ({listed(list(policy.interpreters))}) in {places(policy)}")
        fields["script"] = _string("Path from the workspace. Not a command line: arguments go in argv.")
    if policy.gates:
        choices.append("`gate`, a named gate")
        fields["gate"] = {"type": "string", "enum": list(policy.gates)}
    if not choices:
        return None
    widest = widest_mode(policy)
    about = 'One string each, as in ["-q", "-x"].' if policy.roots else "One string each, if list_gates allows any."
    fields |= {
        "argv": {"type": "array", "items": {"type": "string"}, "description": about},
        "timeout_s": {
            "type": "number",
            "description": f"Default {limits.timeout_s:g}, at most {limits.max_timeout_s:g}.",
        },
        "mode": _string("Only to narrow the default.", enum=[mode for mode in MODES if not wider(mode, widest)]),
        "cwd": _string("A folder in the workspace to start in."),
    }
    if widest == policy.mode == MODES[-1]:
        setting = "No sandbox"
    else:
        setting = f"Sandboxed: mode {policy.mode}"
        if _has_own_modes(policy):
            setting += " unless a named gate has its own"
        if policy.network == "none" and widest != MODES[-1]:
            connects = policy.connect or any(gate.connect for gate in policy.gates.values())
            setting += ", no network but what list_gates names" if connects else ", no network"
    description = (
        f"Run a test, linter or other check, and get its verdict. Give {', or '.join(choices)}. "
        f"{setting}, no stdin. Output past {size(limits.output_bytes)} is cut in the middle."
    )
    return _tool("run_gate", description, fields)


def _has_own_modes(policy: Policy) -> bool:
    return any(admit.ceiling(policy, gate) != policy.mode for gate in policy.gates.values())


def _list_gates() -> Tool:
    return _tool("list_gates", "List the named gates and the arguments they take, and what else may run.", {})


def _read_output() -> Tool:
    fields = {
        "run_id": _string("From an earlier result."),
        "stream": _string("Default: stdout, or stderr if only that has any.", enum=list(spills.STREAMS)),
        "lines": _string('Such as "100:200" or "100:". From 1, both ends included.'),
        "grep": _string("Python regular expression: only the lines that match, numbered."),
    }
    return _tool("read_output", "Page or search all that a run printed, also what was cut.", fields, "run_id")


def _check(policy: Policy) -> Tool | None:
    if not policy.gates:
        return None
    has_manual = any(gate.manual for gate in policy.gates.values())
    default = "Default: all but the manual ones." if has_manual else "Default: all."
    gates = {"type": "array", "items": {"type": "string", "enum": list(policy.gates)}, "description": default}
    description = "Run the named gates together. Gives one verdict, failures first, and a signed receipt."
    return _tool("check", description, {"gates": gates})


def _falsify(policy: Policy) -> Tool | None:
    if not _vet(policy):
        return None
    return _tool("falsify", "Put small faults into your changed lines, and list those that no test notices.", {})


def _vet(policy: Policy) -> Tool | None:
    """None if the policy says nothing of tests: vet could then tell a caller no more than check does."""
    if not any(policy.tests or gate.report for gate in policy.gates.values()):
        return None
    description = "Would your change be accepted? Runs the gates, and the approved tests on your code."
    dispute = _string(
        "Only if an approved test, or the fault at PATH:LINE, is wrong: name it and say why. The operator then decides."
    )
    return _tool("vet", description, {"dispute": dispute})


def _string(description: str, **more: object) -> dict[str, Any]:
    return {"type": "string", **more, "description": description}


def _tool(name: str, description: str, fields: dict[str, Any], *required: str) -> Tool:
    schema: dict[str, Any] = {"type": "object", "properties": fields, "additionalProperties": False}
    if required:
        schema["required"] = list(required)
    return Tool(name=name, description=description, input_schema=schema)
