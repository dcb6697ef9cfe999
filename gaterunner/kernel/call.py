"""One call, from the request to the result: admit and plan, confine, supervise, conclude."""

from __future__ import annotations

import os
import time

from gaterunner.errors import Refusal
from gaterunner.policy import judges
from gaterunner.policy.model import Request
from gaterunner.policy.plan import Plan, Planner
from gaterunner.policy.staging import Staging
from gaterunner.result import Result, Sandbox
from gaterunner.util import paths, state, text

from . import spills
from .cancel import Cancel
from .launcher.linux import SetupError, signals
from .observer import Observers, Run
from .sandbox.handle import SandboxHandle
from .sandbox.pool import Pool, Unavailable
from .supervise import quarantine
from .supervise.cap import Mask
from .supervise.output import Capture
from .supervise.supervisor import Ending, Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .sandbox.scratch import Scratch

    Collect = Callable[[Run, Result], Result]


class ActiveCall:
    """One call under way. Its result starts as an error, and is filled in as each step succeeds."""

    def __init__(self, request: Request, cancel: Cancel, observers: Observers, secrets: tuple[str, ...]) -> None:
        self._request = request
        self._cancel = cancel
        self._observers = observers
        self._secrets = secrets
        self._result = blank(request, secrets)
        self._run: Run | None = None

    def run(self, planner: Planner, pool: Pool, staging: Staging, collect: Collect | None) -> Result:
        try:
            self._confine(self._plan(planner, staging), pool, collect)
        except Unavailable as refusal:
            self._note_refusal(refusal, refusal.sandbox)
        except Refusal as refusal:
            self._note_refusal(refusal, self._result.sandbox if refusal.code == "INTERNAL" else None)
        except Exception as error:  # a host out of descriptors, or a fault of ours: never a traceback
            self._note_refusal(Refusal("INTERNAL", f"{type(error).__name__}: {error}"), self._result.sandbox)
        finally:
            self._tell_end()
        return self._result

    def refuse(self, refusal: Refusal) -> Result:
        self._note_refusal(refusal, None)
        self._tell_end()
        return self._result

    def _update(self, **fields: object) -> None:
        self._result = self._result._replace(**fields)

    def _note_refusal(self, refusal: Refusal, sandbox: Sandbox | None) -> None:
        status = "stopped" if refusal.code == "CANCELLED" else refusal.status
        message = text.line(masked(refusal.message, self._secrets))
        self._update(status=status, code=refusal.code, message=message, sandbox=sandbox)

    def _tell_end(self) -> None:
        if hints := self._observers.on_end(self._run, self._result):
            self._update(hints=self._result.hints + [masked(hint, self._secrets) for hint in hints])

    def _plan(self, planner: Planner, staging: Staging) -> Plan:
        try:
            state.make(planner.policy.state)  # before planning, which hides only what exists
        except OSError:
            pass  # the spill and the ledger will each say so
        plan = planner.plan(self._request, staging)
        argv = [masked(argument, self._secrets) for argument in plan.call.argv]
        self._update(script=paths.shown(plan.call.script, plan.access.workspace), argv=argv)
        self._cancel.check()
        return plan

    def _confine(self, plan: Plan, pool: Pool, collect: Collect | None) -> None:
        observers = self._observers
        handle, scratch = pool.obtain(
            plan, self._cancel, traced=observers.attach_a_tracer, meanwhile=observers.while_building
        )
        try:
            self._cancel.check()
            run = self._supervise(plan, handle, scratch, lambda: pool.replenish(handle))
            if collect:
                self._result = collect(run, self._result)
        except SetupError as error:
            message = f"the sandbox could not be finished, so nothing was run: {error}"
            raise Unavailable(message, plan.access.mode) from None
        finally:
            handle.close()

    def _supervise(
        self, plan: Plan, handle: SandboxHandle, scratch: Scratch | None, started: Callable[[], None]
    ) -> Run:
        policy, strategy, run_id = plan.policy, handle.key.strategy, self._result.run_id
        self._update(sandbox=strategy.sandbox(plan.access.mode))
        capture = Capture(policy.state, run_id, policy.limits.output_bytes, self._secrets, self._observers.on_output)
        supervisor = Supervisor(plan, handle, capture, self._cancel, scratch.copied_bytes if scratch else 0)
        run = self._run = Run(
            plan=plan,
            strategy=strategy,
            pid=handle.facts["gate"],
            output=capture,
            scratch=scratch,
            private=handle.private_folder(),
            reached=[],
        )
        self._observers.on_start(run, self._result)
        self._cancel.check()
        watch = quarantine.AbsentPathWatch(plan)
        try:
            ending = supervisor.run(started)
        finally:
            planted = watch.sweep(run_id)
            capture.close()
        self._conclude(ending, planted or judges.disturbed(policy, plan.judges))
        stdout, stderr = capture.shown()
        self._update(stdout=stdout, stderr=stderr)
        if scratch:
            changes, omitted = scratch.changes()
            self._update(changes=changes, changes_omitted=omitted)
        # Small spills need only a rare look: one run in 64.
        if stdout.spill or stderr.spill or (capture.total and int(run_id[-2:], 16) < 4):
            spills.prune(policy.state, run_id)
        return run

    def _conclude(self, ending: Ending, tampering: str | None) -> None:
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
    return Result(
        schema=1,
        run_id=run_id,
        status="error",
        code="INTERNAL",
        message=None,
        gate=gate,
        script=script,
        argv=argv,
        hints=[],
    )


def masked(words: str, secrets: tuple[str, ...]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        words = words.replace(secret, Mask.MARK.decode())
    return words


def _signal_name(number: int) -> str:
    import signal

    known = {member.value: member.name for member in signal.Signals}
    return known.get(number) or f"SIGRTMIN{number - signals.SIGRTMIN:+}"
