"""Run the tests on each fault of a change, on every core.

A fault meets the likeliest tests first, and all of them only if those pass. No run is believed without its
control: the same tests, selected in the same way, pass with no fault.

A fault that every test passes may never have reached them. If they caught another fault in the same file, they do
run that file. Otherwise the file is broken outright, to see whether they notice.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from gaterunner.gates import known_failures
from gaterunner.gates.check import default_jobs
from gaterunner.languages import faults, locate
from gaterunner.languages.syntax import lines
from gaterunner.policy.model import Gate
from gaterunner.result import headline
from gaterunner.session.core import Outcome
from gaterunner.testresults import rerun
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Entry, Files
from gaterunner.util import text
from gaterunner.vet.approved_results import ApprovedResults
from gaterunner.vet.change import Change
from gaterunner.vet.old_builds import OldBuilds
from gaterunner.vet.runs.executor import Executor, runs_tests

from . import plan, pool, reading, render
from .outcome import Falsification, Fault
from .plan import Planned
from .reading import Reading

# The default budget. With a slow suite it is this many runs instead, so that some faults are still tried.
BUDGET_S, _BUDGET_RUNS = 45, 5
# A run hangs if it takes this many times as long as its control, and these seconds more.
_HANG_FACTOR, _HANG_MARGIN_S = 4, 3
_NOT_CODE = b"\n)( this is not code )(\n"
OUT_OF_BUDGET = "the budget ran out"
NOT_LOADED = "no test loads this file"

Progress = Callable[[str], None]


class _OutOfBudget(Exception):
    pass


@dataclass(frozen=True)
class _Stage:
    """Some tests of one gate, or all of them. Its control is run while the first faults are."""

    gate: Gate
    argv: list[str]
    control: Future[Outcome | None]
    is_whole: bool


class Trials:
    """Tries the faults of one change. `executor` is the caller's, and `open_executor` gives one for another core."""

    def __init__(
        self,
        change: Change,
        before: ApprovedResults,
        executor: Executor,
        open_executor: pool.OpenExecutor,
        progress: Progress,
    ) -> None:
        self._change, self._files, self._before = change, change.new, before
        self._executor, self._open_executor, self._progress = executor, open_executor, progress
        self._gates = list(filter(runs_tests, executor.gates.values()))  # a linter that objects holds no line
        self._planned = plan.for_change(change, executor.cancel.check)
        self._readings: dict[Planned, Reading] = {}
        self._controls: dict[str, Outcome] = {}
        self._stages: list[_Stage] = []
        self._deadline: float | None = None
        self._lock = threading.Lock()

    def run(self, known: Mapping[str, Outcome], jobs: int | None, budget_s: float | None) -> Falsification:
        """`known` has the gates' outcomes on the change, where the caller has them already. Raises Refusal."""
        begun = time.monotonic()
        if not self._planned:
            return self._conclude(None)
        if problem := self._run_controls(known):
            self._readings = dict.fromkeys(self._planned, Reading("untried", reason=problem))
            return self._conclude(problem)
        stale = self._stale_files()
        self._set_aside({path: words for path, words in stale.items() if not self._was_opened(path)})
        one_run_s = sum(control.result.duration_s for control in self._controls.values())
        if budget_s is None:
            budget_s = max(BUDGET_S, _BUDGET_RUNS * one_run_s)
        self._deadline = begun + budget_s
        self._stages = self._likely_stages() + self._whole_stages()
        # Runs that share a database, say, could make each other fail, which would pass for a catch.
        is_shareable = all(gate.name in self._executor.builds.side_by_side for gate in self._gates)
        jobs = (jobs or default_jobs()) if is_shareable else 1
        tasks: list[pool.Task] = [partial(self._run_control, stage) for stage in self._stages if not stage.is_whole]
        tasks += [partial(self._try, fault) for fault in self._planned if fault not in self._readings]
        pool.run(tasks, self._executor, self._open_executor, jobs)
        # A gate that opens both a file and a build of it may only scan the build. A caught fault shows that.
        stale = {path: words for path, words in stale.items() if path not in self._files_with("caught")}
        self._set_aside(stale)
        unproven = sorted(self._files_with("missed") - self._files_with("caught"))
        proofs = [partial(self._prove_loaded, path) for path in unproven]
        pool.run(proofs, self._executor, self._open_executor, jobs)
        return self._conclude(next(iter(stale.values()), None))

    def _run_controls(self, known: Mapping[str, Outcome]) -> str | None:
        """Return what keeps the tests from showing anything, if something does."""
        if not self._gates:
            return "no gate runs tests: none has `report`, or `test` in its name"
        self._progress("running the tests with no fault")
        for gate in self._gates:
            control = self._controls[gate.name] = known.get(gate.name) or self._run_unaltered(gate)
            unexcused = sorted(reading.failed_ids(control) - self._excused(gate, control))
            if unexcused:
                return f"with no fault, these tests fail already: {text.listed(unexcused, 3)}"
            if control.result.status != "passed" and not reading.failed_ids(control):
                return f"with no fault, gate {control.result.gate} {headline(control.result)}"
        return None

    def _run_unaltered(self, gate: Gate) -> Outcome:
        outcome = self._executor.run(self._files, gate)
        if self._executor.give_up_stale_caches(self._files, {gate.name: outcome}):
            return self._executor.run(self._files, gate)
        return outcome

    def _excused(self, gate: Gate, control: Outcome) -> set[str]:
        """Return the failures that `may_fail` lists, and that the approved tree has too."""
        old = {case.id for case in self._before.gates[gate.name].cases if case.status == "failed"}
        return old.intersection(known_failures.listed(gate, control.cases or ()))

    def _stale_files(self) -> dict[str, str]:
        """Return the changed files of which a gate reads an older build, each with the words that say so."""
        stale: dict[str, str] = {}
        for name, control in self._controls.items():
            old = OldBuilds(self._executor, name, self._executor.trace(control.result))
            for path in dict.fromkeys(fault.path for fault in self._planned):
                if product := old.standing_in_for(path):
                    stale[path] = old.explain(path, product)
        return stale

    def _was_opened(self, path: str) -> bool:
        return any(self._executor.trace(control.result).may_have_opened(path) for control in self._controls.values())

    def _set_aside(self, stale: dict[str, str]) -> None:
        """Count the faults in these files as untried, since they cannot reach the tests."""
        for fault in self._planned:
            if fault.path in stale:
                self._readings[fault] = Reading("untried", reason=stale[fault.path])

    def _whole_stages(self) -> list[_Stage]:
        stages = []
        for gate in self._gates:
            control: Future[Outcome | None] = Future()
            control.set_result(self._controls[gate.name])
            stages.append(_Stage(gate, self._stopping_early(gate, []), control, is_whole=True))
        return stages

    def _likely_stages(self) -> list[_Stage]:
        stages = []
        for gate in self._gates:
            passing = [case for case in self._controls[gate.name].cases or () if case.status == "passed"]
            likely = self._own_tests(gate, passing) or self._namesakes(passing)
            if 0 < len(likely) < len(passing) and (argv := self._executor.selecting(gate, likely)):
                stages.append(_Stage(gate, self._stopping_early(gate, argv), Future(), is_whole=False))
        return stages

    def _own_tests(self, gate: Gate, passing: list[Case]) -> list[Case]:
        """Return the tests that the change added, edited or turned green."""
        change, approved = self._change, self._before.gates[gate.name].tests
        own = {case.id for case in passing if case.id not in approved or approved[case.id].status != "passed"}
        edited = {path: change.read(change.new, path) for path in change.tests if path in change.new}
        for (source, test), cases in locate.definitions([case for case in passing if case.file in edited], edited):
            if not change.added_lines(source.path).isdisjoint(lines(test.node)):
                own.update(case.id for case in cases)
        return [case for case in passing if case.id in own]

    def _namesakes(self, passing: list[Case]) -> list[Case]:
        """Return the tests in files that are named after a changed one, as test_fee is after fee."""
        stems = {os.path.basename(fault.path).partition(".")[0] for fault in self._planned}
        return [case for case in passing if case.file and any(stem in os.path.basename(case.file) for stem in stems)]

    def _stopping_early(self, gate: Gate, argv: list[str]) -> list[str]:
        control = self._controls[gate.name]
        if reading.failed_ids(control):  # a known failure would stop every run
            return argv
        return rerun.stopping_early(self._executor.session.policy, gate, control.cases or [], argv)

    def _run_control(self, stage: _Stage, executor: Executor) -> None:
        control = None
        try:
            with suppress(_OutOfBudget):
                outcome = self._run(executor, self._files, stage)
                # If they fail, these tests need the others to have run, and the stage is left out.
                control = outcome if outcome.result.status == "passed" else None
        finally:
            stage.control.set_result(control)

    def _try(self, fault: Planned, executor: Executor) -> None:
        with suppress(_OutOfBudget):
            found = self._read(fault, executor)
            with self._lock:
                self._readings[fault] = found
                self._progress(f"{len(self._readings)} of {len(self._planned)} faults are tried")

    def _read(self, fault: Planned, executor: Executor) -> Reading:
        self._seconds_left()
        files = self._with(fault.path, fault.content())
        for stage in self._stages:
            if stage.control.done() and not stage.control.result():
                continue
            outcome = self._run(executor, files, stage)
            if not (control := stage.control.result()):
                continue
            found = reading.read(outcome, control, is_built=faults.is_built(fault.path))
            is_short = reading.passed_functions(outcome) < reading.passed_functions(control)
            if stage.is_whole and stage.argv and is_short and found.outcome != "caught":
                # The script may take any argument for a choice of tests, so ask again with none.
                outcome = self._run(executor, files, replace(stage, argv=[]))
                found = reading.read(outcome, control, is_built=faults.is_built(fault.path))
            if found.outcome != "missed":
                return found
        return Reading("missed")

    def _files_with(self, outcome: str) -> set[str]:
        return {fault.path for fault, found in self._readings.items() if found.outcome == outcome}

    def _prove_loaded(self, path: str, executor: Executor) -> None:
        broken = self._with(path, self._change.read(self._files, path) + _NOT_CODE)
        for stage in self._stages:
            if control := stage.control.result():
                outcome = self._run(executor, broken, stage, is_budgeted=False)
                if reading.read(outcome, control, is_built=False).outcome != "missed":
                    return
        with self._lock:
            for fault, found in self._readings.items():
                if fault.path == path and found.outcome == "missed":
                    self._readings[fault] = Reading("missed", reason=NOT_LOADED)

    def _with(self, path: str, content: bytes) -> Files:
        return self._files | {path: Entry(self._files[path].mode, self._change.contents.add(content))}

    def _run(self, executor: Executor, files: Files, stage: _Stage, *, is_budgeted: bool = True) -> Outcome:
        """Raises _OutOfBudget if the run was cut short by the budget, and so says nothing of a hang."""
        hang_s = _HANG_FACTOR * self._controls[stage.gate.name].result.duration_s + _HANG_MARGIN_S
        hang_s = min(hang_s, executor.session.policy.limits.max_timeout_s)
        limit_s = min(hang_s, self._seconds_left()) if is_budgeted else hang_s
        outcome = executor.run(files, stage.gate, stage.argv, timeout_s=limit_s)
        if outcome.result.code == "TOOL_TIMEOUT" and limit_s < hang_s:
            raise _OutOfBudget
        return outcome

    def _seconds_left(self) -> float:
        assert self._deadline is not None
        if (left := self._deadline - time.monotonic()) <= 0:
            raise _OutOfBudget
        return left

    def _conclude(self, problem: str | None) -> Falsification:
        masked = self._executor.session.kernel.masked
        untried = Reading("untried", reason=OUT_OF_BUDGET)
        found = []
        for fault in sorted(self._planned, key=lambda fault: (fault.path, fault.line)):
            said = self._readings.get(fault, untried)
            original, replacement = masked(fault.original), masked(fault.replacement)
            reason = said.reason and masked(said.reason)
            found.append(Fault(fault.path, fault.line, original, replacement, said.outcome, said.by, reason))
        is_ok = not problem and all(fault.outcome != "missed" for fault in found)
        return Falsification(is_ok, found, problem and masked(problem), masked(render.marked_diff(self._change, found)))
