"""Start the proxy for a run that has `connect`, stop it with the run, and say what it saw."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from gaterunner.diagnose import connections
from gaterunner.errors import Refusal
from gaterunner.kernel import Observer, Run, connect
from gaterunner.policy.plan import Plan
from gaterunner.result import Result
from gaterunner.util import text

_NO_LISTENERS = "`connect` had no effect: on Landlock it needs the broker, which cannot work here; install bwrap"


class Connections(Observer):
    """Serves one run's listeners. `environ` is gaterunner's own; `untrusted` are the folders a caller can write."""

    name = "the proxy"

    def __init__(self, environ: Mapping[str, str], untrusted: Collection[str]) -> None:
        self._environ = environ
        self._untrusted = untrusted
        self._process: connect.ProxyProcess | None = None

    def on_start(self, run: Run, so_far: Result) -> None:
        if not run.listeners:
            return
        settings = connect.Settings(entries=list(run.plan.access.connect), listeners=dict(run.listeners))
        try:
            self._process = connect.ProxyProcess(settings, self._environ, self._untrusted)
        except OSError as error:
            raise Refusal("SANDBOX_UNAVAILABLE", f"the proxy that `connect` needs did not start: {error}") from None

    def on_end(self, run: Run | None, result: Result) -> list[str]:
        if not (run and run.plan.access.connect):
            return []
        if not self._process:
            return [] if run.listeners else [_NO_LISTENERS]
        events, fault = self._process.stop()
        run.reached.extend(event.target for event in events if event.kind == "reached")
        if connect.Event("unrecorded") in events:
            run.reached.append("and more")
        hints = _hints(events, run.plan, result)
        return [f"the proxy failed, so connections may have too: {fault}", *hints] if fault else hints


def _hints(events: list[connect.Event], plan: Plan, result: Result) -> list[str]:
    unlisted = [event.target for event in events if event.kind == "unlisted"]
    hints = connections.refused(unlisted, plan)
    for event in events:
        if event.kind == "address":
            why = f"{event.target} resolves to {event.address}, which is {event.reason}, so it was refused"
            hints.append(why + connections.remedy([event.address], plan))
        elif event.kind == "unreachable":  # also after a pass: tests often skip when their service is down
            hints.append(f"`connect` allows {event.target}, but it could not be reached: {event.reason}")
        elif event.kind == "reset":
            hints.append(f"{event.target} broke a connection off, and the gate saw that as a clean end")
        elif event.kind == "full" and result.status != "passed":
            hints.append(f"a gate may have {connect.MOST_CONNECTIONS} connections open at once, and more had to wait")
    return list(map(text.line, hints))
