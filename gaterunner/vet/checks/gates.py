"""Check that the gates pass on the changed tree."""

from __future__ import annotations

import re

from gaterunner.policy.model import Gate
from gaterunner.result import headline
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.util import text
from gaterunner.vet import retry
from gaterunner.vet.context import Context, failures_of, in_short
from gaterunner.vet.findings import Kind

NAME = "gates"
KINDS = (Kind.GATE_FAILED, Kind.FLAKY, Kind.DISPUTE)

_MOST_DISPUTE_CHARS = 2000


def run(context: Context) -> None:
    executor, files = context.executor, context.change.new
    context.on_changed = executor.check(files, context.jobs)
    for name, outcome in list(context.on_changed.items()):
        _judge(context, executor.session.policy.gates[name], outcome)
    for name, gate in executor.gates.items():
        if name not in context.on_changed and not context.is_rejected:  # what it needs was only flaky, or disputed
            _judge(context, gate, executor.run(files, gate))
    if context.dispute is not None and not any(finding.kind == Kind.DISPUTE for finding in context.findings):
        context.find("review", Kind.DISPUTE, f"the caller disputes a test: {context.dispute[:_MOST_DISPUTE_CHARS]}")


def _judge(context: Context, gate: Gate, outcome: Outcome) -> None:
    if outcome.result.status != "passed":
        outcome = retry.settle(context, context.change.new, gate, outcome)
    context.on_changed[gate.name] = outcome
    result = outcome.result
    if result.status == "passed" or (gate.name, None) in context.settled:
        return
    failures = failures_of(outcome)
    for case in failures.values():
        if _is_disputed(context, gate, case):
            message = f"{case.id} fails, and the caller says that it is wrong: {context.dispute}"[:_MOST_DISPUTE_CHARS]
            context.find("review", Kind.DISPUTE, message, run=result, case=case)
            context.settled.add((gate.name, case.id))
        else:
            context.find("rejected", Kind.GATE_FAILED, f"{case.id} fails{in_short(case)}", run=result, case=case)
    if not failures:
        context.find("rejected", Kind.GATE_FAILED, f"gate {gate.name} {headline(result)}", run=result)
    for hint in result.hints:
        context.note(f"gate {gate.name}: {hint}")
    _note_what_was_left_out(context)


def _is_disputed(context: Context, gate: Gate, case: Case) -> bool:
    """A dispute covers the approved tests that it names. If it names none, it covers those that failed before too."""
    if context.dispute is None:
        return False
    approved = context.before.gates[gate.name].tests
    named = {id for id, test in approved.items() if _names(context.dispute, test)}
    if named:
        return case.id in named
    return case.id in approved and approved[case.id].status == "failed"


def _names(dispute: str, case: Case) -> bool:
    spellings = [case.id, *(name.partition("[")[0] for name in case.names[-1:])]
    return any(name in dispute and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", dispute) for name in spellings if name)


def _note_what_was_left_out(context: Context) -> None:
    approved = context.executor.approved
    context.note("the gates ran on a copy that has no empty folders, and whose .git has one commit and no tags")
    if not approved.recorded:
        context.note(
            "the gates ran without the files that git ignores; if they need one, commit it or have them make it"
        )
        return
    note = "files that git ignores were as they were approved, and newer ones were left out"
    if approved.recorded.too_large:
        note += f"; so were these, which are too large to store: {text.listed(approved.recorded.too_large, 5)}"
    context.note(note)
