"""Making sure that a tool rebuilds what has changed, although it goes by times and a caller can set any time.

In a copy of the workspace we choose the times: a file that has changed gets a new one, and a file that has not keeps
the one that the cache was built with. In the workspace itself we can change only the cache, so we make its files
older than the oldest change. Where neither would do, the cache is emptied.
"""

from __future__ import annotations

import marshal
import os
import stat
import time

from gaterunner.kernel import nofollow
from gaterunner.util import paths, tables, work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .index import Version

Basis = dict[str, bytes]  # the files that a snapshot was made from, as `Mirror.versions` gives them
Toolchain = dict[str, tuple[int, int]]  # each program's size and time

_SECOND = 10**9
_MAX_PROGRAMS = 5000


def toolchain(search_path: str) -> Toolchain:
    """The known compilers, and all that the operator has put on PATH."""
    known = tables.load("caches")["toolchain"]
    found: Toolchain = {}
    for folder in search_path.split(":"):
        is_system = folder in known["system"]
        names = known["programs"] if is_system else [entry.name for entry in paths.listing(folder)[:_MAX_PROGRAMS]]
        for name in names:
            try:
                if name not in found and stat.S_ISREG((facts := os.stat(f"{folder}/{name}")).st_mode):
                    found[name] = facts.st_size, facts.st_mtime_ns
            except OSError:
                continue
    return found


def tools_differ(old: Toolchain, new: Toolchain) -> bool:
    """A program that only one side has does not count, since a terminal and an agent host seldom share a PATH."""
    return any(new.get(name, facts) != facts for name, facts in old.items())


class Times:
    """Chooses the times of a copy's files, for caches that were last written at `used_ns`.

    With a `basis` they have just come from a snapshot, and what the copy held before has no say.
    """

    def __init__(self, used_ns: int, basis: Basis | None, *, keeps_recent: bool) -> None:
        self._used_ns = used_ns
        self._basis = basis
        self._keeps_recent = keeps_recent  # whether a file that was only touched shows it
        self._folder: tuple[str | None, dict[str, Version]] = None, {}

    def __call__(self, folder: str, name: str, new: Version, old: Version | None) -> int:
        if self._basis is not None:
            if self._folder[0] != folder:
                self._folder = folder, _versions(self._basis, folder)
            old = self._folder[1].get(name)
        digest, size, own_ns = new
        is_recent = own_ns > self._used_ns or not self._used_ns
        if old and old[0] == digest:
            return own_ns if is_recent and self._keeps_recent else old[2]
        chosen = own_ns if is_recent else time.time_ns()
        if old and (size, chosen // _SECOND) == (old[1], old[2] // _SECOND):
            return (chosen // _SECOND + 1) * _SECOND  # Python and mypy compare only the size and the whole second
        return chosen


def _versions(basis: Basis, folder: str) -> dict[str, Version]:
    versions: dict[str, Version] = marshal.loads(basis[folder]) if folder in basis else {}
    return versions


def losses(basis: Basis, now: Basis, root: str) -> tuple[bool, bool]:
    """Whether a copy lacks a file that the basis has; and whether one of the basis's paths now leads elsewhere.

    A link can lead to a file of any age, so no time would tell a tool of that.
    """
    is_missing = False
    for folder in basis:
        current = _versions(now, folder)
        for name, old in _versions(basis, folder).items():
            new = current.get(name)
            if new is None and not os.path.exists(os.path.join(root, folder, name)):
                is_missing = True
            elif new is None or (new != old and -1 in (old[1], new[1])):
                return is_missing, True
    return is_missing, False


def reconcile(cache: str, workspace: str, basis: Basis) -> None:
    """Fit a cache that has come from a snapshot to the workspace itself."""
    times = list(_changed_times(workspace, basis))
    if None in times:
        nofollow.empty(cache)
    elif times:
        oldest = min(filter(None, times))
        for name in os.listdir(cache):
            if not _tool(name).get("any_time"):
                _age(f"{cache}/{name}", oldest - _SECOND)


def _changed_times(workspace: str, basis: Basis) -> Iterator[int | None]:
    """The time of each file that differs from the basis's. None where a tool might not notice the difference."""
    for folder in basis:
        for name, (digest, size, old_ns) in _versions(basis, folder).items():
            work.check()
            path = os.path.join(workspace, folder, name)
            try:
                found = os.lstat(path)
                if size == -1 or not stat.S_ISREG(found.st_mode):
                    if os.fsencode(os.readlink(path)) != digest:
                        yield None
                elif found.st_size != size or nofollow.digest(path) != digest:
                    is_telling = found.st_mtime_ns // _SECOND != old_ns // _SECOND and found.st_mtime_ns > _SECOND
                    yield found.st_mtime_ns if is_telling else None
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                yield None


def _tool(name: str) -> dict[str, object]:
    tool: dict[str, object] = tables.load("caches")["tools"].get(name, {})
    return tool


def _age(path: str, latest_ns: int) -> None:
    """Make a file, or all in a folder, no younger than this."""
    if os.lstat(path).st_mtime_ns > latest_ns:
        os.utime(path, ns=(latest_ns, latest_ns), follow_symlinks=False)
    if nofollow.is_folder(path):
        for _, folder, name, found in nofollow.walk(path):
            if found.st_mtime_ns > latest_ns:
                os.utime(name, ns=(latest_ns, latest_ns), dir_fd=folder, follow_symlinks=False)


def _mentions(path: str, words: tuple[bytes, ...]) -> bool:
    if not nofollow.is_folder(path):
        return nofollow.mentions(path, None, words)
    return any(nofollow.mentions(name, folder, words) for _, folder, name, _ in nofollow.walk(path))


def move_output(output: str, old_places: tuple[str, ...]) -> None:
    """Drop an output that names a path where the gate will no longer find its files."""
    if _mentions(output, tuple(map(os.fsencode, old_places))):
        nofollow.remove(output)


def move_cache(cache: str, old_places: tuple[str, ...]) -> None:
    """The same for each of a script's own entries in a cache. The known tools cope, or are made to rebuild."""
    os.chmod(cache, 0o700)
    for name in os.listdir(cache):
        if name not in tables.load("caches")["tools"]:
            move_output(f"{cache}/{name}", old_places)
        elif _tool(name).get("bakes_in"):
            _age(f"{cache}/{name}", 0)


def after_a_kill(cache: str) -> None:
    nofollow.empty(cache, keeping=[name for name, tool in tables.load("caches")["tools"].items() if tool.get("atomic")])


def drop_stale_bytecode(cache: str, workspace: str) -> None:
    """Python takes two versions of a file for one if they have the same size and were saved in the same second.

    An agent edits that fast. A file's change time tells them apart, and the cache lists which files to look at.
    """
    root = f"{cache}/bytecode{workspace}"
    if os.path.realpath(root) != root or not os.path.isdir(root):
        return
    with nofollow.Cursor(root, is_ours=True) as cursor:
        for folder, below in nofollow.traverse(cursor):
            for entry in cursor.entries():
                if entry.is_dir(follow_symlinks=False):
                    if entry.name != "site-packages":
                        below.append(entry.name)
                    continue
                source = paths.stamp(os.path.join(workspace, folder, entry.name.partition(".")[0] + ".py"))
                if source and source[2] >= entry.stat(follow_symlinks=False).st_mtime_ns:
                    os.unlink(entry.name, dir_fd=cursor.fd)
