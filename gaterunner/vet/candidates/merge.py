"""A candidate, which is a branch or a patch, as the files that it would change in the approved commit."""

from __future__ import annotations

import os
import tempfile
from dataclasses import dataclass
from typing import Literal

from gaterunner.gates import patch
from gaterunner.kernel import Cancel
from gaterunner.session import git
from gaterunner.session.core import Session
from gaterunner.trees import approved_store, attributes, clones, commits, snapshots
from gaterunner.trees.snapshots import Entry, Files
from gaterunner.util import text
from gaterunner.vet.approved_tree import ApprovedTree
from gaterunner.vet.findings import Kind
from gaterunner.vet.verdict import Finding

_SCRIPT = os.path.join(os.path.dirname(os.path.realpath(__file__)), "candidate.sh")
_CONFLICT, _UNRELATED, _LACKS_OBJECTS = 3, 5, 6  # the script's exit statuses


@dataclass(frozen=True)
class Candidate:
    kind: Literal["branch", "patch"]
    name: str  # as it was given


@dataclass(frozen=True)
class Delta:
    written: Files
    deleted: list[str]

    def onto(self, files: Files) -> Files:
        """Return the candidate's tree. It never brings dependencies of its own: the operator's are borrowed."""
        deleted = set(self.deleted)
        kept = {path: entry for path, entry in files.items() if path not in deleted}
        left_out = set(self.left_out(files))
        return snapshots.overlay(kept, {path: entry for path, entry in self.written.items() if path not in left_out})

    def left_out(self, files: Files) -> list[str]:
        """Return the files that a merge would bring, and that no gate is shown: new dependencies, and caches."""
        new = (path for path in self.written if path not in files)
        return sorted(path for path in new if _is_installed(path) or approved_store.is_cache(path))


def _is_installed(path: str) -> bool:
    names = path.split("/")
    return names[0] == ".venv" or "node_modules" in names


class Misfit(Exception):
    """The candidate cannot be put onto the commit. That is its own finding, and stops no other."""

    def __init__(self, kind: Kind, message: str) -> None:
        self.finding = Finding(kind, "review", text.line(message))


class Lacking(Exception):
    """The clone lacks something that the candidate needs. That is not its fault, so it gets no verdict."""


def delta(session: Session, approved: ApprovedTree, candidate: Candidate, cancel: Cancel) -> Delta:
    """Return what the candidate changes in a checkout of the approved commit. Raises Misfit, Lacking and Refusal."""
    assert approved.commit
    commit, top = approved.commit, commits.repository_of(session.policy.workspace)
    objects = commits.Objects(approved.contents, len(commit))
    if not candidate.name.isprintable() and candidate.kind == "branch":
        raise Misfit(Kind.DOES_NOT_APPLY, "git knows no such branch")
    with tempfile.TemporaryDirectory() as folder:
        given = candidate.name
        if candidate.kind == "patch":
            with open(given := os.path.join(os.path.realpath(folder), "patch"), "wb") as file:
                file.write(_read_patch(candidate.name))
        readable = (top, os.path.realpath(folder))
        result = git.script(session, _SCRIPT, [top, commit, candidate.kind, given], objects, cancel, read=readable)
    if result.status != "stopped" or result.code == "CANCELLED":
        commits.raise_unless_run(result, cancel)
    said = result.message or "; ".join(result.stderr.text.strip().splitlines()[:5])
    if result.exit_code == _UNRELATED and (shallow := clones.if_shallow(top)):
        raise Lacking(f"{said}: {shallow}")
    if result.exit_code == _LACKS_OBJECTS:
        raise Lacking(f"some of its files are not here: {clones.if_partial(top) or 'see `git fsck`'}")
    if result.exit_code == _CONFLICT:
        raise Misfit(Kind.CONFLICT, f"it conflicts with the approved commit in: {said}")
    if result.status != "passed":
        raise Misfit(Kind.DOES_NOT_APPLY, f"the {candidate.kind} does not apply to the approved commit: {said}")
    prefix = commits.prefix_of(session.policy.workspace)
    return _checked_out(_parse(objects, prefix, top), approved, top, prefix, cancel)


def _checked_out(stored: Delta, approved: ApprovedTree, top: str, prefix: str, cancel: Cancel) -> Delta:
    """Turn a change to the repository's blobs into the change to the workspace's files."""
    deleted = set(stored.deleted)
    blobs = {path: entry for path, entry in approved.blobs.items() if path not in deleted} | stored.written
    wanted = list(stored.written)
    if any(os.path.basename(path) == attributes.NAME for path in [*wanted, *deleted]):  # which may convert any file
        _refuse_unknown_encodings(stored, approved)
        wanted += [prefix + path for path in approved.files if prefix + path in blobs]
    files, pointers = attributes.checked_out(blobs, wanted, top, approved.contents, cancel.check)
    if lacking := sorted(stored.written.keys() & pointers):
        raise Lacking(
            f"Git LFS has no content that matches the pointer of {text.listed(lacking, 3)}; "
            "get it with `git lfs fetch REMOTE BRANCH`"
        )
    files = commits.within_workspace(files, prefix)
    written = {path: entry for path, entry in files.items() if entry != approved.files.get(path)}
    return Delta(written, [path.removeprefix(prefix) for path in stored.deleted])


def _refuse_unknown_encodings(stored: Delta, approved: ApprovedTree) -> None:
    def named(blobs: Files) -> set[str]:
        files = (entry for path, entry in blobs.items() if os.path.basename(path) == attributes.NAME)
        return {name for entry in files for name in attributes.unknown_encodings(approved.contents.read(entry.digest))}

    if new := sorted(named(stored.written) - named(approved.blobs)):
        message = f"it sets working-tree-encoding to {text.listed(new, 3)}, which vet cannot apply as git would"
        raise Misfit(Kind.DOES_NOT_APPLY, message + "; check it out, and vet that")


def _read_patch(name: str) -> bytes:
    try:
        return patch.read(name)
    except (OSError, ValueError, patch.Unusable) as error:
        raise Misfit(Kind.DOES_NOT_APPLY, f"the patch cannot be read: {getattr(error, 'strerror', error)}") from None


def _parse(objects: commits.Objects, prefix: str, top: str) -> Delta:
    """Read git's list of changes. Each is ":MODE MODE ID ID STATUS", and then its path from the repository's top."""
    fields = objects.listing()
    written, deleted = {}, []
    for facts, spelled in zip(fields[::2], fields[1::2], strict=False):
        old_mode, mode, _, blob, status = facts.decode().removeprefix(":").split()
        path = os.fsdecode(spelled)
        if commits.SUBMODULE in (old_mode, mode):
            raise Misfit(Kind.SUBMODULE_CHANGED, f"it changes the submodule {path}; check it out, and vet that")
        if not (path.startswith(prefix) and commits.is_safe(path)):
            raise Misfit(Kind.OUTSIDE_WORKSPACE, f"it changes {path}, which is no file of the workspace")
        if status == "D":
            deleted.append(path)
        elif blob in objects.blobs:
            written[path] = Entry(commits.file_mode(mode), objects.blobs[blob])
        else:
            raise Lacking(f"the content of {path} is not here: {clones.if_partial(top) or 'see `git fsck`'}")
    return Delta(written, deleted)
