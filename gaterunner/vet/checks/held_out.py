"""Check that tests that the caller has never seen pass too.

The code under test can read them, so nothing of their run may get out but one number: how many failed.
"""

from __future__ import annotations

from collections import Counter

from gaterunner.languages import ids
from gaterunner.testresults.model import Case
from gaterunner.trees import snapshots
from gaterunner.vet.context import Context, tests_of
from gaterunner.vet.findings import Kind

NAME = "held-out tests"
KINDS = (Kind.HELD_OUT_FAILED,)


def unfinished_gate(context: Context) -> str | None:
    """Return a gate that would run the held-out tests, and that fails before it has run the others."""
    gates = context.executor.gates.values()
    for gate in [gate for gate in gates if gate.report] or gates:
        if (gate.name, None) in context.settled and context.on_changed[gate.name].result.status != "passed":
            return gate.name
    return None


def run(context: Context) -> None:
    held = context.held_out
    if not held:
        return
    if name := unfinished_gate(context):
        context.note(f"the held-out tests were not run, since gate {name} fails before it could reach them")
        return
    executor, change = context.executor, context.change
    files = snapshots.overlay(change.with_tests_restored(), held)
    reporting = [gate for gate in executor.gates.values() if gate.report]
    if not reporting:
        if any(executor.run_in_secret(files, gate).result.status != "passed" for gate in executor.gates.values()):
            context.find("rejected", Kind.HELD_OUT_FAILED, "a gate fails with the held-out tests")
        context.note("no gate has `report`, so nothing shows that the held-out tests ran")
        return
    failed, cases, has_crashed = 0, [], False
    for gate in reporting:
        outcome = executor.run_in_secret(files, gate)
        # Which ids to expect, as far as the approved code can load them.
        expected = executor.run_in_secret(snapshots.overlay(change.old, held), gate)
        ordinary, now = tests_of(context.on_restored[gate.name]), tests_of(outcome)
        approved_ids = context.before.gates[gate.name].tests

        def is_held(case: Case) -> bool:
            return case.file in held or not (case.id in ordinary or case.id in approved_ids)  # noqa: B023

        for case in now.values():
            if is_held(case):
                failed += case.status != "passed"
            elif case.status == "failed" and case.id in ordinary and ordinary[case.id].status == "passed":
                failed += 1  # by a held-out fixture
        absent = [case for case in tests_of(expected).values() if is_held(case) and case.id not in now]
        # An approved test may take its ids from the code, or from chance. Then only their number must hold.
        lost = Counter(map(ids.function_of, tests_of(expected).values())) - Counter(map(ids.function_of, now.values()))
        absent = [case for case in absent if case.file in held or ids.function_of(case) in lost]
        failed += len(absent)
        cases += [case for case in now.values() if is_held(case)] + absent
        has_crashed = has_crashed or len(now) < len(outcome.cases or ()) or not now
    reported = ids.reported_names(cases)
    failed += sum(len(ids.defined(path, change.read(held, path), plainly=False) - reported) for path in held)
    if not failed and (has_crashed or not (cases or held.keys() <= change.old.keys())):
        failed = 1
    if failed:
        count = "1 held-out test" if failed == 1 else f"{failed} held-out tests"
        context.find(
            "rejected", Kind.HELD_OUT_FAILED, f"{count} failed; one that is skipped or not collected has failed"
        )
