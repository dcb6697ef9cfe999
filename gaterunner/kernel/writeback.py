"""Copy a fixer's writes from scratch mode into the workspace: all of them, or none.

This runs outside the sandbox, after every process of the gate has ended. The gate chose the names and the content,
and a caller may be changing the workspace meanwhile. So both trees are reached by descriptor and through no link,
and a file is replaced only if it is still the very one that the gate started from.

The old files are backed up first, and a journal is written. Then each new file is drafted beside its place, and
only then are the drafts renamed. While the journal stands, `undo` can take all of that back, after a crash too.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from gaterunner.policy import access, globs, judges
from gaterunner.policy.plan import Plan
from gaterunner.util import locks, paths, state, tables

from . import nofollow
from .sandbox.supply import Scratch

JOURNAL = "journal.json"
IS_A_JUDGE = "it is a judge"  # one of the reasons in NotKept


class NotKept(Exception):
    """Nothing was kept. `reasons` says why, for each path that stood in the way."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons


def apply(plan: Plan, scratch: Scratch, changes: Mapping[str, str], backup: str) -> None:
    """Make these changes, and keep the old files in `backup`, with the journal beside it. Raises NotKept, OSError."""
    workspace, barred, records = scratch.workspace, _Barred(plan), os.path.dirname(backup)
    with _locked(records):
        _undo(records)
        reasons = {path: why for path in changes if (why := barred.reason(path) or _obstacle(scratch, path))}
        if reasons:
            raise NotKept(reasons)
        before = {path: _look(workspace, path) for path in changes}
        if changed := [path for path in changes if not scratch.started_from(path, before[path])]:
            raise NotKept(dict.fromkeys(changed, "it changed in the workspace while the gate ran"))
        os.mkdir(backup, 0o700)
        for path, old in before.items():
            if old:
                _copy(workspace, backup, path, os.path.basename(path), old)
        digests = {path: None if kind == "deleted" else _digest(scratch.work, path) for path, kind in changes.items()}
        folders = {folder[1:] for path in changes for folder in paths.ancestors("/" + path)}
        new_folders = sorted(folder for folder in folders if not os.path.lexists(f"{workspace}/{folder}"))
        journal = {"version": 1, "workspace": workspace, "backup": backup, "digests": digests, "folders": new_folders}
        state.write(os.path.join(records, JOURNAL), json.dumps(journal).encode())
        try:
            for path in filter(digests.get, changes):
                _copy(scratch.work, workspace, path, _draft(backup, path), before[path])
            for path in sorted(changes, key=lambda path: not digests[path]):  # deletions come last
                if _identity(_look(workspace, path)) != _identity(before[path]):
                    raise NotKept({path: "it changed in the workspace while the gate ran"})
                _replace(workspace, path, _draft(backup, path) if digests[path] else None)
            os.unlink(os.path.join(records, JOURNAL))
        finally:
            _undo(records)
        _remove_empty(workspace, sorted(path for path in folders if not os.path.lexists(f"{scratch.work}/{path}")))


def undo(records: str) -> bool:
    """Take back the write-back whose journal is in this folder. Returns whether there was one. Raises OSError."""
    with _locked(records):
        return _undo(records)


def _undo(records: str) -> bool:
    """Only a file that holds just what the fixer left is put back. One that was edited since stays as it is."""
    try:
        with open(os.path.join(records, JOURNAL), "rb") as file:
            journal = json.load(file)
    except FileNotFoundError:
        return False
    workspace, backup = journal["workspace"], journal["backup"]
    for path in journal["digests"]:  # all drafts go first, which makes room on a full disk
        with suppress(FileNotFoundError, NotADirectoryError), _folder_of(workspace, path) as folder:
            nofollow.remove(_draft(backup, path), folder)
    for path, digest in journal["digests"].items():
        with suppress(FileNotFoundError, NotADirectoryError):
            found, old = _look(workspace, path), _look(backup, path)
            if (found and stat.S_ISREG(found.st_mode) and _digest(workspace, path)) == digest:
                if old:
                    _copy(backup, workspace, path, _draft(backup, path), old)
                _replace(workspace, path, _draft(backup, path) if old else None)
    _remove_empty(workspace, journal["folders"])
    os.unlink(os.path.join(records, JOURNAL))
    return True


def _remove_empty(workspace: str, sorted_folders: list[str]) -> None:
    for path in reversed(sorted_folders):
        with suppress(OSError), _folder_of(workspace, path) as folder:
            os.rmdir(os.path.basename(path), dir_fd=folder)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        locks.release(fd)
        os.close(fd)


class _Barred:
    """What no fixer may write, whether or not it exists yet."""

    def __init__(self, plan: Plan) -> None:
        policy = plan.policy
        self._workspace = policy.workspace
        self._keep = plan.call.gate.keep if plan.call.gate else ()
        judged = [*judges.named(policy)[0], *judges.find(policy).files]
        self._rules = [
            (IS_A_JUDGE, _with_targets(judged), policy.judges),
            ("it is protected", _with_targets(access.protected_names(policy, plan.call)), policy.protect),
            (
                "it is hidden",
                _with_targets(access.hidden_names(policy)),
                (*policy.hide, *tables.load("paths")["hidden_if_tracked"]),
            ),
        ]

    def reason(self, path: str) -> str | None:
        if not any(globs.covers(pattern, path) for pattern in self._keep):
            return "it does not match `keep`"
        if ".git" in path.lower().split("/"):  # of a repository inside this one, whose hooks would run as well
            return "it is protected"
        full = os.path.join(self._workspace, path)
        steps = {full, *paths.ancestors(full)}
        for why, named, patterns in self._rules:
            if steps & named or any(globs.covers(pattern, path, self._workspace) for pattern in patterns):
                return why
        return None


def _with_targets(names: list[str]) -> set[str]:
    return {*names, *(paths.Route(name).real for name in names)}


def _obstacle(scratch: Scratch, path: str) -> str | None:
    """Say why this path is no regular file's, in the gate's copy or in the workspace, if it is not."""
    try:
        found = [_look(scratch.workspace, path), _look(scratch.work, path)]
    except NotADirectoryError:
        return "a link or a file lies on its path"
    for each in found:
        if each and not stat.S_ISREG(each.st_mode):
            return "it is a link" if stat.S_ISLNK(each.st_mode) else "it is not a regular file"
    return None


@contextmanager
def _folder_of(root: str, path: str, *, make: bool = False) -> Iterator[int]:
    """Open the folder that holds `path`. Raises FileNotFoundError, or NotADirectoryError for anything in the way."""
    with nofollow.Cursor(root, is_ours=False) as cursor:
        for step in path.split("/")[:-1]:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(step, dir_fd=cursor.fd)
                    _give_owner(step, cursor.fd, cursor.found)
            os.lstat(step, dir_fd=cursor.fd)
            cursor.down(step)
            if cursor.is_void:
                raise NotADirectoryError(20, "a link or a file lies on its path", path)
        yield cursor.fd


def _look(root: str, path: str) -> os.stat_result | None:
    with suppress(FileNotFoundError), _folder_of(root, path) as folder:
        return os.lstat(os.path.basename(path), dir_fd=folder)
    return None


def _identity(found: os.stat_result | None) -> tuple[int, int, int] | None:
    """Unlike a stamp, this stays the same when another hard link to the file is replaced."""
    return found and (found.st_ino, found.st_size, found.st_mtime_ns)


def _digest(root: str, path: str) -> str:
    with _folder_of(root, path) as folder, open(nofollow.open_file(os.path.basename(path), folder), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _draft(backup: str, path: str) -> str:
    return ".gaterunner-" + paths.hashed(f"{backup}/{path}")[:16]


def _copy(source_root: str, root: str, path: str, name: str, like: os.stat_result | None) -> None:
    """Copy a file to `name`, beside `path` in `root`. Of the source's mode, only whether it can be run is taken."""
    with (
        _folder_of(source_root, path) as source_folder,
        open(nofollow.open_file(os.path.basename(path), source_folder), "rb", 0) as source,
        _folder_of(root, path, make=True) as folder,
    ):
        is_program = bool(os.fstat(source.fileno()).st_mode & stat.S_IXUSR)
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if is_program else 0o666, dir_fd=folder)
        try:
            if like:
                mode = like.st_mode & 0o777
                if is_program != bool(mode & stat.S_IXUSR):
                    mode = mode | (mode & 0o444) >> 2 if is_program else mode & 0o666
                os.fchmod(fd, mode)
            nofollow.copy_content(source.fileno(), fd)
            os.fsync(fd)  # or a power cut could leave an empty file in place of both versions
        finally:
            os.close(fd)
        _give_owner(name, folder, like or os.fstat(folder))


def _replace(root: str, path: str, draft: str | None) -> None:
    """Put a draft in the place of `path`, or with None delete it."""
    with _folder_of(root, path) as folder:
        if draft:
            os.rename(draft, os.path.basename(path), src_dir_fd=folder, dst_dir_fd=folder)
        else:
            os.unlink(os.path.basename(path), dir_fd=folder)
        os.fsync(folder)  # the journal must not go before this is on the disk


def _give_owner(name: str, folder: int, like: os.stat_result) -> None:
    """A root operator must not take a user's files from them."""
    if os.geteuid() == 0 and (like.st_uid, like.st_gid) != (0, os.getegid()):
        os.chown(name, like.st_uid, like.st_gid, dir_fd=folder, follow_symlinks=False)
