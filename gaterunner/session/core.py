"""A Session: a kernel and its ledger, under one policy. Every service runs its gates through one."""

from __future__ import annotations

import os
import threading

from gaterunner import copies
from gaterunner.diagnose.hints import Hints
from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel, Host, Kernel, Observer, Run
from gaterunner.ledger.entry import Entry
from gaterunner.policy import environment, pins, workspace
from gaterunner.policy.model import Gate, Policy, Request
from gaterunner.policy.staging import IN_PLACE, Staging
from gaterunner.result import Result
from gaterunner.util import state
from gaterunner.util.record import Record

from . import backups
from .output import pruning
from .output.shown import Shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from gaterunner.ledger.spans import Span
    from gaterunner.ledger.store import Ledger
    from gaterunner.testresults.model import Case


class Outcome(Record):
    """Holds a result, which lists only the first failures, and every test that lies behind it."""

    result: Result
    cases: list[Case] | None = None  # None without a report that could be read and that names each test


class Session:
    """Runs calls under one policy, from any thread.

    `standby` keeps a sandbox prepared for the next call. `fork` is for a process with no other thread.
    Without `record`, calls are gaterunner's own, and stay out of the ledger.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        standby: bool = True,
        fork: bool = False,
        record: bool = True,
        host: Host | None = None,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.policy = policy
        environ = os.environ if environ is None else environ
        self.kernel = Kernel(policy, environ, copies.supply, standby=standby, fork=fork, host=host)
        self._record = record
        self._opened: tuple[Ledger, str] | None = None
        self._lock = threading.Lock()
        self._undone = self._recover()  # before a service looks at the workspace. The first result tells of it

    def run(
        self,
        request: Request,
        cancel: Cancel | None = None,
        observers: Sequence[Observer] = (),
        *,
        staging: Staging = IN_PLACE,
        tree: str | None = None,
        span: Span | None = None,
    ) -> Outcome:
        """Make one call. Whatever the caller asks and the gate does, the answer has a Result.

        For the ledger, `tree` is the workspace's digest, and `span` is the work that this call is part of. Such work
        runs a gate's needs itself, and so does work with a `staging`. Otherwise those that build for it are run first.
        """
        if cancel is None:
            with Cancel() as cancel:
                return self.run(request, cancel, observers, staging=staging, tree=tree, span=span)
        gate = self._gate(request)
        if gate and gate.needs and staging == IN_PLACE and not span:
            from . import needs

            watching = [observer for observer in observers if not observer.attaches_a_tracer]
            for need in needs.builders(self.kernel.planner, request):
                built = self._run(Request(gate=need), cancel, watching, staging, tree, span)
                if built.result.status != "passed":
                    hint = f"this is the result of {need}, which {gate.name} needs, so {gate.name} was not run"
                    return Outcome(built.result._replace(hints=[hint, *built.result.hints]))
        return self._run(request, cancel, observers, staging, tree, span)

    def _run(
        self,
        request: Request,
        cancel: Cancel,
        observers: Sequence[Observer],
        staging: Staging,
        tree: str | None,
        span: Span | None,
    ) -> Outcome:
        cases, shown = None, Shown()
        undone, self._undone = self._undone or self._recover(), []

        def collect(run: Run, result: Result) -> Result:
            nonlocal cases
            collected = self._collect(run, shown.attach(run, result), cancel)
            cases = collected.cases
            return collected.result

        # The ledger comes last, to record what the others have added.
        everyone = [
            shown,
            *observers,
            *self._connections(request),
            Hints(self.kernel),
            *self._entry(tree, span, cancel),
        ]
        result = self.kernel.call(request, cancel, everyone, staging=staging, collect=collect)
        pruning.after_a_run(self.policy.state, result)
        if result.changes:
            from . import changes

            result = changes.fit(result, self.policy.limits.output_bytes)
        if result.code == "ARGV_NOT_ALLOWED" and (gate := self._gate(request)) and gate.allow_args:
            from gaterunner.diagnose import arguments

            result = result._replace(
                message=f"{result.message}; {arguments.advice(gate.allow_args, result.message or '')}"
            )
        return Outcome(result._replace(hints=undone + result.hints) if undone else result, cases)

    def _recover(self) -> list[str]:
        return backups.recover(self.policy.state, self.policy.workspace) if self._record else []

    def _gate(self, request: Request) -> Gate | None:
        return self.policy.gates.get(request.gate) if isinstance(request.gate, str) else None

    def _connections(self, request: Request) -> list[Observer]:
        """Return the observer that serves `connect`, if this call has any."""
        gate = self._gate(request)
        if not (self.policy.connect or (gate and gate.connect)):
            return []
        from .connect import Connections

        return [Connections(self.kernel.environ, self.kernel.untrusted)]

    def _collect(self, run: Run, result: Result, cancel: Cancel) -> Outcome:
        """Take what the gate left for us, while its sandbox still stands."""
        gate, cases = run.plan.call.gate, None
        if run.scratch:
            from . import changes

            result = changes.attach(run.scratch, result)
        if gate and gate.report:
            from . import reports

            result, cases = reports.attach(run, gate, result, self.kernel.masked, cancel)
        if run.scratch and (result.changes or result.changes_omitted):
            from . import fixers

            result = fixers.collect(run, result)
        return Outcome(result, cases)

    def span(self, name: str, *, trial: bool = False) -> Span:
        """Start a stretch of work, such as a check, to pass to the calls that belong to it."""
        from gaterunner.ledger.spans import Span

        open_ledger = (lambda: self._open_ledger()[0]) if self._record else None
        return Span(open_ledger, self.policy.workspace, name, trial=trial)

    def refuse(self, request: Request, refusal: Refusal) -> Result:
        """Record and return the result of a call that a service has turned away itself."""
        return self.kernel.refuse(request, refusal, self._entry())

    def _entry(self, tree: str | None = None, span: Span | None = None, cancel: Cancel | None = None) -> list[Observer]:
        if not self._record:
            return []
        return [Entry(self._open_ledger, self.policy.workspace, tree, span=span, cancel=cancel)]

    def _open_ledger(self) -> tuple[Ledger, str]:
        """Return the ledger and the policy's digest, which the first call opens and works out."""
        from gaterunner.ledger.store import Ledger

        with self._lock:
            if not self._opened:
                self._opened = Ledger(self.policy.state), pins.policy_digest(self.policy)
            return self._opened

    def close(self) -> None:
        """Cancel the calls under way, and return when no process or file of theirs is left."""
        self.kernel.close()
        if self._opened:
            self._opened[0].close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def unloaded(refusal: Refusal, request: Request, folder: str | None) -> Result:
    """Record and return the result of a call whose policy did not load."""
    from gaterunner.ledger.store import Ledger

    # Without a policy there is no telling which of the environment's values would have been passed.
    secrets = environment.secret_values(os.environ, os.environ)
    ledger = Ledger(state_folder := state.locate())
    try:
        where: str | None = workspace.find(folder, state_folder)
    except Refusal:
        where = None
    try:
        return Kernel.turn_away(request, refusal, secrets, [Entry(lambda: (ledger, None), where, None)])
    finally:
        ledger.close()
