"""Changes to a file's mode, owner, times and extended attributes, for which Landlock has no rights.

The broker opens the file that the gate names, asks Linux where that descriptor really is, and acts on the
descriptor. Whatever the gate does to the name in the meantime, the file that was checked is the one changed.
"""

from __future__ import annotations

import errno
import os
import stat
from _struct import pack, unpack

from .. import linux
from ..linux import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, call, fail
from .request import LET_THROUGH, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..messages import BrokerSpec

_XATTR_MAX = 65536
_MEMORY_DEVICES = 1  # the major number of /dev/null, /dev/zero and their like


class Metadata:
    def __init__(self, spec: BrokerSpec) -> None:
        self.translate: Callable[[bytes], bytes] = lambda path: path  # for a private /dev/shm
        self._writable = tuple(path.rstrip("/") + "/" for path in spec["writable"])
        self._set_id_devices: set[int] | None = None
        if "set_id_allowed" in spec:
            self._set_id_devices = {os.stat(path).st_dev for path in spec["set_id_allowed"]}

    def handlers(self) -> dict[str, Callable[[Request], int]]:
        changes = ("chmod", "chown", "truncate", "utime", "setxattr", "removexattr")
        return {**dict.fromkeys(changes, self._change), "touch": self._touch}

    def _touch(self, request: Request) -> int:
        """Let `touch /dev/null` succeed under bwrap. The mounts judge every other file."""
        try:
            is_device = _is_memory_device(os.fstat(self._open_target(request)))
        except OSError:
            return LET_THROUGH
        return 0 if is_device else LET_THROUGH

    def _change(self, request: Request) -> int:
        action, args = request.action, request.args
        fd = self._open_target(request)
        found = os.fstat(fd)
        handle = f"self/fd/{fd}"  # leads to this very inode, even if that is a symlink
        if action == "utime" and _is_memory_device(found):
            return 0  # scripts touch a log file that may be /dev/null. The host's node stays as it is
        if not self._may_change(os.readlink(handle), found):
            raise fail(errno.EACCES)
        request.confirm()
        if action == "chmod":
            self._check_set_id(args["mode"], found)
            os.chmod(handle, args["mode"] & 0o7777)
        elif action == "chown":
            os.chown(handle, args["uid"] & 0xFFFFFFFF, args["gid"] & 0xFFFFFFFF)
        elif action == "truncate":
            os.truncate(handle, args["length"])
        elif action == "utime":
            call("utimensat", AT_FDCWD, handle.encode(), _times(request), 0)
        elif action == "removexattr":
            os.removexattr(handle, request.text("name"))
        elif args["size"] > _XATTR_MAX:
            raise fail(errno.E2BIG)
        else:
            os.setxattr(handle, request.text("name"), request.read(args["value"], args["size"]), request.number("how"))
        return 0

    def _may_change(self, where: str, found: os.stat_result) -> bool:
        """Whether the file is in a writable place. A deleted one is judged by where it was, as it may be in use."""
        if where.startswith(("pipe:", "socket:")) or (where.startswith("/memfd:") and not found.st_nlink):
            return True  # reached through a descriptor of the gate's, as `_open_target` has no other route to one
        return (where + "/").startswith(self._writable)

    def _check_set_id(self, mode: int, found: os.stat_result) -> None:
        """Refuse to make a file set-uid or set-gid. On a folder, these bits give nobody any rights."""
        if self._set_id_devices is None or found.st_dev in self._set_id_devices:
            return
        if mode & (stat.S_ISUID | stat.S_ISGID) and not stat.S_ISDIR(found.st_mode):
            raise fail(errno.EPERM)

    def _open_target(self, request: Request) -> int:
        """Open, for reference only, the file that the call names."""
        args = request.args
        flags = request.number("flags", AT_SYMLINK_NOFOLLOW if "link" in args else 0)
        if flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
            raise fail(errno.EINVAL)
        fd = request.number("fd", AT_FDCWD)
        name = "link" if "link" in args else "path"
        # utimensat takes a null path to mean the descriptor itself.
        by_descriptor = name not in args or (not args[name] and fd != AT_FDCWD)
        path = b"" if by_descriptor else self.translate(request.text(name))
        if not (path or by_descriptor or flags & AT_EMPTY_PATH):
            raise fail(errno.ENOENT)
        fd, path = _from_own_descriptor(request, path) or (fd, path)
        start = AT_FDCWD
        if not path.startswith(b"/"):
            try:
                entry = "cwd" if fd == AT_FDCWD else f"fd/{fd}"
                start = request.own(os.open(f"{request.thread}/{entry}", os.O_PATH))
            except FileNotFoundError:
                raise fail(errno.EBADF) from None
            if not path:
                return start
        follow = os.O_NOFOLLOW if flags & AT_SYMLINK_NOFOLLOW else 0
        # The links in /proc/PID would take the broker to other processes' files, where the gate cannot go.
        return request.own(linux.open_at(start, path, os.O_PATH | follow, linux.RESOLVE_NO_MAGICLINKS))


def _from_own_descriptor(request: Request, path: bytes) -> tuple[int, bytes] | None:
    """Read "/proc/self/fd/3/name", and its other spellings, as the caller's descriptor 3 and "name"."""
    if not path.startswith((b"/proc/", b"/dev/fd/")):
        return None
    for alias in (b"/proc/self/", b"/proc/thread-self/", b"/proc/%d/" % request.process(), b"/dev/"):
        if path.startswith(alias + b"cwd/"):
            return AT_FDCWD, path.removeprefix(alias + b"cwd/").lstrip(b"/")
        if path.startswith(alias + b"fd/"):
            number, _, rest = path.removeprefix(alias + b"fd/").partition(b"/")
            return (int(number), rest.lstrip(b"/")) if number.isdigit() else None
    return None


def _is_memory_device(found: os.stat_result) -> bool:
    return stat.S_ISCHR(found.st_mode) and os.major(found.st_rdev) == _MEMORY_DEVICES


def _times(request: Request) -> bytes | None:
    """The new times as two timespecs, or None for now."""
    if address := request.args.get("timespecs"):
        return request.read(address, 32)
    if address := request.args.get("timevals"):
        seconds, micro, seconds_2, micro_2 = unpack("4q", request.read(address, 32))
        return pack("4q", seconds, min(abs(micro), 10**6) * 1000, seconds_2, min(abs(micro_2), 10**6) * 1000)
    if address := request.args.get("seconds"):
        return pack("q8xq8x", *unpack("2q", request.read(address, 16)))
    return None
