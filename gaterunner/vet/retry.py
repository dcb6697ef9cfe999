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

# Runs on the approved tree in which to see a test flake. One that fails half the time shows in 99.8%.
_TRIES_ALONE, _TRIES_WHOLE = 9, 5


def settle(context: Context, files: Files, gate: Gate, first: Outcome) -> Outcome:
    """The outcome to go by. A test that passed in one try of the two has passed there, and is accounted for here."""
    second = context.executor.run(files, gate)
    passed = {id: case for tried in (first, second) for id, case in tests_of(tried).items() if case.status == "passed"}
    failed = failures_of(first) | failures_of(second)
    once = [case for id, case in failed.items() if id in passed]
    if second.result.status != "passed":
        if len(once) < len(failed) or not failed:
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
    """Account for tests that have both passed and failed on the new code. With none, it was the gate that did."""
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
    """Those that both pass and fail there. With no cases, the question is about the gate, which None stands for."""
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
