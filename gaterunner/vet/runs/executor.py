"""Running the approved gates on any tree, each time from the same start.

Every run begins with the caches of the approved tree, and loses what it wrote. So nothing that the changed code
does in one run reaches the next, and no run can tell how many came before it.
"""

from __future__ import annotations

import graphlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gaterunner.errors import Refusal
from gaterunner.gates import selection
from gaterunner.gates.check import check
from gaterunner.kernel import Cancel, spills
from gaterunner.ledger.spans import Span
from gaterunner.policy import environment
from gaterunner.policy.model import Env, Gate, Policy, Request
from gaterunner.policy.staging import Staging
from gaterunner.result import Result
from gaterunner.session import blocking, builtin, caches
from gaterunner.session.core import Outcome, Session
from gaterunner.testresults import rerun
from gaterunner.testresults.model import Case
from gaterunner.trees import approved_store
from gaterunner.trees.snapshots import Files
from gaterunner.vet.approved_tree import ApprovedTree

from .tree_folder import TreeFolder


class Executor:
    """For one thread. `span` is where runs go in the ledger, and `renewed` is the stage's."""

    def __init__(
        self, approved: ApprovedTree, session: Session, stage: TreeFolder, scope: caches.Scope, cancel: Cancel
    ) -> None:
        self.approved, self.session, self.scope, self.cancel = approved, session, scope, cancel
        self.gates = {name: gate for name, gate in session.policy.gates.items() if not gate.manual}
        self.span: Span | None = None
        self.renewed: set[str] = set()
        self._tree = stage
        self._staging = Staging(source=stage.folder, caches=scope)

    def check(self, files: Files, jobs: int | None) -> dict[str, Outcome]:
        """Every gate, less those whose needs did not pass. Raises Refusal if one could not be run."""
        self._show(files)
        found = blocking.wait_for(
            lambda: check(self.session, list(self.gates), jobs=jobs, staging=self._staging, span=self.span), self.cancel
        )
        return {name: Outcome(_ran(result), found.cases.get(name)) for name, result in found.gates.items()}

    def run(self, files: Files, gate: Gate, argv: Sequence[str] = ()) -> Outcome:
        """One gate, after those that build what it needs. Raises Refusal if it could not be run."""
        return self._run(self.session, files, gate, argv)

    def run_in_secret(self, files: Files, gate: Gate) -> Outcome:
        """`run`, for files that must not get out: with no network, no row in the ledger and no spill."""
        policy = self.session.policy
        gates = {name: each._replace(connect=()) for name, each in policy.gates.items()}
        sealed = policy._replace(network="none", connect=(), gates=gates)
        try:
            with Session(sealed, standby=False, record=False, host=self.session.kernel.host) as session:
                return self._run(session, files, gate, ())
        finally:
            self.scope.reset()

    def _run(self, session: Session, files: Files, gate: Gate, argv: Sequence[str]) -> Outcome:
        self._show(files)
        for request in [
            *(Request(gate=name) for name in _builders(session.policy, gate)),
            Request(None, argv, gate.name),
        ]:
            if session is self.session:
                outcome = session.run(request, self.cancel, staging=self._staging, span=self.span)
            else:
                outcome = session.run(request, self.cancel, staging=self._staging)
                spills.remove(session.policy.state, outcome.result.run_id)
            self.cancel.check()
            _ran(outcome.result)
        return outcome

    def _show(self, files: Files) -> None:
        self.scope.reset()
        self._tree.show(approved_store.runnable(files, self.approved.borrowed), self.renewed, self.cancel.check)

    def selecting(self, gate: Gate, cases: Sequence[Case]) -> list[str]:
        """Arguments with which the gate runs these tests and few others. None, if it must run them all."""
        return rerun.argv(self.session.policy, gate, cases) or []


def _ran(result: Result) -> Result:
    """A gate that never started says nothing about the change."""
    if result.status in ("refused", "error"):
        raise Refusal(result.code or "INTERNAL", f"gate {result.gate} could not be run: {result.message}")
    return result


def _builders(policy: Policy, gate: Gate) -> list[str]:
    needs = {name: policy.gates[name].needs for name in selection.with_needs(policy, gate.needs)}
    return [name for name in graphlib.TopologicalSorter(needs).static_order() if policy.gates[name].outputs]


@contextmanager
def opened(
    approved: ApprovedTree, key: str, folder: str, cancel: Cancel, *, distrust_bytecode: bool
) -> Iterator[Executor]:
    """`key` names the snapshot of the caches. `folder` does not exist yet, and is for the stage."""
    policy = builtin.on_copies(approved.policy)
    if distrust_bytecode:
        policy = _with_bytecode_elsewhere(policy)
    has_git = os.path.lexists(os.path.join(policy.workspace, ".git"))
    stage = TreeFolder(folder, approved.files, approved.ignored, approved.contents, has_git=has_git)
    with Session(policy, standby=False) as session, caches.isolated(policy, key) as scope:
        yield Executor(approved, session, stage, scope, cancel)


def _with_bytecode_elsewhere(policy: Policy) -> Policy:
    """Python then reads no __pycache__ among the dependencies. A gate with `cache` does not in any case."""
    elsewhere = {"PYTHONPYCACHEPREFIX": environment.PRIVATE + "/cache/bytecode"}
    gates = {
        name: gate if gate.cache else gate._replace(env=Env(gate.env.passed, gate.env.set | elsewhere))
        for name, gate in policy.gates.items()
    }
    return policy._replace(gates=gates)
