"""Make the signals that would kill gaterunner end it in good order instead.

Dying at once would skip the sweep of protected paths. So each catchable signal whose default is to kill is treated
as SIGTERM, and a command has only SIGTERM, SIGINT and SIGHUP to think of. Until it takes those over, the first of
them raises KeyboardInterrupt in the main thread, and later ones let that unwind.
"""

from __future__ import annotations

import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Handler = Callable[[int, FrameType | None], None]

_USUAL = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)  # after a handler, a crash would repeat
_UNCATCHABLE = (signal.SIGKILL, signal.SIGSTOP)
_SUSPENDING = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_HARMLESS = (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)

received: list[int] = []  # the signals so far, for the exit status


def catch_all() -> None:
    """Install the handlers. A signal that is ignored, as under nohup, stays ignored."""
    _on_usual(_unwind)
    for number in signal.valid_signals().difference(_USUAL, _UNCATCHABLE, _SUSPENDING, _HARMLESS, _FAULTS):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _as_sigterm)


class HandledBy:
    """Within this `with` block, every fatal signal calls `handler`."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    def __enter__(self) -> None:
        self._before = _on_usual(self._handler)

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)


def _on_usual(handler: Handler) -> dict[int, Any]:
    """Handle SIGTERM, SIGINT and SIGHUP with `handler`, and return the handlers that it replaces."""
    return {number: signal.signal(number, handler) for number in _USUAL if signal.getsignal(number) != signal.SIG_IGN}


def _unwind(number: int, _: FrameType | None) -> None:
    received.append(number)
    _on_usual(lambda *_: None)
    raise KeyboardInterrupt


def _as_sigterm(number: int, _: FrameType | None) -> None:
    received.append(number)
    signal.raise_signal(signal.SIGTERM)
