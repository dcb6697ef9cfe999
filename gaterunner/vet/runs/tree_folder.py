"""The folder that gates get in place of the workspace. It holds one tree after another, and no gate can write it.

File times have two jobs. They make a tool such as `make` rebuild what the change outdates, and nothing else: a file
that is as approved has an old time, in the order of the times at `trust`, and every other file has the present time.
They also must not tell a gate which run it is in. So changed files are written anew for every run, and so is each
test that may become a twin.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Collection

from gaterunner.trees import snapshots
from gaterunner.trees.snapshots import EXECUTABLE, LINK, Entry, Files
from gaterunner.vet.approved_tree import ApprovedTree

from .fake_git import FakeGit

_SECOND = 10**9
_OLD_TIME_NS = 1_000_000_000 * _SECOND


class TreeFolder:
    def __init__(self, folder: str, approved: ApprovedTree) -> None:
        self.folder = folder
        self.folders: set[str] = set()  # those that it holds now
        self._contents = approved.contents
        self._approved = snapshots.overlay(approved.ignored, approved.files)
        self._ranks = _ranks(approved)
        self._empty = approved.recorded.empty if approved.recorded else []
        has_git = os.path.lexists(os.path.join(approved.policy.workspace, ".git"))
        self._git = FakeGit(approved.contents, approved.tag, approved.remote) if has_git else None
        self._old: Files = {}  # the files that it holds with an old time
        self._new: set[str] = set()
        os.mkdir(folder, 0o755)

    def show(
        self,
        files: Files,
        ignored: Files,
        *,
        borrowed: Collection[str],
        renewed: Collection[str],
        check: Callable[[], None],
    ) -> None:
        """Make the folder hold `files`, with the `ignored` ones laid under them.

        Each `borrowed` folder gets a parent to be placed in. `renewed` are written anew even if they are as approved.
        """
        files = {path: entry for path, entry in files.items() if not os.path.isabs(path)}
        wanted = snapshots.overlay(ignored, files)
        old = {path: entry for path, entry in wanted.items() if self._approved.get(path) == entry}
        for path in renewed:
            old.pop(path, None)
        in_git = self._git.files(files) if self._git else {}
        new = (wanted.keys() - old.keys()) | {f".git/{name}" for name in in_git}
        for path in self._new | (self._old.keys() - old.keys()):
            os.unlink(os.path.join(self.folder, path))
        folders = {folder for path in new | old.keys() for folder in snapshots.folders_above(path)}
        for empty in [*self._empty, *filter(None, map(os.path.dirname, borrowed))]:
            chain = [empty, *snapshots.folders_above(empty)]
            if wanted.keys().isdisjoint(chain):  # the change may have put a file or a link there
                folders.update(chain)
        self._arrange_folders(folders)
        now_ns = time.time_ns()
        for path, entry in wanted.items():
            check()
            if path in new:
                self._write(path, entry, now_ns)
            elif path not in self._old:
                self._write(path, entry, _OLD_TIME_NS + self._ranks.get(path, 0) * _SECOND)
        for name, content in in_git.items():
            with open(os.path.join(self.folder, ".git", name), "xb") as file:
                file.write(content)
        self._old, self._new = old, new

    def _arrange_folders(self, wanted: set[str]) -> None:
        """Make and remove folders. This comes before any link is made, so that nothing is written through one."""
        for folder in sorted(self.folders - wanted, reverse=True):
            os.rmdir(os.path.join(self.folder, folder))
        for folder in sorted(wanted - self.folders):
            os.mkdir(os.path.join(self.folder, folder), 0o755)
        self.folders = wanted

    def _write(self, path: str, entry: Entry, time_ns: int) -> None:
        target = os.path.join(self.folder, path)
        if entry.mode == LINK:
            os.symlink(self._contents.read(entry.digest), os.fsencode(target))
        else:
            shutil.copyfile(self._contents.path(entry.digest), target)
            os.chmod(target, 0o755 if entry.mode == EXECUTABLE else 0o644)
        os.utime(target, ns=(time_ns, time_ns), follow_symlinks=False)


def _ranks(approved: ApprovedTree) -> dict[str, int]:
    """Rank the approved files by age. A file of a commit that is not as `trust` saw it is newer than all the rest."""
    recorded = approved.recorded
    if not (recorded and approved.ignored):
        return {}
    newest = max(recorded.order.values(), default=0) + 1
    ranks = {path: recorded.order.get(path, 0) for path in approved.ignored}
    for path, entry in approved.files.items():
        ranks[path] = recorded.order.get(path, newest) if recorded.files.get(path) == entry else newest
    return ranks
