"""Start runs before a check asks for them, so that the checks' runs go side by side.

The checks stay plain code that runs one after another. Each can say beforehand which runs it is likely to want.
"""

from __future__ import annotations

import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from gaterunner.kernel import Cancel
from gaterunner.policy.model import Request
from gaterunner.session.core import Outcome

from .tree_runner import Tree, TreeRunner

_POLL_S = 0.05  # how often a wait looks for a cancellation


@dataclass(frozen=True)
class _Started:
    tree: Tree
    request: Request
    cancel: Cancel
    outcomes: Future[list[Outcome]]


class RunsAhead:
    """One thread calls these methods. `new_runner` is called in another, when every runner so far is busy."""

    def __init__(self, most: int, new_runner: Callable[[], TreeRunner]) -> None:
        self._new_runner = new_runner
        self._threads = ThreadPoolExecutor(most)
        self._idle: queue.SimpleQueue[TreeRunner] = queue.SimpleQueue()
        self._started: list[_Started] = []

    @property
    def is_busy(self) -> bool:
        return not all(each.outcomes.done() for each in self._started)

    def start(self, tree: Tree, request: Request, run: Callable[[TreeRunner, Cancel], list[Outcome]]) -> None:
        cancel = Cancel()
        self._started.append(_Started(tree, request, cancel, self._threads.submit(self._run, run, cancel)))

    def _run(self, run: Callable[[TreeRunner, Cancel], list[Outcome]], cancel: Cancel) -> list[Outcome]:
        try:
            runner = self._idle.get_nowait()
        except queue.Empty:
            runner = self._new_runner()
        outcomes = run(runner, cancel)
        self._idle.put(runner)  # not after an error, since its folder may then hold half of a tree
        return outcomes

    def take(self, tree: Tree, request: Request, cancel: Cancel) -> list[Outcome] | None:
        """Wait for this very run, if it was started. Each is handed over once, so a second try is a real one."""
        started = next((each for each in self._started if (each.request, each.tree) == (request, tree)), None)
        if not started:
            return None
        is_withdrawn = started.outcomes.cancel()  # if it still waits for a thread, the caller is free to run it now
        if not is_withdrawn:
            _wait([started], cancel)
        self._started.remove(started)
        with started.cancel:
            return None if is_withdrawn else started.outcomes.result()

    def wait(self, cancel: Cancel) -> None:
        """Return once no run is under way."""
        _wait(self._started, cancel)

    def drop(self) -> None:
        """End the runs that nobody has asked for."""
        started, self._started = self._started, []
        running = [each for each in started if not each.outcomes.cancel()]
        for each in running:
            each.cancel.set()
        wait([each.outcomes for each in running])
        for each in started:
            each.cancel.__exit__()

    def close(self) -> None:
        self.drop()
        self._threads.shutdown()


def _wait(started: list[_Started], cancel: Cancel) -> None:
    while wait([each.outcomes for each in started], _POLL_S).not_done:
        cancel.check()
