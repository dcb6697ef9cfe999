"""List what commits have edited since the last `trust`.

A caller can rewrite history, so nothing read here may excuse a change. It can only add to what `vet` requires.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass

from gaterunner.kernel import Cancel
from gaterunner.policy.pins import Pin
from gaterunner.session import git
from gaterunner.session.core import Session

from . import approved_store, commits
from .snapshots import Contents

MOST_COMMITS = 1000
_SCRIPT = os.path.join(os.path.dirname(os.path.realpath(__file__)), "blobs.sh")
_IDS_AT_ONCE = 100
_LOG = ("log", "--reverse", "--topo-order", "--no-merges", "--root", "--raw", "-z", "--no-abbrev", "--no-renames")
_ROW = re.compile(rb"([0-9a-f]{40,64})\0|:\d+ (\d+) ([0-9a-f]+) ([0-9a-f]+) \w+\0([^\0]*)\0")


@dataclass(frozen=True)
class Edit:
    """What one commit did to one file. `old` and `new` are git's ids, or None where the file is absent."""

    commit: str
    path: str  # from the workspace
    old: str | None
    new: str | None


def since(session: Session, pin: Pin, cancel: Cancel) -> list[Edit]:
    """Return the edits of the commits that HEAD has gained since `trust`, oldest first. Without git there are none."""
    workspace = session.policy.workspace
    try:
        top = commits.repository_of(workspace)
    except commits.NothingApproved:
        return []
    for limit in _limits(session.policy.state, pin):
        words = ["-C", top, "--no-replace-objects", *_LOG, "--format=%H", f"--max-count={MOST_COMMITS}", *limit, "--"]
        printed = git.git(session, *words, cancel=cancel, read=(top,))
        cancel.check()
        if printed is not None:
            return _parse(printed, commits.prefix_of(workspace))
    return []


def _limits(state_folder: str, pin: Pin) -> list[list[str]]:
    """Return ways to name the new commits, the best first."""
    approved = pin.approved or {}
    head = approved.get("head")
    if not head and pin.text is not None and not pin.earlier:  # there was no commit yet
        return [["HEAD"]]
    # An older pin does not say where HEAD was, and git may have dropped that commit. Then dates have to do.
    oldest = (pin.earlier[0] if pin.earlier else approved)["id"]
    by_date = [f"--since=@{int(approved_store.recorded_at(state_folder, oldest))} +0000", "HEAD"]
    return [[f"{head}..HEAD"], by_date] if head else [by_date]


def _parse(printed: bytes, prefix: str) -> list[Edit]:
    edits, commit = [], ""
    for row in _ROW.finditer(printed):
        if row[1]:
            commit = row[1].decode()
            continue
        path = os.fsdecode(row[5])
        if path.startswith(prefix) and commits.is_safe(path) and row[2].decode() != commits.SUBMODULE:
            old, new = (id.decode() if id.strip(b"0") else None for id in (row[3], row[4]))
            edits.append(Edit(commit, path.removeprefix(prefix), old, new))
    return edits


def id_of(content: bytes, like: str) -> str:
    """Return the id that git gives this content, in the repository that gave the id `like`."""
    return hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0%b" % (len(content), content)).hexdigest()


def fetch(session: Session, ids: Collection[str], contents: Contents, cancel: Cancel) -> dict[str, str]:
    """Put these files into `contents`, and return the digest of each by its id. One that git lacks is left out."""
    top, wanted = commits.repository_of(session.policy.workspace), sorted(ids)
    digests: dict[str, str] = {}
    for start in range(0, len(wanted), _IDS_AT_ONCE):
        objects = commits.Objects(contents, len(wanted[start]))
        argv = [top, *wanted[start : start + _IDS_AT_ONCE]]
        commits.raise_unless_run(git.script(session, _SCRIPT, argv, objects, cancel, read=(top,)), cancel)
        digests |= objects.blobs
    return digests
