"""`gaterunner trust`."""

from __future__ import annotations

import os
import sys
from typing import Any

from gaterunner.cli import FINDING, OK, USAGE, options
from gaterunner.errors import PolicyError
from gaterunner.policy import admit, grants, judges, load, pins, workspace
from gaterunner.policy.model import Gate, Policy
from gaterunner.util import paths, state
from gaterunner.util.text import line, listed

_OWN: dict[str, dict[str, Any]] = {
    "--yes": {"action": "store_true", "help": "pin without asking"},
    "--revoke": {"action": "store_true", "help": "remove the pin"},
}
_MOST_JUDGES = 20  # more would scroll the grants off the screen


def main(words: list[str]) -> int:
    chosen = options.parser("trust", _OWN).parse_args(words)
    state_folder, named = state.locate(), options.from_shell(chosen.policy)
    folder = workspace.find(chosen.workspace, state_folder)
    if chosen.revoke:
        return _revoke(state_folder, folder, load.locate(folder, named), chosen.json)
    # A pin covers the file alone: --mode and the like belong to one command.
    policy = load.parse(folder, state_folder, named, {})
    load.check_timeouts(policy)
    digests = judges.digests(policy, judges.find(policy))
    facts = {
        "workspace": folder,
        "file": policy.file,
        "policy": pins.policy_digest(policy),
        "grants": _grants(policy),
        "judges": digests,
        "changes": _changes(policy, digests),
        "warnings": _warnings(policy, digests),
    }
    screen = sys.stderr if chosen.json else sys.stdout
    print(*map(line, _review(policy, facts)), sep="\n", file=screen, flush=True)
    status = OK if chosen.yes else _ask()
    if status == OK:
        pins.write(policy, digests)
    print("pinned" if status == OK else "nothing was pinned", file=screen)
    if chosen.json:
        options.print_json({"ok": status == OK, "pinned": status == OK, **facts})
    return status


def _revoke(state_folder: str, folder: str, file: str, as_json: bool) -> int:
    revoked = pins.revoke(state_folder, folder, file)
    if as_json:
        options.print_json({"ok": True, "revoked": revoked, "workspace": folder, "file": file})
    else:
        print(line(f"{file} is no longer pinned" if revoked else f"{file} was not pinned"))
    return OK


def _ask() -> int:
    if not (sys.stdin and sys.stdin.isatty()):
        print("gaterunner: there is no terminal to ask on; review the above, then add --yes", file=sys.stderr)
        return USAGE
    print("Trust this policy and pin these judges? [y/N] ", end="", file=sys.stderr, flush=True)
    return OK if sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes") else FINDING


def _grants(policy: Policy) -> list[str]:
    # Only a trusted policy gets an interpreter's own folders shown to its gates.
    programs = [f"interpreters.{key!r} = {name!r}" for key, name in policy.interpreters.items() if "/" in name]
    return grants.every(policy) + programs


def _changes(policy: Policy, digests: dict[str, str]) -> list[str] | None:
    """How this pin would differ from the one in force. None if there is none."""
    try:
        pin = pins.read(policy.state, policy.workspace, policy.file)
    except PolicyError:
        return ["the pin in force is damaged, or from a later gaterunner, and would be replaced"]
    if pin is None:
        return None
    edited = [f"{paths.shown(policy.file, policy.workspace)} (changed)"] * (pin.policy != pins.policy_digest(policy))
    return edited + judges.differences({**pin.judges}, {**digests})


def _warnings(policy: Policy, digests: dict[str, str]) -> list[str]:
    found = [
        f"the script of gate {name}, {gate.script}, is not a file"
        for name, gate in policy.gates.items()
        if not os.path.isfile(paths.absolute(gate.script, policy.workspace))
    ]
    if unreadable := [name for name, digest in digests.items() if digest == "unreadable"]:
        found.append(f"these judges cannot be read, so their content is not pinned: {listed(unreadable)}")
    if policy.gates and not policy.judges:
        found.append("the policy names no judges, so a caller may still edit tests and settings")
    if grants.beyond_defaults(policy) and admit.roots(policy):
        found.append("a caller who can write inside a root can run any script with these grants; see `roots`")
    return found


def _review(policy: Policy, facts: dict[str, Any]) -> list[str]:
    def section(title: str, rows: list[str]) -> list[str]:
        return [f"{title}:" + " none" * (not rows), *(f"  {row}" for row in rows)]

    absent = "" if os.path.lexists(policy.file) else " (absent, so the defaults hold)"
    names = list(facts["judges"])
    rest = [f"and {len(names) - _MOST_JUDGES} more; --json lists them all"] * (len(names) > _MOST_JUDGES)
    rows = [f"workspace: {policy.workspace}", f"policy: {policy.file}{absent}"]
    rows += [f"mode: {policy.mode}", f"roots: {list(policy.roots)!r}"]
    rows += [f"env.set: {policy.env.set!r}"] * bool(policy.env.set)
    rows += section("gates", [_gate(policy, gate) for gate in policy.gates.values()])
    rows += section("judges", names[:_MOST_JUDGES] + rest)
    rows += section("changes since the last pin", facts["changes"]) if facts["changes"] is not None else []
    # Last, so that no length of the lists above can push them out of sight.
    rows += section("grants beyond the defaults", facts["grants"])
    return rows + [f"warning: {warning}" for warning in facts["warnings"]]


def _gate(policy: Policy, gate: Gate) -> str:
    extras = {"argv": list(gate.argv), "allow_args": list(gate.allow_args), "env": gate.env.set}
    settings = "".join(f", {key} = {value!r}" for key, value in extras.items() if value)
    return f"{gate.name}: {gate.script} ({admit.ceiling(policy, gate)}){settings}"
