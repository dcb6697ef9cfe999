"""The monitor: builds one sandbox, starts one gate in it, and reports how that gate really ended."""

from __future__ import annotations

import os
import select
import time

from . import child, folders, linux, procfs, wire
from .broker import Broker
from .linux import SetupError
from .namespaces import Namespaces
from .reaper import Reaper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from .messages import Assignment, Ended, Orders, Ready, SandboxSpec, Start


class _Dismissed(Exception):
    """gaterunner has no more use for this monitor, or is gone."""


def serve_one_run(lifeline: int, channel_fd: int, stdout: int, stderr: int) -> NoReturn:
    """Serve one run, then remove its folder, if it has one. Never returns."""
    try:
        channel = wire.Socket(fileno=channel_fd)
        reaper = Reaper()
        folder = _run_folder(channel, lifeline)
        parent = os.open(os.path.dirname(folder) or "/", os.O_PATH)
        try:
            _Monitor(channel, lifeline, reaper).run(stdout, stderr)
        finally:
            reaper.sweep()
            if folder:
                folders.remove(os.path.basename(folder), parent)
    finally:
        os._exit(0)


def _run_folder(channel: wire.Socket, lifeline: int) -> str:
    """Read the name of the run's folder, even if gaterunner has died since. The folder must then be removed."""
    if channel.fileno() in wire.readable([channel.fileno(), lifeline]):
        assignment: Assignment | None = wire.receive(channel)
        if assignment:
            return assignment["folder"]
    raise _Dismissed


class _Monitor:
    def __init__(self, channel: wire.Socket, lifeline: int, reaper: Reaper) -> None:
        self.channel = channel
        self.lifeline = lifeline
        self.reaper = reaper
        self.namespaces: Namespaces | None = None
        self.broker: Broker | None = None
        self.relays: dict[str, wire.Socket] = {}  # the listening sockets of `connect`
        self.awaited = ""  # what to blame if gaterunner tires of waiting

    def run(self, stdout: int, stderr: int) -> None:
        try:
            spec: SandboxSpec = self.listen()
            self.prepare(spec, stdout, stderr)
            orders: Orders = self.listen(self.link.fileno())
            if self.namespaces:
                self.namespaces.guard(orders["protected"], orders["hidden"], orders["immovable"])
            wire.send(self.link, orders["command"])
            start: Start = self.listen(self.link.fileno())
            self.link.send(child.GO)
        except (SetupError, OSError) as error:
            self.reaper.sweep()
            wire.send(self.channel, ("failed", str(error)))
        else:
            wire.send(self.channel, ("ended", self.watch(start["deadline"])))
        self.wait_until_closed()

    def wait_until_closed(self) -> None:
        """Wait until gaterunner has closed both directions. Until then it may be reading the run's folder."""
        poller = select.poll()
        poller.register(self.channel.fileno(), select.POLLHUP)
        poller.register(self.lifeline, select.POLLIN)
        poller.poll()

    def wait(self, *descriptors: int, timeout_s: float | None = None) -> None:
        """While building, wait for one of the descriptors, unless gaterunner gives up first."""
        events = wire.readable([*descriptors, self.channel.fileno(), self.lifeline], timeout_s)
        if self.lifeline in events or self.channel.fileno() in events:
            raise SetupError(f"{self.awaited} had not finished")

    def listen(self, *others: int) -> Any:
        """Return gaterunner's next message. An event on any other descriptor dismisses this monitor."""
        events = wire.readable([self.channel.fileno(), self.lifeline, *others])
        if events.keys() != {self.channel.fileno()} or not (message := wire.receive(self.channel)):
            raise _Dismissed
        return message

    def prepare(self, spec: SandboxSpec, stdout: int, stderr: int) -> None:
        host_proc = os.open("/proc", os.O_PATH)
        if "connect" in spec:
            from . import listeners  # now, as nothing may be imported from inside bwrap's mounts
        if spec["bwrap"]:
            self.awaited = spec["bwrap"]["argv"][0]
            self.namespaces = Namespaces(spec["bwrap"], self.wait)
        elif spec["seccomp"]:
            linux.drop_capabilities()  # the broker must be able to do no more than the gate
        for path in spec["folders"]:
            os.mkdir(path, 0o700)
        for path, content in spec["files"].items():
            with open(path, "xb") as file:
                file.write(content)
        by_place: dict[int | str, wire.Socket] = {}
        if "connect" in spec:
            self.relays = listeners.open_all(spec["connect"], own_ports=bool(self.namespaces))
            by_place = {place: self.relays[name] for name, place in spec["connect"]["places"].items()}
            for place, relay in by_place.items():
                if self.namespaces and isinstance(place, str):
                    self.namespaces.mount_socket(relay.getsockname(), place)
        filter_listeners = self.start_confined(spec, stdout, stderr)
        os.fchdir(host_proc)  # see procfs.py
        if spec["broker"] and filter_listeners:
            self.broker = Broker(filter_listeners[0], spec["broker"], self.gate, by_place)
        self.report_ready()

    def start_confined(self, spec: SandboxSpec, stdout: int, stderr: int) -> list[int]:
        """Make the gate's process, and wait until it is confined. Returns its filter's listener, if it has one."""
        self.link, theirs = wire.pair()
        others = self.reaper.children()
        leader = linux.fork()
        if not leader:
            self.link.close()
            self.channel.close()
            child.start(spec, theirs, stdout, stderr, self.namespaces.user if self.namespaces else None)
        theirs.close()
        os.close(stdout)
        os.close(stderr)
        self.awaited = "confining the gate's process"
        self.wait(self.link.fileno())
        note, filter_listeners = wire.receive_descriptors(self.link, 8192)
        if note != b"confined":
            raise SetupError(os.fsdecode(note) or "the gate's process died before it was confined")
        os.waitpid(leader, 0)
        (self.gate,) = self.reaper.children() - others
        self.reaper.watched[self.gate] = None
        return filter_listeners

    def report_ready(self) -> None:
        tables = self.namespaces.open_ipc_tables() if self.namespaces else []
        ready: Ready = {
            "monitor": os.getpid(),
            "gate": self.gate,
            "helpers": self.namespaces.helpers if self.namespaces else [],
            "listeners": list(self.relays),
            "ipc_tables": len(tables),
        }
        wire.send(self.channel, ("ready", ready))
        if descriptors := [*(relay.fileno() for relay in self.relays.values()), *tables]:
            wire.send_descriptors(self.channel, b":", descriptors)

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
                _terminate()
            elif self.broker and events.get(self.broker.fd, 0) & select.POLLIN:
                self.broker.answer()
            elif events:
                descriptors.pop()  # the broker's last client is exiting
        killed = reaper.watched[self.gate] is None
        # An empty sandbox is taken down after the report, so that the caller need not wait for that.
        if not (self.namespaces and self.namespaces.is_empty(reaper.children())):
            reaper.sweep()
        status = reaper.watched[self.gate]
        assert status is not None  # it has been reaped, by itself or by the sweep
        return {
            "status": status,
            "killed": killed,
            "not_started": wire.receive(self.link),
            "cpu_s": reaper.cpu_s,
            "max_rss_bytes": reaper.max_rss_bytes,
            "refused": self.broker.refused if self.broker else [],
        }


def _terminate() -> None:
    """Ask the gate's processes to end, whatever groups and sessions they have made."""
    for group in procfs.groups_below():
        try:
            os.killpg(group, linux.signals.SIGTERM)
        except OSError:
            pass  # it has just ended, or an unconfined gate ran a set-uid program
