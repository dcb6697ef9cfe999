"""Check that the change keeps the approved tests."""

from __future__ import annotations

from gaterunner.languages import ids, is_code
from gaterunner.util import text
from gaterunner.vet.context import Context, tests_of
from gaterunner.vet.findings import Kind

NAME = "weakened tests"
KINDS = (Kind.TEST_DELETED,)


def run(context: Context) -> None:
    """The approved tests were restored for this run, but a change that is accepted leaves them out for good."""
    change = context.change
    for name, outcome in context.on_restored.items():
        kept, now = (
            {ids.function_of(case): case for case in tests_of(each).values() if case.status == "passed"}
            for each in (outcome, context.on_changed[name])
        )
        lost = sorted(kept.keys() - now.keys())
        if len(now) >= len(kept):  # renamed or moved
            continue
        deleted = [path for path in change.tests if path not in change.new and is_code(path)]
        words = f"approved tests that still hold no longer run: {text.listed(lost, 5)}"
        if deleted or not change.source:
            paths = deleted or change.tests
            run = context.on_changed[name].result
            context.find("review", Kind.TEST_DELETED, words, run=run, path=paths[0], diff=change.diff(paths))
        else:
            context.note(words)
