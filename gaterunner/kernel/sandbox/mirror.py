"""A copy of a tree that is kept, and brought up to date by what has changed.

An index holds two stamps for each entry: one of the source's and one of the copy's. A stamp is made of the inode
and the change time, which no program can set. So an entry is copied again if the source's stamp has changed, and
is the gate's doing if the copy's has.

`update` reads the source before a run, and `survey` reads the copy after it. The survey marks the folders that the
gate has touched, and the next update puts them right. Where no survey was finished, it reads the whole copy too.
"""

from __future__ import annotations

import errno
import marshal
import os
import stat
import time

from gaterunner.util import paths, state, tables, work

from . import trees
from .trees import Cursor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any, Literal

    Kind = Literal["added", "modified", "deleted"]
    Version = tuple[bytes, int, int]  # a file's digest, its size, and the time that it was given. A link's size is -1
    # Chooses a file's time in the copy, from its folder, its name, its version in the source and the one before.
    Timing = Callable[[str, str, Version, Version | None], int]

_FORMAT = 1
_FOLDER = 0  # in place of a stamp. Each folder has a record of its own
_UNREADABLE = (errno.ENOENT, errno.EACCES, errno.ELOOP, errno.EINVAL)  # just replaced, or closed to the gate as well


class Move:
    """Says that a tree's copy is seen at another path than the tree itself."""

    def __init__(self, old: str, new: str) -> None:
        self.old, self.new = old, new

    def link(self, text: str, folder: str) -> str:
        """What a link must say in order to keep its meaning. `folder` holds it, and is a path from the root."""
        leads = os.path.normpath(os.path.join(self.old, folder, text))
        if not paths.within(leads, self.old):
            return leads
        return paths.moved(leads, self.old, self.new) if os.path.isabs(text) else text


class Mirror:
    """`index` is a file that no gate can reach. Only one process at a time may use a mirror."""

    def __init__(self, root: str, index: str) -> None:
        self.root = root
        self._index = index
        # For each folder, a dict of:
        #   "sources", "copies"   the stamps of its entries
        #   "versions"            those of its files and links, if the update had a `timing`
        #   "own"                 the stamps of the source's folder and the copy's, or None if it must be looked at
        #   "mode"                the copy's folder's
        #   "unsettled"           names that were written so shortly before they were copied that a second write
        #                         might have left the stamp as it was
        #   "bytes"               the room that its files take
        # The first three stay marshalled until they are needed, which takes a fifth of the memory.
        self._folders: dict[str, dict[str, Any]] = {}
        self._is_surveyed = False
        self._has_news = False
        self._source = ""
        self._move: Move | None = None
        self._reserved: dict[str, set[str]] = {}
        try:
            with open(index, "rb") as file:
                version, self._is_surveyed, folders = marshal.loads(file.read())
            self._folders = folders if version == _FORMAT else {}
        except (OSError, ValueError, EOFError, TypeError):
            pass  # then nothing in the copy is believed
        self._saved_as_surveyed = self._is_surveyed

    def save(self) -> None:
        if self._has_news or self._is_surveyed != self._saved_as_surveyed:
            state.write(self._index, marshal.dumps((_FORMAT, self._is_surveyed, self._folders)), durable=False)

    def update(
        self,
        source: str,
        *,
        hidden: Iterable[str] = (),
        reserved: Iterable[str] = (),
        move: Move | None = None,
        timing: Timing | None = None,
        retime: bool = False,
    ) -> None:
        """Make the copy equal to `source`, less the `hidden` paths. The `reserved` ones are left as they are.

        Files keep their times, unless `timing` chooses others. With `retime` it is asked about unchanged files too.
        """
        self._source, self._move, self._reserved = source, move, _by_folder(reserved)
        left_out = _by_folder([*hidden, *reserved])
        is_trusted, self._is_surveyed = self._is_surveyed and not retime, False
        visited = set()
        os.makedirs(self.root, 0o700, exist_ok=True)
        with Cursor(source, is_ours=False) as theirs, Cursor(self.root, is_ours=True) as ours:
            for path, below in trees.traverse(theirs, ours):
                sources = _stamps(theirs, left_out.get(path, ()))
                known = self._folders.get(path, {})
                own = (_stamp(theirs.found), _stamp(ours.found))
                if not (is_trusted and known.get("own") == own and _unpack(known, "sources") == sources):
                    self._update_folder(path, theirs, ours, sources, timing, retime)
                visited.add(path)
                below += [name for name, stamp in sources.items() if stamp == _FOLDER]
        self._folders = {path: known for path, known in self._folders.items() if path in visited}

    def _update_folder(
        self, path: str, theirs: Cursor, ours: Cursor, sources: dict[str, int], timing: Timing | None, retime: bool
    ) -> None:
        self._has_news = True
        known = self._folders.pop(path, {})
        old_sources, old_copies, old_versions = (_unpack(known, part) for part in ("sources", "copies", "versions"))
        if ours.found.st_mode & 0o700 != 0o700:
            os.fchmod(ours.fd, 0o700)
        copies = _stamps(ours, self._reserved.get(path, ()))
        for name, stamp in list(copies.items()):
            if stamp != old_copies.get(name):
                old_versions.pop(name, None)  # a gate wrote it, and may have built from what it wrote
            if stamp == _FOLDER:
                is_good = sources.get(name) == _FOLDER
            else:
                is_good = stamp == old_copies.get(name) and sources.get(name) == old_sources.get(name)
            if not is_good or name in known.get("unsettled", ()):
                trees.remove(name, ours.fd)
                del copies[name]
        versions, unsettled = {}, []
        for name, stamp in sources.items():
            work.check()
            is_new = name not in copies
            if stamp == _FOLDER:
                if is_new:
                    os.mkdir(name, 0o700, dir_fd=ours.fd)
                    copies[name] = _FOLDER
            elif is_new or (retime and timing):
                try:
                    found = os.lstat(name, dir_fd=theirs.fd)
                    if not paths.settled([paths.stamp_of(found)], time.time_ns()):
                        unsettled.append(name)
                    if is_new and not self._copy(path, name, found, theirs.fd, ours.fd):
                        continue
                except OSError as error:
                    if error.errno not in _UNREADABLE:
                        raise
                    continue
                if timing:
                    versions[name] = _give_time(path, name, found, ours.fd, timing, old_versions.get(name), is_new)
                copies[name] = _stamp(os.lstat(name, dir_fd=ours.fd))
            elif name in old_versions:
                versions[name] = old_versions[name]
        mode = _finish_folder(ours.fd, theirs.found)
        self._folders[path] = {
            "sources": marshal.dumps(sources),
            "copies": marshal.dumps(copies),
            "versions": marshal.dumps(versions),
            "own": None if unsettled else (_stamp(theirs.found), _stamp(os.fstat(ours.fd))),
            "mode": mode,
            "unsettled": set(unsettled),
            "bytes": sum(trees.cost(entry.stat(follow_symlinks=False)) for entry in ours.entries()),
        }

    def _copy(self, path: str, name: str, found: os.stat_result, theirs: int, ours: int) -> bool:
        """False for what a copy leaves out, such as a FIFO."""
        move = self._move
        if stat.S_ISLNK(found.st_mode):
            text = os.readlink(name, dir_fd=theirs)
            os.symlink(move.link(text, path) if move else text, name, dir_fd=ours)
        elif not stat.S_ISREG(found.st_mode) or (move and _names_its_place(name, theirs, move.old)):
            return False
        else:
            with open(trees.open_file(name, theirs), "rb", 0) as source:
                target = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=ours)
                try:
                    trees.copy_content(source.fileno(), target)
                    os.fchmod(target, found.st_mode & 0o777 | stat.S_IRUSR)
                finally:
                    os.close(target)
        os.utime(name, ns=(found.st_mtime_ns, found.st_mtime_ns), dir_fd=ours, follow_symlinks=False)
        return True

    def survey(self) -> dict[str, Kind]:
        """What has been done to the copy since the update."""
        changes: dict[str, Kind] = {}
        with Cursor(self.root, is_ours=True) as ours:
            for path, below in trees.traverse(ours):
                known = self._folders.get(path, {})
                before, now = _unpack(known, "copies"), _stamps(ours, self._reserved.get(path, ()))
                below += [name for name, stamp in now.items() if stamp == _FOLDER]
                if path and known and ours.found.st_mode != known["mode"]:
                    changes[path] = "modified"
                if now == before:
                    continue
                known["own"], self._has_news = None, True
                for name in before.keys() | now.keys():
                    if before.get(name) != now.get(name):
                        changes.update(self._compare(path, name, before.get(name), now.get(name), ours.fd))
        self._is_surveyed = True
        return changes

    def _compare(self, folder: str, name: str, old: int | None, new: int | None, fd: int) -> Iterator[tuple[str, Kind]]:
        work.check()
        path = trees.join(folder, name)
        if old is None:
            yield path, "added"
        elif new is None:
            yield path, "deleted"
        elif _FOLDER in (old, new) or self._differs(folder, name, fd):
            yield path, "modified"
        gone = [path] if old == _FOLDER else []
        for parent in gone:
            for child, stamp in _unpack(self._folders.get(parent, {}), "copies").items():
                yield trees.join(parent, child), "deleted"
                if stamp == _FOLDER:
                    gone.append(trees.join(parent, child))

    def _differs(self, folder: str, name: str, fd: int) -> bool:
        """A file that was only touched, or written with the same bytes, has not changed."""
        source = os.path.join(self._source, folder, name)
        try:
            old, new = os.lstat(source), os.lstat(name, dir_fd=fd)
            if stat.S_ISLNK(old.st_mode):
                text = self._move.link(os.readlink(source), folder) if self._move else os.readlink(source)
                return text != os.readlink(name, dir_fd=fd)
            if (stat.S_IFREG | old.st_mode & 0o777, old.st_size) != (new.st_mode, new.st_size):
                return True
            return trees.digest(source) != trees.digest(name, fd)
        except OSError:
            return True

    def vouch(self) -> None:
        """Spares the survey, where nothing can have written the copy."""
        self._is_surveyed = True

    def was_copied_from(self, path: str, found: os.stat_result | None) -> bool:
        """Whether a path of the source, which is now as `found` says, was just so at the update."""
        folder, name = os.path.split(path)
        return _unpack(self._folders.get(folder, {}), "sources").get(name) == (found and _stamp(found))

    def versions(self) -> dict[str, bytes]:
        """For each folder, its files' versions by name, marshalled."""
        return {path: known["versions"] for path, known in self._folders.items()}

    def size(self) -> int:
        return sum(known["bytes"] for known in self._folders.values())


def seal(marker: str) -> None:
    """Wait for the file system's clock to tick. From then on, any write gives an entry a new stamp."""
    with open(marker, "wb") as file:
        os.utime(file.fileno())
        first = os.fstat(file.fileno()).st_ctime_ns
        os.utime(file.fileno())
        while os.fstat(file.fileno()).st_ctime_ns == first:
            time.sleep(0.001)
            os.utime(file.fileno())


def _give_time(
    path: str, name: str, found: os.stat_result, fd: int, timing: Timing, before: Version | None, is_new: bool
) -> Version:
    if stat.S_ISLNK(found.st_mode):
        return os.fsencode(os.readlink(name, dir_fd=fd)), -1, 0
    digest = before[0] if before and not is_new else trees.digest(name, fd)
    chosen = timing(path, name, (digest, found.st_size, found.st_mtime_ns), before)
    if chosen != os.lstat(name, dir_fd=fd).st_mtime_ns:
        os.utime(name, ns=(chosen, chosen), dir_fd=fd)
    return digest, found.st_size, chosen


def _finish_folder(fd: int, source: os.stat_result) -> int:
    """Give the copy's folder the source's mode and time, and nothing that a gate has left on it."""
    try:
        for name in os.listxattr(fd):
            if not name.startswith("security."):
                os.removexattr(fd, name)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
    os.fchmod(fd, source.st_mode & 0o777 | 0o500)
    os.utime(fd, ns=(source.st_mtime_ns, source.st_mtime_ns))
    return os.fstat(fd).st_mode


def _names_its_place(name: str, folder: int, place: str) -> bool:
    known = tables.load("caches")["copies"]["names_its_place"]
    return name in known and trees.mentions(name, folder, (os.fsencode(place),))


def _stamp(found: os.stat_result) -> int:
    return hash(paths.stamp_of(found))  # one number takes half the memory of three


def _stamps(cursor: Cursor, left_out: Iterable[str]) -> dict[str, int]:
    """Nearly all of the time that a large tree costs is spent in this loop."""
    stamps, stamp_of = {}, paths.stamp_of
    for entry in cursor.entries():
        if entry.is_dir(follow_symlinks=False):
            stamps[entry.name] = _FOLDER
            continue
        try:
            stamps[entry.name] = hash(stamp_of(entry.stat(follow_symlinks=False)))
        except (FileNotFoundError, PermissionError):
            continue
    for name in left_out:
        stamps.pop(name, None)
    return stamps


def _unpack(known: dict[str, Any], part: str) -> dict[str, Any]:
    unpacked: dict[str, Any] = marshal.loads(known[part]) if known else {}
    return unpacked


def _by_folder(names: Iterable[str]) -> dict[str, set[str]]:
    grouped: dict[str, set[str]] = {}
    for folder, name in map(os.path.split, names):
        grouped.setdefault(folder, set()).add(name)
    return grouped
