"""The folder that gates get in place of the workspace. It holds one tree after another, and no gate can write it.

Its files' times must not tell a gate which run it is in. A file that is as approved has one fixed old time.
Every other file is written anew for every run, and so is each test that may become a twin.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Collection

from gaterunner.trees import snapshots
from gaterunner.trees.snapshots import EXECUTABLE, LINK, Contents, Entry, Files

from .fake_git import FakeGit

_OLD_TIME_NS = 1_000_000_000 * 10**9


class TreeFolder:
    def __init__(self, folder: str, approved: Files, ignored: Files, contents: Contents, *, has_git: bool) -> None:
        self.folder = folder
        self._ignored, self._contents = ignored, contents
        self._approved = snapshots.overlay(ignored, approved)
        self._git = FakeGit(contents) if has_git else None
        self._old: Files = {}  # what it holds with the old time
        self._new: set[str] = set()
        self._folders: set[str] = set()
        os.mkdir(folder, 0o755)

    def show(self, files: Files, renewed: Collection[str], check: Callable[[], None]) -> None:
        """Make it hold these files. `renewed` are written anew even if they are as approved."""
        files = {path: entry for path, entry in files.items() if not os.path.isabs(path)}
        wanted = snapshots.overlay(self._ignored, files)
        old = {path: entry for path, entry in wanted.items() if self._approved.get(path) == entry}
        for path in renewed:
            old.pop(path, None)
        in_git = self._git.files(files) if self._git else {}
        new = (wanted.keys() - old.keys()) | {f".git/{name}" for name in in_git}
        for path in self._new | (self._old.keys() - old.keys()):
            os.unlink(os.path.join(self.folder, path))
        self._arrange_folders({folder for path in new | old.keys() for folder in snapshots.folders_above(path)})
        now_ns = time.time_ns()
        for path, entry in wanted.items():
            check()
            if path in new:
                self._write(path, entry, now_ns)
            elif path not in self._old:
                self._write(path, entry, _OLD_TIME_NS)
        for name, content in in_git.items():
            with open(os.path.join(self.folder, ".git", name), "xb") as file:
                file.write(content)
        self._old, self._new = old, new

    def _arrange_folders(self, wanted: set[str]) -> None:
        """They are made before any link is, so that nothing is ever written through one."""
        for folder in sorted(self._folders - wanted, reverse=True):
            os.rmdir(os.path.join(self.folder, folder))
        for folder in sorted(wanted - self._folders):
            os.mkdir(os.path.join(self.folder, folder), 0o755)
        self._folders = wanted

    def _write(self, path: str, entry: Entry, time_ns: int) -> None:
        target = os.path.join(self.folder, path)
        if entry.mode == LINK:
            os.symlink(self._contents.read(entry.digest), os.fsencode(target))
        else:
            shutil.copyfile(self._contents.path(entry.digest), target)
            os.chmod(target, 0o755 if entry.mode == EXECUTABLE else 0o644)
        os.utime(target, ns=(time_ns, time_ns), follow_symlinks=False)
