"""Waiting for async work from a plain thread. `aio.py` goes the other way."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from gaterunner.kernel import Cancel

T = TypeVar("T")


def wait_for(work: Callable[[], Awaitable[T]], cancel: Cancel) -> T:
    """Run `work` under a trio loop of its own. Raises Refusal, once its gates are gone, if `cancel` is set."""
    outcome: list[T] = []

    async def main() -> None:
        async with trio.open_nursery() as nursery:

            async def obey_cancel() -> None:
                await trio.lowlevel.wait_readable(cancel.fd)
                nursery.cancel_scope.cancel()

            nursery.start_soon(obey_cancel)
            outcome.append(await work())
            nursery.cancel_scope.cancel()

    try:
        trio.run(main)
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None
    cancel.check()
    return outcome[0]
