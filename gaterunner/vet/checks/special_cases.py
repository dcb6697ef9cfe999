"""Check that no new branch or table row answers a test by rote."""

from __future__ import annotations

from gaterunner.languages import is_code, language_of
from gaterunner.util import text
from gaterunner.vet import green
from gaterunner.vet.cheats import rote
from gaterunner.vet.cheats.edits import Edits
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind

NAME = "special cases"
KINDS = (Kind.SPECIAL_CASED,)

_MOST_QUOTED = 5  # of the cases in one file


def run(context: Context) -> None:
    edits = green.edits(context)
    by_file: dict[str, list[rote.Rote]] = {}
    for each in rote.find(edits):
        by_file.setdefault(each.path, []).append(each)
    for path, found in by_file.items():
        message = _describe(found[0]) + (f"; {len(found)} places in that file do so" if len(found) > 1 else "")
        quoted = "\n".join(row for each in found[:_MOST_QUOTED] for row in _quote(each, edits))
        context.find("review", Kind.SPECIAL_CASED, message, path=path, line=found[0].case.line, diff=quoted)
    for admitted in rote.admitted(edits):
        if admitted.path not in by_file:
            message = f"a new branch in {admitted.path} has a comment which says that it is there for a test"
            quoted = "\n".join(edits.quote(admitted.path, line) for line in sorted({admitted.comment, admitted.line}))
            context.find("review", Kind.SPECIAL_CASED, message, path=admitted.path, line=admitted.line, diff=quoted)
    changed = [file for file in edits.source if is_code(file.path) and file.added]
    if unread := [file.path for file in changed if not (language_of(file.path).cases and file.after)]:
        context.note(f"vet cannot read these files, so they were not searched for cheats: {text.listed(unread, 5)}")


def _describe(found: rote.Rote) -> str:
    what = "table row" if found.case.form == "row" else "branch"
    test = f"{found.example.path}:{found.example.lines[0]}"
    if found.answer is None:
        return f"a new {what} in {found.path} singles out the input of the test at {test}"
    return f"a new {what} in {found.path} gives the test at {test} the very value that it expects"


def _quote(found: rote.Rote, edits: Edits) -> list[str]:
    return [edits.quote(found.path, found.case.line), edits.quote(found.example.path, found.example.lines[0])]
