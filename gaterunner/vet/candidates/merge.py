"""A candidate, which is a branch or a patch, as the files that it would change in the approved commit."""

from __future__ import annotations

import os
import tempfile
from dataclasses import dataclass
from typing import Literal

from gaterunner.errors import Refusal
from gaterunner.gates import patch
from gaterunner.kernel import Cancel
from gaterunner.session import git
from gaterunner.session.core import Session
from gaterunner.trees import approved_store, commits, snapshots
from gaterunner.trees.snapshots import Contents, Entry, Files
from gaterunner.util import text
from gaterunner.vet.findings import Kind
from gaterunner.vet.verdict import Finding

_SCRIPT = os.path.join(os.path.dirname(os.path.realpath(__file__)), "candidate.sh")
_CONFLICT = 3  # the script's exit status


@dataclass(frozen=True)
class Candidate:
    kind: Literal["branch", "patch"]
    name: str  # as it was given


@dataclass(frozen=True)
class Delta:
    written: Files
    deleted: list[str]

    def onto(self, files: Files) -> Files:
        """The candidate's tree. It never brings dependencies of its own: the operator's are borrowed."""
        deleted = set(self.deleted)
        kept = {path: entry for path, entry in files.items() if path not in deleted}
        written = {path: entry for path, entry in self.written.items() if path in files or not _is_installed(path)}
        return snapshots.overlay(kept, approved_store.runnable(written, ()))


def _is_installed(path: str) -> bool:
    names = path.split("/")
    return names[0] == ".venv" or "node_modules" in names


class Misfit(Exception):
    """The candidate cannot be put onto the commit. That is its own finding, and stops no other."""

    def __init__(self, kind: Kind, message: str) -> None:
        self.finding = Finding(kind, "review", text.line(message))


def delta(session: Session, commit: str, candidate: Candidate, contents: Contents, cancel: Cancel) -> Delta:
    """Raises Misfit, and Refusal."""
    top = commits.repository_of(session.policy.workspace)
    objects = commits.Objects(contents, len(commit))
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
    if result.exit_code == _CONFLICT:
        raise Misfit(Kind.CONFLICT, f"it conflicts with the approved commit in: {said}")
    if result.status != "passed":
        raise Misfit(Kind.DOES_NOT_APPLY, f"the {candidate.kind} does not apply to the approved commit: {said}")
    return _parse(objects, commits.prefix_of(session.policy.workspace))


def _read_patch(name: str) -> bytes:
    try:
        return patch.read(name)
    except (OSError, ValueError, patch.Unusable) as error:
        raise Misfit(Kind.DOES_NOT_APPLY, f"the patch cannot be read: {getattr(error, 'strerror', error)}") from None


def _parse(objects: commits.Objects, prefix: str) -> Delta:
    """Each change is ":MODE MODE ID ID STATUS", a NUL, its path, and a NUL."""
    listings = [content for (kind, _), content in objects.others.items() if kind == "changes"]
    if len(listings) != 1:
        raise Refusal("INTERNAL", "git did not list the candidate's changes")
    fields = listings[0].split(b"\0")
    written, deleted = {}, []
    for facts, spelled in zip(fields[::2], fields[1::2], strict=False):
        old_mode, mode, _, blob, status = facts.decode().removeprefix(":").split()
        path = os.fsdecode(spelled)
        if commits.SUBMODULE in (old_mode, mode):
            raise Misfit(Kind.SUBMODULE_CHANGED, f"it changes the submodule {path}; check it out, and vet that")
        if not (path.startswith(prefix) and commits.is_safe(path)):
            raise Misfit(Kind.OUTSIDE_WORKSPACE, f"it changes {path}, which is no file of the workspace")
        if status == "D":
            deleted.append(path.removeprefix(prefix))
        elif blob in objects.blobs:
            written[path.removeprefix(prefix)] = Entry(commits.file_mode(mode), objects.blobs[blob])
        else:
            raise Misfit(Kind.DOES_NOT_APPLY, f"git has lost the content of {path}")
    return Delta(written, deleted)
