"""Small facts about paths. All take and give absolute, normalised strings."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterable

from . import work

Stamp = tuple[int, int, int]  # a device, an inode, and the time of its last change in nanoseconds

_MAX_LINKS = 40  # Linux's own limit, for one path
_BLOCK = 1 << 18
_ENAMETOOLONG = 36
_SECOND = 10**9
_FINE_TICK = _SECOND // 50


def within(path: str, root: str) -> bool:
    """Whether `path` is `root` or lies below it. /work/app2 is not within /work/app."""
    return path == root or root == "/" or path.startswith(root + "/")


def within_any(path: str, roots: Iterable[str]) -> bool:
    for root in roots:  # noqa: SIM110  (a generator costs more than the tests, on every call)
        if path.startswith(root) and within(path, root):  # the first test is the quick one, and mostly enough
            return True
    return False


def any_within(paths: Iterable[str], root: str) -> bool:
    for path in paths:  # noqa: SIM110  (as above)
        if path.startswith(root) and within(path, root):
            return True
    return False


def outermost(paths: Iterable[str]) -> tuple[str, ...]:
    """Return the paths that lie within no other, sorted."""
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not (kept and within(path, kept[-1])):
            kept.append(path)
    return tuple(kept)


def ancestors(path: str) -> list[str]:
    """Return the folders above `path`, nearest first."""
    found = []
    while (parent := os.path.dirname(path)) != path:
        found.append(parent)
        path = parent
    return found


def absolute(path: str, workspace: str) -> str:
    """Make a policy's path absolute, and follow no link."""
    joined = os.path.join(workspace, os.path.expanduser(path))
    return "/" + os.path.normpath(joined).lstrip("/")


def shown(path: str, workspace: str) -> str:
    """Spell a path as a policy would."""
    return (path[len(workspace) :].lstrip("/") or ".") if within(path, workspace) else path


def moved(path: str, old: str, new: str) -> str:
    """Return where a path would be if the folder `old` were at `new`."""
    return os.path.normpath(os.path.join(new, shown(path, old)))


class Route:
    """Where a path really leads, and every entry and link that Linux passes on the way.

    `locate` says where an entry's content is to be found, if the path is one in a sandbox that is yet to be built.
    """

    def __init__(self, path: str, locate: Callable[[str], str] = str) -> None:
        self.real = "/"
        self.steps: list[str] = []
        self.links: dict[str, str] = {}
        self.exists = True
        self.closed: str | None = None  # a folder on the way that may not be entered
        self.too_long: str | None = None  # an entry on the way that may exist, but lies too deep to be named
        self._locate = locate
        self._followed = 0
        ahead = path.split("/")[::-1]
        while ahead:
            name = ahead.pop()
            if name == "..":
                self.real = os.path.dirname(self.real)
            elif name not in ("", "."):
                ahead += self._step(f"{self.real.removesuffix('/')}/{name}")

    def passed(self) -> list[str]:
        """Every path that decides where this one leads, its end included even if that is absent."""
        return [*self.steps, self.real]

    def has_link_in(self, folders: Iterable[str]) -> bool:
        return any(any_within(self.links, folder) for folder in folders)

    def _step(self, path: str) -> list[str]:
        try:
            is_link = self.exists and stat.S_ISLNK(os.lstat(self._locate(path)).st_mode)
            target = os.readlink(self._locate(path)) if is_link else None
        except OSError as error:
            self.exists, target = False, None
            self.closed = self.real if isinstance(error, PermissionError) else None
            self.too_long = path if error.errno == _ENAMETOOLONG else None
        if self.exists:
            self.steps.append(path)
        if target is None or self._followed == _MAX_LINKS:
            self.exists = self.exists and target is None
            self.real = path
            return []
        self._followed += 1
        self.links[path] = target
        if target.startswith("/"):
            self.real = "/"
        return target.split("/")[::-1]


def stamp(path: str) -> Stamp | None:
    """Changes when the entry is replaced or written, or a folder's listing changes."""
    try:
        return stamp_of(os.lstat(path))
    except OSError:
        return None


def stamp_of(found: os.stat_result) -> Stamp:
    return found.st_dev, found.st_ino, found.st_ctime_ns


def stamps(entries: Iterable[str]) -> dict[str, Stamp | None]:
    return {path: stamp(path) for path in entries}


def settled(taken: Iterable[Stamp | None], now_ns: int) -> bool:
    """Whether any write after `now_ns` is sure to change one of these stamps.

    A file system's clock moves in ticks, and two writes in one tick get the same time. A tick is at most 10 ms,
    but up to two seconds where times are kept in whole seconds.
    """
    for _, _, changed_ns in filter(None, taken):
        tick = _FINE_TICK if changed_ns % _SECOND else 2 * _SECOND
        if changed_ns + tick >= now_ns:
            return False
    return True


def listing(folder: str) -> list[os.DirEntry[str]]:
    """Return a folder's entries, or none if it cannot be listed."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def open_regular(path: str | bytes, flags: int = 0) -> int:
    """Open a file that a caller may have swapped for a FIFO or a device, without blocking on it."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(22, "not a regular file", path)
    return fd


def peek(path: str) -> str:
    """Return the start of a small untrusted text file, or "" if there is none."""
    try:
        with open(open_regular(path), "rb") as file:
            return os.fsdecode(file.read(1 << 20))
    except (OSError, ValueError):
        return ""


def hashed(text: str) -> str:
    """Return the SHA-256 of a path or other text, which is fit to be a file's name."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def digest(path: str | bytes, flags: int = 0) -> str:
    """Return the SHA-256 of a regular file. One that is growing is read only to a little past its first size."""
    hasher = hashlib.sha256()
    fd = open_regular(path, flags)
    try:
        left = os.fstat(fd).st_size
        while left >= 0 and (block := os.read(fd, _BLOCK)):
            work.check()
            hasher.update(block)
            left -= len(block)
    finally:
        os.close(fd)
    return hasher.hexdigest()
