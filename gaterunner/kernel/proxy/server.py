"""Accept a run's connections, up to a bound, until the run is over."""

from __future__ import annotations

import contextlib
import json
import resource
import select
import socket
import sys
from collections.abc import Callable

import trio

from gaterunner.policy import network

from . import dial, http, messages, relay
from .messages import Event, Settings
from .relay import Socket

_DRAIN_S = 1


def main() -> None:
    settings = Settings(**json.loads(sys.stdin.buffer.readline()))
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)  # a busy connection holds six descriptors
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    trio.run(Server(settings).run)


def _tell(line: bytes) -> None:
    with contextlib.suppress(OSError):  # gaterunner has died, and we are about to stop
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()


class Server:
    def __init__(self, settings: Settings) -> None:
        self._entries = settings.entries
        self._listeners = {name: socket.socket(fileno=fd) for name, fd in settings.listeners.items()}
        self._slots = trio.Semaphore(messages.MOST_CONNECTIONS)
        # The connections on which the gate will send no more, oldest first. They have given their slots back.
        self._half_closed: dict[trio.CancelScope, None] = {}
        self._reported: dict[str, set[Event]] = {}

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for name in self._listeners:
                nursery.start_soon(self._accept, name, nursery)
            _tell(messages.READY)
            await trio.lowlevel.wait_readable(sys.stdin)
            # The gate is dead. What it sent last may still be on its way, and would have arrived without us.
            with trio.move_on_after(_DRAIN_S):
                while self._is_busy():
                    await trio.sleep(0.002)
            nursery.cancel_scope.cancel()

    def _is_busy(self) -> bool:
        waiting = select.poll()
        for listener in self._listeners.values():
            waiting.register(listener, select.POLLIN)
        return self._slots.value < messages.MOST_CONNECTIONS or bool(self._half_closed or waiting.poll(0))

    async def _accept(self, name: str, nursery: trio.Nursery) -> None:
        listener = self._listeners[name]
        listener.setblocking(False)
        while True:
            await trio.lowlevel.wait_readable(listener)
            if not self._slots.value:
                self._report(Event("full"))
            await self._slots.acquire()
            try:
                connection, _ = listener.accept()
            except OSError:  # the gate has already given up, or we are out of descriptors for now
                self._slots.release()
                await trio.sleep(0.01)
            else:
                nursery.start_soon(self._serve, name, trio.socket.from_stdlib_socket(connection))

    async def _serve(self, name: str, gate: Socket) -> None:
        scope = trio.CancelScope()

        def on_gate_end() -> None:
            """TCP does not say whether the gate has closed or still awaits an answer, so both are served on."""
            self._half_closed[scope] = None
            self._slots.release()
            for oldest in list(self._half_closed)[: -messages.MOST_HALF_CLOSED]:
                oldest.cancel()

        try:
            with gate, scope, contextlib.suppress(OSError):
                relay.reset_on_close(gate)
                relay.send_at_once(gate)
                relay.send_unpaced(gate)
                if name == network.PROXY:
                    await http.serve(gate, self._entries, self._report, on_gate_end)
                else:
                    await self._serve_local(name, gate, on_gate_end)
        finally:
            if scope in self._half_closed:
                del self._half_closed[scope]
            else:
                self._slots.release()

    async def _serve_local(self, name: str, gate: Socket, on_gate_end: Callable[[], None]) -> None:
        try:
            service = await dial.local(name, self._entries)
        except dial.Failed as failure:
            self._report(failure.event)
            return
        with service:
            self._report(Event("reached", name))
            if await relay.both_ways(gate, service, on_gate_end) and network.is_socket(name):
                self._report(Event("reset", name))

    def _report(self, event: Event) -> None:
        """Tell the session, once, and within the bounds."""
        known = self._reported.setdefault(event.kind, set())
        if event in known:
            return
        if len(known) < (messages.MOST_REACHED if event.kind == "reached" else messages.MOST_PROBLEMS):
            known.add(event)
            _tell(messages.encode(event))
        elif event.kind == "reached":
            self._report(Event("unrecorded"))
