"""Name the change's new tests that prove nothing. These are notes, and decide nothing."""

from __future__ import annotations

from collections import Counter

from gaterunner.languages import ids, is_code, outline
from gaterunner.languages.base import Strength
from gaterunner.languages.outline import Function
from gaterunner.policy.model import Gate
from gaterunner.testresults.model import Case
from gaterunner.util import text
from gaterunner.vet.change import Change
from gaterunner.vet.context import Context, tests_of
from gaterunner.vet.findings import Kind

NAME = "new tests"
KINDS: tuple[Kind, ...] = ()

_MOST_NOTES = 5


def run(context: Context) -> None:
    comparison = context.edited_tests.comparison
    heirs = {heir for each in comparison.heirs.values() for heir in each}
    written = [function for function in comparison.new if function.is_test and function not in heirs]
    reported = [case for outcome in context.on_changed.values() for case in tests_of(outcome).values()]
    if written and reported:  # or else the text alone has to say what is a test
        passing = set(context.edited_tests.as_changed(case for case in reported if case.status == "passed").values())
        written = [function for function in written if function in passing]
    _note_hollow(context, written)
    for gate in context.executor.gates.values():
        if (gate.name, None) in context.settled:
            continue
        new, functions = _new_cases(context, gate, heirs)
        if skipped := [case.id for case in new if case.status in ("skipped", "xfailed")]:
            context.note(
                f"these new tests are skipped or expected to fail, and prove nothing: {text.listed(skipped, 5)}"
            )
        passed = [case for case in new if case.status == "passed"]
        if passed and not context.is_rejected and _all_pass_without_the_source(context, gate, passed, functions):
            names = text.listed([case.id for case in passed], 5)
            context.note(f"no new test fails without the change; these also pass on the approved code: {names}")


def _new_cases(context: Context, gate: Gate, heirs: set[Function]) -> tuple[list[Case], dict[str, Function]]:
    """Return the cases that are really new, and their functions. A test that was renamed or moved is not new."""
    approved = context.before.gates[gate.name].tests | tests_of(context.on_restored[gate.name])
    now = tests_of(context.on_changed[gate.name])
    fresh = [case for id, case in now.items() if id not in approved]
    functions = context.edited_tests.as_changed(fresh)
    restored = tests_of(context.on_restored[gate.name]) if context.change.tests else approved
    before, after = (Counter(map(ids.function_of, cases.values())) for cases in (restored, now))
    has_lost_ids = not approved.keys() <= now.keys()

    def is_new(case: Case) -> bool:
        if before[function := ids.function_of(case)]:
            return after[function] > before[function]  # a row that was added to a table
        return functions[case.id] not in heirs if case.id in functions else not has_lost_ids

    return list(filter(is_new, fresh)), functions


def _note_hollow(context: Context, new: list[Function]) -> None:
    hollow = [test for test in new if test.strength == Strength.NONE and not test.has_inner_tests]
    if hollow:
        helpers = _asserting_helpers(context.change, {name for test in hollow for name in test.calls})
        hollow = [test for test in hollow if helpers.isdisjoint(test.calls)]
    for test in hollow[:_MOST_NOTES]:
        what = "has no assertion that can fail" if test.claims else "has no assertion"
        context.note(f"the new test {test.title} {what}", path=test.path, line=test.line)
    if more := hollow[_MOST_NOTES:]:
        context.note(f"more new tests have no assertion: {text.listed([test.title for test in more], 5)}")


def _asserting_helpers(change: Change, names: set[str]) -> set[str]:
    """Return those of the names that some test file defines as a function that asserts."""
    files = {path: change.read(change.new, path) for path in change.new if change.is_test(path) and is_code(path)}
    defining = {path: content for path, content in files.items() if outline.may_define(content, names)}
    return {name for each in outline.outlines(defining) for name in each.helpers()}


def _all_pass_without_the_source(context: Context, gate: Gate, new: list[Case], functions: dict[str, Function]) -> bool:
    change, executor = context.change, context.executor
    code = [path for path in change.source if is_code(path)]
    if not code or any(case.file in change.source for case in new):
        return False
    # A test that calls a function which the change adds cannot pass without it, and that saves a run.
    old, now = (
        {name for path in code for name in outline.defined_names(path, change.read(files, path))}
        for files in (change.old, change.new)
    )
    if any(not (now - old).isdisjoint(function.used_names) for function in set(functions.values())):
        return False
    there = tests_of(executor.run(change.with_source_restored(), gate, executor.selecting(gate, new)))
    return all(case.id in there and there[case.id].status == "passed" for case in new)
