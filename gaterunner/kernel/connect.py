"""Start the proxy for a run that has `connect`, stop it with the run, and say what it saw."""

from __future__ import annotations

import contextlib
import json
import os
import site
import socket
import subprocess
import sys
from collections.abc import Collection, Mapping

from gaterunner.diagnose import connections
from gaterunner.errors import Refusal
from gaterunner.kernel import Observer, Run
from gaterunner.policy.plan import Plan
from gaterunner.result import Result
from gaterunner.util import paths, tables, text

from . import proxy
from .proxy import messages
from .proxy.messages import Event, Settings

_START_S = 60  # it takes a fraction of a second, and over 20 on an emulated machine; these are for a proxy that hangs
_STOP_S = 10
_NO_LISTENERS = "`connect` had no effect: on Landlock it needs the broker, which cannot work here; install bwrap"
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


class Connections(Observer):
    """Serves one run's listeners. `environ` is gaterunner's own; `untrusted` are the folders a caller can write."""

    name = "the proxy"

    def __init__(self, environ: Mapping[str, str], untrusted: Collection[str]) -> None:
        self._environ = environ
        self._untrusted = untrusted
        self._process: ProxyProcess | None = None

    def on_start(self, run: Run, so_far: Result) -> None:
        if not run.listeners:
            return
        settings = Settings(entries=list(run.plan.access.connect), listeners=dict(run.listeners))
        try:
            self._process = ProxyProcess(settings, self._environ, self._untrusted)
        except OSError as error:
            raise Refusal("SANDBOX_UNAVAILABLE", f"the proxy that `connect` needs did not start: {error}") from None

    def on_end(self, run: Run | None, result: Result) -> list[str]:
        if not (run and run.plan.access.connect):
            return []
        if not self._process:
            return [] if run.listeners else [_NO_LISTENERS]
        events, fault = self._process.stop()
        run.reached.extend(event.target for event in events if event.kind == "reached")
        if Event("unrecorded") in events:
            run.reached.append("and more")
        hints = _hints(events, run.plan, result)
        return [f"the proxy failed, so connections may have too: {fault}", *hints] if fault else hints


def _hints(events: list[Event], plan: Plan, result: Result) -> list[str]:
    unlisted = [event.target for event in events if event.kind == "unlisted"]
    hints = connections.refused(unlisted, plan)
    for event in events:
        if event.kind == "address":
            why = f"{event.target} resolves to {event.address}, which is {event.reason}, so it was refused"
            hints.append(why + connections.remedy([event.address], plan))
    if result.status == "passed":  # a refusal is always worth knowing; the rest only explains a failure
        return hints
    for event in events:
        if event.kind == "unreachable":
            hints.append(f"`connect` allows {event.target}, but it could not be reached: {event.reason}")
        elif event.kind == "full":
            hints.append(f"a gate may have {messages.MOST_CONNECTIONS} connections open at once, and more had to wait")
    return list(map(text.line, hints))


class ProxyProcess:
    """The proxy, running and ready. Raises OSError if it cannot be started."""

    def __init__(self, settings: Settings, environ: Mapping[str, str], untrusted: Collection[str]) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            try:
                self._child = subprocess.Popen(
                    _command(untrusted),
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    pass_fds=list(settings.listeners.values()),
                    env=_environment(environ, untrusted),
                    cwd="/",
                    start_new_session=True,  # Ctrl-C is for gaterunner, which then stops it
                )
            except OSError:
                self._channel.close()
                raise
        self._lines = self._channel.makefile("rb")
        self._complaint = ""  # the last line that was no message: the end of a traceback
        if not self._becomes_ready(settings):
            self._child.kill()
            self.stop()
            raise OSError(self._complaint or f"it died, or was not ready after {_START_S} s")

    def _becomes_ready(self, settings: Settings) -> bool:
        self._channel.settimeout(_START_S)
        with contextlib.suppress(OSError):
            self._channel.sendall(messages.encode(settings))
        with contextlib.suppress(OSError):
            for line in self._lines:
                if line == messages.READY:
                    return True
                self._complaint = text.decode(line).strip()
        return False

    def stop(self) -> tuple[list[Event], str | None]:
        """Returns once it is gone, and its connections with it: what it saw, and what went wrong with it."""
        events = []
        self._channel.settimeout(_STOP_S)
        try:
            self._channel.shutdown(socket.SHUT_WR)  # close alone would leave it open in a fork of ours
            for line in self._lines:
                if line.startswith(b"{") and line.endswith(b"}\n"):
                    events.append(Event(**json.loads(line)))
                elif words := text.decode(line).strip(" +-|\n"):  # without the frame of an exception group
                    self._complaint = words
        except OSError:
            self._child.kill()
        finally:
            self._lines.close()
            self._channel.close()
        status = self._child.wait()
        return events, (self._complaint or f"it ended with status {status}")[:300] if status else None


def _is_trusted(path: str, untrusted: Collection[str]) -> bool:
    return os.path.isabs(path) and not any(paths.within_any(step, untrusted) for step in paths.Route(path).passed())


def _command(untrusted: Collection[str]) -> list[str]:
    """The proxy runs unconfined, so it imports nothing from where a caller can write, unless gaterunner lies there."""
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    folders = [path for path in sys.path if _is_trusted(path, untrusted) or path in site.getsitepackages()]
    program = os.path.join(os.path.dirname(os.path.abspath(proxy.__file__)), "__main__.py")
    return [python, "-I", "-S", "-X", "utf8", program, *folders, os.path.dirname(tables.PACKAGE_ROOT)]


def _environment(environ: Mapping[str, str], untrusted: Collection[str]) -> dict[str, str]:
    kept = {name: value for name, value in environ.items() if name.lower() in _PROXY_VARIABLES}
    if libraries := [path for path in environ.get("LD_LIBRARY_PATH", "").split(":") if _is_trusted(path, untrusted)]:
        kept["LD_LIBRARY_PATH"] = ":".join(libraries)
    return kept
