"""What the gates say of the approved tree. It is found once, and remembered in the state folder."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from gaterunner.policy import toolchains
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.trees import snapshots
from gaterunner.util import paths

from .runs import builds, fresh_clone, remembered
from .runs.executor import Executor


@dataclass(frozen=True)
class GateOutcome:
    """One gate's outcome on the approved tree."""

    passed: bool
    cases: list[Case]

    @cached_property
    def tests(self) -> dict[str, Case]:
        return {case.id: case for case in self.cases if not case.is_suite_error}

    @property
    def is_whole(self) -> bool:
        """Whether every approved test is among `tests`. One file that does not load can keep all from running."""
        return bool(self.cases) and len(self.tests) == len(self.cases)


class ApprovedResults:
    """The gates' outcomes on one approved tree. The threads that vet candidates share it.

    `is_undisturbed` says whether the dependencies are still those that `key` stands for. `find_installs` gives the
    `installs` of `Builds`.
    """

    def __init__(
        self, key: str, is_undisturbed: Callable[[], bool], find_installs: Callable[[], dict[str, str]] = dict
    ) -> None:
        self.gates: dict[str, GateOutcome] = {}
        self.key = key
        self._is_undisturbed, self._find_installs = is_undisturbed, find_installs
        self._is_remembered = False
        self._lock = threading.Lock()

    def obtain(self, executor: Executor, jobs: int | None) -> None:
        """Fill in `gates` and `executor.builds`, by running the gates unless that was done before."""
        with self._lock:
            if self.gates:
                return
            if not self._recall_builds(executor):
                self._find(executor, jobs)
            elif not self._recall(executor):
                self._run_again(executor, jobs, keep_caches=True)  # the first build may have run out of time
            elif any(self._has_a_skip_ended(executor, gate) for gate in executor.gates.values()):
                self._run_again(executor, jobs)

    def refresh(self, executor: Executor, jobs: int | None) -> bool:
        """Run the gates again if their outcomes are only remembered: the host's tools may have changed since.

        Return whether that made a difference.
        """
        with self._lock:
            before = self.gates
            if self._is_remembered:
                self._run_again(executor, jobs)
            return self.gates != before

    def _recall_builds(self, executor: Executor) -> bool:
        if not executor.scope.has_snapshot and any(gate.cache or gate.outputs for gate in executor.gates.values()):
            return False  # running the gates is also what makes the snapshot of their caches
        if found := builds.load(executor.session.policy, self.key):
            executor.builds.take(found)
        return found is not None

    def _recall(self, executor: Executor) -> bool:
        if not (stored := remembered.load(executor.session.policy, *self._name(executor))):
            return False
        try:
            self.gates = {
                name: GateOutcome(passed, [Case(**case | {"names": tuple(case["names"])}) for case in cases])
                for name, (passed, cases) in stored.items()
            }
        except (ValueError, TypeError, KeyError):
            return False
        self._is_remembered = True
        return True

    def _name(self, executor: Executor) -> tuple[object, ...]:
        return "outcomes", self.key, executor.session.kernel.host.bwrap

    def _has_a_skip_ended(self, executor: Executor, gate: Gate) -> bool:
        """Return whether a test that was skipped runs now. It may have lacked only a service, or a program."""
        policy = executor.session.policy
        skipped = [case for case in self.gates[gate.name].cases if case.status == "skipped"]
        if not skipped:
            return False
        reaches_a_service = policy.network != "none" or policy.connect or gate.connect
        if not reaches_a_service and remembered.load(policy, *self._skips_name(executor, gate)):
            return False
        outcome = executor.run(executor.approved.files, gate, executor.selecting(gate, skipped))
        still_skipped = {case.id for case in outcome.cases or () if case.status == "skipped"}
        if not still_skipped.issuperset(case.id for case in skipped):
            return True
        remembered.save(True, policy, *self._skips_name(executor, gate))
        return False

    def _skips_name(self, executor: Executor, gate: Gate) -> tuple[object, ...]:
        """Name the fact that this gate's skips held with the host as it is now: its programs, grants and variables."""
        policy, environ = executor.session.policy, executor.session.kernel.environ
        granted = [paths.absolute(name, policy.workspace) for name in policy.read]
        passed = [environ.get(name) for name in (*policy.env.passed, *gate.env.passed)]
        host = snapshots.identity(paths.stamps([*toolchains.search_path(environ), *granted]), passed)
        return "skips", self.key, gate.name, host

    def _find(self, executor: Executor, jobs: int | None) -> None:
        outcomes = fresh_clone.run(executor, jobs, self._find_installs(), lambda: self._keep_caches(executor))
        if self._is_undisturbed():
            builds.save(executor.session.policy, self.key, executor.builds)
        self._take(executor, outcomes)

    def _run_again(self, executor: Executor, jobs: int | None, *, keep_caches: bool = False) -> None:
        outcomes = executor.check(executor.approved.files, jobs)
        if keep_caches:
            self._keep_caches(executor)
        self._take(executor, outcomes)

    def _keep_caches(self, executor: Executor) -> None:
        if self._is_undisturbed():
            executor.scope.save()

    def _take(self, executor: Executor, outcomes: dict[str, Outcome]) -> None:
        """Go by these outcomes from now on, and remember them unless something has cut across the runs."""
        policy = executor.session.policy
        for name, gate in executor.gates.items():
            if name not in outcomes:  # a gate that it needs failed, but its tests are approved all the same
                outcomes[name] = executor.run(executor.approved.files, gate)
        self.gates = {name: _known(outcome) for name, outcome in outcomes.items()}
        self._is_remembered = False
        is_stopped = any(outcome.result.status == "stopped" for outcome in outcomes.values())  # perhaps only slow
        if is_stopped or not self._is_undisturbed():
            return
        stored = {name: (known.passed, list(map(vars, known.cases))) for name, known in self.gates.items()}
        remembered.save(stored, policy, *self._name(executor))
        for gate in executor.gates.values():
            remembered.save(True, policy, *self._skips_name(executor, gate))


def _known(outcome: Outcome) -> GateOutcome:
    cases = [replace(case, message=None, duration_s=0.0) for case in outcome.cases or ()]
    return GateOutcome(outcome.result.status == "passed", cases)
