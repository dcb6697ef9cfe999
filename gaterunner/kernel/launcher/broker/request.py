"""One suspended system call: reading its arguments out of the gate, and answering it."""

from __future__ import annotations

import ctypes
import errno
import os
from _struct import pack, unpack

from .. import procfs
from ..linux import call, fail

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..messages import BrokeredCall

# A handler returns the call's result, or one of these.
LET_THROUGH = -1  # Linux runs the call itself. See the package's note on when that is safe
ANSWERED_LATER = -2  # another thread of the broker's now has the request

_RECEIVE, _SEND, _STILL_WAITING, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_CONTINUE = _AT_THIS_NUMBER = _SYNC_WAKE_UP = 1
_PATH_MAX = 4096


def prefer_one_core(listener: int) -> None:
    """Have the caller and the broker wake each other on the same core, which is faster. Linux 6.6 can."""
    try:
        call("ioctl", listener, _SET_FLAGS, _SYNC_WAKE_UP)
    except OSError:
        pass


def can_borrow(pid: int) -> bool:
    """Whether `Request.borrow` works here. Docker's default filter denies pidfd_getfd."""
    try:
        process = call("pidfd_open", pid, 0)
        try:
            os.close(call("pidfd_getfd", process, 0, 0))
        finally:
            os.close(process)
    except OSError:
        return False
    return True


class Request:
    """One suspended call. `args` holds its arguments, as 64-bit words, by the names in the syscall table."""

    def __init__(self, listener: int, cookie: int, thread: int, action: str, args: dict[str, int]) -> None:
        self.thread, self.action, self.args = thread, action, args
        self._listener, self._cookie = listener, cookie
        self._opened: list[int] = []
        self._memory: int | None = None

    @classmethod
    def receive(cls, listener: int, calls: dict[int, BrokeredCall]) -> Request | None:
        notice = ctypes.create_string_buffer(80)
        try:
            call("ioctl", listener, _RECEIVE, notice)
        except OSError:
            return None  # the caller was interrupted first
        cookie, thread, _, number, _, _, *words = unpack("QIIiIQ6Q", notice.raw)
        action, names = calls[number]
        return cls(listener, cookie, thread, action, dict(zip(names, words, strict=False)))

    def answer(self, handler: Callable[[Request], int]) -> None:
        """Give the caller what the handler returns, or the error that it raises."""
        value = code = flags = 0
        try:
            value = handler(self)
        except OSError as error:
            code = -(error.errno or errno.EPERM)
        except Exception:  # the arguments are the gate's, and none may end the monitor
            code = -errno.EINVAL
        if value == ANSWERED_LATER:
            return
        if value == LET_THROUGH:
            value, flags = 0, _CONTINUE
        # First, so that when the caller closes a file, it is really closed.
        while self._opened:
            os.close(self._opened.pop())
        try:
            call("ioctl", self._listener, _SEND, pack("QqiI", self._cookie, value, code, flags))
        except OSError:
            pass  # the caller has died

    def own(self, fd: int) -> int:
        """Have a descriptor closed when the call is answered."""
        self._opened.append(fd)
        return fd

    def confirm(self) -> None:
        """Check that the caller is alive. Then its id was not reused, so what was read from /proc was its own."""
        call("ioctl", self._listener, _STILL_WAITING, pack("Q", self._cookie))

    def number(self, name: str, default: int = 0) -> int:
        """An argument of type int, of which Linux reads only the low 32 bits."""
        return ctypes.c_int(self.args.get(name, default)).value

    def read(self, address: int, size: int) -> bytes:
        """A copy of exactly this much of the caller's memory."""
        if len(data := self._read_up_to(address, size)) < size:
            raise fail(errno.EFAULT)
        return data

    def text(self, name: str) -> bytes:
        """A copy of the string that an argument points to."""
        text, end, _ = self._read_up_to(self.args[name], _PATH_MAX).partition(b"\0")
        if not end:
            raise fail(errno.ENAMETOOLONG)
        return text

    def write(self, address: int, data: bytes) -> None:
        memory = self._open_memory()
        self.confirm()
        try:
            written = os.pwrite(memory, data, address)
        except (OSError, OverflowError):
            written = 0
        if written < len(data):
            raise fail(errno.EFAULT)

    def _read_up_to(self, address: int, size: int) -> bytes:
        memory = self._open_memory()
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise fail(errno.EFAULT) from None

    def _open_memory(self) -> int:
        if self._memory is None:
            self._memory = self.own(os.open(f"{self.thread}/mem", os.O_RDWR))
        return self._memory

    def process(self) -> int:
        """The id of the calling thread's process."""
        return int(procfs.status(self.thread, b"Tgid")[0])

    def borrow(self) -> int:
        """The very file that the caller has open as the argument `fd`, position and all."""
        process = self.own(call("pidfd_open", self.process(), 0))
        self.confirm()
        return self.own(call("pidfd_getfd", process, self.number("fd"), 0))

    def give(self, fd: int, flags: int, at: int | None = None) -> int:
        """Put one of the broker's descriptors into the caller. Of `flags`, only O_CLOEXEC counts."""
        how = 0 if at is None else _AT_THIS_NUMBER
        return call("ioctl", self._listener, _ADD_FD, pack("Q4I", self._cookie, how, fd, at or 0, flags & os.O_CLOEXEC))
