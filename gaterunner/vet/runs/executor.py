"""Run the approved gates on any tree, with the verdict that a fresh clone of that tree would get."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from gaterunner.errors import Refusal
from gaterunner.gates.check import default_jobs
from gaterunner.kernel import Cancel, spills
from gaterunner.languages import is_code
from gaterunner.ledger.spans import Span
from gaterunner.policy import environment
from gaterunner.policy.model import READ_ONLY, Env, Gate, Policy, Request
from gaterunner.result import Result
from gaterunner.session import builtin, caches
from gaterunner.session.core import Outcome, Session
from gaterunner.testresults import rerun
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Files
from gaterunner.vet.approved_tree import ApprovedTree

from .ahead import RunsAhead
from .builds import Builds
from .tracing import Trace
from .tree_runner import Tree, TreeRunner, builders

_MOST_RUNS_AHEAD = 3  # each has a copy of the tree and of the caches


class Executor:
    """Runs gates for one thread. A method that runs one raises Refusal if it could not be started."""

    def __init__(
        self, approved: ApprovedTree, session: Session, key: str, folder: str, builds: Builds, cancel: Cancel
    ) -> None:
        self.approved, self.session, self.builds, self.cancel = approved, session, builds, cancel
        self.gates = {name: gate for name, gate in session.policy.gates.items() if not gate.manual}
        self.span: Span | None = None  # where the runs go in the ledger
        self.renewed: set[str] = set()  # files that get a new time in every run, though they are as approved
        self._key, self._folder = key, folder
        self._traces: dict[str, Trace] = {}
        self._crowded: set[str] = set()
        self._is_cold = False
        self._jobs = 1
        self._scopes, self._lock = ExitStack(), threading.Lock()
        self._runner = self._new_runner()
        self.scope = self._runner.scope
        self._ahead = RunsAhead(min(default_jobs(), _MOST_RUNS_AHEAD), self._new_runner)

    def _new_runner(self) -> TreeRunner:
        with self._lock:
            scope = self._scopes.enter_context(caches.isolated(self.session.policy, self._key))
        return TreeRunner(self.approved, f"{self._folder}-{os.urandom(4).hex()}", scope, self._traces)

    def close(self) -> None:
        self._ahead.close()
        self._scopes.close()

    @contextmanager
    def one_change(self, jobs: int | None) -> Iterator[None]:
        """Scope the runs that belong to one change. With more than one job, `start` has an effect."""
        self.renewed, self._is_cold, self._jobs = set(), False, jobs or default_jobs()
        self._traces.clear()
        self._crowded.clear()
        try:
            yield
        finally:
            self._ahead.drop()

    @property
    def ignored(self) -> Files:
        """The ignored files that lie under every tree: those that `trust` stored, less the old builds."""
        left_out = {*self.builds.products, *self.builds.unneeded}
        return {path: entry for path, entry in self.approved.ignored.items() if path not in left_out}

    def trace(self, result: Result) -> Trace:
        """Return which files a run opened and wrote, together with the gates that built for it."""
        return self._traces.get(result.run_id, Trace())

    def check(self, files: Files, jobs: int | None) -> dict[str, Outcome]:
        """Run every gate, less those whose needs did not pass."""
        is_crowded = self._ahead.is_busy
        outcomes = self._check(self._tree(files), jobs)
        if self.give_up_stale_caches(files, outcomes):
            return self._check(self._tree(files), jobs)
        if is_crowded:
            self._crowded.update(outcome.result.run_id for outcome in outcomes.values())
        return outcomes

    def give_up_stale_caches(self, files: Files, outcomes: dict[str, Outcome]) -> bool:
        """Start later runs with empty caches, if a cache hid a changed file from these. Return whether it did."""
        if self._is_cold or not any(self._was_cache_in_the_way(files, *each) for each in outcomes.items()):
            return False
        self._is_cold = True
        self._ahead.drop()
        return True

    def follow(self, other: Executor) -> None:
        """Run as another executor does, for the same change."""
        self.span, self._is_cold = other.span, other._is_cold

    def check_cold(self, files: Files, ignored: Files, jobs: int | None) -> dict[str, Outcome]:
        """Run `check` with empty caches, and with these ignored files."""
        return self._check(self._tree(files, ignored, is_cold=True), jobs)

    def _check(self, tree: Tree, jobs: int | None) -> dict[str, Outcome]:
        outcomes = self._runner.check(self.session, tree, list(self.gates), jobs, self.cancel, self.span)
        return {name: self._last([outcome]) for name, outcome in outcomes.items()}

    def _was_cache_in_the_way(self, files: Files, name: str, outcome: Outcome) -> bool:
        """Return whether a gate left a changed file unopened that it would have read with empty caches."""
        policy, trace, approved = self.session.policy, self.trace(outcome.result), self.approved.files
        has_outputs = bool(policy.gates[name].outputs or builders(policy, name))
        if not (has_outputs or policy.gates[name].cache):
            return False
        unopened = {path for path, entry in files.items() if approved.get(path) != entry}
        unopened = {path for path in unopened if not trace.may_have_opened(path)}
        if has_outputs and any(path not in approved and is_code(path) for path in unopened):
            return True  # a build folder may remember which source files there were
        has_run_through = outcome.result.status == "passed" or any(not c.is_suite_error for c in outcome.cases or ())
        return has_run_through and not unopened.isdisjoint(self.builds.opened.get(name, ()))

    def start(self, files: Files, gate: Gate, argv: Sequence[str] = ()) -> None:
        """Begin a run that is likely to be asked for, beside the others, if that is safe for this gate."""
        if self._jobs > 1 and gate.name in self.builds.side_by_side:
            self.session.kernel.planner.tools()  # found once here, or each thread would search for them
            tree, request, span = self._tree(files), Request(None, list(argv), gate.name), self.span
            self._ahead.start(tree, request, lambda runner, own: runner.run(self.session, tree, request, own, span))

    def run(
        self,
        files: Files,
        gate: Gate,
        argv: Sequence[str] = (),
        timeout_s: float | None = None,
        *,
        ignored: Files | None = None,
    ) -> Outcome:
        """Run one gate, after those that build what it needs. If a build fails, return the outcome of that gate.

        With `ignored`, those files take the place of the usual ignored ones.
        """
        tree, request = self._tree(files, ignored), Request(None, list(argv), gate.name, timeout_s=timeout_s)
        is_crowded = self._ahead.is_busy
        outcomes = self._ahead.take(tree, request, self.cancel)
        outcome = self._last(outcomes or self._runner.run(self.session, tree, request, self.cancel, self.span))
        if outcomes or is_crowded:
            self._crowded.add(outcome.result.run_id)
        return outcome

    def was_crowded(self, result: Result) -> bool:
        """Return whether a run had to share the machine with runs that we started ahead."""
        return result.run_id in self._crowded

    def wait_until_quiet(self) -> None:
        self._ahead.wait(self.cancel)

    def run_in_secret(self, files: Files, gate: Gate) -> Outcome:
        """Run a gate on files that must not get out: with no network, no row in the ledger and no spill."""
        policy = self.session.policy
        gates = {name: each._replace(connect=()) for name, each in policy.gates.items()}
        try:
            with self._session(policy._replace(network="none", connect=(), gates=gates), record=False) as session:
                outcomes = self._runner.run(session, self._tree(files), Request(gate=gate.name), self.cancel, None)
        finally:
            self.scope.reset()
        for outcome in outcomes:
            spills.remove(policy.state, outcome.result.run_id)
        return self._last(outcomes)

    def run_borrowing(self, files: Files, gate: Gate, argv: Sequence[str], folders: Sequence[str]) -> Outcome:
        """Run a gate as if the policy's `borrow` listed these folders of the workspace too."""
        policy, request = self.session.policy, Request(None, list(argv), gate.name)
        with self._session(policy._replace(borrow=(*policy.borrow, *folders))) as session:
            return self._last(self._runner.run(session, self._tree(files), request, self.cancel, self.span))

    def run_in_workspace(self, gate: Gate, argv: Sequence[str]) -> Outcome:
        """Run a gate as `check` does, on the workspace itself, which it still cannot write.

        The caller has a say in that outcome, so it can raise a doubt but must settle none. It may be a refusal.
        """
        operators = self.approved.policy
        policy = _with_bytecode_elsewhere(self.session.policy._replace(borrow=operators.borrow))
        mode = READ_ONLY if (operators.gates[gate.name].mode or operators.mode) == READ_ONLY else None
        with self._session(policy) as session:
            for name in builders(policy, gate.name):
                session.run(Request(gate=name), self.cancel, span=self.span)
            request = Request(None, list(argv), gate.name, mode=mode)
            outcome = session.run(request, self.cancel, span=self.span)
            sandbox = outcome.result.sandbox
            if outcome.result.status == "failed" and sandbox and sandbox.runner == "landlock" and not mode:
                # That was a copy at another path too. Only a read-only run has the workspace at its own.
                in_place = session.run(request._replace(mode=READ_ONLY), self.cancel, span=self.span)
                outcome = in_place if in_place.result.status == "passed" else outcome
        self.cancel.check()
        return outcome

    def selecting(self, gate: Gate, cases: Sequence[Case]) -> list[str]:
        """Return arguments with which the gate runs these tests and few others, or none if it must run them all."""
        return rerun.argv(self.session.policy, gate, cases) or []

    def _session(self, policy: Policy, *, record: bool = True) -> Session:
        return Session(policy, standby=False, record=record, host=self.session.kernel.host)

    def _tree(self, files: Files, ignored: Files | None = None, *, is_cold: bool = False) -> Tree:
        return Tree(
            files=files,
            ignored=self.ignored if ignored is None else ignored,
            is_cold=is_cold or self._is_cold,
            renewed=frozenset(self.renewed),
            installs=self.builds.installs,
        )

    def _last(self, outcomes: list[Outcome]) -> Outcome:
        """Return the last outcome. A gate that never started says nothing about the change, so that is an error."""
        self.cancel.check()
        result = outcomes[-1].result
        if result.status in ("refused", "error"):
            raise Refusal(result.code or "INTERNAL", f"gate {result.gate} could not be run: {result.message}")
        return outcomes[-1]


def runs_tests(gate: Gate) -> bool:
    """Tell a gate that runs tests from a linter or a build."""
    return bool(gate.report) or "test" in gate.name.lower()


@contextmanager
def open_executor(
    approved: ApprovedTree, key: str, folder: str, builds: Builds, cancel: Cancel, *, distrust_bytecode: bool
) -> Iterator[Executor]:
    """Open an executor. `key` names the snapshot of the caches, and the paths of its trees start with `folder`."""
    policy = builtin.on_copies(approved.policy)._replace(borrow=tuple(approved.data))
    if distrust_bytecode:
        policy = _with_bytecode_elsewhere(policy)
    with (
        Session(policy, standby=False) as session,
        closing(Executor(approved, session, key, folder, builds, cancel)) as executor,
    ):
        yield executor


def _with_bytecode_elsewhere(policy: Policy) -> Policy:
    """Keep Python from reading any __pycache__ that is there already. A gate with `cache` reads none in any case."""
    elsewhere = {"PYTHONPYCACHEPREFIX": environment.PRIVATE + "/cache/bytecode"}
    gates = {
        name: gate if gate.cache else gate._replace(env=Env(gate.env.passed, gate.env.set | elsewhere))
        for name, gate in policy.gates.items()
    }
    return policy._replace(gates=gates)
