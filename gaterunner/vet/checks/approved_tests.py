"""Check that the approved tests pass on the new code, restored as they were and with the added ones removed."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal

from gaterunner.languages import ids, inline, is_code, language_of, syntax
from gaterunner.languages.locate import definitions, files_to_search
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.util import text
from gaterunner.vet import edit_words, excuses, moved_tests, retry
from gaterunner.vet.context import Context, failures_of, in_short, tests_of
from gaterunner.vet.findings import Kind

NAME = "approved tests"
KINDS = (Kind.TEST_CHANGED, Kind.INLINE_TEST_CHANGED, Kind.NEEDS_ADDED_FILE, Kind.FLAKY)

_MOST_DESCRIBED = 40  # more findings than this are not listed anyway


@dataclass(frozen=True)
class _Cause:
    """Why something that passes on the changed tree fails with the approved tests."""

    verdict: Literal["review", "rejected"]
    kind: Kind
    words: str  # these follow the name of the test or the gate
    paths: list[str]
    line: int | None = None


def start(context: Context) -> None:
    restored = context.change.with_tests_restored()
    for gate in sorted(context.executor.gates.values(), key=lambda gate: not gate.report):  # the slow ones first
        if _needs_a_run(context, gate):
            context.executor.start(restored, gate)


def _needs_a_run(context: Context, gate: Gate) -> bool:
    """With no test changed, the run on the changed tree was one of the approved tests already."""
    change = context.change
    return bool(change.tests and (context.before.gates[gate.name].cases or any(map(change.is_test, change.old))))


def run(context: Context) -> None:
    change = context.change
    context.edited_inline_tests = _edited_inline_tests(context)
    restored = change.with_tests_restored()
    for name, gate in context.executor.gates.items():
        outcome = context.on_changed[name]
        is_open = (name, None) not in context.settled
        if is_open and _needs_a_run(context, gate):
            outcome = context.executor.run(restored, gate)
            if _problems(context, gate, outcome):
                outcome = retry.settle(context, restored, gate, outcome)
            _explain_failures(context, gate, outcome)
        context.on_restored[name] = outcome


def _problems(context: Context, gate: Gate, outcome: Outcome) -> list[Case | None]:
    """Return the failures that count. None stands for the gate, where its report cannot say.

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
    approved_lines = _lines_in_approved_files(context, [case for case in problems if case][:_MOST_DESCRIBED])
    for case in problems:
        if still_failing and (case is None or None in still_failing or case.id in failures_of(with_added)):
            cause = _restoring(context, gate, case, edited, approved_lines.get(case.id) if case else None)
        else:
            cause = _removing(context, gate, added)
        message = f"{case.id} {cause.words}{in_short(case)}" if case else f"gate {gate.name} {cause.words}"
        is_first = not any(finding.kind == Kind.TEST_CHANGED for finding in context.findings)
        if is_first and cause.verdict == "review" and not (change.approved.commit or context.is_rejected):
            message += "; if that is meant, the operator approves it with `gaterunner trust`"
        diff = change.diff(cause.paths)
        is_repeat = any(finding.diff == diff for finding in context.findings)
        context.find(
            cause.verdict,
            cause.kind,
            message,
            run=outcome.result,
            case=case,
            path=cause.paths[0],
            line=cause.line,
            diff=None if is_repeat else diff,
        )
        context.settled.add((gate.name, case.id if case else None))
        if case and case.is_suite_error:  # its tests are missing for this very reason
            context.settled.add((gate.name, None))


def _lines_in_approved_files(context: Context, cases: list[Case]) -> dict[str, tuple[str, range]]:
    """Return the file and the lines of each test, by its id, as it was approved."""
    change = context.change
    holders = files_to_search(cases, change.old, change.is_test) if cases else []
    found = definitions(cases, {path: change.read(change.old, path) for path in holders})
    return {case.id: (source.path, syntax.lines(test.node)) for (source, test), own in found for case in own}


def _restoring(
    context: Context, gate: Gate, case: Case | None, edited: list[str], place: tuple[str, range] | None
) -> _Cause:
    """Explain a failure that an edit of the approved tests takes away."""
    change, known = context.change, context.before.gates[gate.name]
    holder, lines = place or (None, None)
    own = [path for path in edited if case and path in (case.file, case.failure_file, holder)]
    paths = own or edited
    if case is None or case.is_suite_error:
        has_passed = known.passed if case is None else not excuses.failed_before(context, gate, case)
    else:
        has_passed = case.id in known.tests and known.tests[case.id].status == "passed"
    before = "passed before" if has_passed else "failed before"
    described = len(context.findings) < _MOST_DESCRIBED
    if case and own and described and (edit := edit_words.describe(change, case, own[0], lines)):
        return _Cause("review", Kind.TEST_CHANGED, f"{before}, and {edit.words}", own, edit.line)
    is_gone = case and not case.is_suite_error and case.id not in tests_of(context.on_changed[gate.name])
    if is_gone:
        words = f"{before}, fails on the new code, and was removed or renamed"
    elif has_passed:
        words = f"{before}, and now fails unless {text.listed(paths, 3)} is edited as the change does"
    else:
        words = f"{before}, and passes only because {text.listed(paths, 3)} was edited"
    touching = [hunk for hunk in change.hunks(paths[0]) if lines and paths[0] == holder and lines.start < hunk.old.stop]
    line = touching[0].new.start if touching and not is_gone else change.first_line(paths[0])
    return _Cause("review", Kind.TEST_CHANGED, words, paths, line)


def _removing(context: Context, gate: Gate, added: list[str]) -> _Cause:
    """Explain a failure that the added test files take away."""
    words = f"fails without {text.listed(added, 3)}, which the change adds"
    adds_code = any(map(is_code, added))
    # Beside a gate that reports tests, one that does not may be a linter, or a check of coverage.
    may_run_no_tests = not gate.report and any(other.report for other in context.executor.gates.values())
    if may_run_no_tests or not adds_code:  # such as a snapshot that was missing
        return _Cause("review", Kind.TEST_CHANGED, words, added)
    return _Cause("rejected", Kind.NEEDS_ADDED_FILE, words, added)


def _edited_inline_tests(context: Context) -> set[str]:
    """Report the edited tests that lie in source files, and return their names and files.

    They cannot be restored without the code around them, so an edit is the operator's to judge.
    """
    change = context.change
    approved = [case for known in context.before.gates.values() for case in known.cases]
    holders = {case.file for case in approved}
    edited: set[str] = set()
    for path in sorted(set(change.source) - moved_tests.follow(context)):
        old, new = change.read(change.old, path), change.read(change.new, path)
        names = inline.edited(path, old, new) if old else []
        if not language_of(path).runs_inline_tests and path not in holders:
            continue  # examples in a docstring or a README that no gate runs
        if not names and path in holders and not inline.spans(path, old) and change.lines(path)[0]:
            names = sorted(ids.defined(path, old, plainly=False))  # a test file that `tests` does not cover
        if names:
            message = f"{path} is source, but holds approved tests that were edited: {text.listed(names, 5)}"
            line = min(change.added_lines(path) & set(inline.lines(path, new)), default=change.first_line(path))
            context.find("review", Kind.INLINE_TEST_CHANGED, message, path=path, line=line, diff=change.diff([path]))
            edited.update(names, [path, os.path.splitext(path)[0]])
    return edited
