"""A failure gets a second try, so that a flaky test neither rejects honest work nor excuses a flaky change."""

from __future__ import annotations

from dataclasses import replace

from gaterunner.policy.model import Gate
from gaterunner.result import Result
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Files

from .context import Context, failures_of, tests_of
from .findings import Kind

# How often the approved tree is run to see a test flake: if the test can be selected, and if the whole gate must run.
_TRIES_ALONE, _TRIES_WHOLE = 9, 5
_TRIES_IN_QUIET = 4


def settle(context: Context, files: Files, gate: Gate, first: Outcome) -> Outcome:
    """Run a gate that has failed again, and return the outcome to go by.

    A test that passed in one of the two tries has passed in that outcome, and is reported here if it is flaky.
    """
    executor = context.executor
    executor.wait_until_quiet()
    second = executor.run(files, gate)
    if second.result.status == "passed" and executor.was_crowded(first.result):
        # Our own runs may have slowed a test that minds the time. A flaky one is likely to fail again without them.
        for _ in range(_TRIES_IN_QUIET):
            first = executor.run(files, gate)
            if first.result.status != "passed":
                break
        else:
            context.note(f"gate {gate.name} failed once beside other runs, and then passed each time by itself")
            return second
    passed = {id: case for tried in (first, second) for id, case in tests_of(tried).items() if case.status == "passed"}
    failed = failures_of(first) | failures_of(second)
    once = [case for id, case in failed.items() if id in passed]
    if second.result.status != "passed":
        if len(once) < len(failed) or not failed:
            if once and gate.may_fail:  # the failures that were repeated may be excused, and must not hide these
                unrepeated(context, gate, once, first.result)
            return Outcome(second.result, second.cases and [passed.get(case.id, case) for case in second.cases])
        # Each try failed in other tests. No run passed, so there is none to sign for.
        message = f"gate {gate.name} failed twice, each time in tests that passed the other time"
        context.find("review", Kind.FLAKY, message, run=second.result)
        context.settled.add((gate.name, None))
        return Outcome(
            second.result,
            [replace(case, status="passed") if case.id in failed else case for case in second.cases or ()],
        )
    unrepeated(context, gate, once, first.result)
    return second


def unrepeated(context: Context, gate: Gate, cases: list[Case], failed: Result) -> None:
    """Report tests that have both passed and failed on the new code. With no tests, it was the gate that did."""
    flaky = _flaky_when_approved(context, gate, cases)
    subjects: list[Case | None] = [*cases] or [None]
    for case in subjects:
        what = case.id if case else f"gate {gate.name}"
        if (case.id if case else None) in flaky:
            context.note(f"{what} failed once and passed once, and is as flaky on the approved tree")
        else:
            message = f"{what} failed once and passed once, and was not seen to flake on the approved tree"
            context.find("review", Kind.FLAKY, message, run=failed, case=case)


def _flaky_when_approved(context: Context, gate: Gate, cases: list[Case]) -> set[str | None]:
    """Return the ids that both pass and fail on the approved tree. With no cases, None stands for the gate."""
    executor, known = context.executor, context.before.gates[gate.name]
    seen: dict[str | None, set[bool]] = {None: {known.passed}}
    if cases:
        seen = {case.id: {known.tests[case.id].status == "passed"} for case in cases if case.id in known.tests}
    argv = executor.selecting(gate, cases) if cases else []
    for _ in range(_TRIES_ALONE if argv else _TRIES_WHOLE):
        if all(len(outcomes) == 2 for outcomes in seen.values()):
            break
        outcome = executor.run(executor.approved.files, gate, argv)
        tests = tests_of(outcome)
        for id, outcomes in seen.items():
            if id is None:
                outcomes.add(outcome.result.status == "passed")
            elif id in tests:
                outcomes.add(tests[id].status == "passed")
    return {id for id, outcomes in seen.items() if len(outcomes) == 2}
