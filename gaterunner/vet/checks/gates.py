"""Check that the gates pass on the changed tree, under the approved judges.

A failure rejects the change, with four exceptions. It is excused if `may_fail` lists it. It is for review if the
worker disputes the test, if it names a newly declared package, or if the change's own settings make the gate pass.
"""

from __future__ import annotations

import re

from gaterunner.errors import Refusal
from gaterunner.gates import known_failures, selection
from gaterunner.policy.model import Gate
from gaterunner.result import Result
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Files
from gaterunner.util import text
from gaterunner.vet import excuses, retry
from gaterunner.vet.context import Context, failures_of, in_short, tests_of
from gaterunner.vet.findings import MOST_DISPUTE_CHARS, Kind

NAME = "gates"
KINDS = (Kind.GATE_FAILED, Kind.FLAKY, Kind.DISPUTE)


def run(context: Context) -> None:
    _take_with_second_tries(context, _run_all(context, context.change.new))
    other_runs = _try_own_settings(context)
    for gate in _failed(context):
        _report(context, gate, context.on_changed[gate.name], other_runs.get(gate.name))
    if context.dispute is not None and not any(finding.kind == Kind.DISPUTE for finding in context.findings):
        context.find("review", Kind.DISPUTE, f"the worker disputes a test: {context.dispute[:MOST_DISPUTE_CHARS]}")


def _run_all(context: Context, files: Files) -> dict[str, Outcome]:
    """Run every gate, even one whose needs failed."""
    executor = context.executor
    ran = executor.check(files, context.jobs)
    return {name: ran.get(name) or executor.run(files, gate) for name, gate in executor.gates.items()}


def _take_with_second_tries(context: Context, outcomes: dict[str, Outcome]) -> None:
    """Go by these outcomes on the changed tree, once each failure has had a second try."""
    context.on_changed = outcomes
    for gate in _failed(context):
        if not _is_good(context, gate, outcomes[gate.name]):
            outcomes[gate.name] = retry.settle(context, context.change.new, gate, outcomes[gate.name])


def _failed(context: Context) -> list[Gate]:
    """Return the gates that have not passed on the changed tree, unless a finding says so already."""
    gates = context.executor.gates
    failed = [name for name, outcome in context.on_changed.items() if outcome.result.status != "passed"]
    return [gates[name] for name in failed if (name, None) not in context.settled]


def _is_good(context: Context, gate: Gate, outcome: Outcome) -> bool:
    return outcome.result.status == "passed" or excuses.excuses_gate(context, gate, outcome)


def _try_own_settings(context: Context) -> dict[str, Outcome]:
    """Run the gates under the change's own judges, if one has failed and those differ. Return the runs left unused.

    If that makes a gate pass, every later check uses those judges too, and so still requires each approved test.
    """
    change, first = context.change, context.on_changed
    failing = [gate for gate in _failed(context) if not _is_good(context, gate, first[gate.name])]
    edited = [path for path in change.put_back if path != change.policy_file]
    if not (failing and edited):
        return {}
    try:
        own = _run_all(context, change.proposed)
    except Refusal as refusal:  # such as for a script that the change deletes
        context.executor.cancel.check()
        context.note(f"the change's own judges were not tried: {refusal.message}")
        return {}
    mended = [gate for gate in failing if _is_mended(context, gate, first[gate.name], own[gate.name])]
    if not mended:
        return own
    for gate in mended:
        message = f"gate {gate.name} fails under the approved settings, and passes with the change to "
        context.find("review", Kind.GATE_FAILED, message + text.listed(edited, 3), run=first[gate.name].result)
    change.take_own_settings()
    _take_with_second_tries(context, own)
    return first


def _is_mended(context: Context, gate: Gate, first: Outcome, own: Outcome) -> bool:
    """Return whether the change's settings make the failed tests pass, and do not just leave them out."""
    passed = {id for id, case in tests_of(own).items() if case.status == "passed"}
    failed = {id for id, case in tests_of(first).items() if case.status == "failed"}
    failed -= {case.id for case in excuses.known(context, gate, first)}
    return _is_good(context, gate, own) and failed <= passed and bool(passed or not gate.report)


def _report(context: Context, gate: Gate, outcome: Outcome, other: Outcome | None) -> None:
    """Account for a gate that did not pass, so that no later check reports the same failure again."""
    result, failures = outcome.result, failures_of(outcome)
    known = excuses.known(context, gate, outcome)
    context.settled.update((gate.name, id) for id in [*failures, *_kept_from_running(context, gate, outcome)])
    if not tests_of(outcome) and (builder := _failed_builder(context, gate)):
        context.note(f"gate {gate.name} cannot pass while {builder} fails")
        return
    names = text.listed([case.id for case in known], 5)
    if excuses.excuses_gate(context, gate, outcome):
        context.excused.update((gate.name, case.id) for case in known)
        context.note(f"may_fail excuses what failed on the approved tree too: {names}")
        return
    if known and len(known) == len(failures):
        message = f"gate {gate.name} did not run to its end; may_fail cannot excuse {names} until it does"
        context.find("rejected", Kind.GATE_FAILED, message, run=result, case=known[0])
        context.settled.add((gate.name, None))
    elif known:
        context.note(f"may_fail lists these, which failed on the approved tree too: {names}")
    runs = [each.result for each in (outcome, other) if each]
    for case in failures.values():
        if case not in known:
            _report_test(context, gate, case, runs)
    if not failures:
        _report_gate(context, gate, runs)
    for hint in result.hints:
        if "may_fail" not in hint:  # that one is for `check`
            context.note(f"gate {gate.name}: {hint}")


def _kept_from_running(context: Context, gate: Gate, outcome: Outcome) -> list[str | None]:
    """Return the approved tests that a failure has kept from running. None stands for all of them."""
    if not tests_of(outcome) or known_failures.was_cut_short(outcome.result):
        return [None]
    approved, kept = context.before.gates[gate.name].tests.values(), []
    for error in (case for case in outcome.cases or () if case.is_suite_error):
        own = [case.id for case in approved if (error.file and case.file == error.file) or case.id.startswith(error.id)]
        if not own and (not error.file or error.file in context.change.old):
            return [None]
        kept += own
    return [*kept]


def _failed_builder(context: Context, gate: Gate) -> str | None:
    """Return a gate that builds what this one needs, and whose own failure is a finding."""
    policy = context.executor.session.policy
    for name in selection.with_needs(policy, gate.needs):
        need = policy.gates[name]
        if need.outputs and not _is_good(context, need, context.on_changed[name]):
            return name
    return None


def _report_test(context: Context, gate: Gate, case: Case, runs: list[Result]) -> None:
    result = runs[0]
    if _is_disputed(context, gate, case):
        message = f"{case.id} fails, and the worker says that it is wrong: {context.dispute}"[:MOST_DISPUTE_CHARS]
        context.find("review", Kind.DISPUTE, message, run=result, case=case)
    elif package := _new_package_in(context, (case.message or "") + (_printed(runs) if case.is_suite_error else "")):
        message = f"{case.id} fails, and names {package}, which the change declares{in_short(case)}"
        context.find("review", Kind.GATE_FAILED, message, run=result, case=case)
    elif excuses.failed_before(context, gate, case):
        message = f"{case.id} fails, as it did on the approved tree{in_short(case)}"
        is_first = not any(each.gate == gate.name and "may_fail" in each.message for each in context.findings)
        if is_first and not case.is_suite_error:
            message += f"; if it is no part of this work, list it in gates.{gate.name}.may_fail, {_how(context)}"
        context.find("rejected", Kind.GATE_FAILED, message, run=result, case=case)
    else:
        context.find("rejected", Kind.GATE_FAILED, f"{case.id} fails{in_short(case)}", run=result, case=case)


def _report_gate(context: Context, gate: Gate, runs: list[Result]) -> None:
    """Report a gate that failed without naming a test."""
    result = runs[0]
    how = result.message if result.code else result.signal or f"exit {result.exit_code}"
    if package := _new_package_in(context, _printed(runs)):
        message = f"gate {gate.name} fails, and names {package}, which the change declares: {how}"
        context.find("review", Kind.GATE_FAILED, message, run=result)
    elif context.before.gates[gate.name].passed:
        context.find("rejected", Kind.GATE_FAILED, f"gate {gate.name} fails: {how}", run=result)
    else:
        message = (
            f"gate {gate.name} fails, as it did on the approved tree: {how}; if that is no part of this work, "
            f"mend it there or make the gate manual, {_how(context)}"
        )
        context.find("rejected", Kind.GATE_FAILED, message, run=result)


def _how(context: Context) -> str:
    """Say how the operator approves a remedy. Plain `trust` would approve the change too, were it in the workspace."""
    if context.change.approved.commit:
        return "in the approved commit"
    return "and run `gaterunner trust` with this change set aside"


def _printed(runs: list[Result]) -> str:
    return "\n".join(stream.text for result in runs for stream in (result.stdout, result.stderr))


def _new_package_in(context: Context, said: str) -> str | None:
    """Return a package that these words name, and that the change declares though the gates ran without it."""
    for package, spellings in context.absent_packages.items():
        if any(re.search(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-])", said) for name in spellings):
            return package
    return None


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
