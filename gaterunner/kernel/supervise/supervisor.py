"""Watching one gate from its start until nothing is left of it. Synchronous, so that one call needs no trio."""

from __future__ import annotations

import fcntl
import os
import time

from gaterunner.errors import Refusal
from gaterunner.kernel.cancel import Cancel
from gaterunner.kernel.launcher import wire
from gaterunner.kernel.launcher.linux import SetupError
from gaterunner.kernel.sandbox.handle import SandboxHandle
from gaterunner.policy.plan import Plan
from gaterunner.result import Usage
from gaterunner.util import text
from gaterunner.util.record import Record

from . import cgroup
from .limits import Meter
from .output import Capture

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gaterunner.kernel.launcher.messages import Ended, LastReport

SAMPLE_S = 0.05
_LONGEST_SAMPLE_S = 0.5
_SAMPLING_SHARE = 30  # samples are spaced so that they take at most one part in this many of a core
BACKSTOP_S = 5  # how long after its deadline the monitor ends a gate, if the supervisor has not
GRACE_S = 0.5  # between SIGTERM and SIGKILL, at a time-out or a cancel
# Larger reads gain little, and once malloc has freed such a block, each thread's heap holds on to megabytes.
_READ_BYTES = 1 << 16
_PIPE_BYTES = 1 << 20  # the most that an unprivileged process may ask for, by default


class Ending(Record):
    status: int  # the gate's wait status, from its parent
    stop: tuple[str, str] | None  # the code and message, if gaterunner ended it
    duration_s: float
    usage: Usage


class Supervisor:
    """Runs one gate, reads its output, and ends it at a limit or a cancel.

    `copy` is the folder that takes a scratch gate's writes. `cgroups` is where the run gets a cgroup of its own.
    """

    def __init__(
        self,
        plan: Plan,
        handle: SandboxHandle,
        capture: Capture,
        cancel: Cancel,
        *,
        copy: str | None,
        cgroups: str | None,
    ) -> None:
        self._plan, self._handle, self._capture, self._cancel = plan, handle, capture, cancel
        has_outputs = bool(plan.lasting and plan.lasting.outputs)
        self._meter = Meter(handle, plan.policy.limits, copy, has_outputs=has_outputs)
        self._cgroups = cgroups
        self._streams = dict(zip(handle.pipes, capture.streams, strict=True))
        self._narrow = set(handle.pipes)
        self._stop: tuple[str, str] | None = None
        self._kill_at = float("inf")

    def run(self, started: Callable[[], None]) -> Ending:
        """Start the gate, call `started`, and return when the whole tree is gone, even on an exception."""
        limited = None
        if self._cgroups:
            limited = cgroup.confine(self._cgroups, self._plan.policy.limits, self._handle.facts["gate"])
        try:
            ending = self._run(started)
            return ending._replace(stop=ending.stop or limited.stop()) if limited else ending
        finally:
            self._meter.close()
            if limited:
                limited.remove()

    def _run(self, started: Callable[[], None]) -> Ending:
        handle = self._handle
        begun = time.monotonic()
        try:
            handle.start({"deadline": begun + self._plan.call.timeout_s + BACKSTOP_S})
            started()
            report = self._watch(begun)
        except BaseException:
            self._kill()
            handle.last_report()
            raise
        duration_s = time.monotonic() - begun
        self._drain()
        ended = _ended(report, self._plan)
        if ended["killed"] and duration_s >= self._plan.call.timeout_s:  # by the monitor's backstop
            self._stop = self._stop or self._timeout()
        elif ended["killed"]:
            self._stop = self._stop or ("CANCELLED", "the Runner was closed while the gate ran")
        meter = self._meter
        usage = Usage(round(max(ended["cpu_s"], meter.cpu_s), 3), max(ended["max_rss_bytes"], meter.max_rss_bytes))
        return Ending(ended["status"], self._stop or self._overflow() or meter.last_sample(), duration_s, usage)

    def _watch(self, begun: float) -> LastReport | None:
        channel, deadline = self._handle.channel.fileno(), begun + self._plan.call.timeout_s
        sample_at = begun + SAMPLE_S
        while True:
            wake_at = min(self._kill_at, sample_at) if self._stop else min(deadline, sample_at)
            cancels = [] if self._stop else [self._cancel.fd]
            events = wire.readable([channel, *cancels, *self._streams], wake_at - time.monotonic())
            # The monitor's word ends the run, and not the pipes' closing: a background child may hold them.
            if channel in events:
                return self._handle.last_report()
            for fd in events.keys() & self._streams.keys():
                self._read(fd)
            now = time.monotonic()
            if self._cancel.is_set:
                self._end(("CANCELLED", "the call was cancelled"), GRACE_S)
            if now >= deadline:
                self._end(self._timeout(), GRACE_S)
            self._end(self._overflow())
            if now >= sample_at:
                spent = time.thread_time()
                self._end(self._meter.sample() or self._loop())
                pause = (time.thread_time() - spent) * _SAMPLING_SHARE
                sample_at = time.monotonic() + min(max(pause, SAMPLE_S), _LONGEST_SAMPLE_S)
            if now >= self._kill_at:
                self._kill()

    def _read(self, fd: int) -> int:
        data = os.read(fd, _READ_BYTES)
        if not data:
            del self._streams[fd]
        elif not self._overflow():
            self._streams[fd].feed(data)
        if len(data) == _READ_BYTES and fd in self._narrow:  # a flood: let the gate run ahead
            self._narrow.remove(fd)
            try:
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            except OSError:
                pass
        return len(data)

    def _drain(self) -> None:
        """Read what the pipes still hold. Bounded, as an unconfined gate can hand one to a stranger."""
        for fd in list(self._streams):
            left = fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ)
            while fd in self._streams and left > 0 and wire.readable([fd], 0):
                left -= self._read(fd)

    def _end(self, stop: tuple[str, str] | None, grace_s: float = 0) -> None:
        if not stop or (self._stop and grace_s):
            return
        self._stop = self._stop or stop
        if not grace_s:
            self._kill()
            return
        self._kill_at = time.monotonic() + grace_s
        self._handle.terminate()

    def _kill(self) -> None:
        self._kill_at = float("inf")
        self._handle.kill()

    def _timeout(self) -> tuple[str, str]:
        seconds, most = self._plan.call.timeout_s, self._plan.policy.limits.max_timeout_s
        return "TOOL_TIMEOUT", f"the gate did not end within {seconds:g} s; timeout_s can be up to {most:g}"

    def _overflow(self) -> tuple[str, str] | None:
        most = self._plan.policy.limits.spill_bytes
        if self._capture.total <= most:
            return None
        return "OUTPUT_LIMIT", f"the gate printed more than {text.size(most)} (limits.spill_bytes)"

    def _loop(self) -> tuple[str, str] | None:
        if self._plan.policy.limits.output_loop == "stop" and self._capture.is_looping():
            return "OUTPUT_LOOP", "the gate kept printing the same few lines (limits.output_loop)"
        return None


def _ended(report: LastReport | None, plan: Plan) -> Ended:
    """Return the monitor's account of the gate's end. Raises an error if the gate never started."""
    if report is None:
        raise Refusal("INTERNAL", "the launcher was killed, and the gate with it; its verdict is unknown")
    if report[0] == "failed":
        raise SetupError(report[1])
    ended = report[1]
    if ended["not_started"]:
        step, why = ended["not_started"]
        if step == "cwd":
            raise Refusal("BAD_REQUEST", f"the gate cannot enter {text.line(plan.call.cwd)}: {why}")
        raise Refusal(
            "INTERPRETER_NOT_FOUND",
            f"the interpreter {text.line(plan.interpreter)} could not be started: {why}; "
            "if it needs a file that gates cannot see, name that under `read`",
        )
    return ended
