"""Start and stop the proxy, the separate process that serves a run's `connect`."""

from __future__ import annotations

import contextlib
import json
import os
import site
import socket
import subprocess
import sys
from collections.abc import Collection, Mapping

from gaterunner.util import paths, tables, text

from . import proxy
from .proxy import messages
from .proxy.messages import MOST_CONNECTIONS, Event, Settings

__all__ = ["MOST_CONNECTIONS", "Event", "ProxyProcess", "Settings"]

_START_S = 60  # these two are for a proxy that hangs, and leave room for an emulated machine
_STOP_S = 10
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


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
        """End the proxy and its connections. Returns what it saw, and what went wrong with it, if anything."""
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
    """Return the proxy's command. It runs unconfined, so it imports from no folder of a caller's but our own."""
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    folders = [path for path in sys.path if _is_trusted(path, untrusted) or path in site.getsitepackages()]
    program = os.path.join(os.path.dirname(os.path.abspath(proxy.__file__)), "__main__.py")
    return [python, "-I", "-S", "-X", "utf8", program, *folders, os.path.dirname(tables.PACKAGE_ROOT)]


def _environment(environ: Mapping[str, str], untrusted: Collection[str]) -> dict[str, str]:
    kept = {name: value for name, value in environ.items() if name.lower() in _PROXY_VARIABLES}
    if libraries := [path for path in environ.get("LD_LIBRARY_PATH", "").split(":") if _is_trusted(path, untrusted)]:
        kept["LD_LIBRARY_PATH"] = ":".join(libraries)
    return kept
