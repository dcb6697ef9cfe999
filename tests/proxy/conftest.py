"""Each test here runs in a child process, in a network namespace of its own, with a clean environment.

So a proxy under test can reach only the servers that the test starts, whatever is wrong with it, and this
machine's own proxy and index settings play no part. Names resolve from `HOSTS` alone.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import tempfile
import traceback
from pathlib import Path

import psutil
import pytest

HOSTS = """\
127.0.0.1 localhost index.test other.test a.wild.test b.c.wild.test wild.test notwild.test
::1 localhost six.test
127.0.0.2 both.test
127.0.0.3 both.test
"""
KEPT = ("PATH", "TMPDIR", "XDG_STATE_HOME", "CI", "LD_LIBRARY_PATH", "PYTHONPATH")
NEWNS, NEWUSER, NEWNET = 0x20000, 0x10000000, 0x40000000
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000
SIOCSIFFLAGS, UP = 0x8914, 1
libc = ctypes.CDLL(None, use_errno=True)


def checked(status):
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def isolate(folder):
    if libc.unshare(NEWNS | NEWNET):
        user, group = os.getuid(), os.getgid()
        checked(libc.unshare(NEWUSER | NEWNS | NEWNET))
        for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
            Path("/proc/self", name).write_text(text)
    checked(libc.mount(None, b"/", None, RECURSIVE | PRIVATE, None))
    for name, text in {"hosts": HOSTS, "host.conf": "multi on\n", "nsswitch.conf": "hosts: files\n"}.items():
        (folder / name).write_text(text)
        if os.path.exists(f"/etc/{name}"):
            checked(libc.mount(bytes(folder / name), f"/etc/{name}".encode(), None, BIND, None))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP))
    kept = {name: os.environ[name] for name in KEPT if name in os.environ}
    os.environ.clear()
    (folder / "home").mkdir()
    os.environ.update(kept, HOME=str(folder / "home"))


def in_the_child(item, folder):
    try:
        os.setpgid(0, 0)
        isolate(folder)
        item.obj(**{name: item.funcargs[name] for name in item._fixtureinfo.argnames})
        assert not psutil.Process().children(), "a process was left"
        os._exit(0)
    except pytest.skip.Exception as skipped:
        (folder / "skipped").write_text(str(skipped))
    except BaseException:
        (folder / "failed").write_text(traceback.format_exc())
    finally:
        os._exit(1)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not (child := os.fork()):
            in_the_child(pyfuncitem, folder)
        try:
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # not reaped yet, so its group's id stays its own
        finally:
            os.killpg(child, signal.SIGKILL)
            status = os.waitpid(child, 0)[1]
        if (folder / "skipped").exists():
            pytest.skip((folder / "skipped").read_text())
        if status:
            failed = folder / "failed"
            pytest.fail(failed.read_text() if failed.exists() else f"the test died: {status}", pytrace=False)
    return True
