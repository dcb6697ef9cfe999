"""`gaterunner trust`: show the operator what would be approved, ask, and write the pin."""

from __future__ import annotations

import os
import sys
from dataclasses import asdict, dataclass
from typing import Any

from gaterunner.cli import FINDING, OK, USAGE, options
from gaterunner.errors import PolicyError, Refusal
from gaterunner.onboard import unguarded
from gaterunner.policy import admit, grants, judges, load, pins, secrets, workspace, worktrees
from gaterunner.policy.model import Gate, Policy
from gaterunner.session.core import Session
from gaterunner.session.git import git
from gaterunner.trees import approved_store, unsearched
from gaterunner.util import paths, state
from gaterunner.util.text import line, listed, size

_OWN: dict[str, dict[str, Any]] = {
    "--yes": {"action": "store_true", "help": "pin without asking"},
    "--revoke": {"action": "store_true", "help": "remove the pin"},
}
_MOST_FILES = 20  # of one kind; more would scroll the grants off the screen


@dataclass
class _Review:
    """What the operator is shown, and what --json prints."""

    workspace: str
    file: str
    policy: str  # its digest
    grants: list[str]
    judges: dict[str, str]
    tests: dict[str, str]
    unsearched: list[str]
    changes: list[str] | None  # since the pin in force; None if there is none
    warnings: list[str]


def main(words: list[str]) -> int:
    chosen = options.parser("trust", _OWN).parse_args(words)
    state_folder, named = state.locate(), options.from_shell(chosen.policy)
    folder = workspace.find(chosen.workspace, state_folder)
    if chosen.revoke:
        return _revoke(state_folder, folder, load.locate(folder, named), chosen.json)
    # A pin covers the file alone: --mode and the like belong to one command.
    file = load.locate(folder, named)
    source = load.read(file) if named or os.path.lexists(file) else b""
    policy = load.assemble(folder, state_folder, file, load.validate(file, source), {})
    text = source.decode()
    load.check_timeouts(policy)
    policy = policy._replace(tracked=secrets.tracked_now(policy))
    policy = policy._replace(unsearched=unsearched.choose(policy))
    review = _review(policy)
    screen = sys.stderr if chosen.json else sys.stdout
    print(*map(line, _rows(policy, review)), sep="\n", file=screen, flush=True)
    status = OK if chosen.yes else _ask()
    if status == OK and (warning := _pin(policy, review, text)):
        review.warnings.append(warning)
        print(line(f"warning: {warning}"), file=screen)
    print("pinned" if status == OK else "nothing was pinned", file=screen)
    if chosen.json:
        options.print_json({"ok": status == OK, "pinned": status == OK, **asdict(review)})
    return status


def _pin(policy: Policy, review: _Review, text: str) -> str | None:
    """Returns a warning, if the tree could not be stored with it."""
    stored, warning = None, None
    try:
        stored = approved_store.record(policy)
        with Session(policy, standby=False, record=False) as session:
            if head := git(session, "rev-parse", "--verify", "--quiet", "HEAD^{commit}"):
                stored["head"] = os.fsdecode(head).strip()
    except Refusal as refusal:
        warning = f"{refusal.message}; the pin holds, but `gaterunner vet` will need --against"
    try:
        pins.write(policy, review.judges, tests=review.tests, approved=stored, text=text, tracked=policy.tracked)
    except OSError as error:
        raise Refusal("INTERNAL", f"the pin could not be written in {policy.state}: {error.strerror}") from None
    return warning


def _revoke(state_folder: str, folder: str, file: str, as_json: bool) -> int:
    revoked = pins.revoke(state_folder, folder, file)
    revoked = worktrees.forget(state_folder, folder) or revoked
    # A folder that is still a worktree joins its home again at once.
    homes = [claim.home for claim in worktrees.Homes(state_folder).claims(folder)]
    if as_json:
        options.print_json({"ok": True, "revoked": revoked, "workspace": folder, "file": file, "held_to": homes[:1]})
    elif homes:
        print(line(f"{file} has no pin of its own, and is held to that of {homes[0]}; revoke it there to free both"))
    else:
        print(line(f"{file} is no longer pinned" if revoked else f"{file} was not pinned"))
    return OK


def _ask() -> int:
    if not (sys.stdin and sys.stdin.isatty()):
        print("gaterunner: there is no terminal to ask on; review the above, then add --yes", file=sys.stderr)
        return USAGE
    print(
        "Trust this policy, pin these judges and approve the tree as it is? [y/N] ", end="", file=sys.stderr, flush=True
    )
    return OK if sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes") else FINDING


def _digests(policy: Policy) -> tuple[dict[str, str], dict[str, str]]:
    """Of the judges, and of the tests."""
    return judges.digests(policy, judges.find(policy)), judges.digests(policy, judges.find_tests(policy))


def _review(policy: Policy) -> _Review:
    judged, tests = _digests(policy)
    if large := [name for name, digest in (judged | tests).items() if digest == judges.TOO_LARGE]:
        raise PolicyError(
            "BAD_POLICY",
            f"the judges, and the tests, may each hold {size(judges.MAX_BYTES)} in all; "
            f"narrow `judges` or `tests` to leave out {listed(large)}",
        )
    return _Review(
        workspace=policy.workspace,
        file=policy.file,
        policy=pins.policy_digest(policy),
        grants=grants.every(policy),
        judges=judged,
        tests=tests,
        unsearched=list(policy.unsearched),
        changes=_changes(policy, judged | tests),
        warnings=_warnings(policy, judged | tests),
    )


def _changes(policy: Policy, digests: dict[str, str]) -> list[str] | None:
    try:
        pin = pins.read(policy.state, policy.workspace, policy.file)
    except PolicyError:
        return ["the pin in force is damaged, or from a later gaterunner, and would be replaced"]
    try:
        pin = pin or pins.find(policy)
    except PolicyError:
        return None
    if pin is None:
        return None
    found = []
    if pin.policy != pins.policy_digest(policy):
        found.append(f"{paths.shown(policy.file, policy.workspace)} (changed)")
    found += [f"{name}/ (no longer searched)" for name in policy.unsearched if name not in pin.unsearched]
    return found + judges.differences({**pin.judges, **pin.tests}, {**digests})


def _warnings(policy: Policy, digests: dict[str, str]) -> list[str]:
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
    return found


def _rows(policy: Policy, review: _Review) -> list[str]:
    absent = "" if os.path.lexists(policy.file) else " (absent, so the defaults hold)"
    rows = [f"workspace: {policy.workspace}", f"policy: {policy.file}{absent}"]
    rows += [f"mode: {policy.mode}", f"roots: {list(policy.roots)!r}"]
    if policy.env.set:
        rows.append(f"env.set: {policy.env.set!r}")
    rows += _section("gates", [_gate(policy, gate) for gate in policy.gates.values()])
    rows += _section("judges", _first(list(review.judges)))
    if policy.tests:
        rows += _section("tests, approved as they stand", _first(list(review.tests)))
    if review.unsearched:
        rows += _section("ignored folders that ** will not search", _first(review.unsearched))
    if review.changes is not None:
        rows += _section("changes since the last pin", review.changes)
    # Last, so that no length of the lists above can push them out of sight.
    rows += _section("grants beyond the defaults", review.grants)
    return rows + [f"warning: {warning}" for warning in review.warnings]


def _section(title: str, rows: list[str]) -> list[str]:
    return [f"{title}:", *(f"  {row}" for row in rows)] if rows else [f"{title}: none"]


def _first(names: list[str]) -> list[str]:
    if len(names) <= _MOST_FILES:
        return names
    return [*names[:_MOST_FILES], f"and {len(names) - _MOST_FILES} more; --json lists them all"]


def _gate(policy: Policy, gate: Gate) -> str:
    extras = {
        "argv": list(gate.argv),
        "allow_args": list(gate.allow_args),
        "env": gate.env.set,
        "outputs": list(gate.outputs),
    }
    settings = "".join(f", {key} = {value!r}" for key, value in extras.items() if value)
    manual = ", manual" if gate.manual else ""
    return f"{gate.name}: {gate.script} ({admit.ceiling(policy, gate)}{manual}){settings}"
