"""Share tasks among threads, each with an executor of its own."""

from __future__ import annotations

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack

from gaterunner.kernel import Cancel
from gaterunner.vet.runs.executor import Executor

Task = Callable[[Executor], None]
OpenExecutor = Callable[[Cancel], AbstractContextManager[Executor]]

_POLL_S = 0.1


def run(tasks: Sequence[Task], first: Executor, open_executor: OpenExecutor, jobs: int) -> None:
    """Start the tasks in order, `jobs` at a time. After an error or a cancel, all end before this raises."""
    waiting: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
    jobs = min(jobs, len(tasks))
    for task in [*tasks, *[None] * jobs]:
        waiting.put(task)

    def work(executor: Executor) -> None:
        while task := waiting.get():
            task(executor)

    def work_beside(cancel: Cancel) -> None:
        with open_executor(cancel) as executor:
            executor.follow(first)
            work(executor)

    if not jobs:
        return
    with ExitStack() as resources:
        cancels = [resources.enter_context(Cancel()) for _ in range(jobs - 1)]
        threads = resources.enter_context(ThreadPoolExecutor(jobs))
        others = [threads.submit(work_beside, cancel) for cancel in cancels]
        try:
            work(first)
            while wait(others, _POLL_S).not_done:
                first.cancel.check()
            for other in others:
                other.result()
        finally:
            for cancel in cancels:
                cancel.set()
