"""Decide which failures `may_fail` excuses."""

from __future__ import annotations

import itertools

from gaterunner.gates import known_failures
from gaterunner.languages import ids, language_of, syntax
from gaterunner.languages.base import ANY
from gaterunner.languages.locate import tests_in
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case

from .change import Change
from .context import Context, failures_of


def known(context: Context, gate: Gate, outcome: Outcome) -> list[Case]:
    """Return the failed tests that `may_fail` lists, and that failed on the approved tree too."""
    listed = [case for case in failures_of(outcome).values() if known_failures.is_listed(gate, case)]
    if not all(failed_before(context, gate, case) for case in listed):
        context.before.refresh(context.executor, context.jobs)  # it may have begun to fail since it was last run
    return [case for case in listed if failed_before(context, gate, case)]


def failed_before(context: Context, gate: Gate, case: Case) -> bool:
    """Return whether a test, or a file that does not load, failed on the approved tree."""
    return any(each.id == case.id and each.status == "failed" for each in context.before.gates[gate.name].cases)


def excuses_gate(context: Context, gate: Gate, outcome: Outcome) -> bool:
    """Return whether a gate ran to its end, and failed in known failures alone."""
    failures = failures_of(outcome)
    if not (gate.may_fail and failures) or len(known(context, gate, outcome)) < len(failures):
        return False
    return not _may_be_incomplete(context, gate, outcome)


def _may_be_incomplete(context: Context, gate: Gate, outcome: Outcome) -> bool:
    """Return whether a failed run may have left tests untried. The approved tree's run may have stopped there too."""
    change, cases = context.change, outcome.cases or []
    if known_failures.was_cut_short(outcome.result):
        return True
    # Some tests are never collected, so an absent one counts only beside another sign of a stop.
    last = ids.function_of(cases[-1])
    ends_in_failure = any(case.status == "failed" and ids.function_of(case) == last for case in cases)
    judges = (path for path in change.new if change.is_judge(path) and path != change.policy_file)
    settings = (change.read(change.new, path) for path in judges)
    argv = " ".join(gate.argv).encode(errors="replace")
    if not (ends_in_failure or any(map(known_failures.asks_to_stop_early, itertools.chain([argv], settings)))):
        return False
    others = [each for name, each in context.on_changed.items() if name != gate.name]
    elsewhere = [case for each in others for case in each.cases or ()]
    elsewhere += [case for name, each in context.before.gates.items() if name != gate.name for case in each.cases]
    return _has_untried_tests(change, cases, ids.reported_names(elsewhere))


def _has_untried_tests(change: Change, cases: list[Case], run_elsewhere: set[str]) -> bool:
    """Return whether a test file defines a test that no gate reports, or is skipped though the file skips none."""
    reported = ids.reported_names(cases) | run_elsewhere
    skipped = ids.reported_names([case for case in cases if case.status == "skipped"])
    skipped -= ids.reported_names([case for case in cases if case.status != "skipped"])
    runners = {case.runner for case in cases}
    for path in filter(change.is_test, change.new):
        if None not in runners and runners.isdisjoint(language_of(path).runners):
            continue
        content = change.read(change.new, path)
        source = syntax.parse(path, content)
        names = {test.names[-1] for test in (tests_in(source) if source else []) if ANY not in test.names[-1]}
        if names - reported or (names & skipped and not ids.skip_marks(content)):
            return True
    return False
