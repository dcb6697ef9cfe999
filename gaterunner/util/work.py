"""Lets long work before and after a gate, such as searching for judges or hashing them, be cancelled.

The work lies many calls below whoever holds the `Cancel`. So that holder says once, for its own thread, how to
check (`with work.cancellable(cancel.check):`), and every long loop calls `work.check()`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable


class _ThisThread(threading.local):
    check: Callable[[], None] | None = None


_current = _ThisThread()


def check() -> None:
    """Raises whatever this thread's check raises. Outside `cancellable` it does nothing."""
    if _current.check:
        _current.check()


class cancellable:
    """With None for `check`, the one that is in force stays."""

    def __init__(self, check: Callable[[], None] | None) -> None:
        self._outer = _current.check
        self._inner = check or self._outer

    def __enter__(self) -> None:
        _current.check = self._inner

    def __exit__(self, *_: object) -> None:
        _current.check = self._outer
