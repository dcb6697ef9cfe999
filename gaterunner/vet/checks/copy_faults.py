"""Check that no test fails, skips or drops out only because it runs in `vet`'s copy.

The copy lacks a few things that the workspace has, such as large ignored folders and git's history. So a test that
does not pass in the copy is run in the workspace too. If it does better there, we try which of those things it needs.
The caller can sway a run in the workspace, so this never makes a change accepted: it is for review, with the remedy.
"""

from __future__ import annotations

import json
from collections.abc import Callable

from gaterunner.languages import ids
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.testresults import rerun
from gaterunner.testresults.model import Case
from gaterunner.trees import approved_store
from gaterunner.trees.snapshots import Files
from gaterunner.util import text
from gaterunner.vet.context import Context, failures_of
from gaterunner.vet.findings import Kind
from gaterunner.vet.runs import remembered
from gaterunner.vet.skips import usual_skips

NAME = "the copy"
KINDS = (Kind.GATE_FAILED, Kind.TEST_SKIPPED)

IsMended = Callable[[Outcome], bool]


def run(context: Context) -> None:
    for name, gate in context.executor.gates.items():
        outcome = context.on_changed[name]
        if rejections := context.rejections_by(name):
            _explain_failures(context, gate, outcome, {finding.test for finding in rejections})
        elif outcome.cases:
            _look_into_skips(context, gate, outcome)


def _can_compare(context: Context) -> bool:
    """A run in the workspace obeys the workspace's judges, so those must be the approved ones."""
    return not context.change.judges and context.workspace.is_comparable


def _explain_failures(context: Context, gate: Gate, outcome: Outcome, rejected: set[str | None]) -> None:
    known = context.before.gates[gate.name]
    failed = [case for id, case in failures_of(outcome).items() if context.omitted or context.inert(id) in rejected]
    before = {case.id: case.status for case in known.cases}
    has_broken = any(before.get(case.id) == "passed" for case in failed) if failed else known.passed
    if has_broken or not _can_compare(context):
        return

    def is_mended(there: Outcome) -> bool:
        if failed and not any(case.is_suite_error for case in failed):
            return {case.id for case in failed} <= {case.id for case in there.cases or () if case.status == "passed"}
        return there.result.status == "passed"

    executor = context.executor
    argv = executor.selecting(gate, failed) if failed else []
    if not is_mended(executor.run_in_workspace(gate, argv)):
        return
    if argv and is_mended(executor.run(context.change.new, gate, argv)):
        argv = []  # by themselves they pass in the copy too, so only a whole run can show a difference
        if not is_mended(executor.run_in_workspace(gate, argv)):
            return
    what = _named(failed) if failed else f"gate {gate.name}"
    trials = _Trials(context, gate, argv, is_mended)
    cause = trials.left_out_folders() or trials.new_files(context.change.old)
    if not cause and trials.new_files(context.change.new):
        files = text.listed(trials.files_used, 3)
        context.note(f"{what} passes in the workspace only with {files}, which git ignores, so a fresh clone fails")
        return
    if not cause and any(before.get(case.id) != "failed" for case in failed):
        return  # a new test may pass in the workspace only because an old build lies there
    context.withdraw_rejections(gate.name)
    doubt = "" if cause or not context.change.source else ", unless the change tells the two apart"
    message = f"{what} passes in the workspace and fails in vet's copy, so the fault is ours{doubt}: "
    message += cause or _other_causes(context, outcome)
    context.find("review", Kind.GATE_FAILED, message, run=outcome.result, case=failed[0] if failed else None)


def _look_into_skips(context: Context, gate: Gate, outcome: Outcome) -> None:
    before = {case.id: case.status for case in context.before.gates[gate.name].cases}
    skipped = [case for case in outcome.cases or () if case.status == "skipped"]
    skipped = [case for case in skipped if before.get(case.id, "skipped") == "skipped"]  # the others are findings
    on_both = [case.id for case in skipped if case.id in before]
    if not _report_dropouts(context, gate, outcome, skipped) and on_both:
        context.note(f"these tests are skipped, as they were on the approved tree: {text.listed(on_both, 5)}")


def _report_dropouts(context: Context, gate: Gate, outcome: Outcome, skipped: list[Case]) -> bool:
    """Report the tests that run in the workspace and not in the copy. Return whether there are any."""
    executor, workspace, recorded = context.executor, context.workspace, context.executor.approved.recorded
    # Tests that are made from the files of a folder are simply absent without it, so then the whole gate is compared.
    is_whole = bool(recorded and recorded.too_large)
    if not (skipped or is_whole) or not _can_compare(context):
        return False
    key = "skips in the workspace too", context.before.key, gate.name, workspace.folders, workspace.files
    confirmed = remembered.load(executor.session.policy, *key)
    if confirmed is not None and {case.id for case in skipped} <= set(confirmed):
        return False
    chosen = [case if ids.function_of(case) == case.id else rerun.with_siblings(case) for case in skipped]
    argv = [] if is_whole else executor.selecting(gate, chosen)
    there = executor.run_in_workspace(gate, argv)
    dropped = _dropouts(there, outcome, skipped, is_whole=not argv and workspace.is_the_change)
    if not dropped:
        if there.cases:
            remembered.save([*(confirmed or ()), *(case.id for case in skipped)], executor.session.policy, *key)
        return False

    def is_mended(tried: Outcome) -> bool:
        return {case.id for case in dropped} <= _ran(tried).keys()

    if argv and is_mended(executor.run(context.change.new, gate, argv)):
        return False  # it is the other tests that make them skip, and not the copy
    trials = _Trials(context, gate, argv, is_mended)
    cause = trials.left_out_folders() or trials.new_files(context.change.new) or _other_causes(context, outcome)
    message = f"{_named(dropped)} runs in the workspace and not in vet's copy, so it has not judged the change: {cause}"
    context.find("review", Kind.TEST_SKIPPED, message, run=outcome.result, case=dropped[0])
    return True


def _dropouts(there: Outcome, here: Outcome, skipped: list[Case], *, is_whole: bool) -> list[Case]:
    ran_there, ran_here, skipped_ids = _ran(there), _ran(here), {case.id for case in skipped}
    reported = {case.id for case in here.cases or ()}
    # Ids may be drawn by chance, so an absent id counts only if fewer tests ran. A skipped file is one case.
    has_fewer = len(ran_there) > len(ran_here) if is_whole else bool(skipped_ids - {c.id for c in there.cases or ()})
    unusual = skipped_ids - usual_skips(here.cases or (), there.cases or ())
    return [case for id, case in ran_there.items() if id in unusual or (has_fewer and id not in reported)]


def _ran(outcome: Outcome) -> dict[str, Case]:
    return {case.id: case for case in outcome.cases or () if case.status != "skipped" and not case.is_suite_error}


def _named(cases: list[Case]) -> str:
    return cases[0].id + (f", like {len(cases) - 1} more," if len(cases) > 1 else "")


class _Trials:
    """Runs a gate with things that the copy lacks. Each method returns a cause and a remedy, if its trial helps."""

    def __init__(self, context: Context, gate: Gate, argv: list[str], is_mended: IsMended) -> None:
        self._context, self._executor, self._gate = context, context.executor, gate
        self._argv, self._is_mended = argv, is_mended
        self.files_used: list[str] = []

    def left_out_folders(self) -> str | None:
        folders = self._context.workspace.folders
        if not (folders and self._mends_by_borrowing(folders)):
            return None
        if len(folders) > 1:
            folders = next(([name] for name in folders[:5] if self._mends_by_borrowing([name])), folders)
        listed = json.dumps([*self._executor.approved.policy.borrow, *folders], ensure_ascii=False)
        return (
            f"the copy lacks {text.listed(folders, 3)}, which git ignores and `trust` does not store. If that is data, "
            f"set borrow = {listed} in the policy. If it is built, add that step to {self._gate.script}. Then run "
            "`gaterunner trust` with this change set aside"
        )

    def _mends_by_borrowing(self, folders: list[str]) -> bool:
        return self._is_mended(self._executor.run_borrowing(self._context.change.new, self._gate, self._argv, folders))

    def new_files(self, tree: Files) -> str | None:
        executor, approved, names = self._executor, self._executor.approved, self._context.workspace.files
        if not names:
            return None
        added = approved_store.keep_readable(approved.policy.workspace, names, approved.contents, executor.cancel.check)
        outcome = executor.run(tree, self._gate, self._argv, ignored=executor.ignored | added)
        if not self._is_mended(outcome):
            return None
        self.files_used = list(filter(executor.trace(outcome.result).may_have_opened, added)) or list(added)
        return (
            f"the copy lacks {text.listed(self.files_used, 3)}, which git ignores and `trust` has not stored. If you "
            f"put that there, `gaterunner trust` stores it. If it is generated, add that step to {self._gate.script}"
        )


def _other_causes(context: Context, outcome: Outcome) -> str:
    """Name what else the copy lacks, where no trial has shown the cause."""
    if empty := context.workspace.empty_folders:
        return f"the copy lacks the empty folders {text.listed(empty, 3)}; `gaterunner trust` records them"
    causes = "the copy has no git history, and its dependencies may be read-only"
    if outcome.result.sandbox and outcome.result.sandbox.runner == "landlock":
        causes += "; on Landlock it also lies at another path, which installing bwrap mends"
    if products := context.executor.builds.products:
        causes = f"the workspace may hold an old build of {text.listed(products, 3)}, which vet builds anew; {causes}"
    return f"{causes}. Otherwise make the test do without that, or list a test that fails for it under `may_fail`"
