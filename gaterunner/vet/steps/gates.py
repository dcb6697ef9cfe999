"""Step 2: the gates pass on the changed tree."""

from __future__ import annotations

import re

from gaterunner.policy.model import Gate
from gaterunner.result import headline
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.util import text
from gaterunner.vet.inquiry import Inquiry, failures_of, in_short

from . import second_try

_MOST_DISPUTE_CHARS = 2000


def take(inquiry: Inquiry) -> None:
    bench, files = inquiry.bench, inquiry.change.new
    inquiry.on_changed = bench.check(files, inquiry.jobs)
    for name, outcome in list(inquiry.on_changed.items()):
        _judge(inquiry, bench.session.policy.gates[name], outcome)
    for name, gate in bench.gates.items():
        if name not in inquiry.on_changed and not inquiry.is_rejected:  # what it needs was only flaky, or disputed
            _judge(inquiry, gate, bench.run(files, gate))
    if inquiry.dispute is not None and not any(finding.kind == "dispute" for finding in inquiry.findings):
        inquiry.find("review", "dispute", f"the caller disputes a test: {inquiry.dispute[:_MOST_DISPUTE_CHARS]}")


def _judge(inquiry: Inquiry, gate: Gate, outcome: Outcome) -> None:
    if outcome.result.status != "passed":
        outcome = second_try.settle(inquiry, inquiry.change.new, gate, outcome)
    inquiry.on_changed[gate.name] = outcome
    result = outcome.result
    if result.status == "passed" or (gate.name, None) in inquiry.settled:
        return
    failures = failures_of(outcome)
    for case in failures.values():
        if _is_disputed(inquiry, gate, case):
            message = f"{case.id} fails, and the caller says that it is wrong: {inquiry.dispute}"[:_MOST_DISPUTE_CHARS]
            inquiry.find("review", "dispute", message, run=result, case=case)
            inquiry.settled.add((gate.name, case.id))
        else:
            inquiry.find("rejected", "gate-failed", f"{case.id} fails{in_short(case)}", run=result, case=case)
    if not failures:
        inquiry.find("rejected", "gate-failed", f"gate {gate.name} {headline(result)}", run=result)
    for hint in result.hints:
        inquiry.note(f"gate {gate.name}: {hint}")
    _note_what_was_left_out(inquiry)


def _is_disputed(inquiry: Inquiry, gate: Gate, case: Case) -> bool:
    """A dispute covers the approved tests that it names. If it names none, it covers those that failed before too."""
    if inquiry.dispute is None:
        return False
    approved = inquiry.before.gates[gate.name].tests
    named = {id for id, test in approved.items() if _names(inquiry.dispute, test)}
    if named:
        return case.id in named
    return case.id in approved and approved[case.id].status == "failed"


def _names(dispute: str, case: Case) -> bool:
    spellings = [case.id, *(name.partition("[")[0] for name in case.names[-1:])]
    return any(name in dispute and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", dispute) for name in spellings if name)


def _note_what_was_left_out(inquiry: Inquiry) -> None:
    standard = inquiry.bench.standard
    inquiry.note("the gates ran on a copy that has no empty folders, and whose .git has one commit and no tags")
    if not standard.recorded:
        inquiry.note(
            "the gates ran without the files that git ignores; if they need one, commit it or have them make it"
        )
        return
    note = "files that git ignores were as they were approved, and newer ones were left out"
    if standard.recorded.too_large:
        note += f"; so were these, which are too large to store: {text.listed(standard.recorded.too_large, 5)}"
    inquiry.note(note)
