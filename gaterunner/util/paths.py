"""Small facts about paths. All take and give absolute, normalised strings."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MAX_LINKS = 40  # the kernel's own limit
_BLOCK = 1 << 18


def within(path: str, root: str) -> bool:
    """Whether `path` is `root` or lies below it. /work/app2 is not within /work/app."""
    return path == root or root == "/" or path.startswith(root + "/")


def within_any(path: str, roots: Iterable[str]) -> bool:
    for root in roots:  # noqa: SIM110  (a generator costs more than the tests, on every call)
        if path.startswith(root) and within(path, root):  # the first test is the quick one, and mostly enough
            return True
    return False


def outermost(paths: Iterable[str]) -> tuple[str, ...]:
    """The paths that lie within no other, sorted."""
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not (kept and within(path, kept[-1])):
            kept.append(path)
    return tuple(kept)


def ancestors(path: str) -> list[str]:
    """The folders above `path`, nearest first."""
    parent = os.path.dirname(path)
    return [] if parent == path else [parent, *ancestors(parent)]


def absolute(path: str, workspace: str) -> str:
    """A policy's path, with no link followed."""
    joined = os.path.join(workspace, os.path.expanduser(path))
    return "/" + os.path.normpath(joined).lstrip("/")


def shown(path: str, workspace: str) -> str:
    """A path as a policy would spell it."""
    return (path[len(workspace) :].lstrip("/") or ".") if within(path, workspace) else path


class Route:
    """Where a path really leads, and every entry and link that the kernel passes on the way."""

    def __init__(self, path: str) -> None:
        self.real = "/"
        self.steps: list[str] = []
        self.links: dict[str, str] = {}
        self.exists = True
        self.closed: str | None = None  # a folder on the way that may not be entered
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
        return any(within(link, folder) for folder in folders for link in self.links)

    def _step(self, path: str) -> list[str]:
        try:
            is_link = self.exists and stat.S_ISLNK(os.lstat(path).st_mode)
            target = os.readlink(path) if is_link else None
        except OSError as error:
            self.exists, target = False, None
            self.closed = self.real if isinstance(error, PermissionError) else None
        if self.exists:
            self.steps.append(path)
        if target is None or self.steps.count(path) > _MAX_LINKS:
            self.exists = self.exists and target is None
            self.real = path
            return []
        self.links[path] = target
        if target.startswith("/"):
            self.real = "/"
        return target.split("/")[::-1]


def stamp(path: str) -> tuple[int, int, int] | None:
    """Changes when the entry is replaced or written, or a folder's listing changes."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino, found.st_ctime_ns


def listing(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries, or none if it cannot be listed."""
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
    """The start of a small untrusted text file, or "" if there is none."""
    try:
        with open(open_regular(path), "rb") as file:
            return os.fsdecode(file.read(1 << 20))
    except (OSError, ValueError):
        return ""


def digest(path: str) -> str:
    """The SHA-256 of a regular file."""
    import hashlib

    hasher = hashlib.sha256()
    fd = open_regular(path)
    try:
        while block := os.read(fd, _BLOCK):
            hasher.update(block)
    finally:
        os.close(fd)
    return hasher.hexdigest()
