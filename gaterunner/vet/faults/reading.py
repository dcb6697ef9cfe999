"""Say what one run of the tests shows about a fault, beside the control: the same run with no fault."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gaterunner.languages import ids
from gaterunner.session.core import Outcome

DOES_NOT_BUILD = "it does not build, or the tests do not start"
_HANGS = "the tests hang, or run past a limit"


@dataclass(frozen=True)
class Reading:
    outcome: Literal["caught", "missed", "untried"]
    by: str | None = None
    reason: str | None = None


def failed_ids(outcome: Outcome) -> set[str]:
    return {case.id for case in outcome.cases or () if case.status == "failed"}


def passed_functions(outcome: Outcome) -> set[str]:
    """Parameters are left out of the ids, since they may come from the code that has the fault."""
    return {ids.function_of(case) for case in outcome.cases or () if case.status == "passed"}


def read(outcome: Outcome, control: Outcome, *, is_built: bool) -> Reading:
    """`is_built` says that a gate may fail with no test failing, because the fault does not compile."""
    result = outcome.result
    if result.gate != control.result.gate:  # a gate that builds for the tests has failed
        return Reading("untried", reason=DOES_NOT_BUILD)
    known = failed_ids(control)
    failures = [case for case in outcome.cases or () if case.status == "failed" and case.id not in known]
    test = next((case.id for case in failures if not case.is_suite_error), None)
    if result.status == "stopped":
        return Reading("caught", test, _HANGS)
    if test:
        return Reading("caught", test)
    # A gate may fail though all its tests pass: on its coverage, say, or on a failure that is known.
    all_pass = bool(outcome.cases) and not failures and passed_functions(outcome) >= passed_functions(control)
    if result.status == "passed" or all_pass:
        return Reading("missed")
    if is_built:
        has_no_report = control.cases is None
        reason = f"gate {result.gate} fails, and has no `report` to tell a failed test from a failed build"
        return Reading("untried", reason=reason if has_no_report else DOES_NOT_BUILD)
    return Reading("caught", failures[0].id if failures else None)
