"""Decide which failures `may_fail` excuses."""

from __future__ import annotations

from gaterunner.gates import known_failures
from gaterunner.languages import ids, language_of
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case

from .context import Context, failures_of


def known(context: Context, gate: Gate, outcome: Outcome) -> list[Case]:
    """Return the failed tests that `may_fail` lists, and that failed on the approved tree too."""
    listed = [case for case in failures_of(outcome).values() if known_failures.is_listed(gate, case)]
    if not all(failed_before(context, gate, case) for case in listed):
        context.before.refresh(context.executor, context.jobs)  # it may have begun to fail since it was last run
    return [case for case in listed if failed_before(context, gate, case)]


def failed_before(context: Context, gate: Gate, case: Case) -> bool:
    return any(each.id == case.id and each.status == "failed" for each in context.before.gates[gate.name].cases)


def excuses_gate(context: Context, gate: Gate, outcome: Outcome) -> bool:
    """Return whether a gate ran to its end, and failed in known failures alone."""
    failures = failures_of(outcome)
    if not (gate.may_fail and failures) or len(known(context, gate, outcome)) < len(failures):
        return False
    return not is_incomplete(context, outcome)


def is_incomplete(context: Context, outcome: Outcome) -> bool:
    """Return whether a failed run may have left tests untried. The approved tree's run may have stopped there too."""
    cases = outcome.cases or []
    if not cases or known_failures.was_cut_short(outcome.result, cases):
        return True
    # Some runners stop without a word. Then no test ran after the last group with a failure, and some test is absent.
    last = cases[-1]
    if not any(case.status == "failed" and ids.group_of(case) == ids.group_of(last) for case in cases):
        return False
    change, reported = context.change, ids.reported_names(cases)
    runners = {case.runner for case in cases}
    holders = [
        path
        for path in change.new
        if change.is_test(path) and (None in runners or not runners.isdisjoint(language_of(path).runners))
    ]
    return any(ids.defined(path, change.read(change.new, path), plainly=True) - reported for path in holders)
