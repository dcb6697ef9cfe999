"""Run a command's long part so that a signal cancels it, which kills and reaps its gates."""

from __future__ import annotations

import signal
import threading
from collections.abc import Awaitable, Callable
from concurrent import futures
from typing import Any, TypeVar

import trio

from gaterunner.kernel import Cancel
from gaterunner.util import work as long_work

T = TypeVar("T")
_GRACE_S = 3


def run_in_thread(work: Callable[[Cancel], T]) -> T:
    """Run `work`, which must start gates only on copies. After a signal, raise KeyboardInterrupt within seconds.

    Work that does not notice its cancel in that time is left behind. Its gates die with this process.
    """
    outcome: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            with long_work.cancellable(cancel.check):
                outcome.set_result(work(cancel))
        except BaseException as error:
            outcome.set_exception(error)

    with Cancel() as cancel:
        try:
            threading.Thread(target=run, daemon=True).start()
            while not outcome.done():
                futures.wait([outcome], 0.1)  # Linux may give a signal to another thread, which would not wake this one
            return outcome.result()
        except KeyboardInterrupt:  # endings.py raises it for every fatal signal
            cancel.set()
            futures.wait([outcome], _GRACE_S)
            raise


def run_async(work: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Run `work` under trio, and exit with 128+N after signal N. Its exception is raised as it is, not in a group."""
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
