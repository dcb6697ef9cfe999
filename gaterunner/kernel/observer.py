"""How a service looks on while a gate runs. The ledger, the hints, live output and strace are all observers."""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.policy.plan import Plan
from gaterunner.result import Result
from gaterunner.util import paths, text
from gaterunner.util.record import Record

from .sandbox.strategy import Strategy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import BinaryIO

    from .sandbox.supply import Scratch
    from .supervise.output import Capture


class Run(Record):
    """A gate that is confined, and about to start."""

    plan: Plan
    strategy: Strategy
    pid: int  # of the gate's first process, as the host numbers it
    output: Capture  # fills as the gate prints
    scratch: Scratch | None  # in scratch mode, where the gate's writes go
    private: str  # the path from the host to the run's own folder, until the sandbox is taken down
    listeners: dict[str, int]  # for `connect`: each entry's listening socket, which the gate reaches. We close them
    refused: list[str]  # fills when the gate ends: the first TCP addresses that Landlock's broker kept it from
    reached: list[str]  # what the gate connected to. The observer that serves `connect` fills it in, for the ledger

    def open_private(self, name: str, most_bytes: int) -> BinaryIO:
        """Open a file that the gate left in its own folder, through no link. Raises OSError, also if too large."""
        *folders, file_name = name.split("/")
        folder = os.open(self.private, os.O_PATH | os.O_DIRECTORY)
        try:
            for step in folders:
                folder, above = os.open(step, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder), folder
                os.close(above)
            opened = paths.open_regular(f"/proc/self/fd/{folder}/{file_name}", os.O_NOFOLLOW)
        finally:
            os.close(folder)
        if os.fstat(opened).st_size > most_bytes:
            os.close(opened)
            raise OSError(27, f"larger than {text.size(most_bytes)}", name)
        return open(opened, "rb")


class Observer:
    """Is told what happens to one call, in the order of these methods. Override those that you need.

    An observer cannot change a verdict. If one of its methods raises, the run goes on, and the result gets a
    hint that says so.
    """

    name = "an observer"  # for that hint
    attaches_a_tracer = False  # if so, the gate's process lets itself be traced from outside

    def while_building(self) -> None:
        """Another process is building the sandbox, so a slow preparation costs nothing now. This may repeat."""

    def on_start(self, run: Run, so_far: Result) -> None:
        """The gate is about to start. This method alone may raise Refusal, to keep it from starting."""

    def on_output(self, stream: str, data: bytes) -> None:
        """The gate printed on "stdout" or "stderr". Secrets are already masked."""

    def on_end(self, run: Run | None, result: Result) -> Sequence[str]:
        """The call is over, however it ended. `run` is None if it never got a sandbox. Returns hints to add."""
        return ()


class Observers:
    """All of one call's observers, kept from harming it."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers
        self._failures: dict[Observer, str] = {}
        self.attach_a_tracer = any(observer.attaches_a_tracer for observer in observers)

    def while_building(self) -> None:
        self._tell_each(lambda observer: observer.while_building())

    def on_start(self, run: Run, so_far: Result) -> None:
        for observer in self._observers:
            try:
                observer.on_start(run, so_far)
            except Refusal:
                raise
            except Exception as error:
                self._note(observer, error)

    def on_output(self, stream: str, data: bytes) -> None:
        self._tell_each(lambda observer: observer.on_output(stream, data))

    def on_end(self, run: Run | None, result: Result) -> list[str]:
        hints: list[str] = []
        self._tell_each(lambda observer: hints.extend(observer.on_end(run, result)))
        return [*hints, *self._failures.values()]

    def _tell_each(self, tell: Callable[[Observer], None]) -> None:
        for observer in self._observers:
            try:
                tell(observer)
            except Exception as error:
                self._note(observer, error)

    def _note(self, observer: Observer, error: Exception) -> None:
        problem = f"{observer.name} failed, which does not affect the verdict: {type(error).__name__}: {error}"
        self._failures.setdefault(observer, text.line(problem)[:400])
