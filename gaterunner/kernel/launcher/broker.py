"""The Landlock runner's broker: decides the system calls that Landlock cannot.

seccomp suspends such a call and hands it to the monitor. A call that names a file is never let through,
as the gate could change the name after the check: the broker opens the file, checks that descriptor, and
acts on it. A call that names a process by number is let through if the process is the gate's own.
"""

from __future__ import annotations

import ctypes
import errno
import os
from _struct import pack, unpack

from .linux import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, SetupError, call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .messages import BrokerSpec

_RECEIVE, _SEND, _STILL_WAITING, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE = 1
_TIOCGPTPEER = 0x5441
_PATH_MAX, _XATTR_MAX = 4096, 65536


def _fail(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _int(word: int) -> int:
    """The kernel reads only the low 32 bits of an int argument."""
    return ctypes.c_int(word).value


class Broker:
    def __init__(self, fd: int, spec: BrokerSpec, gate: int) -> None:
        self.fd = fd
        self._calls = spec["calls"]
        self._writable = tuple(path.rstrip("/") + "/" for path in spec["writable"])
        self._hidden = tuple(path + "/" for path in spec["hidden"])
        try:
            os.close(os.open(f"/proc/{gate}/mem", os.O_RDONLY))
        except OSError as error:
            raise SetupError(f"the broker may not read the gate's memory ({error.strerror})") from None

    def answer(self) -> None:
        notice = ctypes.create_string_buffer(80)
        try:
            call("ioctl", self.fd, _RECEIVE, notice)
        except OSError:
            return  # the caller was interrupted first
        cookie, thread, _, number, _, _, *words = unpack("QIIiIQ6Q", notice.raw)
        action, names = self._calls[number]
        request = _Request(self.fd, cookie, thread, dict(zip(names, words, strict=False)))
        value = code = flags = 0
        try:
            if action == "process":
                request.check_process()
                flags = _CONTINUE
            elif action == "pty":
                value = request.open_pty()
            elif action == "list":
                value = request.list_folder(self._hidden)
            else:
                request.change_file(action, self._writable)
        except OSError as error:
            code = -(error.errno or errno.EPERM)
        except (OverflowError, ValueError):
            code = -errno.EINVAL
        finally:
            request.close()
        try:
            call("ioctl", self.fd, _SEND, pack("QqiI", cookie, value, code, flags))
        except OSError:
            pass  # the caller has died


class _Request:
    """One suspended call. `args` holds its arguments under the names that the syscall table gives."""

    def __init__(self, listener: int, cookie: int, thread: int, args: dict[str, int]) -> None:
        self.listener, self.cookie, self.thread, self.args = listener, cookie, thread, args
        self.opened: list[int] = []

    def own(self, fd: int) -> int:
        self.opened.append(fd)
        return fd

    def close(self) -> None:
        for fd in self.opened:
            os.close(fd)

    def confirm(self) -> None:
        """What was read from /proc was the caller's, unless it has died and its id was reused."""
        call("ioctl", self.listener, _STILL_WAITING, pack("Q", self.cookie))

    def read(self, name: str, size: int) -> bytes:
        memory = self.own(os.open(f"/proc/{self.thread}/mem", os.O_RDONLY))
        try:
            return os.pread(memory, size, self.args[name])
        except (OSError, OverflowError):
            raise _fail(errno.EFAULT) from None

    def text(self, name: str) -> bytes:
        text, end, _ = self.read(name, _PATH_MAX).partition(b"\0")
        if not end:
            raise _fail(errno.ENAMETOOLONG)
        return text

    def block(self, name: str, size: int) -> bytes:
        if len(data := self.read(name, size)) < size:
            raise _fail(errno.EFAULT)
        return data

    def open_target(self) -> int:
        args, proc = self.args, b"/proc/%d/" % self.thread
        flags = _int(args.get("flags", AT_SYMLINK_NOFOLLOW if "link" in args else 0))
        if flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
            raise _fail(errno.EINVAL)
        fd = _int(args.get("fd", AT_FDCWD))
        name = "link" if "link" in args else "path"
        # utimensat takes a null path to mean the descriptor itself.
        by_descriptor = name not in args or (not args[name] and fd != AT_FDCWD)
        path = b"" if by_descriptor else self.text(name)
        if not (path or by_descriptor or flags & AT_EMPTY_PATH):
            raise _fail(errno.ENOENT)
        for alias, own in ((b"/proc/self/", b""), (b"/proc/thread-self/", b""), (b"/dev/fd/", b"fd/")):
            if path.startswith(alias):
                path = proc + own + path[len(alias) :]
        start = None
        if not path.startswith(b"/"):
            try:
                start = self.own(os.open(proc + (b"cwd" if fd == AT_FDCWD else b"fd/%d" % fd), os.O_PATH))
            except FileNotFoundError:
                raise _fail(errno.EBADF) from None
            if not path:
                return start
        follow = os.O_NOFOLLOW if flags & AT_SYMLINK_NOFOLLOW else 0
        return self.own(os.open(path, os.O_PATH | follow, dir_fd=start))

    def change_file(self, action: str, writable: tuple[str, ...]) -> None:
        args, fd = self.args, self.open_target()
        handle = f"/proc/self/fd/{fd}"  # leads to this very inode, even if that is a symlink
        where = os.readlink(handle)
        nameless = not where.startswith("/") or not os.fstat(fd).st_nlink  # a pipe, a memfd
        if not (nameless or (where + "/").startswith(writable)):
            raise _fail(errno.EACCES)
        self.confirm()
        if action == "chmod":
            os.chmod(handle, args["mode"] & 0o7777)
        elif action == "chown":
            os.chown(handle, _int(args["uid"]) & 0xFFFFFFFF, _int(args["gid"]) & 0xFFFFFFFF)
        elif action == "truncate":
            os.truncate(handle, args["length"])
        elif action == "utime":
            call("utimensat", AT_FDCWD, handle.encode(), self.times(), 0)
        elif action == "removexattr":
            os.removexattr(handle, self.text("name"))
        elif args["size"] > _XATTR_MAX:
            raise _fail(errno.E2BIG)
        else:
            os.setxattr(handle, self.text("name"), self.block("value", args["size"]), _int(args["how"]))

    def times(self) -> bytes | None:
        """The new times as two timespecs, or None for now."""
        if self.args.get("timespecs"):
            return self.block("timespecs", 32)
        if self.args.get("timevals"):
            seconds, micro, seconds_2, micro_2 = unpack("4q", self.block("timevals", 32))
            return pack("4q", seconds, min(abs(micro), 10**6) * 1000, seconds_2, min(abs(micro_2), 10**6) * 1000)
        if self.args.get("seconds"):
            return pack("q8xq8x", *unpack("2q", self.block("seconds", 16)))
        return None

    def borrow(self) -> int:
        """The caller's own open file, position and all."""
        process = self.own(os.pidfd_open(int(_status(self.thread, b"Tgid"))))
        self.confirm()
        return self.own(call("pidfd_getfd", process, _int(self.args["fd"]), 0))

    def open_pty(self) -> int:
        """Open the other end of the caller's pty. A Landlock rule for /dev/pts would expose the host's."""
        flags = _int(self.args["how"])
        peer = self.own(call("ioctl", self.borrow(), _TIOCGPTPEER, flags | os.O_NOCTTY))
        return call("ioctl", self.listener, _ADD_FD, pack("Q4I", self.cookie, 0, peer, 0, flags & os.O_CLOEXEC))

    def list_folder(self, hidden: tuple[str, ...]) -> int:
        """List a folder for the caller. A hidden one seems empty, as it does under bwrap."""
        memory = self.own(os.open(f"/proc/{self.thread}/mem", os.O_WRONLY))
        folder = self.borrow()
        if (os.readlink(f"/proc/self/fd/{folder}") + "/").startswith(hidden):
            return 0
        entries = ctypes.create_string_buffer(min(self.args["size"] & 0xFFFFFFFF, 1 << 16))
        size = call("getdents64", folder, entries, len(entries))
        return os.pwrite(memory, entries.raw[:size], self.args["buffer"])

    def check_process(self) -> None:
        args = {name: _int(word) for name, word in self.args.items()}
        # setpriority numbers its kinds (process, group, user) from 0, and ioprio_set from 1.
        kind = args.get("kind", args.get("io_kind", 1) - 1)
        target = args.get("pid", args.get("pid_or_group", 0))
        if "pid_or_group" in args and target < 0:
            kind, target = (1 if target < -1 else 2), -target
        if kind not in (0, 1):
            raise _fail(errno.EPERM)
        # A group lies within one session, and the gate's sessions hold none but its own processes.
        if target and not _is_ours(target if kind == 0 else _member_of(target)):
            raise _fail(errno.EPERM)


def _status(pid: int, field: bytes) -> bytes:
    try:
        with open(f"/proc/{pid}/status", "rb") as file:
            return file.read().partition(b"\n" + field + b":")[2].split()[0]
    except (FileNotFoundError, IndexError):
        raise _fail(errno.ESRCH) from None


def _is_ours(pid: int) -> bool:
    while pid > 1:
        pid = int(_status(pid, b"PPid"))
        if pid == os.getpid():
            return True
    return False


def _member_of(group: int) -> int:
    for pid in [group, *(int(name) for name in os.listdir("/proc") if name.isdigit())]:
        try:
            if os.getpgid(pid) == group:
                return pid
        except ProcessLookupError:
            continue
    raise _fail(errno.ESRCH)
