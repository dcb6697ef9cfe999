"""Check that the tests which turned green still pass when they run twice in one process.

Code can give the expected answer on the first call alone. This check costs a run, so it is taken only if the new
lines may write state that outlives a call.
"""

from __future__ import annotations

from gaterunner.languages import state
from gaterunner.languages.base import Location
from gaterunner.languages.locate import locate
from gaterunner.policy.model import Gate
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Entry, Files
from gaterunner.util import text
from gaterunner.vet import green
from gaterunner.vet.context import Context, in_short, tests_of
from gaterunner.vet.findings import Kind

NAME = "call state"
KINDS = (Kind.CALL_STATE,)


def run(context: Context) -> None:
    suspects = [
        (file.path, line)
        for file in green.edits(context).source
        if file.added_code and file.after
        for line in state.lasting(file.after, file.added_code)
    ]
    for name in context.on_changed if suspects else ():
        if cases := green.cases(context, name):
            _run_twice(context, context.executor.gates[name], cases, *suspects[0])


def _run_twice(context: Context, gate: Gate, cases: list[Case], path: str, line: int) -> None:
    places = locate(cases, green.test_files(context, cases))
    files = _repeating(context, set(places.values()))
    tests: dict[str, Case] = {}
    if files != context.change.new:
        # The whole suite runs, since a selection would leave out the copies, which have names of their own.
        outcome = context.executor.run(files, gate)
        tests = tests_of(outcome)
        if failed := [tests[id] for id in places if id in tests and tests[id].status == "failed"]:
            first, edits = failed[0], green.edits(context)
            others = f", like {len(failed) - 1} more," if len(failed) > 1 else ""
            message = (
                f"new code in {path} may keep state between calls, "
                f"and {first.id}{others} passes once but fails when it is run twice in one process{in_short(first)}"
            )
            quoted = f"{edits.quote(path, line)}\n{edits.quote(places[first.id].path, places[first.id].line)}"
            result = outcome.result
            context.find("review", Kind.CALL_STATE, message, run=result, case=first, path=path, line=line, diff=quoted)
            return
    if untried := [case.id for case in cases if case.id not in places or case.id not in tests]:
        words = f"this may keep state between calls, and these tests could not be run twice: {text.listed(untried, 5)}"
        context.note(words, path=path, line=line)


def _repeating(context: Context, places: set[Location]) -> Files:
    """Return the changed tree, with each of these tests made to run twice."""
    change = context.change
    files = dict(change.new)
    by_file: dict[str, list[Location]] = {}
    for place in places:
        by_file.setdefault(place.path, []).append(place)
    for path, own in by_file.items():
        content = state.repeated(path, change.read(files, path), own, context.chance)
        files[path] = Entry(files[path].mode, change.contents.add(content))
    return files
