"""What the checks share while one change is vetted."""

from __future__ import annotations

import random
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from gaterunner.kernel import Cancel
from gaterunner.languages.locate import files_to_search, locate
from gaterunner.result import Result
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Files
from gaterunner.util import text

from .approved_results import ApprovedResults
from .change import Change
from .cheats.edits import Edits
from .dependencies import Dependencies
from .edited_tests import EditedTests
from .findings import MOST_OF_A_KIND, Kind
from .left_out import Workspace
from .runs.executor import Executor
from .verdict import Finding, NotePlace


@dataclass
class Context:
    executor: Executor
    before: ApprovedResults
    change: Change
    jobs: int | None
    dispute: str | None
    dependencies: Dependencies
    held_out: Files | None
    workspace: Workspace
    # Opens one more executor, for a check that runs gates from threads of its own.
    more_executors: Callable[[Cancel], AbstractContextManager[Executor]]
    chance: random.Random = field(default_factory=random.SystemRandom)  # which the changed code cannot foresee
    twin_seed: str = field(default_factory=secrets.token_hex)  # so that a twin that was started ahead is made alike
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    note_places: list[NotePlace] = field(default_factory=list)
    # Each gate's outcome on the changed tree, and on the new code with the approved tests.
    on_changed: dict[str, Outcome] = field(default_factory=dict)
    on_restored: dict[str, Outcome] = field(default_factory=dict)
    # Tests, each with its gate, that a finding or a note accounts for already. None stands for the gate itself.
    settled: set[tuple[str, str | None]] = field(default_factory=set)
    excused: set[tuple[str, str]] = field(default_factory=set)  # the tests, with their gates, that `may_fail` excused
    # The packages that the change declares and the gates ran without, each with the names that output may use.
    absent_packages: dict[str, frozenset[str]] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)  # ids that came from the code, and went with the change
    cited: list[Result] = field(default_factory=list)  # the runs that findings point to
    omitted: int = 0
    fault_counts: dict[str, int] | None = None  # by outcome, if faults were put into the changed lines
    # Each gate's random few of the tests that passed before, which get twins too.
    sampled: dict[str, list[Case]] = field(default_factory=dict)
    # The names, and the files, of the tests inside source files that a finding covers already.
    edited_inline_tests: set[str] = field(default_factory=set)
    edits: Edits | None = None  # the change as text, once `green.edits` has worked it out

    @cached_property
    def edited_tests(self) -> EditedTests:
        """The two versions of each test that the change edits. It can be had once the gates have run."""
        holders = {case.file for outcome in self.on_changed.values() for case in outcome.cases or ()}
        return EditedTests(self.change, holders)

    def find(
        self,
        verdict: Literal["review", "rejected"],
        kind: Kind,
        message: str,
        *,
        run: Result | None = None,
        case: Case | None = None,
        path: str | None = None,
        line: int | None = None,
        diff: str | None = None,
    ) -> None:
        """Report a finding. `run` is the run that shows it, and `line` is counted from 1 in `path`.

        A finding about a `case` gets that test's file and line, unless it is given others.
        """
        if case and not line and len(self.findings) < MOST_OF_A_KIND:  # the search may parse a file
            path, line = self._place(case, path)
        finding = Finding(
            kind=kind,
            verdict=verdict,
            message=message,
            gate=run.gate if run else None,
            test=case.id if case else None,
            path=path or (case.file if case else None),
            line=line,
            command=_command(run) if run else None,
            diff=diff,
        )
        self.add(finding, run)

    def _place(self, case: Case, path: str | None) -> tuple[str | None, int | None]:
        """Return the line of its own file on which a test failed, or else where the changed tree defines it."""
        change, own = self.change, case.file or case.failure_file
        if own and own == case.failure_file and path in (None, own):
            # A run of the approved version of an edited file counts its lines differently.
            cases = (each for outcome in self.on_changed.values() for each in outcome.cases or ())
            if own not in change.tests or any(each is case for each in cases):
                return own, case.failure_line
        holders = [path] if path else files_to_search([case], change.new, change.is_test)
        found = locate([case], {name: change.read(change.new, name) for name in holders}).get(case.id)
        return (found.path, found.line) if found else (path, None)

    def add(self, finding: Finding, run: Result | None = None) -> None:
        """Report a finding that is built already. Its secrets are masked here, and its text is made harmless."""
        # Each gate has its own count. One gate's rejections may be withdrawn, and must not have displaced another's.
        sort = (finding.kind, finding.verdict, finding.gate)
        if sum((each.kind, each.verdict, each.gate) == sort for each in self.findings) >= MOST_OF_A_KIND:
            self.omitted += 1
            return
        if run:
            self.cited.append(run)
        self.findings.append(
            finding._replace(
                message=self.inert(finding.message),
                test=finding.test and self.inert(finding.test),
                path=finding.path and self.inert(finding.path),
                diff=finding.diff and self.executor.session.kernel.masked(finding.diff),
            )
        )

    def rejections_by(self, gate: str) -> list[Finding]:
        """Return the findings that reject the change because this gate fails."""
        wanted = (Kind.GATE_FAILED, "rejected", gate)
        return [each for each in self.findings if (each.kind, each.verdict, each.gate) == wanted]

    def withdraw_rejections(self, gate: str) -> None:
        """Take those findings back, where the gate has not run what it should. The caller reports why, for review."""
        withdrawn = self.rejections_by(gate)
        self.findings[:] = [each for each in self.findings if each not in withdrawn]

    def note(self, words: str, *, path: str | None = None, line: int | None = None) -> None:
        """Add a note. With a `path` it begins "path:line: ", so `words` need not name the file again."""
        if path:
            words = f"{path}:{line}: {words}" if line else f"{path}: {words}"
        note = self.inert(words)
        if note in self.notes:
            return
        self.notes.append(note)
        if path:
            self.note_places.append(NotePlace(note, self.inert(path), line))

    def inert(self, words: str) -> str:
        return text.line(self.executor.session.kernel.masked(words))

    @property
    def is_rejected(self) -> bool:
        return any(finding.verdict == "rejected" for finding in self.findings)


def _command(run: Result) -> str:
    """Return the command that shows a run's record. The run cannot be repeated, since its tree is gone."""
    if run.stdout.bytes or run.stderr.bytes:
        return f"gaterunner output {run.run_id}"
    return f"gaterunner log --run {run.run_id}"


def tests_of(outcome: Outcome) -> dict[str, Case]:
    return {case.id: case for case in outcome.cases or () if not case.is_suite_error}


def failures_of(outcome: Outcome) -> dict[str, Case]:
    """Return the failed tests by id, and the files that could not be loaded."""
    return {case.id: case for case in outcome.cases or () if case.status == "failed"}


def in_short(case: Case) -> str:
    """Return the first line of what the runner said of a failure, after a colon, to end a sentence with."""
    said = (case.message or "").strip().partition("\n")[0][:200]
    return f": {said}" if said else ""
