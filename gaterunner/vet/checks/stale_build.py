"""Check that the gates used the changed source, and not an older build of it or an installed copy.

A gate that never opened a changed file did not use it. One that opened it may only have scanned it, so the file is
then broken, to see the gate fail. Likewise an ignored file counts only if the gate does worse without it. Those runs
are made only where a gate has read a file that is no part of the tree, so most changes cost none.
"""

from __future__ import annotations

from gaterunner.languages import is_code
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.trees import approved_store
from gaterunner.trees.snapshots import Entry, Files
from gaterunner.util import text
from gaterunner.vet.context import Context, failures_of
from gaterunner.vet.findings import Kind
from gaterunner.vet.old_builds import OldBuilds, is_left_to_the_tests
from gaterunner.vet.runs.fresh_clone import is_as_good

NAME = "stale builds"
KINDS = (Kind.STALE_BUILD,)

_NONSENSE = b")]} this file was broken on purpose \" ' {[(\n"  # no language accepts it
_MOST_BROKEN = 4  # each costs a run


def run(context: Context) -> None:
    is_stale = False
    for name, gate in context.executor.gates.items():
        inspection = _Inspection(context, gate, context.on_changed[name])
        if inspection.report_an_old_build():
            is_stale = True
        else:
            inspection.report_differing_files()
    if not is_stale:
        _note_untested(context)


class _Inspection:
    """Looks into one gate's run on the changed tree."""

    def __init__(self, context: Context, gate: Gate, outcome: Outcome) -> None:
        self._context, self._executor, self._gate, self._outcome = context, context.executor, gate, outcome
        self._trace = context.executor.trace(outcome.result)
        self._old = OldBuilds(context.executor, gate.name, self._trace)
        self._is_needed: dict[frozenset[str], bool] = {}

    def report_an_old_build(self) -> bool:
        """Report the first changed file that something else stood in for. Return whether there is one."""
        change, broken = self._context.change, 0
        # Those that were not opened come first, since they need no run.
        for path in sorted(change.source, key=self._trace.may_have_opened):
            if is_left_to_the_tests(self._executor, self._gate.name, path):
                continue
            product = self._old.standing_in_for(path)
            if not product or product in change.paths:  # a tracked build may have been made anew with the change
                continue
            if self._was_opened(path):
                broken += 1
                if path not in change.new or broken > _MOST_BROKEN or self._fails_when_broken(path):
                    continue
            if product in self._old.ignored and not self._old.is_compiled(product) and not self._needs({product}):
                continue
            self._report(self._old.explain(path, product), path)
            self._withdraw_rejections()
            return True
        return False

    def _withdraw_rejections(self) -> None:
        """An old build may be why the gate fails, and so may the change. So the failures stay in sight, as a note."""
        context, name = self._context, self._gate.name
        if context.rejections_by(name):
            failed = text.listed(list(failures_of(self._outcome)), 5)
            context.note(f"gate {name} fails too, perhaps only for the old build" + (f": {failed}" if failed else ""))
        context.withdraw_rejections(name)

    def _was_opened(self, path: str) -> bool:
        if path in self._context.change.new:
            return self._trace.may_have_opened(path)
        return path in self._executor.builds.opened.get(self._gate.name, [path])

    def _fails_when_broken(self, path: str) -> bool:
        outcome = self._run_with(path, _NONSENSE)
        if not self._is_worse(outcome):
            return False
        # A gate that stops before any test may only have parsed the file, as a type check does. An empty one parses.
        return bool(failures_of(outcome)) or not self._gate.report or self._is_worse(self._run_with(path, b""))

    def _run_with(self, path: str, content: bytes) -> Outcome:
        change = self._context.change
        altered = change.new | {path: Entry(change.new[path].mode, change.contents.add(content))}
        return self._executor.run(altered, self._gate)

    def _is_worse(self, outcome: Outcome) -> bool:
        is_same = outcome.cases and _summary(outcome) == _summary(self._outcome)
        return not (is_same or is_as_good(outcome, self._outcome))

    def _needs(self, ignored: set[str]) -> bool:
        """Return whether the gate does worse without these ignored files."""
        key = frozenset(ignored)
        if key not in self._is_needed:
            others = {path: entry for path, entry in self._executor.ignored.items() if path not in ignored}
            without = self._executor.run(self._context.change.new, self._gate, ignored=others)
            self._is_needed[key] = not is_as_good(without, self._outcome)
        return self._is_needed[key]

    def report_differing_files(self) -> None:
        """Report ignored files that the gate read as they were at `trust`, and that the workspace has otherwise."""
        present = self._as_in_the_workspace(self._old.ignored)
        differing = sorted(path for path, entry in self._old.ignored.items() if present.get(path) != entry)
        if not self._context.rejections_by(self._gate.name):
            if differing and self._needs(set(differing)):
                self._report(self._differing(differing), differing[0])
            return
        # The gate fails. It may do so only for want of files that no fresh clone has.
        unneeded = {path: self._executor.approved.ignored[path] for path in self._executor.builds.unneeded}
        if not (differing or unneeded):
            return
        ignored = {path: entry for path, entry in self._executor.ignored.items() if path not in differing}
        ignored |= present | self._as_in_the_workspace(unneeded)
        outcome = self._executor.run(self._context.change.new, self._gate, ignored=ignored)
        if outcome.result.status == "passed":
            used = differing or [
                path for path in unneeded if self._executor.trace(outcome.result).may_have_opened(path)
            ]
            self._report(self._differing(used) if differing else self._unbuilt(used), used[0] if used else None)
            self._context.withdraw_rejections(self._gate.name)

    def _as_in_the_workspace(self, stored: Files) -> Files:
        """Return these ignored files as they are now, if it is the workspace that is being vetted."""
        approved, executor = self._executor.approved, self._executor
        if not self._context.workspace.is_the_change:
            return stored
        workspace = approved.policy.workspace
        present = approved_store.keep_readable(workspace, stored, approved.contents, executor.cancel.check)
        # A linked worktree starts without the ignored files of the checkout that was approved.
        return present if approved.policy.home == workspace else stored | present

    def _differing(self, names: list[str]) -> str:
        return (
            f"gate {self._gate.name} reads {text.listed(names, 3)} as `trust` stored it, but the workspace now has it "
            f"otherwise; git ignores it, and no gate builds it. If it is generated, add that step to "
            f"{self._gate.script}. If it is your own data, `gaterunner trust` stores it anew"
        )

    def _unbuilt(self, names: list[str]) -> str:
        return (
            f"gate {self._gate.name} passes only with {text.listed(names, 3)}, which git ignores and no gate builds; "
            f"add the project's build step to {self._gate.script}, and run `gaterunner trust --judges`"
        )

    def _report(self, message: str, path: str | None) -> None:
        self._context.find("review", Kind.STALE_BUILD, message, run=self._outcome.result, path=path)


def _summary(outcome: Outcome) -> set[tuple[str, str, str | None]]:
    return {(case.id, case.status, case.message) for case in outcome.cases or ()}


def _note_untested(context: Context) -> None:
    executor, change = context.executor, context.change
    testing = [outcome for outcome in context.on_changed.values() if outcome.cases] or list(context.on_changed.values())
    if not testing or any(outcome.result.status != "passed" for outcome in testing):
        return  # a gate that fails may have stopped before it came to a file
    traces = [executor.trace(outcome.result) for outcome in testing]
    code = [path for path in change.source if path in change.new and is_code(path)]
    if unopened := [path for path in code if not any(trace.may_have_opened(path) for trace in traces)]:
        context.note(f"no test loads these changed files: {text.listed(unopened, 5)}")
