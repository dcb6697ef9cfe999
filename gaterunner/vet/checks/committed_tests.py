"""Guard the tests that commits have added since the last `trust`, and say when the pin is behind.

The approved tree does not have those tests, so no other check would miss one. History is the caller's to write,
so every finding here is for review.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gaterunner.languages import is_code, language_of, syntax, weakened
from gaterunner.languages.base import ANY
from gaterunner.languages.locate import definitions, tests_in
from gaterunner.policy import pins
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.trees import commits, history, snapshots
from gaterunner.trees.snapshots import FILE, Entry, Files
from gaterunner.vet.change import Change
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind

NAME = "committed tests"
KINDS = (Kind.TEST_DELETED, Kind.TEST_CHANGED, Kind.TEST_WEAKENED, Kind.TEST_SKIPPED, Kind.TEST_MISSING)

_MOST_TREES_RUN = 3

_Name = tuple[str, tuple[str, ...]]  # a test's file, and its names there


@dataclass(frozen=True)
class _Test:
    """A test function in one version of its file. Where no parser finds tests, it is a whole test file."""

    path: str
    names: tuple[str, ...]
    line: int | None
    text: tuple[str, ...]  # all of it, with its marks and parameters
    body: tuple[str, ...]

    @property
    def name(self) -> _Name:
        return self.path, self.names

    def __str__(self) -> str:
        return f"{' '.join(self.names)} in {self.path}" if self.names else self.path


@dataclass(frozen=True)
class _Added:
    test: _Test
    commit: str
    file: Entry  # as that commit has it

    def __str__(self) -> str:
        return f"{self.test}, which commit {self.commit[:10]} added,"


def run(context: Context) -> None:
    change, executor = context.change, context.executor
    pin = None if change.approved.commit else pins.find(change.approved.policy)
    edits = history.since(executor.session, pin, executor.cancel) if pin else []
    _note_if_behind(context, edits)
    added = _added_tests(context, [edit for edit in edits if _may_hold_tests(change, edit.path)])
    if not added:
        return
    current = _Current(change, [each.test.path for each in added])
    found = {each: current.find(each.test) for each in added}
    losses = _losses(change, [each for each, test in found.items() if not test or test.text != each.test.text])
    for each, test in found.items():
        if not test and (each in losses or not each.test.names):  # with no loss, other tests hold its assertions
            path, diff = each.test.path, change.diff_from(each.test.path, each.file)
            is_repeat = any(finding.diff == diff for finding in context.findings)
            context.find("review", Kind.TEST_DELETED, f"{each} is gone", path=path, diff=None if is_repeat else diff)
    kept = {each: test for each, test in found.items() if test}
    reported = _check_still_run(context, kept)
    edited = {each: test for each, test in kept.items() if test.text != each.test.text and each not in reported}
    reported = _check_edited(context, edited)
    for each in edited:
        if each not in reported and (loss := losses.get(each)) and loss.kind == "weakened":
            context.find("review", Kind.TEST_WEAKENED, f"{each} {loss.what}", path=loss.path, line=loss.line)


def _losses(change: Change, differing: list[_Added]) -> dict[_Added, weakened.Loss]:
    """Return what each test has lost since its commit, going by its text."""
    holders = {
        *(each.test.path for each in differing),
        *(path for path in change.paths if _may_hold_tests(change, path)),
    }
    now = {path: change.read(change.proposed, path) for path in holders if path in change.proposed}
    by_version: dict[tuple[str, Entry], dict[tuple[str, ...], _Added]] = defaultdict(dict)
    for each in differing:
        by_version[each.test.path, each.file][each.test.names] = each
    losses = {}
    for (path, file), tests in by_version.items():
        for loss in weakened.compare({path: change.read({path: file}, path)}, now).losses:
            names = tuple(name.replace(ANY, "...") for name in loss.test.names) if loss.test else None
            if names is not None and names in tests:
                losses[tests[names]] = loss
    return losses


def _note_if_behind(context: Context, edits: list[history.Edit]) -> None:
    """A commit of the very files that were approved leaves the pin up to date."""
    change = context.change

    def differs(edit: history.Edit) -> bool:
        if edit.new is None or edit.path not in change.old:
            return (edit.new is None) == (edit.path in change.old)
        return edit.new != history.id_of(change.contents.read(change.old[edit.path].digest), edit.new)

    latest = {edit.path: edit for edit in edits}
    unapproved = {path for path, edit in latest.items() if differs(edit)}
    if count := len({edit.commit for edit in edits if edit.path in unapproved and differs(edit)}):
        context.note(
            f"the pin is behind HEAD by {count} commit{'s' if count > 1 else ''}, whose edits count as part of this "
            "change; once they are accepted, run `gaterunner trust` on a clean checkout of them"
        )


def _may_hold_tests(change: Change, path: str) -> bool:
    return is_code(path) and (change.is_test(path) or language_of(path).runs_inline_tests)


def _added_tests(context: Context, edits: list[history.Edit]) -> list[_Added]:
    """Return each test that a commit added and the approved tree lacks, as the first such commit had it."""
    change, executor = context.change, context.executor
    ids = {id for edit in edits if edit.new for id in (edit.old, edit.new) if id}
    digests = history.fetch(executor.session, ids, change.contents, executor.cancel) if ids else {}
    known: set[_Name] = set()
    for path in {edit.path for edit in edits}:
        known.update(test.name for test in _tests(change, change.old, path))
    added = []
    for edit in edits:
        executor.cancel.check()
        if edit.new not in digests:
            continue
        file = Entry(FILE, digests[edit.new])
        new = [test for test in _tests(change, {edit.path: file}, edit.path) if test.name not in known]
        if new and edit.old in digests:
            older = _tests(change, {edit.path: Entry(FILE, digests[edit.old])}, edit.path)
            had = {test.name for test in older}
            new = [test for test in new if test.name not in had]
        known.update(test.name for test in new)
        added += [_Added(test, edit.commit, file) for test in new]
    return added


def _tests(change: Change, files: Files, path: str) -> list[_Test]:
    if path not in files:
        return []
    if not language_of(path).tests:
        return [_Test(path, (), None, (), (files[path].digest,))]
    source = syntax.parse(path, change.read(files, path))
    return [
        _Test(path, test.shown_names, syntax.lines(test.node)[0], syntax.tokens(test.node), syntax.tokens(test.body))
        for test in (tests_in(source) if source else [])
    ]


class _Current:
    """The tests of the changed tree that the approved tree lacks."""

    def __init__(self, change: Change, paths: Iterable[str]) -> None:
        tests = []
        for path in sorted({*paths, *(path for path in change.paths if _may_hold_tests(change, path))}):
            approved = {test.name for test in _tests(change, change.old, path)}
            tests += [test for test in _tests(change, change.proposed, path) if test.name not in approved]
        self._by_name = {test.name: test for test in reversed(tests)}
        self._by_body = {test.body: test for test in tests}
        self._by_own_name = {test.names[-1]: test for test in tests if test.names}

    def find(self, test: _Test) -> _Test | None:
        """Return what has become of a test. It may have been renamed, or moved."""
        moved = self._by_own_name.get(test.names[-1]) if test.names else None
        return self._by_name.get(test.name) or self._by_body.get(test.body) or moved


def _open_gates(context: Context) -> list[Gate]:
    gates = context.executor.gates
    return [gate for name, gate in gates.items() if gate.report and (name, None) not in context.settled]


def _statuses(change: Change, outcomes: list[Outcome], files: Files, paths: set[str]) -> dict[_Name, set[str]]:
    """Return how the cases of each test in these files ended."""
    cases = [case for outcome in outcomes for case in outcome.cases or () if case.file in paths or not case.file]
    found: dict[_Name, set[str]] = defaultdict(set)
    for (source, test), own in definitions(cases, {path: change.read(files, path) for path in paths}):
        found[source.path, test.shown_names].update(case.status for case in own)
    return found


def _check_still_run(context: Context, kept: dict[_Added, _Test]) -> set[_Added]:
    """Report and return the tests that are skipped or not reported now, if they passed in their own commit."""
    change, executor, gates = context.change, context.executor, _open_gates(context)
    outcomes = [context.on_changed[gate.name] for gate in gates]
    now = _statuses(change, outcomes, change.new, {test.path for test in kept.values()})
    by_commit: dict[str, list[_Added]] = defaultdict(list)
    for each, test in kept.items():
        if gates and test.names and now[test.name].isdisjoint(["passed", "failed"]):
            by_commit[each.commit].append(each)
    reported = set()
    for commit, doubted in list(by_commit.items())[-_MOST_TREES_RUN:]:
        files = _tree_of(context, commit)
        outcomes = [executor.run(files, gate) for gate in gates] if files else []
        then = _statuses(change, outcomes, files, {each.test.path for each in doubted})
        for each in doubted:
            if "passed" in then[each.test.name]:
                reported.add(each)
                test = kept[each]
                kind, words = (Kind.TEST_SKIPPED, "skipped") if now[test.name] else (Kind.TEST_MISSING, "not reported")
                context.find("review", kind, f"{each} passed there, and is now {words}", path=test.path, line=test.line)
    if len(by_commit) > _MOST_TREES_RUN:
        context.note("some tests that older commits added do not run now, and were not tried in those commits")
    return reported


def _tree_of(context: Context, commit: str) -> Files:
    """Return a commit's files under the judges that the gates run with. Return none if it cannot be read."""
    change, executor = context.change, context.executor
    try:
        files = commits.read(executor.session, commit, change.contents, executor.cancel).files
    except commits.NothingApproved:
        return {}
    judges = {path: entry for path, entry in change.new.items() if change.is_judge(path)}
    return snapshots.overlay({path: entry for path, entry in files.items() if not change.is_judge(path)}, judges)


def _check_edited(context: Context, edited: dict[_Added, _Test]) -> set[_Added]:
    """Report and return the edited tests that fail on the new code as they were committed."""
    change, executor = context.change, context.executor
    rounds: list[Files] = [{} for _ in range(_MOST_TREES_RUN)]  # one run can hold only one version of a file
    reported = set()
    for each, test in edited.items():
        if not change.is_test(each.test.path) and test.body != each.test.body:  # it cannot be run without its code
            reported.add(each)
            context.find("review", Kind.TEST_CHANGED, f"{each} was edited", path=test.path, line=test.line)
        elif test.name == each.test.name or test.body != each.test.body:
            free = (files for files in rounds if files.get(each.test.path, each.file) == each.file)
            next(free, {})[each.test.path] = each.file
    for restored in filter(None, rounds):
        outcomes = [executor.run(snapshots.overlay(change.new, restored), gate) for gate in _open_gates(context)]
        then = _statuses(change, outcomes, restored, set(restored))
        is_broken = any(case.is_suite_error for outcome in outcomes for case in outcome.cases or ())
        for each, test in edited.items():
            statuses = then[each.test.name]
            if restored.get(each.test.path) == each.file and ("failed" in statuses or (is_broken and not statuses)):
                reported.add(each)
                message = f"{each} was edited, and fails on the new code as it was committed"
                diff = change.diff_from(each.test.path, each.file)
                context.find("review", Kind.TEST_CHANGED, message, path=test.path, line=test.line, diff=diff)
    return reported
