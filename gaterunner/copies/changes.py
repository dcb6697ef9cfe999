"""What a gate in scratch mode has done to its workspace, whether that is an overlay or a copy."""

from __future__ import annotations

import os
import stat

from gaterunner.kernel import Scratch, nofollow
from gaterunner.util import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .mtimes import Times
    from .sync import Kind, Mirror


class _SurveyedScratch(Scratch):
    """Looks for the changes once, when they are first asked for."""

    _surveyed: dict[str, Kind] | None = None

    def _survey(self) -> dict[str, Kind]:
        raise NotImplementedError

    def _found(self) -> dict[str, Kind]:
        if self._surveyed is None:
            self._surveyed = self._survey()
        return self._surveyed

    def all_changes(self) -> list[tuple[str, Kind]]:
        found = self._found()
        implied = {os.path.dirname(path) for path in found}
        return sorted((path, kind) for path, kind in found.items() if path not in implied or kind == "modified")


class CopyScratch(_SurveyedScratch):
    """Finds the changes in a copy. `placed` are the paths in it that do not come from the workspace."""

    def __init__(self, workspace: str, mirror: Mirror, placed: list[str]) -> None:
        super().__init__(workspace, mirror.root)
        self._mirror = mirror
        self._made_for_them = {folder[1:] for path in placed for folder in paths.ancestors("/" + path)}
        self._ours: dict[str, paths.Stamp | None] = {}
        self._added: list[str] = []

    def prepare(self, edit: Callable[[str], None], times: Times | None) -> None:
        """Let `edit` change the copy. What it does is not listed as the gate's doing."""
        edit(self.work)
        edited = self._mirror.survey()
        if times:
            for path in edited:
                self._mirror.note_edit(path, times)
        self._ours = {path: paths.stamp(f"{self.work}/{path}") for path in edited}

    def _survey(self) -> dict[str, Kind]:
        changes = self._mirror.survey()
        self._added = [path for path, kind in changes.items() if kind == "added"]
        for path, stamp in self._ours.items():
            if paths.stamp(f"{self.work}/{path}") == stamp:
                changes.pop(path, None)
        for path in self._made_for_them:
            if changes.get(path) == "added":
                del changes[path]
        return changes

    def started_from(self, path: str, found: os.stat_result | None) -> bool:
        return self._mirror.was_copied_from(path, found)

    def discard(self, remove: Callable[[str], None]) -> None:
        """Free the room that the gate's new files take. The next update would remove them too."""
        self._found()
        for path in paths.outermost(self._added):
            remove(path)


class OverlayScratch(_SurveyedScratch):
    """Finds the changes in an overlay, whose upper layer holds each written file, and a device for each deleted."""

    def _survey(self) -> dict[str, Kind]:
        changes: dict[str, Kind] = {}
        upper = set()
        had_folder = {""}
        replaced: list[str] = []  # folders of which nothing shows through from the workspace
        for path, folder, name, new in nofollow.walk(self.work):
            upper.add(path)
            old = _lstat(f"{self.workspace}/{path}") if os.path.dirname(path) in had_folder else None
            if stat.S_ISCHR(new.st_mode):
                changes[path] = "deleted"
            elif old is None:
                changes[path] = "added"
            elif self._differs(path, old, new, folder):
                changes[path] = "modified"
            if old and stat.S_ISDIR(old.st_mode):
                had_folder.add(path)
                if not stat.S_ISDIR(new.st_mode) or _is_opaque(f"/proc/self/fd/{folder}/{name}"):
                    replaced.append(path)
        for path in paths.outermost(replaced):
            changes.update((gone, "deleted") for gone in self._below(path) if gone not in upper)
        return changes

    def _below(self, folder: str) -> Iterator[str]:
        try:
            for path, *_ in nofollow.walk(f"{self.workspace}/{folder}", is_ours=False):
                yield nofollow.join(folder, path)
        except OSError:
            return  # the workspace has changed since

    def _differs(self, path: str, old: os.stat_result, new: os.stat_result, folder: int) -> bool:
        """A file that was only touched, or written with the same bytes, has not changed."""
        if old.st_mode != new.st_mode:
            return True
        if stat.S_ISDIR(old.st_mode):
            return False
        original, name = f"{self.workspace}/{path}", os.path.basename(path)
        try:
            if stat.S_ISLNK(new.st_mode):
                return os.readlink(original) != os.readlink(name, dir_fd=folder)
            return old.st_size != new.st_size or nofollow.digest(original) != nofollow.digest(name, folder)
        except OSError:
            return True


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
