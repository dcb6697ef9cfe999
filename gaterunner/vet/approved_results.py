"""What the gates say of the approved tree. It is found once, and remembered in the state folder."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.trees import snapshots
from gaterunner.util import state
from gaterunner.util.version import VERSION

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
    """Shared by the threads that vet candidates."""

    def __init__(self, key: str, is_undisturbed: Callable[[], bool]) -> None:
        """`is_undisturbed` says whether the dependencies are still those that `key` stands for."""
        self._is_undisturbed = is_undisturbed
        self.gates: dict[str, GateOutcome] = {}
        self._key = key
        self._is_remembered = False
        self._lock = threading.Lock()

    def obtain(self, executor: Executor, jobs: int | None) -> None:
        with self._lock:
            if not self.gates and not self._recall(executor):
                self._find(executor, jobs)

    def refresh(self, executor: Executor, jobs: int | None) -> bool:
        """Run the gates again if their outcomes are only remembered: the host's tools may have changed since.

        Returns whether that made a difference.
        """
        with self._lock:
            remembered = self.gates
            if self._is_remembered:
                self._find(executor, jobs)
            return self.gates != remembered

    def _path(self, executor: Executor) -> str:
        policy = executor.session.policy
        name = snapshots.identity(
            self._key, VERSION, policy.runner, policy.workspace, executor.session.kernel.host.bwrap
        )
        return os.path.join(state.make(policy.state, "approved", "results"), name + ".json")

    def _recall(self, executor: Executor) -> bool:
        if not executor.scope.has_snapshot and any(gate.cache or gate.outputs for gate in executor.gates.values()):
            return False  # running the gates is also what makes the snapshot of their caches
        try:
            with open(self._path(executor), "rb") as file:
                stored = json.load(file)
            self.gates = {
                name: GateOutcome(passed, [Case(**case | {"names": tuple(case["names"])}) for case in cases])
                for name, (passed, cases) in stored.items()
            }
        except (OSError, ValueError, TypeError, KeyError):
            return False
        self._is_remembered = True
        return True

    def _find(self, executor: Executor, jobs: int | None) -> None:
        files = executor.approved.files
        outcomes = executor.check(files, jobs)
        if self._is_undisturbed():
            executor.scope.save()
        for name, gate in executor.gates.items():
            if name not in outcomes:  # a gate that it needs failed, but its tests are approved all the same
                outcomes[name] = executor.run(files, gate)
        self.gates = {name: _known(outcome) for name, outcome in outcomes.items()}
        self._is_remembered = False
        is_stopped = any(outcome.result.status == "stopped" for outcome in outcomes.values())  # perhaps only slow
        if self._is_undisturbed() and not is_stopped:
            self._remember(executor)

    def _remember(self, executor: Executor) -> None:
        stored = {name: (known.passed, list(map(vars, known.cases))) for name, known in self.gates.items()}
        try:
            state.write(self._path(executor), json.dumps(stored).encode(), durable=False)
        except OSError:
            pass  # the next vet finds them again


def _known(outcome: Outcome) -> GateOutcome:
    cases = [replace(case, message=None, duration_s=0.0) for case in outcome.cases or ()]
    return GateOutcome(outcome.result.status == "passed", cases)
