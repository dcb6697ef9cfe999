"""Making sure that a tool rebuilds what has changed, although it goes by times and a caller can set any time.

In a copy of the workspace we choose the times: a file that has changed gets a new one, and a file that has not keeps
the one that the cache was built with. In the workspace itself we can only look at the files. Either way, what no
file's time will tell a tool is noted in an `Outdated`, which then mends the cache.
"""

from __future__ import annotations

import marshal
import os
import stat
import time
from collections.abc import Container, Iterable
from typing import Any

from gaterunner.kernel import nofollow
from gaterunner.util import tables, work

from .index import LINK, Version
from .outdated import SECOND, Outdated, is_source

Basis = dict[str, bytes]  # the files that a snapshot was made from, as `Mirror.versions` gives them
Stamps = dict[str, bytes]  # for each folder of the workspace, the marshalled stamps of its files
_STABLE_MARSHAL = 2  # later versions may give other bytes for equal values


class Times:
    """Chooses the times of a copy's files, for caches that were last written at `used_ns`.

    With a `basis` they have just come from a snapshot, and what the copy held before has no say. With `shows_touch`,
    a file that was only touched gets its new time, so that `touch` forces a rebuild as it does outside.
    """

    def __init__(self, outdated: Outdated, used_ns: int, basis: Basis | None, *, shows_touch: bool) -> None:
        self.outdated = outdated
        self.basis = basis
        self._used_ns = used_ns
        self._shows_touch = shows_touch
        self._seconds: dict[str, set[int]] = {}  # those that earlier versions of a changed file had

    def built_from(self, folder: str, copied: dict[str, Version]) -> dict[str, Version]:
        """Return the versions of a folder's files that the caches were built from. `copied` are the last run's."""
        return copied if self.basis is None else _in_folder(self.basis, folder)

    def choose(self, path: str, new: Version, old: Version | None) -> int:
        """Return the time to give a file. `new` has the one that it came with."""
        digest, _, own_ns = new
        is_recent = own_ns > self._used_ns or not self._used_ns
        if old and old[0] == digest:
            return own_ns if is_recent and self._shows_touch else old[2]
        chosen = own_ns if is_recent else time.time_ns()
        if old:
            taken = self._seconds.setdefault(path, set())
            if old[1] == new[1] or taken:  # Python and mypy compare only the size and the whole second
                taken.add(old[2] // SECOND)
            while chosen // SECOND in taken:
                chosen = (chosen // SECOND + 1) * SECOND
        return chosen

    def compare(self, folder: str, old: dict[str, Version], new: dict[str, Version]) -> None:
        """Note the changes in one folder that new times cannot show."""
        for name, before in old.items():
            now = new.get(name)
            if now is None:
                self.outdated.note_gone(nofollow.join(folder, name))
            elif now[0] != before[0]:
                self.outdated.note_changed(nofollow.join(folder, name), is_link=LINK in (before[1], now[1]))


def _in_folder(by_folder: dict[str, bytes], folder: str) -> dict[str, Any]:
    files: dict[str, Any] = marshal.loads(by_folder[folder]) if folder in by_folder else {}
    return files


def compare_with_basis(workspace: str, basis: Basis, outdated: Outdated) -> None:
    """Note how the workspace itself differs from the files that a snapshot was made from."""
    for folder in basis:
        for name, (digest, size, old_ns) in _in_folder(basis, folder).items():
            work.check()
            path = nofollow.join(folder, name)
            file = os.path.join(workspace, path)
            try:
                found = os.lstat(file)
                if size == LINK or not stat.S_ISREG(found.st_mode):
                    if os.fsencode(os.readlink(file)) != digest:
                        outdated.note_changed(path, is_link=True)
                elif found.st_size != size or nofollow.digest(file) != digest:
                    outdated.note_changed(path, is_link=False)
                    outdated.note_time(found.st_mtime_ns, looks_same=found.st_mtime_ns // SECOND == old_ns // SECOND)
            except (FileNotFoundError, NotADirectoryError):
                outdated.note_gone(path)
            except OSError:
                outdated.note_changed(path, is_link=True)


def stamps(workspace: str, skipped: Container[str]) -> Stamps:
    """Look at each file of the workspace that a cache could be built from, outside the `skipped` folders."""
    found = {}
    marks = set(tables.load("caches")["sources"]["never_beside"])
    with nofollow.Cursor(workspace, is_ours=False) as cursor:
        for folder, below in nofollow.traverse(cursor):
            entries = list(cursor.entries())
            if folder and any(entry.name in marks for entry in entries):
                continue
            found[folder] = marshal.dumps(dict(_file_stamps(entries)), _STABLE_MARSHAL)
            names = (entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            below += [name for name in names if is_source(name) and nofollow.join(folder, name) not in skipped]
    return found


def _file_stamps(entries: list[os.DirEntry[str]]) -> Iterable[tuple[str, tuple[int, int, int, int]]]:
    for entry in entries:
        try:
            found = entry.stat(follow_symlinks=False)
        except OSError:
            continue  # it has just gone
        if not stat.S_ISDIR(found.st_mode):
            size = LINK if stat.S_ISLNK(found.st_mode) else found.st_size
            yield entry.name, (found.st_ino, found.st_ctime_ns, size, found.st_mtime_ns)


def compare_stamps(before: Stamps, now: Stamps, used_ns: int, outdated: Outdated) -> None:
    """Note how the workspace itself has changed since the run that saw `before`, and that ended at `used_ns`."""
    for folder in before.keys() | now.keys():
        if before.get(folder) == now.get(folder):
            continue
        old, new = _in_folder(before, folder), _in_folder(now, folder)
        for name in old.keys() - new.keys():
            outdated.note_gone(nofollow.join(folder, name))
        for name, stamp in new.items():
            if stamp == old.get(name) or not is_source(name):
                continue
            *_, size, time_ns = stamp
            looks_same = False
            if name in old:
                *_, old_size, old_ns = old[name]
                outdated.note_changed(nofollow.join(folder, name), is_link=LINK in (size, old_size))
                looks_same = (size, time_ns // SECOND) == (old_size, old_ns // SECOND)
            if looks_same or time_ns <= used_ns:
                outdated.note_time(time_ns, looks_same=looks_same)
