"""The one record of a check, from which every format is made."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.policy import load, workspace
from gaterunner.policy.model import Gate, Policy
from gaterunner.result import Result
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.util.text import line, listed

from . import known_failures


@dataclass(frozen=True)
class Report:
    """Each gate that was asked for is in `gates` or in `skipped`, in the policy's order."""

    gates: dict[str, Result]
    skipped: dict[str, str]  # each with its reason
    repeat: dict[str, str]  # for each gate that did not pass, the command that runs it again
    notes: list[str]
    cases: dict[str, list[Case]] = field(default_factory=dict)  # every test, for each gate whose report names them
    changed_tests: list[str] = field(default_factory=list)  # approved test files that were since changed or deleted

    @property
    def ok(self) -> bool:
        """Only a need that did not pass keeps a selected gate from running, so the results say it all."""
        return bool(self.gates) and all(result.status == "passed" for result in self.gates.values())

    def cautions(self) -> list[str]:
        """What a pass should not hide: approved tests that changed, and each hint of a gate that passed, once.

        Such a hint may say that a tool ran without its settings, or that its edits were dropped.
        """
        names: dict[str, list[str]] = {}
        for name, result in self.gates.items():
            for hint in result.hints if result.status == "passed" else ():
                names.setdefault(hint, []).append(name)
        rows = [f"{listed(gates)} passed, but: {hint}" for hint, gates in names.items()]
        if self.changed_tests:
            rows.insert(0, f"approved tests have changed: {listed(self.changed_tests)}; vet runs the approved ones")
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "gates": {name: result.to_dict() for name, result in self.gates.items()},
            "skipped": self.skipped,
            "repeat": self.repeat,
            "notes": self.notes,
            "changed_tests": self.changed_tests,
        }


def make(
    policy: Policy, outcomes: dict[str, Outcome], skipped: dict[str, str], notes: list[str], changed_tests: list[str]
) -> Report:
    gates = {
        name: _with_known_failures(gate, outcomes[name]) for name, gate in policy.gates.items() if name in outcomes
    }
    failed = [name for name, result in gates.items() if result.status != "passed"]
    return Report(
        gates=gates,
        skipped={name: skipped[name] for name in policy.gates if name in skipped},
        repeat={name: command(policy, "run", "--gate", name) for name in failed},
        notes=notes,
        cases={name: cases for name in gates if (cases := outcomes[name].cases) is not None},
        changed_tests=changed_tests,
    )


def _with_known_failures(gate: Gate, outcome: Outcome) -> Result:
    """Return the result, with a hint that says which of its failures `may_fail` lists. The gate fails all the same."""
    result, cases = outcome.result, outcome.cases or []
    known = known_failures.listed(gate, cases)
    if not known:
        return result
    failed = sum(case.status == "failed" for case in cases)
    share = "every failure is" if len(known) == failed else f"{len(known)} of {failed} failures are"
    hint = f"{share} known, and listed in may_fail: {listed(known, 5)}; vet excuses those that failed before too"
    return result._replace(hints=[hint, *result.hints])


def command(policy: Policy, name: str, *rest: str) -> str:
    """A command for a shell in the current folder, with the options that lead to this same policy."""
    words = ["gaterunner", name]
    if not _is_found(policy):
        words += ["--workspace", policy.workspace]
    if policy.file != load.locate(policy.workspace, None):
        words += ["--policy", policy.file]
    overrides = {} if name == "trust" else policy.options  # a pin covers the file alone
    for option in ("mode", "runner"):
        if option in overrides:
            words += [f"--{option}", overrides[option]]
    for gap in overrides.get("accept_gaps", ()):
        words += ["--accept-gap", gap]
    return line(shlex.join([*words, *rest]))


def _is_found(policy: Policy) -> bool:
    try:
        return workspace.find(None, policy.state) == policy.workspace
    except Refusal:
        return False
