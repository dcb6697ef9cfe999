"""Scratch mode's workspace: making a copy where there is no overlay, and listing what the gate changed."""

from __future__ import annotations

import fcntl
import os
import stat

from gaterunner.kernel.cancel import Cancel
from gaterunner.result import Change
from gaterunner.util import paths, tables

from .spec import SandboxKey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Literal

    from gaterunner.policy.access import Access

    Kind = Literal["added", "modified", "deleted"]

MAX_CHANGES = 200  # enough to see what a gate does; the rest are counted
_FICLONE = 0x40049409


class Scratch:
    """`work` is the copy, or the overlay's upper layer."""

    def __init__(self, workspace: str, work: str, source: str | None = None) -> None:
        self.source = source or workspace
        self.workspace = workspace
        self.work = work
        self.copied_bytes = 0
        self._before: dict[str, os.stat_result] | None = None

    def copy(
        self, key: SandboxKey, hidden: tuple[str, ...], cancel: Cancel, edit: Callable[[str], None] | None
    ) -> None:
        moved = key.strategy.runner == "landlock"  # bwrap mounts the copy at the workspace's own path
        venv = self.workspace + "/.venv"
        skipped = {*hidden, *([venv] * key.keeps_venv)}
        folders = []
        # fwalk goes by descriptor, so a folder swapped for a link meanwhile brings nothing in.
        for folder, subfolders, files, fd in os.fwalk(self.source):
            folder = self.workspace + folder.removeprefix(self.source)
            target = self.work + folder.removeprefix(self.workspace)
            os.mkdir(target, 0o700)
            folders.append((target, os.fstat(fd)))
            subfolders[:] = [name for name in subfolders if f"{folder}/{name}" not in skipped]
            for name in subfolders + [name for name in files if f"{folder}/{name}" not in skipped]:
                cancel.check()
                try:
                    self._copy_entry(fd, folder, name, f"{target}/{name}", moved)
                except (FileNotFoundError, PermissionError):
                    continue  # just deleted, or as unreadable to the gate as it is here
        if key.keeps_venv:
            os.symlink(venv, self.work + "/.venv") if moved else os.mkdir(self.work + "/.venv")
        if moved:
            self._link_version_files(key.access)
        if edit:
            edit(self.work)
        for target, found in reversed(folders):
            if os.path.isdir(target) and not os.path.islink(target):
                os.chmod(target, stat.S_IMODE(found.st_mode))
                os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))
        self._before = dict(_walk(self.work, ""))
        self.copied_bytes = sum(found.st_blocks for found in self._before.values()) * 512

    def _link_version_files(self, access: Access) -> None:
        """Those above the workspace must be above its copy too, or a version manager would pick another version."""
        for name in tables.load("toolchains")["version_files"]:
            files = (os.path.join(folder, name) for folder in paths.ancestors(self.workspace))
            if nearest := next((file for file in files if access.shows(file) and os.path.isfile(file)), None):
                os.symlink(nearest, os.path.join(os.path.dirname(self.work), name))

    def _copy_entry(self, fd: int, folder: str, name: str, target: str, moved: bool) -> None:
        found = os.lstat(name, dir_fd=fd)
        if stat.S_ISLNK(found.st_mode):
            text = os.readlink(name, dir_fd=fd)
            os.symlink(self._retarget(text, folder) if moved else text, target)
        elif stat.S_ISREG(found.st_mode):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(name, flags, dir_fd=fd), "rb", 0) as source, open(target, "xb", 0) as copy:
                try:
                    fcntl.ioctl(copy, _FICLONE, source.fileno())
                except OSError:
                    while os.sendfile(copy.fileno(), source.fileno(), None, 1 << 30):
                        pass
                os.fchmod(copy.fileno(), found.st_mode & 0o777)
                os.utime(copy.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))

    def _retarget(self, text: str, folder: str) -> str:
        """Keep a link's meaning in a copy that lies elsewhere."""
        leads = os.path.normpath(os.path.join(folder, text))
        if not paths.within(leads, self.workspace):
            return leads
        return self.work + leads.removeprefix(self.workspace) if os.path.isabs(text) else text

    def changes(self) -> tuple[list[Change], int]:
        """The first changes in order of path, and how many more there are."""
        found = dict(self._overlay_changes() if self._before is None else self._copy_changes(self._before))
        # A folder is listed only when it is empty: otherwise its content says it all.
        implied = {os.path.dirname(path) for path in found}
        names = sorted(path for path in found if path not in implied or found[path] == "modified")
        return [Change(path, found[path]) for path in names[:MAX_CHANGES]], len(names[MAX_CHANGES:])

    def _copy_changes(self, before: dict[str, os.stat_result]) -> Iterator[tuple[str, Kind]]:
        after = dict(_walk(self.work, ""))
        yield from ((path, "deleted") for path in before if path not in after)
        for path, new in after.items():
            if (old := before.get(path)) is None:
                yield path, "added"
            elif _marks(old) != _marks(new) and self._differs(path, old, new):
                yield path, "modified"

    def _overlay_changes(self) -> Iterator[tuple[str, Kind]]:
        upper = dict(_walk(self.work, ""))
        had_folder = {""}
        replaced: set[str] = set()  # folders of which nothing shows through from the workspace
        for path, new in upper.items():
            parent = os.path.dirname(path)
            old = _lstat(f"{self.workspace}/{path}") if parent in had_folder else None
            if stat.S_ISCHR(new.st_mode):  # a whiteout
                yield path, "deleted"
            elif old is None:
                yield path, "added"
            elif self._differs(path, old, new):
                yield path, "modified"
            if old and stat.S_ISDIR(old.st_mode):
                had_folder.add(path)
                if parent in replaced or not stat.S_ISDIR(new.st_mode) or _is_opaque(f"{self.work}/{path}"):
                    if parent not in replaced:
                        below = _walk(self.workspace, path, unlock=False)
                        yield from ((gone, "deleted") for gone, _ in below if gone not in upper)
                    replaced.add(path)

    def _differs(self, path: str, old: os.stat_result, new: os.stat_result) -> bool:
        """A file that was only touched, or written with the same bytes, has not changed."""
        if stat.S_ISDIR(old.st_mode) or old.st_mode != new.st_mode or old.st_size != new.st_size:
            return old.st_mode != new.st_mode or not stat.S_ISDIR(old.st_mode)
        read = os.readlink if stat.S_ISLNK(new.st_mode) else paths.digest
        try:
            return read(f"{self.source}/{path}") != read(f"{self.work}/{path}")
        except OSError:
            return True


def _walk(root: str, start: str, unlock: bool = True) -> Iterator[tuple[str, os.stat_result]]:
    """Every entry below `start`, each folder before its content. `unlock` opens folders that a gate closed."""
    pending = [start]
    while pending:
        folder = pending.pop()
        if unlock and not os.access(f"{root}/{folder}", os.R_OK | os.X_OK):
            try:
                os.chmod(f"{root}/{folder}", 0o700)
            except OSError:
                continue  # deeper than a path can name
        for entry in paths.listing(f"{root}/{folder}"):
            path = os.path.join(folder, entry.name)
            if found := _lstat(entry.path):
                yield path, found
                if stat.S_ISDIR(found.st_mode):
                    pending.append(path)


def _marks(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ctime_ns, found.st_mtime_ns, found.st_mode, found.st_size


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _is_opaque(folder: str) -> bool:
    try:
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    except OSError:
        return False
