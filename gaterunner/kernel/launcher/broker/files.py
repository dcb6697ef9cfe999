"""Two things that Landlock's rules are too coarse for: opening a pty, and listing a hidden folder."""

from __future__ import annotations

import ctypes
import os

from ..linux import call
from .request import Request

_TIOCGPTPEER = 0x5441


def open_pty(request: Request) -> int:
    """Open the other end of the caller's pty. A Landlock rule for /dev/pts would expose the host's."""
    flags = request.number("how")
    peer = request.own(call("ioctl", request.borrow(), _TIOCGPTPEER, flags | os.O_NOCTTY))
    return request.give(peer, flags)


def list_folder(request: Request, hidden: tuple[str, ...]) -> int:
    """List a folder for the caller. A hidden one seems empty, as it does under bwrap."""
    folder = request.borrow()
    if (os.readlink(f"self/fd/{folder}") + "/").startswith(hidden):
        return 0
    entries = ctypes.create_string_buffer(min(request.args["size"] & 0xFFFFFFFF, 1 << 16))
    size = call("getdents64", folder, entries, len(entries))
    request.write(request.args["buffer"], entries.raw[:size])
    return size
