"""The one door: admit, plan, confine, supervise, result. Every service goes through it."""

from __future__ import annotations

import _thread
import os
import time

from . import hints, paths, spills, state, text
from .errors import Refusal
from .launcher.linux import SetupError, signals
from .policy import environment, judges, load, pins, workspace
from .policy.model import Policy, Request
from .policy.plan import Plan, Planner
from .record import Record
from .result import Result, Sandbox
from .sandbox import host as hosts
from .sandbox.cell import Cancel, Cell
from .sandbox.pool import Pool, Unavailable
from .supervise import quarantine
from .supervise.cap import Mask
from .supervise.output import Capture
from .supervise.supervisor import Ending, Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from .ledger.entry import Entry
    from .ledger.store import Ledger
    from .sandbox.choose import Way
    from .sandbox.scratch import Scratch

__all__ = ["Cancel", "Door", "Extras", "Request", "open_policy", "unloaded"]


class Extras(Record):
    """What only gaterunner's own services may add to a call."""

    watch: Callable[[str, bytes], None] | None = None  # sees ("stdout" or "stderr", bytes) as they arrive
    edit: Callable[[str], None] | None = None  # changes scratch mode's copy first; may raise Refusal
    trace: int | None = None  # a descriptor for strace's log
    placed: Callable[[Plan, Way, int], None] | None = None  # is told how the gate is about to run, and its pid
    tree: str | None = None  # the workspace's digest, for the ledger


def open_policy(
    folder: str | None = None,
    file: str | None = None,
    mode: str | None = None,
    runner: str | None = None,
    accept_gaps: Sequence[str] = (),
) -> Policy:
    """The operator's choices as a Policy. Raises PolicyError."""
    state_folder = state.locate()
    return load.load(workspace.find(folder, state_folder), state_folder, file, load.options(mode, runner, accept_gaps))


class Door:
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
        host: hosts.Host | None = None,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.policy = policy
        self.environ = dict(os.environ if environ is None else environ)
        self.planner = Planner(policy, self.environ)
        self.untrusted = [
            policy.workspace,
            *(os.path.realpath(paths.absolute(path, policy.workspace)) for path in policy.write),
        ]
        self.pool = Pool(host or hosts.inspect(self.untrusted, self.environ), standby=standby, fork=fork)
        self.secrets = environment.secrets(policy, self.environ)
        self._record = record
        self._ledger: Ledger | None = None
        self._digest: str | None = None
        self._lock = _thread.allocate_lock()
        self._active: dict[Cancel, _thread.LockType] = {}
        self._closed = False

    def call(self, request: Request, cancel: Cancel | None = None, extras: Extras | None = None) -> Result:
        """Whatever the caller asks and the gate does, the answer is a Result."""
        if cancel is None:
            with Cancel() as cancel:
                return self.call(request, cancel, extras)
        done = _thread.allocate_lock()
        with done:
            with self._lock:
                if self._closed:
                    raise ValueError("this Runner is closed")
                self._active[cancel] = done
            try:
                return _Run(self, request, cancel, extras or Extras()).finish()
            finally:
                with self._lock:
                    del self._active[cancel]

    def refuse(self, request: Request, refusal: Refusal) -> Result:
        """The result, and the ledger's row, for a call that a service has turned away itself."""
        with Cancel() as cancel:
            return _Run(self, request, cancel, Extras()).finish(refusal)

    def masked(self, words: str) -> str:
        return _masked(words, self.secrets)

    def rehearse(self, plan: Plan) -> Way:
        """Build the sandbox that a plan would get, and start nothing in it. Raises Refusal."""
        with Cancel() as cancel:
            cell, _ = self.pool.obtain(plan, cancel)
        cell.close()
        return cell.design.way

    def entry(self, tree: str | None) -> Entry | None:
        """The ledger's entry for one call. The first costs some imports."""
        if not self._record:
            return None
        from .ledger.entry import Entry
        from .ledger.store import Ledger

        with self._lock:
            self._ledger = self._ledger or Ledger(self.policy.state)
            self._digest = self._digest or pins.policy_digest(self.policy)
        return Entry(self._ledger, self.policy.workspace, self._digest, tree)

    def close(self) -> None:
        """Cancel the calls under way, and return when no process or file of theirs is left."""
        with self._lock:
            self._closed = True
            waiting = list(self._active.values())
            for cancel in self._active:
                cancel.set()
        for done in waiting:
            with done:
                pass
        self.pool.close()
        if self._ledger:
            self._ledger.close()

    def __enter__(self) -> Door:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Run:
    """One call on its way through the door. `result` grows as it goes."""

    def __init__(self, door: Door, request: Request, cancel: Cancel, extras: Extras) -> None:
        self.door, self.request, self.cancel, self.extras = door, request, cancel, extras
        self.result = _blank(request, door.secrets)
        self.entry: Entry | None = None
        self.digests: dict[str, str] = {}

    def finish(self, foregone: Refusal | None = None) -> Result:
        try:
            if foregone:
                raise foregone
            self._run()
        except Unavailable as refusal:
            self._refuse(refusal, refusal.sandbox)
        except Refusal as refusal:
            self._refuse(refusal, self.result.sandbox if refusal.code == "INTERNAL" else None)
        except Exception as error:  # a host out of descriptors, or a fault of ours: never a traceback
            self._refuse(Refusal("INTERNAL", f"{type(error).__name__}: {error}"), self.result.sandbox)
        self._open_entry()
        return self.entry.end(self.result, self.digests) if self.entry else self.result

    def _open_entry(self) -> None:
        self.entry = self.entry or self.door.entry(self.extras.tree)

    def _update(self, **fields: object) -> None:
        self.result = self.result._replace(**fields)

    def _refuse(self, refusal: Refusal, sandbox: Sandbox | None) -> None:
        status = "stopped" if refusal.code == "CANCELLED" else refusal.status
        message = text.line(_masked(refusal.message, self.door.secrets))
        self._update(status=status, code=refusal.code, message=message, sandbox=sandbox)

    def _run(self) -> None:
        door, extras = self.door, self.extras
        try:
            state.make(door.policy.state)  # before planning, which hides only what exists
        except OSError:
            pass  # the spill and the ledger will each say so
        plan = door.planner.plan(self.request)
        argv = [_masked(argument, door.secrets) for argument in plan.call.argv]
        self._update(script=paths.shown(plan.call.script, plan.view.workspace), argv=argv)
        self.cancel.check()
        traced = extras.trace is not None
        cell, scratch = door.pool.obtain(plan, self.cancel, traced=traced, edit=extras.edit, meanwhile=self._open_entry)
        try:
            self.cancel.check()
            self._supervise(plan, cell, scratch)
        except SetupError as error:
            raise Unavailable(
                f"the sandbox could not be finished, so nothing was run: {error}", plan.view.mode
            ) from None
        finally:
            cell.close()

    def _supervise(self, plan: Plan, cell: Cell, scratch: Scratch | None) -> None:
        door, way, run_id = self.door, cell.design.way, self.result.run_id
        self._update(sandbox=way.sandbox(plan.view.mode))
        capture = Capture(door.policy.state, run_id, door.policy.limits.output_bytes, door.secrets, self.extras.watch)
        supervisor = Supervisor(plan, cell, capture, self.cancel, scratch.copied_bytes if scratch else 0)
        if self.extras.placed:
            self.extras.placed(plan, way, cell.facts["gate"])
        if self.entry:
            self.entry.start(plan, self.result)
        try:
            ending = self._traced(cell, lambda: supervisor.run(lambda: door.pool.replenish(cell)))
        finally:
            capture.close()
            planted = quarantine.sweep(plan, run_id)
        self._conclude(plan, ending, planted or judges.disturbed(door.policy, plan.judges))
        stdout, stderr = capture.shown()
        self._update(stdout=stdout, stderr=stderr)
        self.digests = {stream.name: stream.hash.hexdigest() for stream in capture.streams}
        if scratch:
            changes, omitted = scratch.changes()
            self._update(changes=changes, changes_omitted=omitted)
        if advice := hints.explain(self.result, plan, way, capture):
            self._update(hints=self.result.hints + advice)
        # Small spills need only a rare look: one run in 64.
        if stdout.spill or stderr.spill or (capture.total and int(run_id[-2:], 16) < 4):
            spills.prune(door.policy.state, run_id)

    def _traced(self, cell: Cell, run: Callable[[], Ending]) -> Ending:
        if self.extras.trace is None:
            return run()
        from .sandbox import strace

        if not (program := hosts.helper("strace", self.door.untrusted, self.door.environ)):
            raise Refusal("BAD_REQUEST", "--trace needs strace; install the strace package")
        with strace.attached(program, cell.facts["gate"], self.extras.trace):
            return run()

    def _conclude(self, plan: Plan, ending: Ending, tampering: str | None) -> None:
        stop, also = ending.stop, []
        if tampering:
            also = [stop[1]] if stop else []
            stop = "PROTECTED_PATH", tampering
        code, message = stop or (None, None)
        number = os.WTERMSIG(ending.status) if os.WIFSIGNALED(ending.status) else None
        self._update(
            status="stopped" if stop else "passed" if ending.status == 0 else "failed",
            code=code,
            message=message,
            exit_code=None if number else os.WEXITSTATUS(ending.status),
            signal=number and _signal_name(number),
            duration_s=round(ending.duration_s, 4),
            usage=ending.usage,
            hints=also,
        )


def unloaded(refusal: Refusal, request: Request, folder: str | None) -> Result:
    """The result, and the ledger's row, for a call whose policy did not load."""
    from .ledger.entry import Entry
    from .ledger.store import Ledger

    # Without a policy there is no telling which of the environment's values would have been passed.
    secrets = environment.secret_values(os.environ, os.environ)
    result = _blank(request, secrets)._replace(status=refusal.status, code=refusal.code, message=refusal.message)
    ledger = Ledger(state_folder := state.locate())
    try:
        where: str | None = workspace.find(folder, state_folder)
    except Refusal:
        where = None
    try:
        return Entry(ledger, where, None, None).end(result, {})
    finally:
        ledger.close()


def _blank(request: Request, secrets: tuple[str, ...]) -> Result:
    """A result that echoes as much of an unchecked request as is text, within bounds."""

    def echo(value: object) -> str | None:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        return _masked(value, secrets)[:256] if isinstance(value, str) else None

    given = request.argv[:32] if isinstance(request.argv, list | tuple) else ()
    argv = [word for word in map(echo, given) if word is not None]
    run_id = time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(5).hex()
    gate, script = echo(request.gate), echo(request.script)
    return Result(1, run_id, "error", "INTERNAL", None, gate, script, argv, [])


def _masked(words: str, secrets: tuple[str, ...]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        words = words.replace(secret, Mask.MARK.decode())
    return words


def _signal_name(number: int) -> str:
    import signal

    known = {member.value: member.name for member in signal.Signals}
    return known.get(number) or f"SIGRTMIN{number - signals.SIGRTMIN:+}"
