"""One call's way through the door: admit, plan, confine, supervise, result."""

from __future__ import annotations

import os
import time

from . import hints, paths, spills, state, text
from .cancel import Cancel
from .errors import Refusal
from .launcher.linux import SetupError, signals
from .policy import judges
from .policy.model import Request
from .policy.plan import Plan
from .record import Record
from .result import Result, Sandbox
from .sandbox import host as hosts
from .sandbox.cell import Cell
from .sandbox.pool import Unavailable
from .supervise import quarantine
from .supervise.cap import Mask
from .supervise.output import Capture
from .supervise.supervisor import Ending, Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .door import Door
    from .ledger.entry import Entry
    from .sandbox.choose import Way
    from .sandbox.scratch import Scratch


class Extras(Record):
    """What only gaterunner's own services may add to a call."""

    watch: Callable[[str, bytes], None] | None = None  # sees ("stdout" or "stderr", bytes) as they arrive
    edit: Callable[[str], None] | None = None  # changes scratch mode's copy first; may raise Refusal
    trace: int | None = None  # a descriptor for strace's log
    placed: Callable[[Plan, Way, int], None] | None = None  # is told how the gate is about to run, and its pid
    tree: str | None = None  # the workspace's digest, for the ledger


class Passage:
    """One call on its way through the door. `result` grows as it goes."""

    def __init__(self, door: Door, request: Request, cancel: Cancel, extras: Extras) -> None:
        self.door, self.request, self.cancel, self.extras = door, request, cancel, extras
        self.result = blank(request, door.secrets)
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
        message = text.line(masked(refusal.message, self.door.secrets))
        self._update(status=status, code=refusal.code, message=message, sandbox=sandbox)

    def _run(self) -> None:
        door, extras = self.door, self.extras
        try:
            state.make(door.policy.state)  # before planning, which hides only what exists
        except OSError:
            pass  # the spill and the ledger will each say so
        plan = door.planner.plan(self.request)
        argv = [masked(argument, door.secrets) for argument in plan.call.argv]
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
        lookout = quarantine.Lookout(plan)
        try:
            ending = self._traced(cell, lambda: supervisor.run(lambda: door.pool.replenish(cell)))
        finally:
            capture.close()
            planted = lookout.sweep(run_id)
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
