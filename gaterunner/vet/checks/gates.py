"""Check that the gates pass on the changed tree, under the approved judges.

A failure rejects the change, with four exceptions. It is excused if `may_fail` lists it. It is for review if the
worker disputes the test, if it names a newly declared package, or if the change's own settings make the gate pass.
"""

from __future__ import annotations

import re

from gaterunner.gates import selection
from gaterunner.policy.model import Gate
from gaterunner.result import Result
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Files
from gaterunner.util import text
from gaterunner.vet import excuses, retry
from gaterunner.vet.context import Context, failures_of, in_short, tests_of
from gaterunner.vet.findings import Kind

NAME = "gates"
KINDS = (Kind.GATE_FAILED, Kind.FLAKY, Kind.DISPUTE)

_MOST_DISPUTE_CHARS = 2000


def run(context: Context) -> None:
    context.on_changed = _run_all(context, context.change.new)
    other_runs = _try_own_settings(context)
    for name, gate in context.executor.gates.items():
        if context.on_changed[name].result.status != "passed" and (name, None) not in context.settled:
            _report(context, gate, context.on_changed[name], other_runs.get(name))
    if context.dispute is not None and not any(finding.kind == Kind.DISPUTE for finding in context.findings):
        context.find("review", Kind.DISPUTE, f"the worker disputes a test: {context.dispute[:_MOST_DISPUTE_CHARS]}")


def _run_all(context: Context, files: Files) -> dict[str, Outcome]:
    """Run every gate, even one whose needs failed, and give each failure a second try."""
    executor = context.executor
    first = executor.check(files, context.jobs)
    outcomes = {}
    for name, gate in executor.gates.items():
        outcome = first.get(name) or executor.run(files, gate)
        outcomes[name] = outcome if _is_good(context, gate, outcome) else retry.settle(context, files, gate, outcome)
    return first | outcomes  # a manual gate is among the first if another needs it


def _is_good(context: Context, gate: Gate, outcome: Outcome) -> bool:
    return outcome.result.status == "passed" or excuses.excuses_gate(context, gate, outcome)


def _try_own_settings(context: Context) -> dict[str, Outcome]:
    """Run the gates under the change's own judges, if one has failed and those differ. Return the runs left unused.

    If that makes a gate pass, every later check uses those judges too, and so still requires each approved test.
    """
    change, first = context.change, context.on_changed
    failing = [
        gate
        for name, gate in context.executor.gates.items()
        if (name, None) not in context.settled and not _is_good(context, gate, first[name])
    ]
    edited = [path for path in change.judges if path != change.policy_file and path in change.put_back]
    if not (failing and edited) or any(gate.script not in change.proposed for gate in _with_own_scripts(context)):
        return {}
    own = _run_all(context, change.proposed)
    mended = [gate for gate in failing if _is_mended(context, gate, first[gate.name], own[gate.name])]
    if not mended:
        return own
    for gate in mended:
        message = f"gate {gate.name} fails under the approved settings, and passes with the change to "
        context.find("review", Kind.GATE_FAILED, message + text.listed(edited, 3), run=first[gate.name].result)
    change.take_own_settings()
    context.on_changed = own
    return first


def _with_own_scripts(context: Context) -> list[Gate]:
    """Return the gates whose scripts lie in the approved tree. Without its script, a gate cannot be run."""
    return [gate for gate in context.executor.session.policy.gates.values() if gate.script in context.change.old]


def _is_mended(context: Context, gate: Gate, first: Outcome, own: Outcome) -> bool:
    """Return whether the change's settings make the failed tests pass, and do not just leave them out."""
    passed = {id for id, case in tests_of(own).items() if case.status == "passed"}
    failed = {id for id, case in tests_of(first).items() if case.status == "failed"}
    failed -= {case.id for case in excuses.known(context, gate, first)}
    return _is_good(context, gate, own) and failed <= passed and bool(passed or not gate.report)


def _report(context: Context, gate: Gate, outcome: Outcome, other: Outcome | None) -> None:
    """Account for a gate that did not pass, so that no later check reports the same failure again."""
    result, failures = outcome.result, failures_of(outcome)
    is_incomplete = excuses.is_incomplete(context, outcome)
    context.settled.update((gate.name, id) for id in failures)
    if is_incomplete:
        context.settled.add((gate.name, None))
        if builder := _failed_builder(context, gate):
            context.note(f"gate {gate.name} fails too, perhaps only because {builder} did")
            return
    if known := excuses.known(context, gate, outcome):
        names = text.listed([case.id for case in known], 5)
        if is_incomplete and len(known) == len(failures):
            message = f"gate {gate.name} did not run to its end; may_fail cannot excuse {names} until it does"
            context.find("rejected", Kind.GATE_FAILED, message, run=result, case=known[0])
        elif not is_incomplete:
            context.excused.update((gate.name, case.id) for case in known)
            context.note(f"may_fail excuses what failed on the approved tree too: {names}")
    runs = [each.result for each in (outcome, other) if each]
    for case in failures.values():
        if case not in known:
            _report_test(context, gate, case, runs)
    if not failures:
        _report_gate(context, gate, runs)
    if len(known) < len(failures) or is_incomplete:
        for hint in result.hints:
            context.note(f"gate {gate.name}: {hint}")


def _failed_builder(context: Context, gate: Gate) -> str | None:
    """Return a gate that builds what this one needs, and that has failed."""
    for name in selection.with_needs(context.executor.session.policy, gate.needs):
        need = context.executor.gates.get(name)
        if need and need.outputs and context.on_changed[name].result.status != "passed":
            return name
    return None


def _report_test(context: Context, gate: Gate, case: Case, runs: list[Result]) -> None:
    result = runs[0]
    if _is_disputed(context, gate, case):
        message = f"{case.id} fails, and the worker says that it is wrong: {context.dispute}"[:_MOST_DISPUTE_CHARS]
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
