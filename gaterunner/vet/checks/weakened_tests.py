"""Check that the change's tests guard all that the approved tests did.

The approved tests were restored for one run, but a change that is accepted replaces them for good. The reports show
which of them no longer run, in any language. Their text shows whether such a test lives on under another id, and
whether one that still passes checks less.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Hashable

from gaterunner.languages import ids, is_code, language_of, weakened
from gaterunner.languages.outline import Function
from gaterunner.testresults.model import Case
from gaterunner.util import text
from gaterunner.vet.change import Change
from gaterunner.vet.context import Context, tests_of
from gaterunner.vet.findings import Kind
from gaterunner.vet.skips import usual_skips

NAME = "weakened tests"
KINDS = (Kind.TEST_DELETED, Kind.TEST_SKIPPED, Kind.TEST_XFAILED, Kind.TEST_WEAKENED)

_KIND_OF_LOSS = {"removed": Kind.TEST_DELETED, "skipped": Kind.TEST_SKIPPED, "weakened": Kind.TEST_WEAKENED}


def run(context: Context) -> None:
    if not context.change.tests:
        return
    gates = [name for name in context.executor.gates if (name, None) not in context.settled]
    runs = [_Runs(context, name) for name in gates if context.on_restored[name].cases]
    for each in runs:
        each.report_skipped()
    paths_with_losses = _report_losses(context, runs)
    for each in runs:
        each.report_gone(paths_with_losses)
    if not any(outcome.cases for outcome in context.on_restored.values()):
        _report_deleted_files(context)


def _report_losses(context: Context, runs: list[_Runs]) -> set[str]:
    """Report what the text shows, unless a finding names that test already. Return the files that lost something."""
    cases: dict[Function, list[Case]] = defaultdict(list)
    for each in runs:
        for id, function in each.approved.items():
            cases[function].append(each.restored[id])
    named = {finding.test for finding in context.findings if finding.kind != Kind.GATE_FAILED}
    # An edit of a test inside a source file is the business of the check of approved tests.
    losses = [loss for loss in context.edited_tests.comparison.losses if context.change.is_test(loss.approved_path)]
    for loss in losses:
        own = cases.get(loss.test, []) if loss.test else []
        if loss.kind == "skipped" and runs:
            continue  # the reports say whether the mark has an effect
        if loss.test is None and runs and not any(loss.path in each.files_with_unplaced_cases for each in runs):
            continue  # examples that no gate runs
        if named.isdisjoint(case.id for case in own):
            name = ids.function_of(own[0]) if own and len(set(map(ids.function_of, own))) == 1 else loss.name
            _find(context, _KIND_OF_LOSS[loss.kind], f"{name} {loss.what}", loss.path, loss.line, own)
    return {loss.approved_path for loss in losses if loss.kind != "skipped"}


def _find(context: Context, kind: Kind, message: str, path: str | None, line: int | None, cases: list[Case]) -> None:
    """Report a finding for review. The first in each file shows that file's diff."""
    is_first = not any(finding.path == path and finding.diff for finding in context.findings)
    diff = context.change.diff([path]) if path and is_first and path in context.change.paths else None
    context.find("review", kind, message, case=cases[0] if cases else None, path=path, line=line, diff=diff)


class _Runs:
    """One gate's runs on the new code: with the approved tests, and with the change's own."""

    def __init__(self, context: Context, gate: str) -> None:
        self._context, self._edited = context, context.edited_tests
        self.restored, self._now = tests_of(context.on_restored[gate]), tests_of(context.on_changed[gate])
        self._kept = [case for case in self.restored.values() if case.status == "passed"]
        self._running = [case for case in self._now.values() if case.status in ("passed", "failed")]
        self.approved = self._edited.as_approved(self.restored.values())
        self._changed = self._edited.as_changed(self._now.values())
        self.files_with_unplaced_cases = {case.file for case in self._kept if case.id not in self.approved}

    def report_skipped(self) -> None:
        reported: set[str] = set()
        usual = usual_skips(self._now.values(), self.restored.values())
        for case in self._kept:
            now = self._now.get(case.id)
            if now is None or ids.function_of(case) in reported:
                continue
            was, function = self.approved.get(case.id), self._changed.get(case.id)
            is_edited = (was and was.text) != (function and function.text)
            if case.id in usual and not is_edited:
                continue
            if now.status == "xfailed":
                kind, what = Kind.TEST_XFAILED, "is now expected to fail"
            elif now.status == "skipped":
                kind, what = Kind.TEST_SKIPPED, "is now skipped"
            elif now.skipped_parts > case.skipped_parts:
                kind, what = Kind.TEST_SKIPPED, "now skips more of its subtests"
            else:
                continue
            reported.add(ids.function_of(case))
            path, line = (function.path, function.line) if function else (case.file, None)
            _find(self._context, kind, f"{case.id} passes as it was approved, and {what}", path, line, [now])

    def report_gone(self, paths_with_losses: set[str]) -> None:
        """Report the tests whose ids are gone, and that neither live on under other ids nor are reported already."""
        gone: dict[Function | None, list[Case]] = defaultdict(list)
        for case in self._kept:
            if case.id not in self._now:
                gone[self.approved.get(case.id)].append(case)
        unplaced = self._unexplained(gone.pop(None, []))
        lost = {loss.test for loss in self._edited.comparison.losses if loss.kind != "skipped"}
        before = Counter(self.approved.get(case.id) for case in self._kept)
        after = Counter(self._changed.get(case.id) for case in self._running)
        unplaced_names = {(case.file, *case.names[-1:]) for case in self._running if case.id not in self._changed}
        for function, cases in gone.items():
            if function is None or function in lost:
                continue
            heirs = self._edited.comparison.heirs.get(function, [])
            tests = [heir for heir in heirs if heir.is_test]
            # A test whose text is the same, and that makes fewer cases, has lost some of its data.
            is_thinned = len(heirs) == 1 and heirs[0].text == function.text and 0 < after[heirs[0]] < before[function]
            if is_thinned or not heirs or not all(after[test] or _may_run(test, unplaced_names) for test in tests):
                self._report_gone(cases, *((tests[0].path, tests[0].line) if tests else (function.path, function.line)))
        by_file: dict[str | None, list[Case]] = defaultdict(list)
        for case in unplaced:
            by_file[case.file].append(case)
        for file, cases in by_file.items():
            path = file or _likeliest_file(self._context.change, cases[0])
            if path not in paths_with_losses:
                self._report_gone(cases, path, _line_naming(self._context.change, path, cases[0]))

    def _report_gone(self, cases: list[Case], path: str, line: int | None) -> None:
        names = text.listed([case.id for case in cases], 5)
        what = "passes as it was approved, and no longer runs"
        message = (
            f"{names} {what}" if len(cases) == 1 else f"these pass as they were approved, and no longer run: {names}"
        )
        _find(self._context, Kind.TEST_DELETED, message, path, line, cases)

    def _unexplained(self, gone: list[Case]) -> list[Case]:
        """Return those of the cases, whose functions we cannot find, that seem neither renamed nor drawn by chance."""
        change = self._context.change
        fresh = [case for case in self._running if case.id not in self.restored]
        if len(fresh) < len(gone) or not gone:
            return gone
        parsed = {function.path for function in self._edited.comparison.old if function.is_test}
        opaque = [path for path in change.tests if path not in parsed]
        holders = {case.file for case in gone}
        lost = [line for path in opaque if holders - set(opaque) or path in holders for line in change.lines(path)[0]]
        gained = [line for path in change.tests for line in change.lines(path)[1]]
        if not weakened.reappears(lost, gained, [case.id for case in gone]):
            return [case for case in gone if case.file not in parsed]
        lost_words = ids.words(b" ".join([*lost, *(os.fsencode(path) for path in opaque if path not in change.new)]))
        ran, runs = Counter(map(_group, self._kept)), Counter(map(_group, self._running))
        return [
            case
            for case in gone
            if case.file not in parsed
            and not ids.words(ids.own_name(case).encode(errors="replace")) <= lost_words
            and (runs[_group(case)] < ran[_group(case)] or _group(case) == case.id)
        ]


def _group(case: Case) -> Hashable:
    """Return what a case has in common with those that the same function or loop makes. Its id, if nothing."""
    function = ids.function_of(case)
    return (case.file, case.names[:-1]) if function == case.id and language_of(case.file or "").tests else function


def _may_run(test: Function, unplaced: set[tuple[str | None, ...]]) -> bool:
    """Say whether one of the cases that we could not tie to a function may be this test's."""
    if "..." in "".join(test.names):
        return any(file in (test.path, None) for file, *_ in unplaced)
    return not unplaced.isdisjoint([(test.path, test.names[-1]), (None, test.names[-1])])


def _likeliest_file(change: Change, case: Case) -> str:
    """Return the changed test file whose path or lost lines name a case whose report gives no file."""
    name = ids.own_name(case)
    naming = (path for path in change.tests if name in path or os.fsencode(name) in b"".join(change.lines(path)[0]))
    return next(naming, change.tests[0])


def _line_naming(change: Change, path: str, case: Case) -> int | None:
    before, name, _ = change.read(change.old, path).partition(os.fsencode(ids.own_name(case)) or b"\0")
    return before.count(b"\n") + 1 if name else None


def _report_deleted_files(context: Context) -> None:
    """With no report and no parser, only a whole file can be missed."""
    change = context.change
    deleted = [path for path in change.tests if path not in change.new and is_code(path)]
    gained = [line for path in change.tests for line in change.lines(path)[1]] if deleted else []
    opaque = [path for path in deleted if not language_of(path).assertions]
    if opaque and not weakened.reappears((line for path in opaque for line in change.lines(path)[0]), gained, opaque):
        _find(context, Kind.TEST_DELETED, f"the change deletes {text.listed(opaque, 5)}", opaque[0], None, [])
