"""Notes for whoever reads the change. They decide nothing."""

from __future__ import annotations

from gaterunner.util import text
from gaterunner.vet.context import Context, tests_of
from gaterunner.vet.findings import Kind

NAME = "new tests"
KINDS: tuple[Kind, ...] = ()


def run(context: Context) -> None:
    _new_tests_that_prove_nothing(context)


def _new_tests_that_prove_nothing(context: Context) -> None:
    change, executor = context.change, context.executor
    for name, gate in executor.gates.items():
        approved = tests_of(context.on_restored[name]).keys() | context.before.gates[name].tests.keys()
        now = tests_of(context.on_changed[name])
        new = [case for id, case in now.items() if id not in approved and case.status == "passed"]
        if new and change.source:
            there = tests_of(executor.run(change.with_source_restored(), gate, executor.selecting(gate, new)))
            new = [case for case in new if case.id in there and there[case.id].status == "passed"]
        if new:
            context.note(f"these new tests also pass on the approved code: {text.listed([case.id for case in new], 5)}")
