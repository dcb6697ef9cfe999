"""The broker: the part of a monitor that answers the system calls which no fixed rule can.

Landlock judges paths, but not changes to a file's metadata, nor addresses. seccomp sees a call's numbers,
but not the memory that they point to. For what neither can judge, the filter (policy/syscalls.toml) suspends
the calling thread and notifies the monitor, which reads the arguments and answers in one of three ways:

* It fails the call.
* It makes the call itself, from its own copy of the arguments, and hands back the result. This is the only
  safe way to allow something that depends on a path, an address or a descriptor: while one thread is
  suspended, another can rewrite that memory, swap that link, or put another file at that number.
* It lets the call through. Linux then reads the arguments afresh, so this is right only where they are plain
  numbers, or where the sandbox would stop the call anyway if they had been changed.

On the Landlock runner the monitor has given up its capabilities, but it is outside the Landlock rules: each
handler must check what it is about to touch. Under bwrap the mounts confine it too, and it serves only a few
calls that they would deny for no good reason.

    request.py     one suspended call: reading its arguments, and answering it
    metadata.py    chmod, chown, times and extended attributes; set-uid files
    processes.py   calls that name a process; naming a thread
    files.py       opening a pty; listing a hidden folder
    loopback.py    private = ["loopback"], and `connect`, with datagrams.py, ports.py, sockaddr.py and sockets.py
    shm.py         private = ["shm"]
"""

from __future__ import annotations

import os

from ..linux import SetupError
from . import files, processes
from .metadata import Metadata
from .request import LET_THROUGH, Request, can_borrow, prefer_one_core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..messages import BrokerSpec
    from ..wire import Socket


class Broker:
    """Answers one gate's suspended calls.

    `fd` is the filter's listener. `relays` are the listening sockets of `connect`, by their place.
    """

    def __init__(self, fd: int, spec: BrokerSpec, gate: int, relays: dict[int | str, Socket]) -> None:
        self.fd = fd
        self.refused: list[str] = []
        self._calls = spec["calls"]
        if "fallback" not in spec:
            _check_access(gate, spec)
        prefer_one_core(fd)
        hidden = tuple(path + "/" for path in spec["hidden"])
        metadata = Metadata(spec)
        self._handlers: dict[str, Callable[[Request], int]] = {
            **metadata.handlers(),
            "process": processes.check_target,
            "thread-name": processes.open_thread_name,
            "pty": files.open_pty,
            "list": lambda request: files.list_folder(request, hidden),
        }
        # Imported here, so that only a gate that uses them pays. The gate has not started yet.
        if "loopback" in spec:
            from .loopback import Loopback

            self._handlers |= Loopback(spec["loopback"], relays, can_borrow(gate), self.refused).handlers()
        if "shm" in spec:
            from .shm import SharedMemory

            shm = SharedMemory(spec["shm"])
            metadata.translate = shm.translate
            self._handlers |= shm.handlers()
            self._handlers["open"] = lambda request: _first_answer(request, shm.open, processes.open_thread_name)

    def answer(self) -> None:
        """Answer the next call. Only when `fd` is readable, or this waits."""
        if request := Request.receive(self.fd, self._calls):
            request.answer(self._handlers[request.action])


def _first_answer(request: Request, first: Callable[[Request], int], second: Callable[[Request], int]) -> int:
    answer = first(request)
    return second(request) if answer == LET_THROUGH else answer


def _check_access(gate: int, spec: BrokerSpec) -> None:
    """Find out now whether this host lets the broker work, while a strategy without one can still be chosen."""
    try:
        os.close(os.open(f"{gate}/mem", os.O_RDONLY))
    except OSError as error:
        raise SetupError(f"the broker may not read the gate's memory ({error.strerror})") from None
    if any(action == "list" for action, _ in spec["calls"].values()) and not can_borrow(gate):
        raise SetupError("hiding a folder needs the system call pidfd_getfd, which this host denies")
