"""One call, from the request to the result: admit and plan, confine, supervise, conclude."""

from __future__ import annotations

import os
import time

from gaterunner.errors import Refusal
from gaterunner.policy import judges
from gaterunner.policy.model import DANGER, SCRATCH, Request
from gaterunner.policy.plan import Plan, Planner
from gaterunner.policy.staging import Staging
from gaterunner.result import Result, Sandbox
from gaterunner.util import paths, state, text, work

from .cancel import Cancel
from .launcher.linux import SetupError, signals
from .observer import Observers, Run
from .sandbox import spec
from .sandbox.choose import Chooser, Unavailable
from .sandbox.handle import SandboxHandle
from .supervise.output import Capture
from .supervise.supervisor import Ending, Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .supervise.mask import Mask

    Collect = Callable[[Run, Result], Result]


class ActiveCall:
    """Carries out one call. Its result starts as an error, and is filled in as each step succeeds."""

    def __init__(self, request: Request, cancel: Cancel, observers: Observers, secrets: tuple[str, ...]) -> None:
        self._request = request
        self._cancel = cancel
        self._observers = observers
        self._secrets = secrets
        self._result = blank(request, secrets)
        self._run: Run | None = None
        self._swept: str | None = None  # what the sweep has to say

    def run(
        self, planner: Planner, chooser: Chooser, staging: Staging, collect: Collect | None, cgroups: str | None
    ) -> Result:
        try:
            self._confine(self._plan(planner, staging), chooser, collect, cgroups)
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
        if self._swept and self._result.code != "PROTECTED_PATH":  # the call went wrong too, which must not hide this
            also = [self._result.message] if self._result.message else []
            self._update(status="stopped", code="PROTECTED_PATH", message=self._swept, hints=self._result.hints + also)
        if self._secrets:
            self._result = _mask(self._secrets).result(self._result)
        if hints := self._observers.on_end(self._run, self._result):
            self._update(hints=self._result.hints + [masked(hint, self._secrets) for hint in hints])

    def _plan(self, planner: Planner, staging: Staging) -> Plan:
        try:
            state.make(planner.policy.state)  # before planning, which hides only what exists
        except OSError:
            pass  # the spill and the ledger will each say so
        with work.cancellable(self._cancel.check):
            plan = planner.plan(self._request, staging)
        argv = [masked(argument, self._secrets) for argument in plan.call.argv]
        self._update(script=paths.shown(plan.call.script, plan.access.workspace), argv=argv)
        self._cancel.check()
        return plan

    def _confine(self, plan: Plan, chooser: Chooser, collect: Collect | None, cgroups: str | None) -> None:
        with work.cancellable(self._cancel.check):
            handle = chooser.obtain(
                plan, self._cancel, self._observers.while_building, traced=self._observers.attach_a_tracer
            )
        try:
            self._cancel.check()
            run = self._supervise(plan, handle, cgroups, lambda: chooser.pool.replenish(handle))
            if collect:
                self._result = collect(run, self._result)
            self._update(hints=self._result.hints + handle.supply.finish())
        except SetupError as error:
            message = f"the sandbox could not be finished, so nothing was run: {error}"
            raise Unavailable(message, plan.access.mode) from None
        finally:
            handle.close()

    def _supervise(self, plan: Plan, handle: SandboxHandle, cgroups: str | None, started: Callable[[], None]) -> Run:
        scratch = handle.supply.scratch
        policy, strategy, run_id = plan.policy, handle.key.strategy, self._result.run_id
        handle.order(spec.orders(plan, handle.key, handle.folder))
        self._update(sandbox=strategy.sandbox(plan.access.mode)._replace(connect=list(plan.access.connect)))
        capture = Capture(policy.state, run_id, policy.limits.output_bytes, self._secrets, self._observers.on_output)
        run = self._run = Run(
            plan=plan,
            strategy=strategy,
            pid=handle.facts["gate"],
            output=capture,
            scratch=scratch,
            private=handle.from_host(spec.private(strategy, handle.folder)),
            listeners=handle.listeners,
            refused=handle.refused,
            reached=[],
        )
        self._observers.on_start(run, self._result)
        self._cancel.check()
        copy = (handle.key.places.copy or handle.folder + "/work") if plan.access.mode == SCRATCH else None
        supervisor = Supervisor(plan, handle, capture, self._cancel, copy=copy, cgroups=cgroups)
        try:
            ending = self._run_and_sweep(plan, lambda: supervisor.run(started))
        finally:
            capture.close()
        self._conclude(ending, self._swept or _disturbed_judges(plan))
        return run

    def _run_and_sweep(self, plan: Plan, run: Callable[[], Ending]) -> Ending:
        if not plan.access.writable or plan.access.mode == DANGER:
            return run()  # nothing can appear, or nothing is protected
        from .supervise.quarantine import AbsentPathWatch

        watch = AbsentPathWatch(plan, self._result.run_id)
        self._update(hints=watch.hints)
        try:
            return run()
        finally:
            try:
                watch.sweep()
            finally:
                self._swept = watch.message()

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
            hints=self._result.hints + also,
        )


def _disturbed_judges(plan: Plan) -> str | None:
    try:
        return judges.disturbed(plan.policy, plan.judges)
    except Exception as error:  # the gate may have arranged it
        return text.line(f"the judges could not be checked after the run, so its verdict is void: {error}")


def blank(request: Request, secrets: tuple[str, ...]) -> Result:
    """Return a result that echoes as much of an unchecked request as is text, within bounds."""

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
    return _mask(secrets).words(words) if secrets else words


def _mask(secrets: tuple[str, ...]) -> Mask:
    from .supervise.mask import for_text

    return for_text(secrets)


def _signal_name(number: int) -> str:
    import signal

    known = {member.value: member.name for member in signal.Signals}
    return known.get(number) or f"SIGRTMIN{number - signals.SIGRTMIN:+}"
