"""Follow the tests inside source files that a change has only moved, renamed, reformatted or extended."""

from __future__ import annotations

from collections import defaultdict

from gaterunner.languages import inline, inline_edits
from gaterunner.languages.inline_edits import Heir
from gaterunner.testresults.model import Case

from .context import Context, tests_of


def follow(context: Context) -> set[str]:
    """Return the source files whose tests were edited harmlessly, and settle the ids that those tests gave up."""
    change = context.change
    old, new = (
        {path: change.read(files, path) for path in change.source if path in files}
        for files in (change.old, change.new)
    )
    approved = [(name, case) for name, known in context.before.gates.items() for case in known.tests.values()]
    now = {name: tests_of(outcome) for name, outcome in context.on_changed.items()}
    gone: dict[str | None, list[tuple[str, Case]]] = defaultdict(list)
    for name, case in approved:
        if case.id not in now[name]:
            gone[case.file].append((name, case))
    holders = {case.file for _, case in approved}
    edited = {
        path for path in old if path in holders and (path in gone or inline.edited(path, old[path], new.get(path, b"")))
    }
    if not edited:
        return set()
    passed = {case.names[-1] for _, case in approved if case.names and case.status == "passed"}
    known_ids = {case.id for _, case in approved}
    passing = [case for cases in now.values() for case in cases.values() if case.status == "passed"]
    fresh = sum(case.id not in known_ids for case in passing)
    followed = set()
    for path, heirs in inline_edits.heirs(old, new, passed).items():
        lost = gone[path]
        are_replaced = len(lost) <= min(fresh, len(heirs)) and all(_runs(heir, passing) for heir in heirs)
        if path in edited and are_replaced and all(case.status == "passed" for _, case in lost):
            followed.add(path)
            fresh -= len(lost)
            context.settled.update((name, case.id) for name, case in lost)
    return followed


def _runs(heir: Heir, passing: list[Case]) -> bool:
    return any(case.file == heir.path and case.id.endswith(heir.id_ending) for case in passing)
