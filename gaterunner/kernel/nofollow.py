"""Walking and copying trees that a gate or a caller has made: at any depth, and through no link.

A path can be swapped for a link between two calls, and one of over 4,096 bytes cannot be named at all. So a walk
holds a descriptor for the folder that it is in, and names each entry from there.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import stat

from gaterunner.kernel.launcher import folders
from gaterunner.util import paths, work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Generator, Iterator

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_CLOSED_OR_GONE = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.ELOOP)
_HELD_LEVELS = 32  # below this depth a cursor goes back up by "..", or it would run out of descriptors
_LONGEST_PATH = 4096
_BLOCK = 1 << 20
_FICLONE = 0x40049409


class Cursor:
    """A place in a tree. In one that `is_ours`, it unlocks the folders that a gate has closed.

    In another's tree, a folder that is closed or has just gone is taken to be empty. But while `may_unlock` says so,
    a closed one is unlocked for as long as the cursor is in it.
    """

    def __init__(self, root: str, *, is_ours: bool, may_unlock: Callable[[], bool] = lambda: False) -> None:
        self._is_ours, self._may_unlock = is_ours, may_unlock
        self._above: list[tuple[int | None, os.stat_result]] = []
        self._unlocked: set[int] = set()  # the depths of the folders to close again
        self.is_void = False
        self.fd, self.found = self._open(root, None, may_unlock=is_ours)  # `found` is from before any unlocking

    def _open(self, name: str, parent: int | None, *, may_unlock: bool) -> tuple[int, os.stat_result]:
        if not may_unlock:
            fd = os.open(name, _OPEN_FOLDER, dir_fd=parent)
            return fd, os.fstat(fd)
        handle = os.open(name, _OPEN_FOLDER | os.O_PATH, dir_fd=parent)  # by name, chmod could follow a new link
        try:
            found = os.fstat(handle)
            if found.st_mode & 0o500 != 0o500:
                os.chmod(f"/proc/self/fd/{handle}", 0o700 if self._is_ours else found.st_mode | 0o500)
                if not self._is_ours:
                    self._unlocked.add(len(self._above) + 1)
            return os.open(".", _OPEN_FOLDER, dir_fd=handle), found
        finally:
            os.close(handle)

    def down(self, name: str) -> None:
        try:
            fd, found = self._open(name, self.fd, may_unlock=self._is_ours or self._may_unlock())
        except OSError as error:
            if self._is_ours or error.errno not in _CLOSED_OR_GONE:
                raise
            self.is_void = True
            return
        if len(self._above) < _HELD_LEVELS:
            self._above.append((self.fd, self.found))
        else:
            self._above.append((None, self.found))
            os.close(self.fd)
        self.fd, self.found = fd, found

    def up(self) -> None:
        if self.is_void:
            self.is_void = False
            return
        depth, mode = len(self._above), self.found.st_mode
        held, self.found = self._above.pop()
        self.fd, below = os.open("..", _OPEN_FOLDER, dir_fd=self.fd) if held is None else held, self.fd
        if depth in self._unlocked:
            self._unlocked.remove(depth)
            os.fchmod(below, mode)
        os.close(below)
        if held is None and not os.path.samestat(os.fstat(self.fd), self.found):
            raise OSError(errno.ESTALE, "a folder was moved while it was being read")

    def entries(self) -> Iterator[os.DirEntry[str]]:
        if not self.is_void:
            with os.scandir(self.fd) as entries:
                yield from entries

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *_: object) -> None:
        for fd in [self.fd, *(held for held, _ in self._above if held is not None)]:
            os.close(fd)


def traverse(*cursors: Cursor) -> Iterator[tuple[str, list[str]]]:
    """Move cursors through their trees in step.

    Yields each folder's path, and a list in which the caller puts the names of the subfolders to visit.
    """
    trail: list[tuple[str, list[str]]] = [("", [])]
    yield trail[0]
    while trail[-1][1] or len(trail) > 1:
        work.check()
        path, names = trail[-1]
        if names:
            name = names.pop()
            for cursor in cursors:
                cursor.down(name)
            trail.append((join(path, name), []))
            yield trail[-1]
        else:
            trail.pop()
            for cursor in cursors:
                cursor.up()


def join(folder: str, name: str) -> str:
    """Join a path from a tree's root. One that is too long to use is shortened, and stays unlike every other."""
    path = f"{folder}/{name}" if folder else name
    return path if len(path) < _LONGEST_PATH else f"{path[:256]}/.../{paths.hashed(path)[:32]}"


def walk(root: str, *, is_ours: bool = True) -> Iterator[tuple[str, int, str, os.stat_result]]:
    """Yield each entry's path, its folder's descriptor, its name and its facts. A folder precedes its content."""
    with Cursor(root, is_ours=is_ours) as cursor:
        for path, below in traverse(cursor):
            for entry in cursor.entries():
                try:
                    found = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                yield join(path, entry.name), cursor.fd, entry.name, found
                if stat.S_ISDIR(found.st_mode):
                    below.append(entry.name)


def entries(
    root: str, skip: str | None = None, may_unlock: Callable[[], bool] = lambda: False
) -> Generator[os.stat_result | None, None, None]:
    """Yield the facts of each entry of a tree that may be changing. None stands for what a closed folder holds.

    `skip` names an entry of the root to leave out. If a deep folder is moved meanwhile, the walk ends early.
    """
    try:
        with Cursor(root, is_ours=False, may_unlock=may_unlock) as cursor:
            for path, below in traverse(cursor):
                if cursor.is_void:
                    yield None
                for entry in cursor.entries():
                    try:
                        found = entry.stat(follow_symlinks=False)
                    except OSError:
                        continue  # it has just gone
                    if path or entry.name != skip:
                        yield found
                        if stat.S_ISDIR(found.st_mode):
                            below.append(entry.name)
    except OSError:
        return


def cost(found: os.stat_result) -> int:
    """Return the room that an entry takes. An empty file is not free."""
    return max(found.st_blocks * 512, 256)


def size(root: str) -> int:
    return sum(cost(found) for *_, found in walk(root)) if is_folder(root) else 0


def is_folder(name: str, parent: int | None = None) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)
    except OSError:
        return False


def remove(name: str, parent: int | None = None) -> None:
    """Remove an entry of any kind, if it is there."""
    try:
        os.unlink(name, dir_fd=parent)
    except FileNotFoundError:
        pass
    except IsADirectoryError:
        folders.remove(name, parent)


def empty(folder: str, keeping: Container[str] = ()) -> None:
    """Remove what a folder holds. The folder itself stays, since a sandbox may hold on to it."""
    os.chmod(folder, 0o700)
    for name in os.listdir(folder):
        if name not in keeping:
            remove(os.path.join(folder, name))


def open_file(name: str, parent: int | None = None) -> int:
    fd = os.open(name, _OPEN_FILE, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.ELOOP, "not a regular file", name)
    return fd


def blocks(fd: int) -> Iterator[tuple[int, bytes]]:
    """Yield a file's data, each piece with its offset. The holes of a sparse file are passed over."""
    found = os.fstat(fd)
    has_holes = found.st_blocks * 512 < found.st_size
    start = 0
    while start < found.st_size:
        work.check()
        end = found.st_size
        if has_holes:
            try:
                start = os.lseek(fd, start, os.SEEK_DATA)
                end = os.lseek(fd, start, os.SEEK_HOLE)
            except OSError as error:
                if error.errno == errno.ENXIO:  # only a hole is left
                    return
                raise
        data = os.pread(fd, min(end - start, _BLOCK), start)
        if not data:
            return
        yield start, data
        start += len(data)


def copy_content(source: int, target: int) -> None:
    size = os.fstat(source).st_size
    if size > _BLOCK:
        try:
            fcntl.ioctl(target, _FICLONE, source)  # free, where the file system can share the data
            return
        except OSError:
            pass
    end = 0
    for end, data in blocks(source):
        while data:
            written = os.pwrite(target, data, end)
            end, data = end + written, data[written:]
    if end < size:
        os.ftruncate(target, size)


def digest(name: str, parent: int | None = None) -> bytes:
    """Hash a regular file. Equal digests mean equal content."""
    fd = open_file(name, parent)
    try:
        hasher = hashlib.sha256(b"%d;" % os.fstat(fd).st_size)
        for offset, data in blocks(fd):
            hasher.update(b"%d,%d;" % (offset, len(data)))
            hasher.update(data)
        return hasher.digest()
    finally:
        os.close(fd)
