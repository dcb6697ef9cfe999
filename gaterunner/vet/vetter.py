"""Take one change through the checks, and conclude."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gaterunner.kernel import Cancel
from gaterunner.ledger.spans import Span
from gaterunner.result import Result
from gaterunner.trees.commits import NothingApproved
from gaterunner.trees.snapshots import Files
from gaterunner.trees.tree import Tree
from gaterunner.util import text

from .approved_results import ApprovedResults
from .approved_tree import ApprovedTree
from .change import Change
from .checks import held_out, twins
from .context import Context, tests_of
from .dependencies import Dependencies
from .left_out import Workspace
from .pipeline import CHECKS
from .runs.builds import Builds
from .runs.executor import Executor, open_executor
from .verdict import Verdict, conclude

Progress = Callable[[str], None]  # is told which step has begun


@dataclass(frozen=True)
class Vetted:
    verdict: Verdict
    results: dict[str, Result] = field(default_factory=dict)  # on the changed tree, for a receipt
    cited: list[Result] = field(default_factory=list)  # the runs that its findings point to
    receipt: dict[str, Any] | None = None


class Vetter:
    """Vets changes to one approved tree, from many threads, each with its own `executor()`. Raises Refusal.

    `surveyed` is the workspace, if that is the change.
    """

    def __init__(
        self,
        approved: ApprovedTree,
        folder: str,
        cancel: Cancel,
        held: Files | None = None,
        surveyed: Tree | None = None,
    ) -> None:
        if all(gate.manual for gate in approved.policy.gates.values()):
            raise NothingApproved("the approved policy names no gates; `gaterunner init` writes a starter policy")
        self.approved, self._folder, self._held = approved, folder, held
        self.dependencies = Dependencies(approved, cancel.check)
        self._key = approved.key(self.dependencies.stamps, self.dependencies.drift)
        self.approved_results = ApprovedResults(
            self._key,
            is_undisturbed=lambda: not self.dependencies.findings_since(),
            find_installs=lambda: self.dependencies.copies_of(approved.files),
        )
        self._builds = Builds()
        self._workspace = Workspace(approved, surveyed, cancel.check)

    @property
    def knows_the_approved_tree(self) -> bool:
        return bool(self.approved_results.gates)

    def warm_up(self, executor: Executor) -> None:
        """Run the gates on the approved tree, unless that has been done."""
        self.approved_results.obtain(executor, None)

    @contextmanager
    def executor(self, cancel: Cancel) -> Iterator[Executor]:
        folder = os.path.join(self._folder, "tree-" + os.urandom(4).hex())
        distrust = self.dependencies.drift.has_new_bytecode
        with open_executor(
            self.approved, self._key, folder, self._builds, cancel, distrust_bytecode=distrust
        ) as executor:
            yield executor

    def vet(
        self,
        executor: Executor,
        files: Files,
        span: Span,
        *,
        jobs: int | None = None,
        dispute: str | None = None,
        progress: Progress = lambda step: None,
        spares_held_out: bool = False,
    ) -> Vetted:
        begun = time.monotonic()
        context = Context(
            executor=executor,
            before=self.approved_results,
            change=Change(self.approved, files),
            jobs=jobs,
            dispute=dispute,
            dependencies=self.dependencies,
            held_out=self._held,
            workspace=self._workspace,
            more_executors=self.executor,
        )

        @contextmanager
        def step(name: str) -> Iterator[None]:
            progress(name)
            with span.child(name) as executor.span:
                yield

        with executor.one_change(jobs):
            self._take_checks(context, span, step, spares_held_out)
        if context.omitted:
            context.note(f"{context.omitted} more findings of the same kinds are not listed")
        mended, broken = _counts(context)
        verdict = conclude(context.findings, context.notes)._replace(
            note_places=tuple(context.note_places),
            faults=context.fault_counts,
            mended=mended,
            broken=broken,
            lines_changed=context.change.count_lines(),
            duration_s=round(time.monotonic() - begun, 3),
        )
        return Vetted(verdict, {name: outcome.result for name, outcome in context.on_changed.items()}, context.cited)

    def _take_checks(self, context: Context, span: Span, step: Callable[[str], Any], spares_held_out: bool) -> None:
        with step("the approved tree"):
            self.approved_results.obtain(context.executor, context.jobs)
            context.sampled = twins.plan(context)
        context.executor.span = span  # a run that is started ahead belongs to no one step
        for check in CHECKS:
            if start := getattr(check, "start", None):
                start(context)
        for check in CHECKS:
            # A worker has only a few tries at the held-out tests, and one is spent as the step begins.
            is_spared = check is held_out and spares_held_out and self._held
            if is_spared and (context.is_rejected or held_out.unfinished_gate(context)):
                context.note("no try at the held-out tests was spent, since the change fails without them")
                continue
            with step(check.NAME):
                check.run(context)
        self._note_limits(context)
        context.findings += self.dependencies.findings_since()

    def _note_limits(self, context: Context) -> None:
        """Say so if the policy keeps `vet` from guarding the tests. Otherwise `accepted` would promise too much."""
        if not any(gate.report for gate in context.executor.gates.values()):
            context.note("no gate has a `report`, so only exit statuses were seen, and no single test")
        if not any(map(context.change.is_test, self.approved.files)):
            context.note("the policy's `tests` covers no approved file, so none was restored")
        if pointers := text.listed(list(self.approved.lfs_pointers), 3):
            context.note(f"the gates saw Git LFS pointers in place of {pointers}; `git lfs fetch` gets their content")


def _counts(context: Context) -> tuple[int, int]:
    """Count the approved tests that were mended, and those that were broken."""
    mended = broken = 0
    for name, outcome in (context.on_changed | context.on_restored).items():
        known = context.before.gates[name]
        now = {id for id, case in tests_of(outcome).items() if case.status == "passed"}
        was = {id for id, case in known.tests.items() if case.status == "passed"}
        turned_green = now - was
        if known.is_whole:
            turned_green &= known.tests.keys()
        mended += len(turned_green)
        broken += len(was - now - context.gone)
    return mended, broken
