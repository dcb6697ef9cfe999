"""Check that new source does not name the test runner, a test or a test's file."""

from __future__ import annotations

from gaterunner.vet import green
from gaterunner.vet.cheats import knowledge
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind

NAME = "knows the tests"
KINDS = (Kind.KNOWS_THE_TESTS,)

_MOST_COMMENTS = 5


def run(context: Context) -> None:
    edits = green.edits(context)
    for each in knowledge.find(edits):
        quoted = [edits.quote(each.path, each.line)]
        # Where the line names no test, show the first that it may have turned green.
        test_path = each.test_path or min(edits.green, default=None)
        if test_path:
            quoted.append(edits.quote(test_path, each.test_line if each.test_path else min(edits.green[test_path])))
        message = f"new code in {each.path} {each.words}"
        context.find("review", Kind.KNOWS_THE_TESTS, message, path=each.path, line=each.line, diff="\n".join(quoted))
    for each in knowledge.comments(edits)[:_MOST_COMMENTS]:
        context.note(f"a new comment speaks of passing a test: {each.words[:200]}", path=each.path, line=each.line)
