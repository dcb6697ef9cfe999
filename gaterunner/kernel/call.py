"""One call's way through the door: admit, plan, confine, supervise, result."""

from __future__ import annotations

import os
import time

from gaterunner.diagnose import hints
from gaterunner.errors import Refusal
from gaterunner.kernel.launcher.linux import SetupError, signals
from gaterunner.kernel.sandbox import host as hosts
from gaterunner.kernel.sandbox.handle import SandboxHandle
from gaterunner.kernel.sandbox.pool import Unavailable
from gaterunner.kernel.supervise import quarantine
from gaterunner.kernel.supervise.cap import Mask
from gaterunner.kernel.supervise.output import Capture
from gaterunner.kernel.supervise.supervisor import Ending, Supervisor
from gaterunner.policy import judges
from gaterunner.policy.model import Request
from gaterunner.policy.plan import Plan
from gaterunner.result import Result, Sandbox
from gaterunner.util import paths, state, text
from gaterunner.util.record import Record

from . import spills
from .cancel import Cancel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gaterunner.kernel.sandbox.scratch import Scratch
    from gaterunner.kernel.sandbox.strategy import Strategy
    from gaterunner.ledger.entry import Entry
    from gaterunner.session.core import Session


class Extras(Record):
    """What only gaterunner's own services may add to a call."""

    watch: Callable[[str, bytes], None] | None = None  # sees ("stdout" or "stderr", bytes) as they arrive
    edit: Callable[[str], None] | None = None  # changes scratch mode's copy first; may raise Refusal
    trace: int | None = None  # a descriptor for strace's log
    placed: Callable[[Plan, Strategy, int], None] | None = None  # is told how the gate is about to run, and its pid
    tree: str | None = None  # the workspace's digest, for the ledger


class Passage:
    """One call on its way through the door. `result` grows as it goes."""

    def __init__(self, session: Session, request: Request, cancel: Cancel, extras: Extras) -> None:
        self.session, self.request, self.cancel, self.extras = session, request, cancel, extras
        self.result = blank(request, session.secrets)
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
        self.entry = self.entry or self.session.entry(self.extras.tree)

    def _update(self, **fields: object) -> None:
        self.result = self.result._replace(**fields)

    def _refuse(self, refusal: Refusal, sandbox: Sandbox | None) -> None:
        status = "stopped" if refusal.code == "CANCELLED" else refusal.status
        message = text.line(masked(refusal.message, self.session.secrets))
        self._update(status=status, code=refusal.code, message=message, sandbox=sandbox)

    def _run(self) -> None:
        session, extras = self.session, self.extras
        try:
            state.make(session.policy.state)  # before planning, which hides only what exists
        except OSError:
            pass  # the spill and the ledger will each say so
        plan = session.planner.plan(self.request)
        argv = [masked(argument, session.secrets) for argument in plan.call.argv]
        self._update(script=paths.shown(plan.call.script, plan.access.workspace), argv=argv)
        self.cancel.check()
        traced = extras.trace is not None
        handle, scratch = session.pool.obtain(
            plan, self.cancel, traced=traced, edit=extras.edit, meanwhile=self._open_entry
        )
        try:
            self.cancel.check()
            self._supervise(plan, handle, scratch)
        except SetupError as error:
            raise Unavailable(
                f"the sandbox could not be finished, so nothing was run: {error}", plan.access.mode
            ) from None
        finally:
            handle.close()

    def _supervise(self, plan: Plan, handle: SandboxHandle, scratch: Scratch | None) -> None:
        session, strategy, run_id = self.session, handle.key.strategy, self.result.run_id
        self._update(sandbox=strategy.sandbox(plan.access.mode))
        capture = Capture(
            session.policy.state, run_id, session.policy.limits.output_bytes, session.secrets, self.extras.watch
        )
        supervisor = Supervisor(plan, handle, capture, self.cancel, scratch.copied_bytes if scratch else 0)
        if self.extras.placed:
            self.extras.placed(plan, strategy, handle.facts["gate"])
        if self.entry:
            self.entry.start(plan, self.result)
        watch = quarantine.AbsentPathWatch(plan)
        try:
            ending = self._traced(handle, lambda: supervisor.run(lambda: session.pool.replenish(handle)))
        finally:
            capture.close()
            planted = watch.sweep(run_id)
        self._conclude(plan, ending, planted or judges.disturbed(session.policy, plan.judges))
        stdout, stderr = capture.shown()
        self._update(stdout=stdout, stderr=stderr)
        self.digests = {stream.name: stream.hash.hexdigest() for stream in capture.streams}
        if scratch:
            changes, omitted = scratch.changes()
            self._update(changes=changes, changes_omitted=omitted)
        if advice := hints.explain(self.result, plan, strategy, capture):
            self._update(hints=self.result.hints + advice)
        # Small spills need only a rare look: one run in 64.
        if stdout.spill or stderr.spill or (capture.total and int(run_id[-2:], 16) < 4):
            spills.prune(session.policy.state, run_id)

    def _traced(self, handle: SandboxHandle, run: Callable[[], Ending]) -> Ending:
        if self.extras.trace is None:
            return run()
        from gaterunner.kernel.sandbox import strace

        if not (program := hosts.helper("strace", self.session.untrusted, self.session.environ)):
            raise Refusal("BAD_REQUEST", "--trace needs strace; install the strace package")
        with strace.attached(program, handle.facts["gate"], self.extras.trace):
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


def blank(request: Request, secrets: tuple[str, ...]) -> Result:
    """A result that echoes as much of an unchecked request as is text, within bounds."""

    def echo(value: object) -> str | None:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        return masked(value, secrets)[:256] if isinstance(value, str) else None

    given = request.argv[:32] if isinstance(request.argv, list | tuple) else ()
    argv = [word for word in map(echo, given) if word is not None]
    run_id = time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(5).hex()
    gate, script = echo(request.gate), echo(request.script)
    return Result(1, run_id, "error", "INTERNAL", None, gate, script, argv, [])


def masked(words: str, secrets: tuple[str, ...]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        words = words.replace(secret, Mask.MARK.decode())
    return words


def _signal_name(number: int) -> str:
    import signal

    known = {member.value: member.name for member in signal.Signals}
    return known.get(number) or f"SIGRTMIN{number - signals.SIGRTMIN:+}"
