"""The monitor: builds one sandbox, starts one gate in it, and reports how that gate really ended."""

from __future__ import annotations

import os
import select
import time

from . import child, folders, linux, wire
from .broker import Broker
from .child import IGNORED
from .linux import SetupError
from .namespaces import Namespaces
from .reaper import Reaper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from .messages import Ended, Ready, SandboxSpec, Start

__all__ = ["IGNORED", "keep"]


class _Dismissed(Exception):
    """gaterunner has no more use for this monitor, or is gone."""


def keep(folder: str, lifeline: int, channel_fd: int, stdout: int, stderr: int) -> NoReturn:
    """Serve one run, then remove its folder, if it has one. Never returns."""
    try:
        channel = wire.Socket(fileno=channel_fd)
        parent = os.open(os.path.dirname(folder) or "/", os.O_PATH)
        reaper = Reaper()
        try:
            _Monitor(channel, lifeline, reaper).run(stdout, stderr)
        finally:
            reaper.sweep()
            if folder:
                folders.remove(os.path.basename(folder), parent)
    finally:
        os._exit(0)


class _Monitor:
    def __init__(self, channel: wire.Socket, lifeline: int, reaper: Reaper) -> None:
        self.channel = channel
        self.lifeline = lifeline
        self.reaper = reaper
        self.namespaces: Namespaces | None = None
        self.broker: Broker | None = None

    def run(self, stdout: int, stderr: int) -> None:
        try:
            self.prepare(self.listen(), stdout, stderr)
            go: Start = self.listen(self.link.fileno())
            if self.namespaces:
                self.namespaces.guard(go["protected"], go["hidden"], go["immovable"])
            wire.send(self.link, go["command"])
        except (SetupError, OSError) as error:
            self.reaper.sweep()
            wire.send(self.channel, ("failed", str(error)))
        else:
            wire.send(self.channel, ("ended", self.watch(go["deadline"])))
        self.listen()  # gaterunner may still be reading the run's folder

    def wait(self, *descriptors: int) -> None:
        """Wait for one of the descriptors, unless dismissed first."""
        events = wire.readable([*descriptors, self.channel.fileno(), self.lifeline])
        if self.lifeline in events or self.channel.fileno() in events:
            raise _Dismissed

    def listen(self, *others: int) -> Any:
        """gaterunner's next message. An event on any other descriptor is a dismissal."""
        events = wire.readable([self.channel.fileno(), self.lifeline, *others])
        if events.keys() != {self.channel.fileno()} or not (message := wire.receive(self.channel)):
            raise _Dismissed
        return message

    def prepare(self, spec: SandboxSpec, stdout: int, stderr: int) -> None:
        if spec["bwrap"]:
            self.namespaces = Namespaces(spec["bwrap"], self.wait)
        elif spec["seccomp"]:
            linux.drop_capabilities()  # the broker must be able to do no more than the gate
        for path in spec["folders"]:
            os.mkdir(path, 0o700)
        for path, content in spec["files"].items():
            with open(path, "xb") as file:
                file.write(content)
        self.link, theirs = wire.pair()
        self.gate = os.fork()
        if not self.gate:
            self.link.close()
            self.channel.close()
            child.become(spec, theirs, stdout, stderr, self.namespaces.user if self.namespaces else None)
        self.reaper.watched[self.gate] = None
        theirs.close()
        os.close(stdout)
        os.close(stderr)
        self.wait(self.link.fileno())
        note, listeners = wire.receive_descriptors(self.link, 8192)
        if note != b"confined":
            raise SetupError(os.fsdecode(note) or "the gate's process died before it was confined")
        if spec["broker"]:
            self.broker = Broker(listeners[0], spec["broker"], self.gate)
        helpers = self.namespaces.helpers if self.namespaces else []
        tables = self.namespaces.open_ipc_tables() if self.namespaces else []
        ready: Ready = {
            "monitor": os.getpid(),
            "gate": self.gate,
            "helpers": helpers,
            "listeners": [],
            "ipc_tables": len(tables),
        }
        wire.send(self.channel, ("ready", ready))
        if tables:
            wire.send_descriptors(self.channel, b":", tables)

    def watch(self, deadline: float) -> Ended:
        """Serve the gate until it ends or must be ended. Nothing that it started survives this."""
        reaper, channel = self.reaper, self.channel.fileno()
        descriptors = [reaper.events, channel, self.lifeline, *([self.broker.fd] if self.broker else [])]
        # The deadline is a backstop, for a gaterunner that has been suspended.
        while reaper.watched[self.gate] is None and time.monotonic() < deadline:
            events = wire.readable(descriptors, deadline - time.monotonic())
            if reaper.events in events:
                reaper.collect()
            elif self.lifeline in events:
                break
            elif channel in events:
                if wire.receive(self.channel) != "terminate":
                    break
                os.killpg(self.gate, linux.signals.SIGTERM)
            elif self.broker and events.get(self.broker.fd, 0) & select.POLLIN:
                self.broker.answer()
            elif events:
                descriptors.pop()  # the broker's last client is exiting
        killed = reaper.watched[self.gate] is None
        # An empty sandbox is taken down after the report, which saves the caller some milliseconds.
        if not (self.namespaces and self.namespaces.is_empty(reaper.children())):
            reaper.sweep()
        return {
            "status": reaper.watched[self.gate] or 0,
            "killed": killed,
            "not_started": wire.receive(self.link),
            "cpu_s": reaper.cpu_s,
            "max_rss_bytes": reaper.max_rss_bytes,
            "refused": [],
        }
