"""Vetting one change: the steps, in order."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gaterunner.kernel import Cancel
from gaterunner.ledger.spans import Span
from gaterunner.receipts.snapshots import Files
from gaterunner.result import Result
from gaterunner.util import text

from . import bench as benches
from .before import Before
from .bench import Bench
from .change import Change
from .commits import NothingApproved
from .inquiry import Inquiry, tests_of
from .standard import Standard
from .steps import approved_tests, gates, held_out, judges, remarks, twin_runs
from .verdict import Finding, Verdict, conclude

Progress = Callable[[str], None]  # is told which step has begun
HELD_OUT = "held-out tests"


@dataclass(frozen=True)
class Vetted:
    verdict: Verdict
    results: dict[str, Result] = field(default_factory=dict)  # of step 2, for a receipt
    cited: list[Result] = field(default_factory=list)  # the runs that its findings point to
    receipt: dict[str, Any] | None = None


class Vetter:
    """Holds changes to one standard, from any number of threads, each with its own `bench()`. Raises Refusal."""

    def __init__(self, standard: Standard, folder: str, cancel: Cancel, held: Files | None = None) -> None:
        if all(gate.manual for gate in standard.policy.gates.values()):
            raise NothingApproved("the approved policy names no gates; `gaterunner init` writes a starter policy")
        self.standard, self._folder, self._held = standard, folder, held
        self.dependencies = judges.Dependencies(standard, cancel.check)
        self._key = standard.key(self.dependencies.stamps)
        self._before = Before(self._key, lambda: not self.dependencies.findings_since())

    @property
    def knows_the_approved_tree(self) -> bool:
        return bool(self._before.gates)

    def warm_up(self, bench: Bench) -> None:
        """Run the gates on the approved tree, unless that has been done."""
        self._before.obtain(bench, None)

    @contextmanager
    def bench(self, cancel: Cancel) -> Iterator[Bench]:
        folder = os.path.join(self._folder, "stage-" + os.urandom(4).hex())
        distrust = self.dependencies.drift.has_new_bytecode
        with benches.opened(self.standard, self._key, folder, cancel, distrust_bytecode=distrust) as bench:
            yield bench

    def vet(
        self,
        bench: Bench,
        files: Files,
        span: Span,
        *,
        jobs: int | None = None,
        dispute: str | None = None,
        progress: Progress = lambda step: None,
    ) -> Vetted:
        begun = time.monotonic()
        inquiry = Inquiry(bench, self._before, Change(self.standard, files), jobs, dispute)
        bench.renewed = set()

        @contextmanager
        def step(name: str) -> Iterator[None]:
            progress(name)
            with span.child(name) as bench.span:
                yield

        with step("judges"):
            found = judges.changed_judges(self.standard, inquiry.change) + self.dependencies.findings()
            inquiry.findings += [_masked(finding, inquiry) for finding in found]
        if inquiry.findings:
            inquiry.note("steps 2 to 5 were not taken, and no gate was run")
        else:
            self._run_gates(inquiry, step)
            inquiry.findings += self.dependencies.findings_since()
        if inquiry.omitted:
            inquiry.note(f"{inquiry.omitted} more findings of the same kinds are not listed")
        mended, broken = _counts(inquiry)
        verdict = conclude(inquiry.findings, inquiry.notes)._replace(
            mended=mended,
            broken=broken,
            lines_changed=inquiry.change.count_lines(),
            duration_s=round(time.monotonic() - begun, 3),
        )
        return Vetted(verdict, {name: outcome.result for name, outcome in inquiry.on_changed.items()}, inquiry.cited)

    def _run_gates(self, inquiry: Inquiry, step: Callable[[str], Any]) -> None:
        with step("the approved tree"):
            self._before.obtain(inquiry.bench, inquiry.jobs)
            few = twin_runs.plan(inquiry)
        later: list[tuple[str, Callable[[], None]]] = [
            ("gates", lambda: gates.take(inquiry)),
            ("approved tests", lambda: approved_tests.take(inquiry)),
            ("twins", lambda: twin_runs.take(inquiry, few)),
        ]
        if held := self._held:
            later.append((HELD_OUT, lambda: held_out.take(inquiry, held)))
        for number, (name, take) in enumerate(later, 2):
            if inquiry.is_rejected:
                inquiry.note(f"step {number} ({name}) was not taken, as the change is rejected already")
                continue
            with step(name):
                take()
        if not inquiry.is_rejected:
            with step("notes"):
                remarks.take(inquiry)
        self._note_limits(inquiry)

    def _note_limits(self, inquiry: Inquiry) -> None:
        """Never imply a check that was not made."""
        standard = self.standard
        if silent := [name for name, gate in inquiry.bench.gates.items() if not gate.report]:
            inquiry.note(
                f"with no `report`, only the exit status was seen, and no twin was run, of: {text.listed(silent)}"
            )
        if not any(map(inquiry.change.is_test, standard.files)):
            inquiry.note("the policy's `tests` covers no approved file, so step 3 restored none")
        if not standard.recorded:
            folders = text.listed(list(self.dependencies.folders)) or "there are none in the workspace"
            inquiry.note(f"with no pin, the dependency folders were taken as they stand: {folders}")
        if not self._held:
            inquiry.note("no held-out tests were given, so code that special-cases the tests' inputs would not show")


def _masked(finding: Finding, inquiry: Inquiry) -> Finding:
    masked = inquiry.bench.session.kernel.masked
    return finding._replace(
        message=masked(finding.message),
        path=finding.path and masked(finding.path),
        diff=finding.diff and masked(finding.diff),
    )


def _counts(inquiry: Inquiry) -> tuple[int, int]:
    """The approved tests that were mended, and those that were broken."""
    mended = broken = 0
    for name, outcome in (inquiry.on_changed | inquiry.on_restored).items():
        known = inquiry.before.gates[name]
        now = {id for id, case in tests_of(outcome).items() if case.status == "passed"}
        was = {id for id, case in known.tests.items() if case.status == "passed"}
        turned_green = now - was
        if known.is_whole:
            turned_green &= known.tests.keys()
        mended += len(turned_green)
        broken += len(was - now - inquiry.gone)
    return mended, broken
