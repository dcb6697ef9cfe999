"""The one record of a check, from which every format is made."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.policy import load, workspace
from gaterunner.policy.model import Policy
from gaterunner.result import Result
from gaterunner.util.record import Record
from gaterunner.util.text import line, listed


class Report(Record):
    """Each gate that was asked for is in `gates` or in `skipped`, in the policy's order."""

    gates: dict[str, Result]
    skipped: dict[str, str]  # each with its reason
    repeat: dict[str, str]  # for each gate that did not pass, the command that runs it again
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Only a need that did not pass keeps a selected gate from running, so the results say it all."""
        return bool(self.gates) and all(result.status == "passed" for result in self.gates.values())

    def cautions(self) -> list[str]:
        """The hints of gates that passed, each once. One may say that a tool ran without its settings."""
        names: dict[str, list[str]] = {}
        for name, result in self.gates.items():
            for hint in result.hints if result.status == "passed" else ():
                names.setdefault(hint, []).append(name)
        return [f"{listed(gates)} passed, but: {hint}" for hint, gates in names.items()]

    def to_dict(self) -> dict[str, Any]:
        gates = {name: result.to_dict() for name, result in self.gates.items()}
        return {"ok": self.ok, "gates": gates, "skipped": self.skipped, "repeat": self.repeat, "notes": self.notes}


def make(policy: Policy, results: dict[str, Result], skipped: dict[str, str], notes: Iterable[str]) -> Report:
    gates = {name: results[name] for name in policy.gates if name in results}
    repeat = {name: command(policy, "run", "--gate", name) for name in gates if gates[name].status != "passed"}
    return Report(gates, {name: skipped[name] for name in policy.gates if name in skipped}, repeat, list(notes))


def command(policy: Policy, name: str, *rest: str) -> str:
    """A command for a shell in the current folder, with the options that lead to this same policy."""
    words = ["gaterunner", name]
    if not _is_found(policy):
        words += ["--workspace", policy.workspace]
    if policy.file != load.locate(policy.workspace, None):
        words += ["--policy", policy.file]
    for option in ("mode", "runner"):
        words += [f"--{option}", policy.options[option]] if option in policy.options else []
    for gap in policy.options.get("accept_gaps", ()):
        words += ["--accept-gap", gap]
    return line(shlex.join([*words, *rest]))


def _is_found(policy: Policy) -> bool:
    try:
        return workspace.find(None, policy.state) == policy.workspace
    except Refusal:
        return False
