"""The tests that a change turned green, and the change as text for the rules in `cheats/`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from gaterunner.languages import is_code, locate
from gaterunner.languages.base import Test
from gaterunner.languages.syntax import Source
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Files

from .cheats.edits import EditedFile, Edits
from .context import Context, tests_of


def cases(context: Context, gate: str) -> list[Case]:
    """Return a gate's tests that pass on the changed tree, and that failed on the approved one or are new."""
    known = context.before.gates[gate].tests
    passing = [case for case in tests_of(context.on_changed[gate]).values() if case.status == "passed"]
    return [case for case in passing if case.id not in known or known[case.id].status != "passed"]


def test_files(context: Context, cases: list[Case]) -> dict[str, bytes]:
    """Return the files of the changed tree in which these tests may be defined."""
    change = context.change
    paths = locate.files_to_search(cases, change.new, change.is_test) if cases else []
    return {path: change.read(change.new, path) for path in paths}


def edits(context: Context) -> Edits:
    """Return the change as text. It is worked out once."""
    change = context.change

    def read(files: Files, path: str) -> bytes:
        # A lone carriage return ends a comment for some compilers, and not for the parser. Code could hide there.
        return re.sub(rb"\r(?!\n)", b"\n", change.read(files, path))

    def edited(paths: list[str]) -> list[EditedFile]:
        return [EditedFile(path, read(change.old, path), read(change.new, path)) for path in paths]

    def approved_source() -> Iterator[tuple[str, bytes]]:
        for path in change.old:
            if is_code(path) and not change.is_test(path) and not change.is_judge(path):
                yield path, change.read(change.old, path)

    if context.edits is None:
        context.edits = Edits(
            source=edited(change.source),
            tests=edited(change.tests),
            test_paths=[path for path in change.new if change.is_test(path)],
            read=lambda path: read(change.new, path),
            green=_green_lines(context) if any(map(is_code, change.source)) else {},
            approved_source=approved_source,
        )
    return context.edits


def _green_lines(context: Context) -> dict[str, set[int]]:
    """Where a green test cannot be found, all of its file counts. Where it has no file either, every test does."""
    change = context.change
    found: dict[str, set[int]] = defaultdict(set)
    whole_files: set[str | None] = set()
    # Beside a gate that reports tests, one that does not may be a linter.
    has_no_reports = not any(each.report for each in context.executor.gates.values())
    for gate, outcome in context.on_changed.items():
        green = cases(context, gate)
        by_file: dict[Source, list[Test]] = defaultdict(list)
        placed: set[str] = set()
        for (source, test), own in locate.definitions(green, test_files(context, green)):
            by_file[source].append(test)
            placed.update(case.id for case in own)
        for source, tests in by_file.items():
            found[source.path] |= locate.extents(source, tests)
        whole_files.update(case.file for case in green if case.id not in placed and case.names)
        if has_no_reports and outcome.result.status == "passed" and not context.before.gates[gate].passed:
            whole_files.add(None)
    for path in change.new:
        if is_code(path) and (path in whole_files or None in whole_files) and change.is_test(path):
            found[path].update(range(1, change.read(change.new, path).count(b"\n") + 2))
    return dict(found)
