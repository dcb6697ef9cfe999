"""Hard limits, where this host has delegated a cgroup (version 2) to gaterunner.

Each run then gets a cgroup of its own below that one. Its limits lie a little beyond the policy's: the samples still
say when a gate is over, and Linux stops one that is too quick for them, or that holds what they cannot see.

A cgroup is ours if $GATERUNNER_CGROUP names it, or if gaterunner was started alone in one that systemd has delegated.
No other is ever written to. Without one, or if anything here fails, there are only the samples.
"""

from __future__ import annotations

import os

from gaterunner.policy.model import Limits
from gaterunner.util import paths

from .limits import too_many_processes, too_much_memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from .limits import Stop

MOUNT = "/sys/fs/cgroup"
USER_UNITS = "/run/user/{uid}/systemd/transient"  # those that `systemd-run --user` has made
_CONTROLLERS = ("memory", "pids")
_OWN_LEAF = "gaterunner"  # a cgroup cannot both hold processes and limit its children, so ours move here


class Cgroup:
    """Holds one run's processes. Raises OSError if it cannot be made, or if a limit did not take."""

    def __init__(self, parent: str, limits: Limits) -> None:
        self._limits = limits
        self._folder = os.path.join(parent, f"run-{os.getpid()}-{os.urandom(4).hex()}")
        os.mkdir(self._folder)
        try:
            # Files in a tmpfs are charged as memory, and threads as processes.
            self._set("memory.max", (limits.memory + limits.tmp_bytes) >> 20 << 20)
            self._set("pids.max", max(16 * limits.processes, 4096))
            _write(f"{self._folder}/memory.oom.group", "1")
            if os.path.exists(f"{self._folder}/memory.swap.max"):  # absent on a host without swap
                self._set("memory.swap.max", 0)
        except OSError:
            self.remove()
            raise

    def _set(self, name: str, value: int) -> None:
        _write(f"{self._folder}/{name}", str(value))
        if _words(f"{self._folder}/{name}") != [str(value)]:
            raise OSError(f"{name} did not take effect")

    def add(self, pid: int) -> None:
        _write(f"{self._folder}/cgroup.procs", str(pid))

    def stop(self) -> Stop | None:
        """The limit that Linux has had to enforce, if any. A host that is itself out of memory raises no `oom`."""
        if self._count("memory.events", "oom") and self._count("memory.events", "oom_kill"):
            return too_much_memory(self._limits)
        if self._count("pids.events", "max"):
            return too_many_processes(self._limits)
        return None

    def _count(self, name: str, event: str) -> int:
        words = _words(f"{self._folder}/{name}")
        return int(dict(zip(words[::2], words[1::2], strict=False)).get(event, 0))

    def remove(self) -> None:
        _remove(self._folder)


def delegated(environ: Mapping[str, str]) -> str | None:
    """The cgroup below which runs get theirs, made ready for that; or None. Call it before starting any process."""
    try:
        parent = environ.get("GATERUNNER_CGROUP") or _claim_own()
        if not parent or not set(_CONTROLLERS) <= set(_words(parent + "/cgroup.controllers")):
            return None
        if not set(_CONTROLLERS) <= set(_words(parent + "/cgroup.subtree_control")):
            _write(parent + "/cgroup.subtree_control", " ".join("+" + name for name in _CONTROLLERS))
    except OSError:
        return None
    for entry in paths.listing(parent):
        if entry.name.startswith("run-") and not os.path.exists("/proc/" + entry.name.split("-")[1]):
            _remove(entry.path)  # its maker was killed
    return parent


def _claim_own() -> str | None:
    """Return our own cgroup if it was delegated to this process, which then moves into a leaf of it."""
    own = MOUNT + paths.peek("/proc/self/cgroup").rpartition("0::")[2].strip()
    parent = os.path.dirname(own) if os.path.basename(own) == _OWN_LEAF else own
    if not _is_delegated(parent):
        return None
    if parent == own:
        if _words(own + "/cgroup.procs") != [str(os.getpid())]:
            return None  # it was delegated to some other program, which started us
        os.makedirs(f"{own}/{_OWN_LEAF}", exist_ok=True)
        _write(f"{own}/{_OWN_LEAF}/cgroup.procs", str(os.getpid()))
    return parent


def _is_delegated(folder: str) -> bool:
    """systemd's system manager marks such a cgroup. A user's manager says so only in the unit that it wrote."""
    if "user.delegate" in os.listxattr(folder):
        return os.getxattr(folder, "user.delegate") == b"1"
    unit = os.path.join(USER_UNITS.format(uid=os.getuid()), os.path.basename(os.path.normpath(folder)))
    return "Delegate=yes" in paths.peek(unit).splitlines()


def confine(parent: str, limits: Limits, pid: int) -> Cgroup | None:
    """Put a gate's first process, which is still waiting, in a cgroup of its own. None if that fails."""
    try:
        cgroup = Cgroup(parent, limits)
    except OSError:
        return None
    try:
        cgroup.add(pid)
    except OSError:
        cgroup.remove()
        return None
    return cgroup


def usable_cgroup(environ: Mapping[str, str], limits: Limits) -> str | None:
    """Return the delegated cgroup if it takes a real child. Linux may let us make one, and not move a process there."""
    if not (parent := delegated(environ)):
        return None
    waiting, release = os.pipe()
    child = os.posix_spawn("/bin/sh", ["sh", "-c", "read line"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, waiting, 0)])
    os.close(waiting)
    cgroup = confine(parent, limits, child)
    os.close(release)
    os.waitpid(child, 0)
    if cgroup:
        cgroup.remove()
    return parent if cgroup else None


def _words(path: str) -> list[str]:
    return paths.peek(path).split()


def _write(path: str, value: str) -> None:
    with open(path, "wb", 0) as file:
        file.write(value.encode())


def _remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        pass  # it is still in use; a later start tries again
