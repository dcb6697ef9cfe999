"""The bwrap runner's half of the monitor: have bwrap build a sandbox, check it, and join it.

The monitor joins from outside, and not as bwrap's command, for three reasons. No Python has to start
inside. The gate's parent stays out of its PID namespace, and so out of reach. And the mounts that guard
workspace paths are made by descriptor at the last moment, so they are never stale, never follow a
planted link, and never create a mount point on the host as bwrap's would.
"""

from __future__ import annotations

import os
import stat
import time

from . import linux, wire
from .linux import SetupError, call
from .mounts import NO_DEVICES, READ_ONLY, attach, clone, freeze, layer, restrict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .messages import BwrapSpec

_READY = b"gaterunner-ready\n"
# Pid 1: reaps orphans while it waits, and ends the sandbox when the monitor's socket closes.
_HOLD = ["/bin/sh", "-c", "echo gaterunner-ready; until (read _; :); do :; done"]
_NS_GET_USERNS = 0xB701
_REMOUNT, _NO_SUID_OR_DEVICES = 32, 6  # for mount


class Namespaces:
    def __init__(self, spec: BwrapSpec, wait: Callable[..., None]) -> None:
        bwrap_pid = self._spawn(spec["argv"])
        # While bwrap works, and before this process joins it: what the sandbox must show, and what it must not.
        expected = {path: _identity(source) for path, source in spec["binds"].items()}
        foreign = {path: os.stat(path).st_dev for path in spec["private"] if os.path.exists(path)}
        sizes: dict[str, str] = {}
        try:
            init = self._await(bwrap_pid, spec["argv"][0], wait)
        except SetupError as error:
            if "Unknown option --size" not in str(error):
                raise
            argv, sizes = _without_sizes(spec["argv"])  # bwrap 0.6, as in Ubuntu 22.04
            bwrap_pid = self._spawn(argv)
            init = self._await(bwrap_pid, argv[0], wait)
        self._orphans = os.open(f"/proc/{init}/task/{init}/children", os.O_RDONLY)
        while not (waiter := os.pread(self._orphans, 64, 0)):
            wait(timeout_s=0)
            time.sleep(0.0001)  # the shell has spoken, and is about to fork. poll would sleep for a whole millisecond
        self.helpers = [bwrap_pid, init, int(waiter)]
        self._waiter = waiter
        self.user = _join(init, spec["unshared"])
        self._blank = spec["blank"]
        self._bases = spec["writable"]
        _check(expected, foreign, spec["read_only"])
        for path, size in sizes.items():
            call("mount", None, os.fsencode(path), None, _REMOUNT | _NO_SUID_OR_DEVICES, f"size={size}".encode())
        # bwrap binds the host's own nodes, which root could chmod. A device works on a read-only mount.
        for path in ["/proc", *spec["devices"]]:
            restrict(linux.open_exact(path), READ_ONLY)
        for folder, hidden in spec.get("frozen", {}).items():
            freeze(folder, hidden)
        for folder, writes in spec.get("layered", {}).items():
            layer(folder, writes)
        self.guard([], spec["hidden"], [])

    def _spawn(self, argv: list[str]) -> int:
        self._socket, theirs = wire.pair()
        actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), fd) for fd in range(4)]
        command = [*argv, "--info-fd", "3", "--", *_HOLD]
        bwrap_pid = os.posix_spawn(argv[0], command, {}, file_actions=actions)
        theirs.close()
        return bwrap_pid

    def _await(self, bwrap_pid: int, program: str, wait: Callable[..., None]) -> int:
        """Wait until the sandbox stands. Returns the host's id for its pid 1."""
        said = b""
        # If bwrap dies early, its child holds the socket and waits for ever.
        ended = call("pidfd_open", bwrap_pid, 0)
        while _READY not in said and len(said) < 65536:  # bwrap reports the pid before it lets it run
            wait(self._socket.fileno(), ended)
            if not (wire.readable([self._socket.fileno()], 0) and (part := self._socket.recv(4096))):
                break
            said += part
        _, found, rest = said.partition(b'"child-pid":')
        if found and _READY in said:
            return int(rest.replace(b",", b" ").replace(b"}", b" ").split()[0])
        if wire.readable([ended], 0.1):
            os.waitpid(bwrap_pid, 0)  # or, after a second try, it would pass for a process of the gate's
        words = said.rpartition(b"}")[2].replace(_READY, b"").decode(errors="replace").strip()
        raise SetupError(words[-400:] or f"{program} made no sandbox")

    def mount_socket(self, source: str, path: str) -> None:
        try:
            attach(restrict(clone(source), READ_ONLY), path)
        except FileNotFoundError:
            pass  # the gate sees the host's folder, and the service has no socket there

    def open_ipc_tables(self) -> list[int]:
        """The sandbox's System V objects. Each table shows the namespace of whoever opened it."""
        paths = [f"/proc/sysvipc/{name}" for name in ("shm", "msg", "sem")]
        return [os.open(path, os.O_RDONLY) for path in paths if os.access(path, os.R_OK)]

    def is_empty(self, children: set[int]) -> bool:
        """Whether all of the gate's processes are gone: a survivor descends from pid 1 or the monitor."""
        return children == {self.helpers[0]} and os.pread(self._orphans, 64, 0) == self._waiter

    def guard(self, protected: Sequence[str], hidden: Sequence[str], immovable: Sequence[str]) -> None:
        """Make paths read-only, mask others, and stop the immovable from being renamed or removed."""
        for base in self._bases:
            if below := [path for path in immovable if path.startswith(base.rstrip("/") + "/")]:
                # The kernel will not rename what is a mount point anywhere in the namespace. Covering
                # those mounts with an earlier clone keeps that, without the EXDEV of crossing them.
                cover = clone(base)
                for path in sorted(below, reverse=True):
                    attach(clone(path), path)
                attach(cover, base)
        for path in protected:
            attach(restrict(clone(path), READ_ONLY), path)
        for path in hidden:
            self._mask(path)

    def _mask(self, path: str) -> None:
        try:
            mask = self._blank if stat.S_ISDIR(os.lstat(path).st_mode) else "/dev/null"
        except FileNotFoundError:
            pass  # gone since planning
        except PermissionError:  # a gate that owns the closed folder could open it again
            self._mask(os.path.dirname(path))
        else:
            attach(restrict(clone(mask), READ_ONLY | NO_DEVICES), path)


def _without_sizes(argv: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return bwrap's arguments without each "--size N", and the size that was meant for each tmpfs."""
    kept, sizes, words = [], {}, iter(enumerate(argv))
    for index, word in words:
        if word == "--size":
            sizes[argv[argv.index("--tmpfs", index) + 1]] = next(words)[1]
        else:
            kept.append(word)
    return kept, sizes


def _join(pid: int, unshared: list[str]) -> int | None:
    """Enter the namespaces of `pid`. Returns its user namespace if the gate must still enter that."""
    spaces = {name: os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in ["user", *unshared]}
    for name, fd in spaces.items():
        if os.path.samestat(os.fstat(fd), os.stat(f"/proc/self/ns/{name}")):
            raise SetupError(f"bwrap left the gate in the host's {name} namespace")
    # Unprivileged bwrap nests a second user namespace. The mounts belong to the first.
    owner = call("ioctl", spaces["mnt"], _NS_GET_USERNS)
    user = spaces.pop("user")
    for fd in [owner, *spaces.values()]:
        call("setns", fd, 0)
    return None if os.path.sameopenfile(owner, user) else user


def _check(expected: dict[str, tuple[int, int]], foreign: dict[str, int], read_only: list[str]) -> None:
    """Check the mounts from inside. bwrap's exit status is no proof that it made them."""
    for path, device in foreign.items():
        if os.stat(path).st_dev == device:
            raise SetupError(f"bwrap left the host's {path} in view")
    for path, identity in expected.items():
        if _identity(path) != identity:
            raise SetupError(f"bwrap mounted something else at {path}")
    for path in read_only:
        if not os.statvfs(path).f_flag & os.ST_RDONLY:
            raise SetupError(f"bwrap left {path} writable")


def _identity(path: str) -> tuple[int, int]:
    fd = linux.open_exact(path)
    found = os.fstat(fd)
    os.close(fd)
    return found.st_dev, found.st_ino
