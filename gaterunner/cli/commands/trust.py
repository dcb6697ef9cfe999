"""`gaterunner trust`: show the operator what would be approved, ask, and write the pin."""

from __future__ import annotations

import os
import sys
from typing import Any

from gaterunner.cli import FINDING, OK, USAGE, options, trust_screen
from gaterunner.cli.trust_screen import Changes
from gaterunner.errors import PolicyError
from gaterunner.onboard import unguarded
from gaterunner.policy import admit, grants, judges, load, pins, workspace, worktrees
from gaterunner.policy.model import Policy
from gaterunner.session import backups
from gaterunner.trees import approvals, installed, pinning, stored_secrets
from gaterunner.trees.approvals import Proposal, Standing
from gaterunner.util import paths, state
from gaterunner.util.text import line, listed

_OWN: dict[str, dict[str, Any]] = {
    "--judges": {
        "action": "store_true",
        "help": "approve the policy, the judges and the installed dependencies, and no source or test",
    },
    "--yes": {"action": "store_true", "help": "pin without asking"},
    "--revoke": {"action": "store_true", "help": "remove the pin"},
}
_DAMAGED = "the pin in force is damaged, or from a later gaterunner, and would be replaced"


def main(words: list[str]) -> int:
    parser = options.parser("trust", _OWN)
    chosen = parser.parse_args(words)
    if chosen.revoke and chosen.judges:
        parser.error("--revoke removes the whole pin, so it does not go with --judges")
    state_folder, named = state.locate(), options.from_shell(chosen.policy)
    folder = workspace.find(chosen.workspace, state_folder)
    file = load.locate(folder, named)
    stored_secrets.remove(state_folder, pinning.every(state_folder))
    if chosen.revoke:
        return _revoke(state_folder, folder, file, chosen.json)

    for hint in backups.recover(state_folder, folder):  # half of a fixer's writes must not be approved
        print(f"gaterunner: {hint}", file=sys.stderr)
    source = load.read(file) if named or os.path.lexists(file) else b""
    policy = load.assemble(folder, state_folder, file, load.validate(file, source), {})
    load.check_timeouts(policy)
    before, is_damaged = _standing(policy, source.decode())
    if not chosen.judges:
        proposal = approvals.whole(policy, source.decode())
    elif before:
        proposal = approvals.judges_only(policy, source.decode(), before)
    else:
        why = "the pin in force cannot be read" if is_damaged else f"nothing is approved in {folder} yet"
        raise PolicyError("POLICY_UNTRUSTED", f"{why}, so --judges has no tree to keep; run `gaterunner trust`")

    changes = trust_screen.changes(before, proposal) if before else None
    environments, warnings = sorted(installed.folders(policy)), _warnings(proposal)
    if before and changes:
        rows = trust_screen.changed_rows(before, proposal, changes)
    else:
        rows = [_DAMAGED] * is_damaged + trust_screen.first_rows(proposal, environments)
    if not changes or any(vars(changes).values()) or proposal.problem:
        rows += [f"warning: {warning}" for warning in warnings]
    screen = sys.stderr if chosen.json else sys.stdout
    print(*map(line, rows), sep="\n", file=screen, flush=True)

    status = OK if chosen.yes else _ask(_question(proposal, changes))
    if status == OK:
        approvals.pin(proposal)
    print("pinned" if status == OK else "nothing was pinned", file=screen)
    if chosen.json:
        said = {"ok": status == OK, "pinned": status == OK, **_facts(proposal, changes, is_damaged)}
        options.print_json(said | {"dependencies": environments, "warnings": warnings})
    return status


def _standing(policy: Policy, source: str) -> tuple[Standing | None, bool]:
    """Return the approval in force, and whether this folder has a pin that cannot be read."""
    try:
        pin = pins.read(policy.state, policy.workspace, policy.file)
    except PolicyError:
        return None, True
    try:
        pin = pin or pins.find(policy)
    except PolicyError:  # a worktree that is only half joined to its checkout
        return None, False
    return approvals.standing(pin, policy, source) if pin else None, False


def _facts(proposal: Proposal, changes: Changes | None, is_damaged: bool) -> dict[str, Any]:
    policy = proposal.policy
    unknown = [_DAMAGED] if is_damaged else None
    return {
        "workspace": policy.workspace,
        "file": policy.file,
        "policy": pins.policy_digest(policy),
        "grants": trust_screen.granted(policy),
        "judges": proposal.judges,
        "tests": proposal.tests,
        "unsearched": list(policy.unsearched),
        "changes": changes.policy + sorted(changes.judges + changes.tests) if changes else unknown,
        "new_grants": changes and changes.grants,
        "changed_source": changes and changes.source,
        "changed_dependencies": changes and changes.dependencies,
    }


def _revoke(state_folder: str, folder: str, file: str, as_json: bool) -> int:
    revoked = pinning.revoke(state_folder, folder, file)
    revoked = pinning.forget(state_folder, folder) or revoked
    # A folder that is still a worktree joins its home again at once.
    homes = [claim.home for claim in worktrees.Homes(state_folder).claims(folder)]
    if as_json:
        options.print_json({"ok": True, "revoked": revoked, "workspace": folder, "file": file, "held_to": homes[:1]})
    elif homes:
        print(line(f"{file} has no pin of its own, and is held to that of {homes[0]}; revoke it there to free both"))
    else:
        print(line(f"{file} is no longer pinned" if revoked else f"{file} was not pinned"))
    return OK


def _question(proposal: Proposal, changes: Changes | None) -> str:
    if not changes:
        return "Trust this policy, pin these judges and approve the tree as it is?"
    question = "Approve these judges and dependencies" if proposal.keeps else "Approve the tree as it is"
    # A long diff may have pushed the new grants out of sight.
    return question + (f", with the new grants ({listed(changes.grants)})?" if changes.grants else "?")


def _ask(question: str) -> int:
    if not (sys.stdin and sys.stdin.isatty()):
        print("gaterunner: there is no terminal to ask on; review the above, then add --yes", file=sys.stderr)
        return USAGE
    print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
    return OK if sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes") else FINDING


def _warnings(proposal: Proposal) -> list[str]:
    policy, digests = proposal.policy, proposal.judges | proposal.tests
    found = [
        f"the script of gate {name}, {gate.script}, is not a file"
        for name, gate in policy.gates.items()
        if not os.path.isfile(paths.absolute(gate.script, policy.workspace))
    ]
    if unreadable := [name for name, digest in digests.items() if digest == judges.UNREADABLE]:
        found.append(f"these judges or tests cannot be read, so their content is not pinned: {listed(unreadable)}")
    if policy.gates and not policy.judges:
        editable = "settings" if policy.tests else "tests and settings"
        found.append(f"the policy names no judges, so a caller may still edit {editable}")
    found += unguarded.warnings(policy)
    if (grants.beyond_defaults(policy) or policy.connect) and admit.roots(policy):
        found.append("a caller who can write inside a root can run any script with these grants; see `roots`")
    if proposal.problem:
        found.append(f"{proposal.problem}; the pin holds, but `gaterunner vet` will need --against")
    return found
