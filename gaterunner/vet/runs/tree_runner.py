"""Run gates on one tree at a time, each time from the same start.

Every run begins with the caches of the approved tree, and loses what it wrote. So nothing that the changed code
does in one run reaches the next, and no run can tell how many came before it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gaterunner.gates.check import check
from gaterunner.kernel import Cancel
from gaterunner.ledger.spans import Span
from gaterunner.policy.caches import running_order
from gaterunner.policy.model import Policy, Request
from gaterunner.policy.staging import Staging
from gaterunner.session import blocking, caches
from gaterunner.session.core import Outcome, Session
from gaterunner.trees import approved_store
from gaterunner.trees.snapshots import Files
from gaterunner.util import paths
from gaterunner.vet.approved_tree import ApprovedTree

from . import tracing
from .tracing import Trace, Tracer
from .tree_folder import TreeFolder


@dataclass(frozen=True)
class Tree:
    """All that a run starts from, besides the dependencies."""

    files: Files
    ignored: Files  # laid under the files
    is_cold: bool  # whether the caches and outputs start empty, and not as the approved tree left them
    renewed: frozenset[str]  # files that get a new time though they are as approved
    installs: Mapping[str, str]  # folders among the dependencies to trace too, each with its real path


class TreeRunner:
    """For one thread at a time. It adds each run's trace to `traces`, under the run's id."""

    def __init__(self, approved: ApprovedTree, folder: str, scope: caches.Scope, traces: dict[str, Trace]) -> None:
        self.scope = scope
        self._dependencies, self._traces = approved.borrowed, traces
        self._folder = TreeFolder(folder, approved)
        self._staging = Staging(source=folder, caches=scope)

    def check(
        self, session: Session, tree: Tree, names: list[str], jobs: int | None, cancel: Cancel, span: Span | None
    ) -> dict[str, Outcome]:
        """Run these gates, less those whose needs did not pass."""
        self._show(session, tree, cancel)
        tracers = {name: self._tracer(tree) for name in session.policy.gates}
        found = blocking.wait_for(
            lambda: check(session, names, jobs=jobs, staging=self._staging, span=span, observers=tracers), cancel
        )
        for name, result in found.gates.items():
            chain = [*builders(session.policy, name), name]
            self._traces[result.run_id] = tracing.combined(tracers[each].trace for each in chain)
        return {name: Outcome(result, found.cases.get(name)) for name, result in found.gates.items()}

    def run(self, session: Session, tree: Tree, request: Request, cancel: Cancel, span: Span | None) -> list[Outcome]:
        """Run the gates that build for this request's gate, and then that gate. Return all their outcomes."""
        self._show(session, tree, cancel)
        outcomes, traces = [], []
        for each in [*(Request(gate=name) for name in builders(session.policy, request.gate)), request]:
            tracer = self._tracer(tree)
            outcome = session.run(each, cancel, [tracer], staging=self._staging, span=span)
            outcomes.append(outcome)
            traces.append(tracer.trace)
            if outcome.result.status != "passed" and not outcome.cases:
                break  # the build has failed, so what follows would run on old outputs
        self._traces[outcomes[-1].result.run_id] = tracing.combined(traces)
        return outcomes

    def _show(self, session: Session, tree: Tree, cancel: Cancel) -> None:
        self.scope.reset(cold=tree.is_cold)
        files = approved_store.runnable(tree.files, self._dependencies)
        self._folder.show(files, tree.ignored, borrowed=session.policy.borrow, renewed=tree.renewed, check=cancel.check)

    def _tracer(self, tree: Tree) -> Tracer:
        return Tracer(["", *(name for name in self._folder.folders if not paths.within(name, ".git"))], tree.installs)


def builders(policy: Policy, gate: str) -> list[str]:
    """Return the gates with outputs among those that this gate needs, each after its own needs."""
    return [need.name for need in running_order(policy, policy.gates[gate])[:-1] if need.outputs]
