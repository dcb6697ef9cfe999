"""What a receipt says: an in-toto Statement, with gaterunner's predicate."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import Any

from gaterunner.policy import pins
from gaterunner.policy.model import Policy
from gaterunner.result import Result
from gaterunner.trees import pinning
from gaterunner.trees.tree import Tree
from gaterunner.util import paths, text
from gaterunner.util.version import VERSION

from .envelope import Malformed, parse_json

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:gaterunner:receipt:v1"

# What `verify` reads. A tuple is a choice, a list holds any number of its one shape, and "*" is any key.
_GATE = {
    "status": str,
    "code": (str, None),
    "argv": [str],
    "script_digest": (str, None),
    "sandbox": ({"mode": str, "enforcement": str, "gaps": [str]}, None),
}
_SHAPE = {
    "subject": [{"digest": {"sha256": str}}],
    "predicate": {
        "issued_at": (float, int),
        "policy_digest": str,
        "judges_pinned": bool,
        "left_out": [str],
        "gates": {"*": _GATE},
        "not_run": {"*": str},
        "ledger": ({"seq": int, "hash": str}, None),
    },
}
# The same for the predicate's fields that an older receipt lacks, or that only `vet` writes.
_OPTIONAL = {
    "changed_tests": [str],
    "approved_as": {"*": str},
    "unsearched": [str],
    "connect": {"*": [str]},
    "vet": {"verdict": str},
}
MOST_CHANGED_TESTS = 1000  # a receipt names the first so many


def build(
    policy: Policy,
    tree: Tree,
    left_out: list[bytes],
    results: dict[str, Result],
    skipped: dict[str, str],
    head: tuple[int, str] | None,
    *,
    vet: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Build what a receipt says. `vet` is the verdict of `gaterunner vet`, if there is one. Raises Refusal."""
    not_run = [name for name, gate in policy.gates.items() if name not in results and not gate.manual]
    changed = changed_tests(policy)
    predicate: dict[str, Any] = {
        "gaterunner": VERSION,
        "issued_at": time.time(),
        "policy_digest": pins.policy_digest(policy),
        "judges_pinned": policy.pinned,
        "changed_tests": list(changed),
        "approved_as": changed,
        "unsearched": list(policy.unsearched),
        "left_out": [os.fsdecode(path) for path in left_out],
        "gates": {name: _gate(result, script_digest(policy, name, tree)) for name, result in results.items()},
        "connect": _connections(policy, results),
        "not_run": {name: skipped.get(name, "not selected") for name in not_run},
        "ledger": head and {"seq": head[0], "hash": head[1]},
    }
    if vet is not None:
        predicate["vet"] = vet
    subject = {"name": "workspace", "digest": {"sha256": tree.digest(left_out)}}
    return {"_type": STATEMENT_TYPE, "subject": [subject], "predicateType": PREDICATE_TYPE, "predicate": predicate}


def changed_tests(policy: Policy) -> dict[str, str]:
    """Return the approved tests that have been edited or deleted, each with the digest that it was approved with."""
    names, pin = pinning.changed_tests(policy)[:MOST_CHANGED_TESTS], pins.find(policy)
    return {name: pin.tests.get(name, "") for name in names} if pin else {}


def _connections(policy: Policy, names: Iterable[str]) -> dict[str, list[str]]:
    """Return what `connect` granted, for each of these gates that had any."""
    granted = {name: policy.connect + policy.gates[name].connect for name in names if name in policy.gates}
    return {name: list(dict.fromkeys(entries)) for name, entries in granted.items() if entries}


def _gate(result: Result, digest: str | None) -> dict[str, Any]:
    fields = result.to_dict()
    kept = ("run_id", "status", "code", "exit_code", "duration_s", "script", "argv", "sandbox")
    return {name: fields[name] for name in kept} | {"script_digest": digest}


def script_digest(policy: Policy, name: str, tree: Tree) -> str | None:
    """Return the digest of a named gate's script. It is a judge, so the survey has read it."""
    if name not in policy.gates:
        return None
    script = paths.Route(paths.absolute(policy.gates[name].script, policy.workspace)).real
    content = tree.contents.get(os.fsencode(paths.shown(script, policy.workspace)))
    return content.split()[1].decode() if content else None


def parse(payload: bytes) -> dict[str, Any]:
    """Parse a statement, and check the types of the fields that `verify` relies on. Raises Malformed."""
    statement = parse_json(payload, "its payload")
    if not isinstance(statement, dict) or statement.get("_type") != STATEMENT_TYPE:
        raise Malformed("its payload is not an in-toto Statement v1")
    if (kind := statement.get("predicateType")) != PREDICATE_TYPE:
        named = text.quoted(kind) if isinstance(kind, str) else "missing"
        raise Malformed(f"its predicateType is {named}, not {PREDICATE_TYPE}; it may be from a later gaterunner")
    if not (_fits(statement, _SHAPE) and len(statement["subject"]) == 1 and _extras_fit(statement["predicate"])):
        raise Malformed("a field of its statement is missing, or of the wrong type")
    try:
        os.fsencode("".join(statement["predicate"]["left_out"] + statement["predicate"].get("unsearched", [])))
    except UnicodeEncodeError:
        raise Malformed("what it leaves out is not a list of paths") from None
    return statement


def _extras_fit(predicate: dict[str, Any]) -> bool:
    return all(_fits(predicate[key], shape) for key, shape in _OPTIONAL.items() if key in predicate)


def _fits(value: Any, shape: Any) -> bool:
    match shape:
        case None:
            return value is None
        case tuple():
            return any(_fits(value, choice) for choice in shape)
        case [each]:
            return isinstance(value, list) and all(_fits(item, each) for item in value)
        case {"*": each}:
            return isinstance(value, dict) and all(_fits(item, each) for item in value.values())
        case dict():
            return isinstance(value, dict) and all(key in value and _fits(value[key], shape[key]) for key in shape)
    return type(value) is shape
