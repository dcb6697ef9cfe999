"""Awaiting a synchronous call from trio or asyncio. Cancelling kills and reaps the gate before it returns."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

from gaterunner.kernel import Cancel
from gaterunner.util import work as long_work

T = TypeVar("T")


async def cancellable(work: Callable[[Cancel], T]) -> T:
    """Run `work` in a thread of its own. A shared pool would make long gates queue behind each other."""
    trio = sys.modules.get("trio")
    with Cancel() as cancel:
        if trio and trio.lowlevel.in_trio_task():
            return await _under_trio(work, cancel)
        return await _under_asyncio(work, cancel)


async def in_thread(work: Callable[[], T]) -> T:
    """Await work that takes no Cancel, and calls `util.work.check` in its long loops instead."""

    def checked(cancel: Cancel) -> T:
        with long_work.cancellable(cancel.check):
            return work()

    return await cancellable(checked)


async def _under_trio(work: Callable[[Cancel], T], cancel: Cancel) -> T:
    import trio

    await trio.lowlevel.checkpoint_if_cancelled()
    done, token, outcomes = trio.Event(), trio.lowlevel.current_trio_token(), []

    def deliver(outcome: object) -> None:
        outcomes.append(outcome)
        token.run_sync_soon(done.set)

    trio.lowlevel.start_thread_soon(lambda: work(cancel), deliver)
    try:
        await done.wait()
    except BaseException:
        cancel.set()
        with trio.CancelScope(shield=True):
            await done.wait()
        raise
    value: T = outcomes[0].unwrap()  # type: ignore[attr-defined]
    return value


async def _under_asyncio(work: Callable[[Cancel], T], cancel: Cancel) -> T:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        future = asyncio.get_running_loop().run_in_executor(thread, work, cancel)
        try:
            return await asyncio.shield(future)
        finally:
            cancel.set()
            while not future.done():
                try:
                    await asyncio.wait([future])
                except asyncio.CancelledError:
                    continue  # the first one is raised once the gate is gone
