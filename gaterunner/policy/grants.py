"""What a policy grants: the folders that it lets others write, and all that goes beyond the defaults."""

from __future__ import annotations

import os

from gaterunner.util import paths, tables

from . import globs
from .model import SCRATCH, Gate, Policy, wider


def written(policy: Policy) -> list[str]:
    """Where the `write` entries really lead."""
    return [paths.Route(paths.absolute(entry, policy.workspace)).real for entry in policy.write]


def untrusted(policy: Policy) -> list[str]:
    """The folders in which a caller or a gate can plant a link or a program."""
    return [policy.workspace, *written(policy)]


def beyond_defaults(policy: Policy) -> list[str]:
    """Each grant that needs `trust` in the workspace, as a line of the file. The operator's options do not count."""
    given, workspace, defaults = policy.given, policy.workspace, tables.load("default")
    found: dict[str, object] = {}
    if wider(given.get("mode", SCRATCH), SCRATCH):
        found["mode"] = given["mode"]
    if policy.network != defaults["network"]:
        found["network"] = policy.network
    for key in ("write", "accept_gaps", "allow_syscalls"):
        found[key] = list(given.get(key, ()))
    found["roots"] = _outside(policy.roots, workspace)
    found["judges"] = _outside(policy.judges, workspace)
    found["read"] = _outside(policy.read, workspace) + [path for path in policy.read if _shows(path, workspace)]
    found["env.pass"] = list(policy.env.passed)
    ceilings = defaults["limits"] | {"timeout_s": defaults["limits"]["max_timeout_s"]}
    for key, value in given.get("limits", {}).items():
        if not isinstance(value, str) and value > ceilings[key]:
            found[f"limits.{key}"] = value
    for name, gate in policy.gates.items():
        if wider(gate.mode or SCRATCH, SCRATCH):
            found[f"gates.{name}.mode"] = gate.mode
        if gate.timeout_s and gate.timeout_s > ceilings["timeout_s"]:
            found[f"gates.{name}.timeout_s"] = gate.timeout_s
        found[f"gates.{name}.env.pass"] = list(gate.env.passed)
        if _outside((gate.script,), workspace):
            found[f"gates.{name}.script"] = gate.script
        patches = tuple(fault.patch for fault in gate.faults if fault.patch)
        found[f"gates.{name}.faults.patch"] = _outside(patches, workspace)
    return [f"{key} = {value!r}" for key, value in found.items() if value]


def of_call(policy: Policy, gate: Gate | None) -> list[str]:
    """The grants that refuse only the calls which use them, until `trust`. A plain script has no gate."""
    found = {"connect": policy.connect}
    if gate:
        found |= {f"gates.{gate.name}.connect": gate.connect, f"gates.{gate.name}.keep": gate.keep}
    return [f"{key} = {list(value)!r}" for key, value in found.items() if value]


def every(policy: Policy) -> list[str]:
    """All the grants of both kinds, each once."""
    of_calls = [grant for gate in (None, *policy.gates.values()) for grant in of_call(policy, gate)]
    return beyond_defaults(policy) + list(dict.fromkeys(of_calls))


def _outside(entries: tuple[str, ...], workspace: str) -> list[str]:
    return [entry for entry in entries if not paths.within(paths.absolute(entry, workspace), workspace)]


def _shows(entry: str, workspace: str) -> bool:
    folder, name = os.path.split(paths.absolute(entry, workspace))
    return folder == workspace and globs.matches_any(name, tables.load("paths")["hidden"])
