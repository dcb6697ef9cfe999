"""A /dev/shm of the gate's own, for a runner that has no mount namespace.

libc keeps semaphores and shared memory at the fixed path /dev/shm, so process pools fail without it. The filter
cannot see paths, and sends every call that opens, examines, makes, links or removes a file here. If the path is
below /dev/shm, the broker makes the call in a folder of the run's. Any other call is let through, which is safe
even if the gate then changes the path, because Landlock denies it the host's /dev/shm.
"""

from __future__ import annotations

import ctypes
import errno
import os

from .. import linux, procfs
from ..linux import AT_SYMLINK_NOFOLLOW, call, fail
from .request import LET_THROUGH, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..messages import ShmSpec

    Place = tuple[int, bytes]  # a folder, and a name in it

_SHM = b"/dev/shm/"
_AT_REMOVEDIR = 0x200
_STATX_SIZE = 256
_STAT_SIZE = 144 if os.uname().machine == "x86_64" else 128


class SharedMemory:
    def __init__(self, spec: ShmSpec) -> None:
        self._path = os.fsencode(spec["folder"]) + b"/"
        self._folder = linux.open_exact(spec["folder"])
        self._granted = tuple(os.fsencode(path) + b"/" for path in spec["granted"])
        os.umask(0)  # the caller's applies instead

    def handlers(self) -> dict[str, Callable[[Request], int]]:
        return {
            "stat": lambda request: self._on_file(request, _stat),
            "access": lambda request: self._on_file(request, _access),
            "mkdir": lambda request: self._on_file(request, _mkdir),
            "rmdir": lambda request: self._on_file(request, _remove),
            "unlink": lambda request: self._on_file(request, _remove),
            "link": self._link_or_rename,
            "rename": self._link_or_rename,
        }

    def open(self, request: Request) -> int:
        return self._on_file(request, _open)

    def translate(self, path: bytes) -> bytes:
        return self._path + path[len(_SHM) :] if self._is_private(path) else path

    def _is_private(self, path: bytes) -> bool:
        return (path + b"/").startswith(_SHM) and not (path + b"/").startswith(self._granted)

    def _place(self, request: Request, argument: str) -> Place | None:
        """Where a path below /dev/shm leads. No link is followed: the gate could aim one anywhere."""
        try:
            path = request.text(argument)
        except OSError:
            return None
        if not self._is_private(path) or b".." in path.split(b"/"):
            return None
        parent, _, name = path[len(_SHM) :].strip(b"/").rpartition(b"/")
        resolve = linux.RESOLVE_BENEATH | linux.RESOLVE_NO_SYMLINKS
        folder = request.own(linux.open_at(self._folder, parent or b".", os.O_PATH | os.O_DIRECTORY, resolve))
        request.confirm()
        return folder, name or b"."

    def _on_file(self, request: Request, act: Callable[[Request, int, bytes], int]) -> int:
        place = self._place(request, "path")
        return act(request, *place) if place else LET_THROUGH

    def _link_or_rename(self, request: Request) -> int:
        old, new = self._place(request, "path"), self._place(request, "new_path")
        if not (old or new):
            return LET_THROUGH
        if not (old and new):
            raise fail(errno.EXDEV)  # as on the host, where /dev/shm is a file system of its own
        if request.action == "link":
            return call("linkat", *old, *new, 0)
        return call("renameat2", *old, *new, request.number("flags"))


def _open(request: Request, folder: int, name: bytes) -> int:
    flags = request.number("flags")
    if flags & os.O_PATH:  # Linux cannot hand such a descriptor over
        flags &= os.O_DIRECTORY | os.O_CLOEXEC
    # O_NONBLOCK, or a FIFO could keep the monitor waiting.
    fd = request.own(os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, _mode(request), dir_fd=folder))
    os.set_blocking(fd, not flags & os.O_NONBLOCK)
    return request.give(fd, flags)


def _mode(request: Request) -> int:
    return request.args["mode"] & 0o1777 & ~int(procfs.status(request.thread, b"Umask")[0], 8)


def _stat(request: Request, folder: int, name: bytes) -> int:
    if "mask" in request.args:
        facts = ctypes.create_string_buffer(_STATX_SIZE)
        call("statx", folder, name, AT_SYMLINK_NOFOLLOW, request.number("mask"), facts)
    else:
        facts = ctypes.create_string_buffer(_STAT_SIZE)
        call("newfstatat", folder, name, facts, AT_SYMLINK_NOFOLLOW)
    request.write(request.args["buffer"], facts.raw)
    return 0


def _access(request: Request, folder: int, name: bytes) -> int:
    return call("faccessat", folder, name, request.number("mode"), AT_SYMLINK_NOFOLLOW)


def _mkdir(request: Request, folder: int, name: bytes) -> int:
    return call("mkdirat", folder, name, _mode(request))


def _remove(request: Request, folder: int, name: bytes) -> int:
    return call("unlinkat", folder, name, _AT_REMOVEDIR if request.action == "rmdir" else request.number("flags"))
