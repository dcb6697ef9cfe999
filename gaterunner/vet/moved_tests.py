"""Follow the tests inside source files that a change has only moved, renamed or extended."""

from __future__ import annotations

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
    holders = {case.file for _, case in approved}
    edited = [path for path in old if path in holders and inline.edited(path, old[path], new.get(path, b""))]
    if not edited:
        return set()
    passed = {case.names[-1] for _, case in approved if case.names and case.status == "passed"}
    now = {name: tests_of(outcome) for name, outcome in context.on_changed.items()}
    known_ids = {case.id for _, case in approved}
    passing = [case for cases in now.values() for case in cases.values() if case.status == "passed"]
    fresh = sum(case.id not in known_ids for case in passing)
    followed = set()
    for path, heirs in inline_edits.heirs(old, new, passed).items():
        gone = [(name, case) for name, case in approved if case.file == path and case.id not in now[name]]
        have_passed = all(case.status == "passed" for _, case in gone)
        is_whole = len(gone) <= min(fresh, len(heirs)) and all(_runs(heir, passing, passed) for heir in heirs)
        if path in edited and have_passed and is_whole:
            followed.add(path)
            fresh -= len(gone)
            context.settled.update((name, case.id) for name, case in gone)
    return followed


def _runs(heir: Heir, passing: list[Case], test_names: set[str]) -> bool:
    """Say whether a test passes in its new place. For a doctest or a helper, any test of that file has to do."""
    is_named = heir.old_name in test_names
    return any(case.file == heir.path and (not is_named or case.names[-1:] == (heir.name,)) for case in passing)
