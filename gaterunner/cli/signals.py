"""Running a command's async part so that a signal cancels it, which kills and reaps its gates."""

from __future__ import annotations

import signal
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio

T = TypeVar("T")


def run_async(work: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Exits with 128+N after signal N. An exception of `work` is raised as it is, not in a group."""
    outcome: list[T] = []
    failure: list[BaseException] = []
    heeded = [signal.SIGINT, signal.SIGTERM]  # endings.py turns the other fatal signals into SIGTERM
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        heeded.append(signal.SIGHUP)

    async def main() -> None:
        with trio.open_signal_receiver(*heeded) as received:
            async with trio.open_nursery() as nursery:

                async def listen() -> None:
                    failure.append(SystemExit(128 + await anext(received)))
                    nursery.cancel_scope.cancel()

                nursery.start_soon(listen)
                try:
                    outcome.append(await work(*args))
                except Exception as error:
                    failure.append(error)
                nursery.cancel_scope.cancel()

    trio.run(main)
    if not failure:
        return outcome[0]
    error = failure[0]
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    raise error
