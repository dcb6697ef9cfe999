"""The system calls that Python's ``os`` lacks, or lacks in some builds: conda-forge's has no pidfd_open."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`
import ctypes
import errno
import os
from _struct import pack

from . import arch

signals = _signal
libc = ctypes.CDLL(None, use_errno=True)

CLONE_PARENT = 0x8000

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_EMPTY_PATH = 0x1000
RESOLVE_NO_MAGICLINKS, RESOLVE_NO_SYMLINKS, RESOLVE_BENEATH = 2, 4, 8

PR_SET_PDEATHSIG = 1
PR_GET_SECCOMP = 21
PR_CAPBSET_DROP = 24
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
PR_GET_NO_NEW_PRIVS = 39
PR_SET_PTRACER = 0x59616D61

_NUMBERS = arch.numbers(os.uname().machine)
_CAP_SETPCAP = 1 << 8


class SetupError(Exception):
    """The sandbox is not as planned; the text says why."""


def call(name: str, *args: object) -> int:
    """Make a system call, by number or through libc, and raise OSError if it fails."""
    words = [ctypes.c_long(arg) if type(arg) is int else arg for arg in args]
    number = _NUMBERS.get(name)
    if number is None and name in arch.OLDER:  # on another architecture, where only an unconfined gate can run
        raise fail(errno.ENOSYS)
    answer: int = getattr(libc, name)(*words) if number is None else libc.syscall(number, *words)
    if answer < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return answer


def fork(flags: int = 0) -> int:
    """Fork a process that has one thread. Unlike os.fork, this takes the flags of clone."""
    if "clone" in _NUMBERS:
        return call("clone", flags | signals.SIGCHLD, 0, 0, 0, 0)
    # clone3 has the same number on every architecture. It is only the second choice, because containers deny it.
    exit_signal = 0 if flags & CLONE_PARENT else signals.SIGCHLD  # Linux gives a sibling ours, and demands 0 here
    how = pack("8Q", flags, 0, 0, 0, exit_signal, 0, 0, 0)
    return call("clone3", how, len(how))


def fail(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def prctl(option: int, value: int = 0) -> int:
    return call("prctl", option, value, 0, 0, 0)


def open_at(folder: int, path: bytes, flags: int, resolve: int) -> int:
    how = pack("3Q", flags | os.O_CLOEXEC, 0, resolve)
    return call("openat2", folder, path, how, len(how))


def open_exact(path: str) -> int:
    """Open a path for reference only, following no link: a caller may plant one after planning."""
    try:
        return open_at(AT_FDCWD, os.fsencode(path), os.O_PATH | os.O_NOFOLLOW, RESOLVE_NO_SYMLINKS)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def socket_option(fd: int, name: int) -> int:
    """Read an option of level SOL_SOCKET."""
    value, size = ctypes.c_int(), ctypes.c_int(4)
    call("getsockopt", fd, 1, name, ctypes.byref(value), ctypes.byref(size))
    return value.value


def landlock_abi() -> int:
    """The kernel's Landlock ABI, or 0. Only the system call knows: /sys may be absent or stale."""
    try:
        return call("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


def capabilities() -> tuple[int, ...]:
    """The effective, permitted and inheritable sets, as two 32-bit halves."""
    sets = (ctypes.c_uint32 * 6)()
    call("capget", _capability_header(), sets)
    return tuple(sets)


def drop_capabilities() -> None:
    """Give up every capability for good. With no_new_privs, not even root's exec brings one back."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    if capabilities()[0] & _CAP_SETPCAP:
        number = 0
        while libc.prctl(PR_CAPBSET_DROP, ctypes.c_long(number), None, None, None) == 0:
            number += 1
    call("capset", _capability_header(), bytes(24))  # this empties the ambient set too


def _capability_header() -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(pack("Ii", 0x20080522, 0))


def child_events() -> int:
    """A descriptor that is readable when a child of this process has ended."""
    signals.pthread_sigmask(signals.SIG_BLOCK, [signals.SIGCHLD])
    return call("signalfd", -1, pack("Q120x", 1 << signals.SIGCHLD - 1), os.O_CLOEXEC | os.O_NONBLOCK)
