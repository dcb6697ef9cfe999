"""Check that the approved tests pass on the new code, restored as they were and with the added ones removed."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal

from gaterunner.languages import ids, inline, is_code, language_of
from gaterunner.policy.model import Gate
from gaterunner.result import headline
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.util import text
from gaterunner.vet import retry
from gaterunner.vet.context import Context, failures_of, in_short
from gaterunner.vet.findings import Kind

NAME = "approved tests"
KINDS = (Kind.TEST_CHANGED, Kind.INLINE_TEST_CHANGED, Kind.NEEDS_ADDED_FILE, Kind.FLAKY)


@dataclass(frozen=True)
class _Cause:
    """Why what passes on the changed tree fails with the approved tests."""

    verdict: Literal["review", "rejected"]
    kind: Kind
    words: str
    paths: list[str]


def run(context: Context) -> None:
    change = context.change
    context.edited_inline_tests = _edited_inline_tests(context)
    restored = change.with_tests_restored()
    has_approved_tests = any(map(change.is_test, change.old))
    for name, gate in context.executor.gates.items():
        outcome = context.on_changed[name]
        is_open = (name, None) not in context.settled
        if is_open and change.tests and (has_approved_tests or context.before.gates[name].cases):
            outcome = context.executor.run(restored, gate)
            if _problems(context, gate, outcome):
                outcome = retry.settle(context, restored, gate, outcome)
            _explain_failures(context, gate, outcome)
        context.on_restored[name] = outcome


def _problems(context: Context, gate: Gate, outcome: Outcome) -> list[Case | None]:
    """The failures that count. None stands for the gate, where its report cannot say.

    The exit status alone is not one: a gate may also demand a coverage that only the added tests reach.
    """
    known = context.before.gates[gate.name]
    if outcome.result.status == "passed" or (gate.name, None) in context.settled:
        return []
    if not outcome.cases or outcome.result.status == "stopped":
        return [None]
    # A case that the code has only now called into being may need a fixture that was added for it.
    return [
        case
        for case in failures_of(outcome).values()
        if (case.id in known.tests or case.is_suite_error or not known.is_whole)
        and (gate.name, case.id) not in context.settled
    ]


def _explain_failures(context: Context, gate: Gate, outcome: Outcome) -> None:
    problems = _problems(context, gate, outcome)
    if not problems:
        return
    change = context.change
    edited = [path for path in change.tests if path in change.old]
    added = [path for path in change.tests if path not in change.old]
    with_added = outcome
    if edited and added:
        with_added = context.executor.run(change.with_tests_restored(keep_added=True), gate)
    still_failing = _problems(context, gate, with_added) if edited else []
    for case in problems:
        if still_failing and (case is None or None in still_failing or case.id in failures_of(with_added)):
            cause = _restoring(case, edited)
        else:
            cause = _removing(context, gate, added)
        what = f"{case.id} fails" if case else f"gate {gate.name} does not pass"
        said = in_short(case) if case else f": {headline(outcome.result)}"
        message = f"{what} {cause.words}{said}"
        diff = change.diff(cause.paths)
        is_repeat = any(finding.diff == diff for finding in context.findings)
        context.find(
            cause.verdict,
            cause.kind,
            message,
            run=outcome.result,
            case=case,
            path=cause.paths[0],
            diff=None if is_repeat else diff,
        )
        context.settled.add((gate.name, case.id if case else None))
        if case and case.is_suite_error:  # its tests are missing for this very reason
            context.settled.add((gate.name, None))


def _restoring(case: Case | None, edited: list[str]) -> _Cause:
    own = [path for path in edited if case and path in (case.file, case.failure_file)]
    words = f"as it was approved, and passes only with the change to {text.listed(own or edited, 3)}"
    return _Cause(
        "review", Kind.TEST_CHANGED, words + " (if that is meant, `gaterunner trust` approves it)", own or edited
    )


def _removing(context: Context, gate: Gate, added: list[str]) -> _Cause:
    words = f"without {text.listed(added, 3)}, which the change adds"
    adds_code = any(map(is_code, added))
    # Beside a gate that reports tests, one that does not may be a linter, or a check of coverage.
    may_run_no_tests = not gate.report and any(other.report for other in context.executor.gates.values())
    if may_run_no_tests or not adds_code:  # such as a snapshot that was missing
        return _Cause("review", Kind.TEST_CHANGED, words, added)
    return _Cause("rejected", Kind.NEEDS_ADDED_FILE, words, added)


def _edited_inline_tests(context: Context) -> set[str]:
    """Tests in a source file cannot be restored without the code around them, so an edit is the operator's to judge.

    Returns their names.
    """
    change = context.change
    approved = [case for known in context.before.gates.values() for case in known.cases]
    holders = {case.file for case in approved}
    edited: set[str] = set()
    for path in change.source:
        old, new = change.read(change.old, path), change.read(change.new, path)
        names = inline.edited(path, old, new) if old else []
        if not language_of(path).runs_inline_tests and path not in holders:
            continue  # examples in a docstring or a README that no gate runs
        if not names and path in holders and not inline.spans(path, old) and change.lines(path)[0]:
            names = sorted(ids.defined(path, old, plainly=False))  # a test file that `tests` does not cover
        if names:
            message = f"{path} is source, but holds approved tests that were edited: {text.listed(names, 5)}"
            context.find("review", Kind.INLINE_TEST_CHANGED, message, path=path, diff=change.diff([path]))
            edited.update(names, [path, os.path.splitext(path)[0]])
    return edited
