"""Two things that Landlock's rules are too coarse for: opening a pty, and listing a hidden folder."""

from __future__ import annotations

import ctypes
import os

from .. import procfs
from ..linux import call
from .request import Request

_TIOCGPTPEER = 0x5441


def open_pty(request: Request) -> int:
    """Open the other end of the caller's pty. A Landlock rule for /dev/pts would expose the host's."""
    flags = request.number("how")
    try:
        peer = request.own(call("ioctl", request.borrow(), _TIOCGPTPEER, flags | os.O_NOCTTY))
    except PermissionError:  # Docker lets the broker borrow nothing
        number = _pty_number(request)
        peer = request.own(os.open(f"/dev/pts/{number}", flags & os.O_ACCMODE | os.O_NOCTTY))
        # The caller could have closed its end, and the number gone to a stranger. While we hold this end, it cannot.
        if _pty_number(request) != number:
            raise
    return request.give(peer, flags)


def _pty_number(request: Request) -> int:
    """Return the number of the pty whose master the call is made on. Raises OSError for any other file."""
    return int(procfs.status(request.thread, b"tty-index", f"fdinfo/{request.number('fd')}")[0])


def list_folder(request: Request, hidden: tuple[str, ...]) -> int:
    """List a folder for the caller. A hidden one seems empty, as it does under bwrap."""
    folder = request.borrow()
    if (os.readlink(f"self/fd/{folder}") + "/").startswith(hidden):
        return 0
    entries = ctypes.create_string_buffer(min(request.args["size"] & 0xFFFFFFFF, 1 << 16))
    size = call("getdents64", folder, entries, len(entries))
    request.write(request.args["buffer"], entries.raw[:size])
    return size
