"""Copying a fixer's writes from scratch mode into the workspace, and saying so when edits were dropped.

This runs outside the sandbox, after every process of the gate has ended. The gate chose the names and the content,
and a caller may be changing the workspace meanwhile. So both trees are reached by descriptor and through no link,
and a file is replaced only if it is still the very one that the gate started from.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping

from gaterunner.kernel import Run
from gaterunner.policy import access, globs, judges
from gaterunner.policy.plan import Plan
from gaterunner.result import Change, Result
from gaterunner.util import paths, tables, text

from . import git_index, nofollow
from .sandbox.supply import MAX_CHANGES, Scratch


class _NotKept(Exception):
    """Its text says why."""


def collect(run: Run, result: Result) -> Result:
    """The result, with each write marked that has been kept, and with hints about those that have not."""
    plan, scratch = run.plan, run.scratch
    if not scratch or plan.staging.alters_files:
        return result
    patterns = plan.call.gate.keep if plan.call.gate else ()
    changes = scratch.all_changes()
    wanted = {path: kind for path, kind in changes if any(globs.covers(pattern, path) for pattern in patterns)}
    hints = []
    if result.status == "passed":
        hints += _dropped_edits(plan, [path for path, kind in changes if kind != "added" and path not in wanted])
    if not wanted:
        return result._replace(hints=result.hints + hints)
    if result.status == "stopped" or result.signal:  # a fixer that exits 1 has finished, and may have fixed much
        refused = {"the gate did not run to its end": list(wanted)}
    else:
        refused = _keep_all(plan, scratch, wanted)
    for why, names in refused.items():
        hints.append(text.line(f"not kept, since {why}: {text.listed([text.quoted(name) for name in names])}"))
    kept = set(wanted).difference(*refused.values())
    # A long list is cut, and what reached the workspace matters most.
    listed = sorted(sorted(changes, key=lambda change: change[0] not in wanted)[:MAX_CHANGES])
    return result._replace(
        changes=[Change(path, kind, kept=path in kept) for path, kind in listed], hints=result.hints + hints
    )


def _dropped_edits(plan: Plan, edited: list[str]) -> list[str]:
    edited = [path for path in edited if not paths.within(path, ".git")]
    tracked = list(git_index.tracked(plan.access.workspace, edited, "edited")) if edited else []
    if not tracked:
        return []
    return [
        text.line(
            f"the gate passed after editing {text.listed([text.quoted(name) for name in tracked])}, but scratch mode "
            "dropped those edits, so the verdict may not hold for the files as they are. A check should not fix "
            "(as with --fix); a fixer needs `keep`"
        )
    ]


def _keep_all(plan: Plan, scratch: Scratch, wanted: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns the paths that were not kept, by reason."""
    barred = _Barred(plan)
    refused: dict[str, list[str]] = {}
    for path, kind in wanted.items():
        try:
            barred.check(path)
            _keep(scratch, path, is_deleted=kind == "deleted")
        except _NotKept as why:
            refused.setdefault(str(why), []).append(path)
        except OSError as error:
            refused.setdefault(f"it could not be written ({error.strerror})", []).append(path)
    return refused


class _Barred:
    """What no fixer may write, whether or not it exists yet."""

    def __init__(self, plan: Plan) -> None:
        policy = plan.policy
        self._workspace = policy.workspace
        judged = [*judges.named(policy)[0], *judges.find(policy).files]
        self._rules = [
            ("it is a judge", _with_targets(judged), policy.judges),
            ("it is protected", _with_targets(access.protected_names(policy, plan.call)), policy.protect),
            (
                "it is hidden",
                _with_targets(access.hidden_names(policy)),
                (*policy.hide, *tables.load("paths")["hidden"]),
            ),
        ]

    def check(self, path: str) -> None:
        if ".git" in path.lower().split("/"):  # of a repository inside this one, whose hooks would run as well
            raise _NotKept("it is protected")
        full = os.path.join(self._workspace, path)
        steps = {full, *paths.ancestors(full)}
        for why, named, patterns in self._rules:
            if steps & named or any(globs.covers(pattern, path, self._workspace) for pattern in patterns):
                raise _NotKept(why)


def _with_targets(names: list[str]) -> set[str]:
    return {*names, *(paths.Route(name).real for name in names)}


def _keep(scratch: Scratch, path: str, *, is_deleted: bool) -> None:
    *parents, name = path.split("/")
    with nofollow.Cursor(scratch.work, is_ours=True) as copy, nofollow.Cursor(scratch.workspace, is_ours=False) as real:
        if not is_deleted:
            for step in parents:
                copy.down(step)
            _check_regular(os.lstat(name, dir_fd=copy.fd))
        for step in parents:
            if not is_deleted and _look(step, real.fd) is None:
                os.mkdir(step, dir_fd=real.fd)
                _give_owner(step, real.fd, real.found)
            real.down(step)
            if real.is_void:
                raise _NotKept("in the workspace, a link or a file lies on its path")
        old = _check_unchanged(scratch, path, real.fd)
        if is_deleted:
            os.unlink(name, dir_fd=real.fd)
            return
        draft = f".gaterunner-{os.urandom(6).hex()}"
        try:
            _write_draft(name, copy.fd, draft, real.fd, old)
            _give_owner(draft, real.fd, old or real.found)
            _check_unchanged(scratch, path, real.fd)  # again, since writing takes time
            os.rename(draft, name, src_dir_fd=real.fd, dst_dir_fd=real.fd)
        finally:
            nofollow.remove(draft, real.fd)


def _look(name: str, folder: int) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def _check_regular(found: os.stat_result) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise _NotKept("it is a link" if stat.S_ISLNK(found.st_mode) else "it is not a regular file")


def _check_unchanged(scratch: Scratch, path: str, folder: int) -> os.stat_result | None:
    found = _look(os.path.basename(path), folder)
    if found:
        _check_regular(found)
    if not scratch.started_from(path, found):
        raise _NotKept("it changed in the workspace while the gate ran")
    return found


def _write_draft(name: str, source_folder: int, draft: str, folder: int, old: os.stat_result | None) -> None:
    """Of the gate's mode, only whether the file can be run is taken."""
    with open(nofollow.open_file(name, source_folder), "rb", 0) as source:
        is_program = bool(os.fstat(source.fileno()).st_mode & stat.S_IXUSR)
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if is_program else 0o666, dir_fd=folder)
        try:
            if old:
                mode = old.st_mode & 0o777
                if is_program != bool(mode & stat.S_IXUSR):
                    mode = mode | (mode & 0o444) >> 2 if is_program else mode & 0o666
                os.fchmod(fd, mode)
            nofollow.copy_content(source.fileno(), fd)
            os.fsync(fd)  # or a power cut could leave an empty file in place of both versions
        finally:
            os.close(fd)


def _give_owner(name: str, folder: int, like: os.stat_result) -> None:
    """A root operator must not take a user's files from them."""
    if os.geteuid() == 0 and (like.st_uid, like.st_gid) != (0, os.getegid()):
        os.chown(name, like.st_uid, like.st_gid, dir_fd=folder, follow_symlinks=False)
