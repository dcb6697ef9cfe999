"""Whether a receipt vouches for a workspace as it is now."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gaterunner.errors import PolicyError, Refusal
from gaterunner.ledger import chain
from gaterunner.ledger.store import LedgerError
from gaterunner.policy import pins, secrets
from gaterunner.policy.model import DANGER, Policy
from gaterunner.trees import tree
from gaterunner.trees.walk import NoDigest
from gaterunner.util import paths, text

from . import envelope, keys, statement


@dataclass(frozen=True)
class Outcome:
    conditions: dict[str, list[str]]  # each that could be checked, with what is wrong
    notes: list[str]
    statement: dict[str, Any] | None = None  # only if the signature is good
    changed_tests: list[str] = field(default_factory=list)  # the approved ones

    @property
    def failed(self) -> dict[str, list[str]]:
        return {name: problems for name, problems in self.conditions.items() if problems}


def verify(
    file: str,
    state_folder: str,
    own_policy: Callable[[str], Policy],
    *,
    key_file: str | None,
    strict: bool,
    vetted: bool = False,
) -> Outcome:
    """Check every condition that can be checked. Nothing that a receipt says is used before its signature is.

    `own_policy` is given the signed policy digest, and returns the verifier's policy. Without `key_file` the
    key is this machine's, and so is the ledger that the receipt anchors. Raises BadKey and PolicyError.
    """
    key = keys.own_public(state_folder) if key_file is None else keys.read_public(key_file)
    try:
        sealed = envelope.read(file)
        if not (key and sealed.is_signed_by(key)):
            return Outcome({"receipt": [], "signature": [_unsigned(sealed, keys.identity(key) if key else None)]}, [])
        said = statement.parse(sealed.payload)
    except envelope.Malformed as error:
        return Outcome({"receipt": [f"{file} is not a receipt: {error}"]}, [])
    except OSError as error:
        return Outcome({"receipt": [f"{file} cannot be read: {error.strerror}"]}, [])
    claims = said["predicate"]
    conditions: dict[str, list[str]] = {"receipt": [], "signature": []}
    notes = _notes(claims)
    changed = claims.get("changed_tests", [])
    try:
        policy = own_policy(claims["policy_digest"])
    except PolicyError as error:
        if error.code != "POLICY_UNTRUSTED":
            raise
        conditions["policy"] = [error.message]
    else:
        conditions |= {
            "policy": _policy(policy, claims),
            "gates": _gates(policy, claims),
            "gaps": _gaps(policy, claims),
            "tree": _tree(policy, said, [file, key_file] if key_file else [file]),
        }
        # The operator may have approved other tests since the receipt was signed.
        changed_here = statement.changed_tests(policy)
        changed = sorted({*changed, *changed_here})
        if strict:
            conditions["judges"] = _judges(policy, claims)
        if strict and policy.tests:
            conditions["tests"] = _tests(changed, changed_here, claims)
        if key_file and paths.within(os.path.abspath(key_file), policy.workspace):
            notes.append("the key lies in the workspace, where a caller can replace it; keep it elsewhere")
    if changed and not conditions.get("tests"):
        notes.append(f"approved tests have changed: {text.listed(changed)}")
    if vetted:
        conditions["vet"] = _vet(claims)
    if key_file is None and (head := claims["ledger"]):
        try:
            conditions["ledger"] = chain.holds(state_folder, head["seq"], head["hash"])
        except LedgerError as error:
            notes.append(f"the ledger was not checked: {error}")
    return Outcome(conditions, notes, said, changed)


def _notes(claims: dict[str, Any]) -> list[str]:
    notes = [f"{name} could connect to {text.listed(entries)}" for name, entries in claims.get("connect", {}).items()]
    if claims["left_out"]:
        notes.append(f"the digest leaves out {text.listed(claims['left_out'])}")
    if "vet" in claims:
        notes.append(f"the verdict of vet was {claims['vet']['verdict']}")
    return notes


def _vet(claims: dict[str, Any]) -> list[str]:
    if "vet" not in claims:
        return ["the receipt is of a plain check; make one with `gaterunner vet --receipt`"]
    verdict = claims["vet"]["verdict"]
    return [] if verdict == "accepted" else [f"the verdict was {verdict}, not accepted"]


def _tests(changed: list[str], changed_here: dict[str, str], claims: dict[str, Any]) -> list[str]:
    """Object to changed tests. An accepted `vet` excuses those that it ran as they are now approved."""
    if not _vet(claims):
        vouched_for = claims.get("approved_as", {})
        changed = [name for name, digest in changed_here.items() if vouched_for.get(name) != digest]
    if not changed:
        return []
    return [
        f"approved tests have changed: {text.listed(changed)}; "
        "make the receipt with `gaterunner vet --receipt`, or approve them with `gaterunner trust` and check again"
    ]


def _unsigned(sealed: envelope.Envelope, key_id: str | None) -> str:
    if key_id in [named for named, _ in sealed.signatures if named]:
        return "it does not match: the receipt was changed after it was signed"
    which = f"the receipt is not signed by key {key_id[:16]}" if key_id else "this machine has no key"
    return f"{which}; give --key what `gaterunner key` prints where the receipt was made"


def _policy(policy: Policy, claims: dict[str, Any]) -> list[str]:
    if claims["policy_digest"] == pins.policy_digest(policy):
        return []
    own = policy.file if os.path.lexists(policy.file) else "the default one"
    return [f"the gates ran under another policy than {own}; check again, or name that policy with --policy"]


def _gates(policy: Policy, claims: dict[str, Any]) -> list[str]:
    required = [name for name, gate in policy.gates.items() if not gate.manual]
    if not required:
        return [
            "every gate is manual, so nothing passed" if policy.gates else "the policy has no gates, so nothing passed"
        ]
    problems = []
    for name in required:
        if not (gate := claims["gates"].get(name)):
            problems.append(f"{name} did not run: {claims['not_run'].get(name, 'the signed policy has no such gate')}")
        elif gate["status"] == "failed" and policy.gates[name].may_fail and not _vet(claims):
            continue  # vet accepts a gate that fails only if `may_fail` excuses every failure
        elif gate["status"] != "passed":
            problems.append(f"{name} did not pass: {' '.join(filter(None, (gate['status'], gate['code'])))}")
    return problems


def _gaps(policy: Policy, claims: dict[str, Any]) -> list[str]:
    problems = []
    for name, gate in claims["gates"].items():
        sandbox = gate["sandbox"]
        if gate["status"] in ("refused", "error"):
            continue  # it never ran, which `gates` reports
        if not sandbox or sandbox["mode"] == DANGER or sandbox["enforcement"] not in ("full", "partial"):
            problems.append(f"{name} ran without a sandbox")
        elif gaps := [gap for gap in sandbox["gaps"] if gap not in policy.accept_gaps]:
            problems.append(f"{name} ran with {text.listed(gaps)}; to accept a gap, name it with --accept-gap")
    return problems


def _tree(policy: Policy, said: dict[str, Any], given: list[str]) -> list[str]:
    claims, signed = said["predicate"], said["subject"][0]["digest"]["sha256"]
    left_out = [os.fsencode(path) for path in claims["left_out"]]
    # The digest has the judges that the signer's pin searched for, and a clone has no pin.
    policy = policy._replace(unsearched=tuple(claims.get("unsearched", ())))
    try:
        now = tree.survey(policy, tree.Meter())
        if now.digest(left_out) != signed and (hidden := secrets.in_workspace(policy)):
            # Where the receipt was signed, these may not have been hidden, as in earlier releases.
            as_if_tracked = (*(policy.tracked or ()), *(paths.shown(file, policy.workspace) for file in hidden))
            with_them = tree.survey(policy._replace(tracked=as_if_tracked), tree.Meter())
            now = with_them if with_them.digest(left_out) == signed else now
    except NoDigest as error:
        return [f"the workspace has no digest: {error}"]
    # The digest has a script outside the workspace by its last name only, which two may share.
    problems = [
        f"the script of {name} is not the one that ran"
        for name, gate in claims["gates"].items()
        if name in policy.gates and gate["script_digest"] != statement.script_digest(policy, name, now)
    ]
    if now.digest(left_out) == signed:
        return problems
    # Never passed over: a receipt is JSON that may hold more, so under a chosen name it could be a tool's settings.
    strays = [path for path in tree.inside(policy.workspace, given) if path not in left_out]
    if strays and now.digest(left_out + strays) == signed:
        names = text.listed([os.fsdecode(path) for path in strays])
        return [f"the workspace has gained {names} since the check; keep the receipt and the key outside it", *problems]
    return ["the workspace has changed since the check; check again", *problems]


def _judges(policy: Policy, claims: dict[str, Any]) -> list[str]:
    if not claims["judges_pinned"]:
        return ["they were not pinned when the gates ran; run `gaterunner trust` there, and check again"]
    try:  # a receipt from before the latest `trust` vouches for judges that the operator has since replaced
        pins.Checker(policy).check(named_gate=True)
    except Refusal as refusal:
        return [refusal.message]
    return []
