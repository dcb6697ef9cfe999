"""Notes for whoever reads the change. They decide nothing."""

from __future__ import annotations

from gaterunner.languages import api as twins
from gaterunner.util import text
from gaterunner.vet.context import Context, tests_of
from gaterunner.vet.findings import Kind

NAME = "new tests"
KINDS: tuple[Kind, ...] = ()


def run(context: Context) -> None:
    _new_tests_that_prove_nothing(context)
    _literals_of_tests(context)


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


def _literals_of_tests(context: Context) -> None:
    """Code that special-cases a test's input has to spell it."""
    change = context.change
    failed = [case for known in context.before.gates.values() for case in known.cases if case.status == "failed"]
    sources = [path for path in change.source if twins.language_of(path)]
    if not (failed and sources):
        return
    named = {case.file for case in failed}
    tests = {
        path: change.read(change.old, path)
        for path in change.old
        if twins.language_of(path) and (path in named or (None in named and change.is_test(path)))
    }
    places = set(twins.locate(failed, tests).values())
    literals = {literal for place in places for literal in twins.literals(place.path, tests[place.path], place)}
    for path in tests.keys() & {case.file for case in failed if case.is_suite_error}:
        literals |= twins.literals(path, tests[path])
    for path in sources if literals else ():
        old, new = (twins.literals(path, change.read(files, path)) for files in (change.old, change.new))
        if copied := sorted(literals & (new - old)):
            context.note(
                f"{path} has gained literals of a test that failed before: {text.listed([c[:60] for c in copied], 5)}"
            )
