"""A copy of a tree that is kept, and brought up to date by what has changed.

An index holds two stamps for each entry: one of the source's and one of the copy's. A stamp is made of the inode
and the change time, which no program can set. So an entry is copied again if the source's stamp has changed, and
is the gate's doing if the copy's has.

`update` reads the source before a run, and `survey` reads the copy after it. The survey marks the folders that the
gate has touched, and the next update puts them right. Where no survey was finished, it reads the whole copy too.

Both pass over a folder whose own stamp is as it was, since it then lists the same names, if those files' change times
add up as they did. A write moves a change time forward, so the sum shows any write.
"""

from __future__ import annotations

import errno
import marshal
import os
import stat
import time
from collections.abc import Iterable, Iterator
from typing import Literal

from gaterunner.kernel import nofollow
from gaterunner.util import paths, tables, work

from .index import LINK, Details, Index, Sum, Summary, Version
from .mtimes import Times
from .outdated import mentions

Kind = Literal["added", "modified", "deleted"]

_TIME_BITS = 64
_FOLDER = 0  # in place of a stamp. Each folder has a record of its own
_UNREADABLE = (errno.ENOENT, errno.EACCES, errno.ELOOP, errno.EINVAL)  # just replaced, or closed to the gate as well


class Move:
    """Says that a tree's copy is seen at another path than the tree itself."""

    def __init__(self, old: str, new: str) -> None:
        self.old, self.new = old, new

    def link(self, text: str, folder: str) -> str:
        """Return what a link in `folder`, a path from the root, must say in the copy to keep its meaning."""
        leads = os.path.normpath(os.path.join(self.old, folder, text))
        if not paths.within(leads, self.old):
            return leads
        return paths.moved(leads, self.old, self.new) if os.path.isabs(text) else text


class Mirror:
    """Keeps the copy at `root`. `index` is a folder that no gate can reach. One process at a time may use it."""

    def __init__(self, root: str, index: str) -> None:
        self.root = root
        self._index = Index(index)
        self._source = ""
        self._move: Move | None = None
        self._reserved: dict[str, set[str]] = {}
        self._left_out: dict[str, set[str]] = {}

    def save(self) -> None:
        self._index.save()

    def update(
        self,
        source: str,
        *,
        hidden: Iterable[str] = (),
        reserved: Iterable[str] = (),
        move: Move | None = None,
        times: Times | None = None,
    ) -> None:
        """Make the copy equal to `source`, less the `hidden` paths. The `reserved` ones are left as they are.

        Files keep their times, unless `times` is given. That chooses others, and learns what has changed.
        """
        self._source, self._move, self._reserved = source, move, _by_folder(reserved)
        self._left_out = _by_folder([*hidden, *reserved])
        index, visited = self._index, []
        believed = {} if _is_afresh(times) else dict(index.summaries)
        was_surveyed, index.is_surveyed = index.is_surveyed, False
        os.makedirs(self.root, 0o700, exist_ok=True)
        with nofollow.Cursor(source, is_ours=False) as theirs, nofollow.Cursor(self.root, is_ours=True) as ours:
            for path, below in nofollow.traverse(theirs, ours):
                known = believed.get(path)
                if not (
                    known
                    and (known["source"], known["copy"]) == (_stamp(theirs.found), _stamp(ours.found))
                    and known["left_out"] == self._left_out.get(path, set())
                    and _are_same(theirs.fd, known["source_files"])
                    and (was_surveyed or _are_same(ours.fd, known["copy_files"]))
                ):
                    self._update_folder(path, theirs, ours, times)
                visited.append(path)
                below += index.summaries[path]["subfolders"]
        if times:
            known_folders = index.summaries if times.basis is None else times.basis
            for path in known_folders.keys() - visited:
                times.compare(path, times.built_from(path, marshal.loads(index.details(path)["versions"])), {})
        index.keep_only(visited)
        # The Stage now makes the reserved paths. A folder above one may change within the tick of its last stamp.
        for folder in self._reserved:
            for above in paths.ancestors(f"/{folder}/reserved"):
                index.doubt(above.strip("/"))

    def _update_folder(self, path: str, theirs: nofollow.Cursor, ours: nofollow.Cursor, times: Times | None) -> None:
        is_listing_settled = paths.settled([paths.stamp_of(theirs.found)], time.time_ns())
        sources = _stamps(theirs, self._left_out.get(path, ()))
        known = self._index.details(path)
        old_sources, old_copies, old_versions = known["sources"], known["copies"], marshal.loads(known["versions"])
        if ours.found.st_mode & 0o700 != 0o700:
            os.fchmod(ours.fd, 0o700)
        copies = _stamps(ours, self._reserved.get(path, ()))
        for name, stamp in list(copies.items()):
            if stamp == _FOLDER:
                is_good = sources.get(name) == _FOLDER
            else:
                is_good = stamp == old_copies.get(name) and sources.get(name) == old_sources.get(name)
            if not is_good or name in known["unsettled"]:
                nofollow.remove(name, ours.fd)
                del copies[name]
        versions, unsettled = {}, []
        built_from = times.built_from(path, old_versions) if times else {}
        for name, stamp in sources.items():
            work.check()
            is_new = name not in copies
            if stamp == _FOLDER:
                if is_new:
                    os.mkdir(name, 0o700, dir_fd=ours.fd)
                    copies[name] = _FOLDER
            elif is_new or _is_afresh(times):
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
                if times:
                    digest = old_versions[name][0] if name in old_versions and not is_new else None
                    file = nofollow.join(path, name)
                    versions[name] = _give_time(file, name, ours.fd, found, digest, times, built_from.get(name))
                copies[name] = _stamp(os.lstat(name, dir_fd=ours.fd))
            elif name in old_versions:
                versions[name] = old_versions[name]
        if times:
            times.compare(path, built_from, versions)
        mode = _finish_folder(ours.fd, theirs.found)
        source_files = _sum(sources)
        summary: Summary = {
            "source": _stamp(theirs.found) if is_listing_settled and not unsettled else None,
            "copy": _stamp(os.fstat(ours.fd)),
            "source_files": source_files,
            "copy_files": _sum(copies, source_files[0]),
            "subfolders": [name for name, stamp in sources.items() if stamp == _FOLDER],
            "left_out": self._left_out.get(path, set()),
            "mode": mode,
            "bytes": sum(nofollow.cost(entry.stat(follow_symlinks=False)) for entry in ours.entries()),
        }
        details: Details = {
            "sources": sources,
            "copies": copies,
            "versions": marshal.dumps(versions),
            "unsettled": set(unsettled),
        }
        self._index.put(path, summary, details)

    def _copy(self, path: str, name: str, found: os.stat_result, theirs: int, ours: int) -> bool:
        """Copy one entry. Return False if it is of a kind that a copy leaves out, such as a FIFO."""
        move = self._move
        if stat.S_ISLNK(found.st_mode):
            text = os.readlink(name, dir_fd=theirs)
            os.symlink(move.link(text, path) if move else text, name, dir_fd=ours)
        elif not stat.S_ISREG(found.st_mode) or (move and _names_its_place(name, theirs, move.old)):
            return False
        else:
            with open(nofollow.open_file(name, theirs), "rb", 0) as source:
                target = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=ours)
                try:
                    nofollow.copy_content(source.fileno(), target)
                    os.fchmod(target, found.st_mode & 0o777 | stat.S_IRUSR)
                finally:
                    os.close(target)
        os.utime(name, ns=(found.st_mtime_ns, found.st_mtime_ns), dir_fd=ours, follow_symlinks=False)
        return True

    def note_edit(self, path: str, times: Times) -> None:
        """Give a new time to a file that we have edited in the copy, and remember that the run builds from that."""
        folder, name = os.path.split(path)
        file, details = os.path.join(self.root, path), self._index.details(folder)
        versions = marshal.loads(details["versions"])
        if folder not in self._index.summaries or nofollow.is_folder(file):
            return
        if os.path.lexists(file):
            versions[name] = _give_time(path, file, None, os.lstat(file), None, times, versions.get(name))
        else:
            versions.pop(name, None)
            times.outdated.note_gone(path)
        details["versions"] = marshal.dumps(versions)
        self._index.put(folder, self._index.summaries[folder], details)

    def survey(self) -> dict[str, Kind]:
        """Return what has been done to the copy since the update."""
        changes: dict[str, Kind] = {}
        summaries = self._index.summaries
        with nofollow.Cursor(self.root, is_ours=True) as ours:
            for path, below in nofollow.traverse(ours):
                known = summaries.get(path)
                has_same_names = known and known["source"] and known["copy"] == _stamp(ours.found)
                if known and has_same_names and _are_same(ours.fd, known["copy_files"]):
                    below += known["subfolders"]
                    continue
                self._index.doubt(path)
                before, now = self._index.details(path)["copies"], _stamps(ours, self._reserved.get(path, ()))
                below += [name for name, stamp in now.items() if stamp == _FOLDER]
                if path and known and ours.found.st_mode != known["mode"]:
                    changes[path] = "modified"
                for name in before.keys() | now.keys():
                    if before.get(name) != now.get(name):
                        changes.update(self._compare(path, name, before.get(name), now.get(name), ours.fd))
        self._index.is_surveyed = True
        return changes

    def _compare(self, folder: str, name: str, old: int | None, new: int | None, fd: int) -> Iterator[tuple[str, Kind]]:
        work.check()
        path = nofollow.join(folder, name)
        if old is None:
            yield path, "added"
        elif new is None:
            yield path, "deleted"
        elif _FOLDER in (old, new) or self._differs(folder, name, fd):
            yield path, "modified"
        gone = [path] if old == _FOLDER else []
        for parent in gone:
            for child, stamp in self._index.details(parent)["copies"].items():
                yield nofollow.join(parent, child), "deleted"
                if stamp == _FOLDER:
                    gone.append(nofollow.join(parent, child))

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
            return nofollow.digest(source) != nofollow.digest(name, fd)
        except OSError:
            return True

    def vouch(self) -> None:
        """Declare that nothing can have written the copy, so that it needs no survey."""
        self._index.is_surveyed = True

    def was_copied_from(self, path: str, found: os.stat_result | None) -> bool:
        """Whether a path of the source, which is now as `found` says, was just so at the update."""
        folder, name = os.path.split(path)
        return self._index.details(folder)["sources"].get(name) == (found and _stamp(found))

    def versions(self) -> dict[str, bytes]:
        """Return, for each folder, its files' versions by name, marshalled."""
        return {path: self._index.details(path)["versions"] for path in self._index.summaries}

    def size(self) -> int:
        return sum(known["bytes"] for known in self._index.summaries.values())


def seal(marker: str) -> None:
    """Wait for the file system's clock to tick. From then on, any write gives an entry a new stamp."""
    with open(marker, "wb") as file:
        os.utime(file.fileno())
        first = os.fstat(file.fileno()).st_ctime_ns
        os.utime(file.fileno())
        while os.fstat(file.fileno()).st_ctime_ns == first:
            time.sleep(0.001)
            os.utime(file.fileno())


def _is_afresh(times: Times | None) -> bool:
    """Whether the caches were just started anew, so that unchanged files need their times chosen again too."""
    return times is not None and times.basis is not None


def _give_time(
    path: str, name: str, fd: int | None, found: os.stat_result, digest: bytes | None, times: Times, old: Version | None
) -> Version:
    """Set the time of `name` in the open folder `fd`. `found` describes the file that it was copied from."""
    if stat.S_ISLNK(found.st_mode):
        return os.fsencode(os.readlink(name, dir_fd=fd)), LINK, 0
    digest = digest or nofollow.digest(name, fd)
    chosen = times.choose(path, (digest, found.st_size, found.st_mtime_ns), old)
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
    return name in known and mentions(name, folder, (os.fsencode(place),))


def _stamp(found: os.stat_result) -> int:
    """Pack an entry's identity and change time into one number, to save memory. The time is in the low bits."""
    return hash((found.st_dev, found.st_ino)) << _TIME_BITS | found.st_ctime_ns % (1 << _TIME_BITS)


def _stamps(cursor: nofollow.Cursor, left_out: Iterable[str]) -> dict[str, int]:
    stamps = {}
    for entry in cursor.entries():
        if entry.is_dir(follow_symlinks=False):
            stamps[entry.name] = _FOLDER
            continue
        try:
            stamps[entry.name] = _stamp(entry.stat(follow_symlinks=False))
        except (FileNotFoundError, PermissionError):
            continue
    for name in left_out:
        stamps.pop(name, None)
    return stamps


def _sum(stamps: dict[str, int], likely_names: bytes = b"") -> Sum:
    """Sum the files' change times. If their names equal `likely_names`, that object is shared, to save memory."""
    times = {name: stamp % (1 << _TIME_BITS) for name, stamp in stamps.items() if stamp != _FOLDER}
    names = os.fsencode("/".join(sorted(times)))
    return likely_names if names == likely_names else names, sum(times.values())


def _are_same(folder: int, known: Sum) -> bool:
    """Whether none of a folder's known files has been written. A large tree spends nearly all its time here."""
    names, total = known
    lstat = os.lstat
    try:
        return not names or total == sum([lstat(name, dir_fd=folder).st_ctime_ns for name in names.split(b"/")])
    except OSError:
        return False


def _by_folder(names: Iterable[str]) -> dict[str, set[str]]:
    grouped: dict[str, set[str]] = {}
    for folder, name in map(os.path.split, names):
        grouped.setdefault(folder, set()).add(name)
    return grouped
