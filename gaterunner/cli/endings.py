"""Making every signal that would kill gaterunner end it in good order instead.

Dying at once would skip the sweep of protected paths. So each catchable signal whose default is to kill is treated
as SIGTERM, and a command has only SIGTERM, SIGINT and SIGHUP to think of. Until it takes those over, the first of
them raises KeyboardInterrupt in the main thread, and later ones let that unwind.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` would import `enum`
import ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    Handler = Callable[[int, FrameType | None], None]

_USUAL = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_UNCATCHABLE = (signal.SIGKILL, signal.SIGSTOP)
_SUSPENDING = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_HARMLESS = (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)
_FLAGS_AT = 34  # in ints: `struct sigaction` has its flags after a pointer and a mask of 128 bytes
_SA_RESETHAND = 0x80000000

received: list[int] = []  # the signals so far, for the exit status


def catch_all() -> None:
    """A signal that is ignored, as under nohup, stays ignored."""
    _on_usual(_unwind)
    for number in signal.valid_signals().difference(_USUAL, _UNCATCHABLE, _SUSPENDING, _HARMLESS):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _as_sigterm)
            if number in _FAULTS:
                _catch_only_once(number)


class HandledBy:
    """Within this `with` block, every fatal signal calls `handler`."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    def __enter__(self) -> None:
        self._before = _on_usual(self._handler)

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)


def _on_usual(handler: Handler) -> dict[int, object]:
    """Returns the handlers that it replaced."""
    return {number: signal.signal(number, handler) for number in _USUAL if signal.getsignal(number) != signal.SIG_IGN}


def _unwind(number: int, _: FrameType | None) -> None:
    received.append(number)
    _on_usual(lambda *_: None)
    raise KeyboardInterrupt


def _as_sigterm(number: int, frame: FrameType | None) -> None:
    received.append(number)
    handlers = [handler for handler in map(signal.getsignal, _USUAL) if callable(handler)]
    (handlers[0] if handlers else _unwind)(signal.SIGTERM, frame)


def _catch_only_once(number: int) -> None:
    """After a real crash the faulting instruction runs again, and must then kill us, or it would loop for ever."""
    sigaction, action = ctypes.CDLL(None).sigaction, (ctypes.c_uint32 * 64)()
    sigaction(number, None, action)
    action[_FLAGS_AT] |= _SA_RESETHAND
    sigaction(number, action, None)
