"""What the gates say of the approved tree. It is found once, and remembered in the state folder."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from gaterunner.receipts import snapshots
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.util import state
from gaterunner.util.version import VERSION

from .bench import Bench


@dataclass(frozen=True)
class Known:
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


class Before:
    """Shared by the threads that vet candidates."""

    def __init__(self, key: str, is_undisturbed: Callable[[], bool]) -> None:
        """`is_undisturbed` says whether the dependencies are still those that `key` stands for."""
        self._is_undisturbed = is_undisturbed
        self.gates: dict[str, Known] = {}
        self._key = key
        self._is_remembered = False
        self._lock = threading.Lock()

    def obtain(self, bench: Bench, jobs: int | None) -> None:
        with self._lock:
            if not self.gates and not self._recall(bench):
                self._find(bench, jobs)

    def refresh(self, bench: Bench, jobs: int | None) -> bool:
        """Run the gates again if their outcomes are only remembered: the host's tools may have changed since.

        Returns whether that made a difference.
        """
        with self._lock:
            remembered = self.gates
            if self._is_remembered:
                self._find(bench, jobs)
            return self.gates != remembered

    def _path(self, bench: Bench) -> str:
        policy = bench.session.policy
        name = snapshots.identity(self._key, VERSION, policy.runner, policy.workspace, bench.session.kernel.host.bwrap)
        return os.path.join(state.make(policy.state, "approved", "results"), name + ".json")

    def _recall(self, bench: Bench) -> bool:
        if not bench.scope.has_snapshot and any(gate.cache or gate.outputs for gate in bench.gates.values()):
            return False  # running the gates is also what makes the snapshot of their caches
        try:
            with open(self._path(bench), "rb") as file:
                stored = json.load(file)
            self.gates = {
                name: Known(passed, [Case(**case | {"names": tuple(case["names"])}) for case in cases])
                for name, (passed, cases) in stored.items()
            }
        except (OSError, ValueError, TypeError, KeyError):
            return False
        self._is_remembered = True
        return True

    def _find(self, bench: Bench, jobs: int | None) -> None:
        files = bench.standard.files
        outcomes = bench.check(files, jobs)
        if self._is_undisturbed():
            bench.scope.save()
        for name, gate in bench.gates.items():
            if name not in outcomes:  # a gate that it needs failed, but its tests are approved all the same
                outcomes[name] = bench.run(files, gate)
        self.gates = {name: _known(outcome) for name, outcome in outcomes.items()}
        self._is_remembered = False
        is_stopped = any(outcome.result.status == "stopped" for outcome in outcomes.values())  # perhaps only slow
        if self._is_undisturbed() and not is_stopped:
            self._remember(bench)

    def _remember(self, bench: Bench) -> None:
        stored = {name: (known.passed, list(map(vars, known.cases))) for name, known in self.gates.items()}
        try:
            state.write(self._path(bench), json.dumps(stored).encode(), durable=False)
        except OSError:
            pass  # the next vet finds them again


def _known(outcome: Outcome) -> Known:
    cases = [replace(case, message=None, duration_s=0.0) for case in outcome.cases or ()]
    return Known(outcome.result.status == "passed", cases)
