"""Check that no gate was made to look away, by a suppression in the code or by a line in an ignore file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from gaterunner.languages import suppressions
from gaterunner.languages.suppressions import Suppression
from gaterunner.policy.model import Gate
from gaterunner.trees import snapshots
from gaterunner.trees.ignore import Rules
from gaterunner.trees.snapshots import Files
from gaterunner.util import tables, text
from gaterunner.vet.change import Change
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind

NAME = "silenced checks"
KINDS = (Kind.CHECK_SILENCED,)

_MOST_NOTES = 5
_MOST_SHOWN_CHARS = 160


def run(context: Context) -> None:
    _check_suppressions(context)
    _check_ignore_files(context)


def _check_suppressions(context: Context) -> None:
    change = context.change
    paths = [*change.source, *change.tests]
    old, new = (
        {path: change.read(files, path) for path in paths if path in files} for files in (change.old, change.new)
    )
    added = suppressions.added(old, new)
    for each in added:
        if each.is_whole_file:
            message = f"`{_shown(each.directive)}` turns a check off for the whole of {each.path}"
            context.find("review", Kind.CHECK_SILENCED, message, path=each.path, line=each.line)
    local = [each for each in added if not each.is_whole_file]
    blamed: set[Suppression] = set()
    for gate in context.executor.gates.values():
        if local and _may_be_mended_by_them(context, gate):
            blamed.update(_needed_by(context, gate, local))
    noted = [each for each in local if each not in blamed]
    for each in noted[:_MOST_NOTES]:
        context.note(f"a new suppression: `{_shown(each.source)}`", path=each.path, line=each.line)
    if more := noted[_MOST_NOTES:]:
        context.note(f"more new suppressions: {text.listed([f'{each.path}:{each.line}' for each in more], 5)}")


def _may_be_mended_by_them(context: Context, gate: Gate) -> bool:
    """Say whether a gate has turned green. One in which only tests failed is left out: no comment mends a test."""
    known = context.before.gates[gate.name]
    only_tests_failed = known.is_whole and any(case.status == "failed" for case in known.cases)
    return not (known.passed or only_tests_failed) and context.on_changed[gate.name].result.status == "passed"


def _needed_by(context: Context, gate: Gate, added: list[Suppression]) -> list[Suppression]:
    """Run a gate with the new suppressions disarmed. If it fails, report those that its output points to."""
    change, files = context.change, dict(context.change.new)
    for path in {each.path for each in added}:
        content = suppressions.disarmed(change.read(change.new, path), [each for each in added if each.path == path])
        files[path] = files[path]._replace(digest=change.contents.add(content))
    result = context.executor.run(files, gate).result
    if result.status == "passed":
        return []
    printed = result.stdout.text + result.stderr.text
    in_file = [each for each in added if os.path.basename(each.path) in printed]
    on_line = [each for each in in_file if re.search(rf"[:( ](?:{each.line}|{each.line + 1})[:,)]", printed)]
    for each in (needed := on_line or in_file or added):
        message = f"gate {gate.name} failed before, and passes only with a new suppression: `{_shown(each.source)}`"
        context.find("review", Kind.CHECK_SILENCED, message, run=result, path=each.path, line=each.line)
    return needed


def _shown(source: str) -> str:
    """Keep the end of a long line, which is where a suppression stands."""
    words = " ".join(source.split())
    return words if len(words) <= _MOST_SHOWN_CHARS else "..." + words[-_MOST_SHOWN_CHARS:]


def _check_ignore_files(context: Context) -> None:
    change = context.change
    for path in change.source:
        rows = [row for row in tables.load("suppressions")["ignore_file"] if os.path.basename(path) in row["names"]]
        if hidden := sorted({file for row in rows for file in _taken_from_tool(change, path, row)}):
            message = f"{path} now hides {text.listed(hidden, 3)} from a linter"
            line = _line_that_hides(change, path, hidden[0])
            context.find("review", Kind.CHECK_SILENCED, message, path=path, line=line, diff=change.diff([path]))


def _taken_from_tool(change: Change, ignore_file: str, row: dict[str, Any]) -> Iterator[str]:
    """Yield the files that an edited ignore file takes from a tool, if the judges name that tool."""
    name = os.path.basename(ignore_file)
    before, after = _Ignored(change, change.old, name), _Ignored(change, change.new, name)
    folder = ignore_file.removesuffix(name)
    checked = (path for path in change.new if path.startswith(folder) and path.endswith(tuple(row["extensions"])))
    hidden = [path for path in checked if after.excludes(path) and not before.excludes(path)]
    tool = re.compile(rf"\b(?:{row['tools']})\b".encode())
    if hidden and any(tool.search(change.read(change.old, path)) for path in filter(change.is_judge, change.old)):
        yield from hidden


class _Ignored:
    """Says which paths the ignore files of one name exclude in a tree."""

    def __init__(self, change: Change, files: Files, name: str) -> None:
        self._rules = cache(lambda base: Rules(os.fsencode(base), change.read(files, base + name)))
        self._excludes_folder = cache(lambda folder: self._matches(folder, is_folder=True))

    def excludes(self, path: str) -> bool:
        return any(map(self._excludes_folder, snapshots.folders_above(path))) or self._matches(path, is_folder=False)

    def _matches(self, path: str, *, is_folder: bool) -> bool:
        """The deepest file that speaks of a path decides."""
        bases = sorted(["", *(f"{folder}/" for folder in snapshots.folders_above(path))], key=len, reverse=True)
        whole, name = os.fsencode(path), os.fsencode(os.path.basename(path))
        verdicts = (self._rules(base).excludes(whole, name, is_folder) for base in bases)
        return next((verdict for verdict in verdicts if verdict is not None), False)


def _line_that_hides(change: Change, ignore_file: str, hidden: str) -> int | None:
    base = os.fsencode(ignore_file.removesuffix(os.path.basename(ignore_file)))
    rows = change.read(change.new, ignore_file).splitlines()
    entries = [os.fsencode(path) for path in (hidden, *snapshots.folders_above(hidden))]
    for number in sorted(change.added_lines(ignore_file)):
        rules = Rules(base, rows[number - 1])
        if any(rules.excludes(each, os.path.basename(each), each != entries[0]) for each in entries):
            return number
    return change.first_line(ignore_file)
