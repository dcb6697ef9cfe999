"""With `require_tests`, check that some test notices a fault in each changed line."""

from __future__ import annotations

import re

from gaterunner.vet.context import Context
from gaterunner.vet.faults import render
from gaterunner.vet.faults.outcome import Fault
from gaterunner.vet.faults.trials import Trials
from gaterunner.vet.findings import MOST_DISPUTE_CHARS, Kind

NAME = "changed lines"
KINDS = (Kind.UNTESTED, Kind.DISPUTE)


def run(context: Context) -> None:
    if not context.change.approved.policy.require_tests:
        return
    if context.is_rejected:
        context.note("no fault was put into the changed lines, since the change is rejected without that")
        return
    context.executor.wait_until_quiet()
    trials = Trials(context.change, context.before, context.executor, context.more_executors, lambda words: None)
    found = trials.run(context.on_changed, context.jobs, None)
    context.fault_counts = found.counts
    if found.problem:
        message = f"the policy has require_tests, and no fault could be tried: {found.problem}"
        if context.findings:  # the change is for review already, often for this very cause
            context.note(message)
        else:
            context.find("review", Kind.UNTESTED, message, path=found.faults[0].path, line=found.faults[0].line)
    diff: str | None = found.diff
    for fault in found.faults:
        if fault.outcome == "missed":
            _report(context, fault, diff)
            diff = None  # it shows every fault, so once is enough
    for words in render.untried(found):
        context.note(f"of the faults in changed lines, {words}")


def _report(context: Context, fault: Fault, diff: str | None) -> None:
    kind, message = Kind.UNTESTED, render.sentence(fault)
    if context.dispute and re.search(rf"(?<![\w/.-]){re.escape(fault.path)}:{fault.line}\b", context.dispute):
        # The dispute was taken to be about a test, since it named none.
        context.findings[:] = [each for each in context.findings if each.kind != Kind.DISPUTE or each.path]
        kind = Kind.DISPUTE
        message += f"; the worker says that this changes no behaviour: {context.dispute[:MOST_DISPUTE_CHARS]}"
    context.find("review", kind, message, path=fault.path, line=fault.line, diff=diff)
