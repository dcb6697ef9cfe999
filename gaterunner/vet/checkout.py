"""Taking the workspace as the changed tree: the files that a receipt's digest covers, and nothing else."""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.policy import dependencies
from gaterunner.session.core import Session
from gaterunner.trees import approved_store, attributes, clones, commits, snapshots
from gaterunner.trees.snapshots import EXECUTABLE, FILE, LINK, Contents, Entry, Files
from gaterunner.trees.tree import Tree
from gaterunner.trees.walk import NoDigest

from .approved_tree import ApprovedTree

_MOST_CONVERTED_BYTES = 16 << 20


def take(approved: ApprovedTree, cancel: Cancel) -> tuple[Tree, Files]:
    """Take a snapshot of the workspace, which later edits do not change. Raises Refusal."""
    policy = approved.policy
    try:
        # A commit says nothing of judges that git ignores, or that lie outside. They take no part in the runs.
        tree = approved_store.survey(policy._replace(judges=()) if approved.commit else policy, cancel.check)
        # A dependency folder that the commit holds, such as a fixture, is compared with it like any judge.
        installed = [name for name in dependencies.folders(policy) if not _holds(approved.files, name)]
        files = approved_store.runnable(snapshots.entries(tree), installed)
        snapshots.keep(policy.workspace, files, approved.contents, cancel.check)
    except NoDigest as error:
        raise Refusal("INTERNAL", f"the workspace cannot be vetted: {error}") from None
    if approved.commit:
        files = {path: entry for path, entry in files.items() if not os.path.isabs(path)}
        files = _as_committed(approved, files, cancel)
    return tree, files


def _holds(files: Files, folder: str) -> bool:
    return any(path.startswith(folder + "/") for path in files)


def for_receipt(approved: ApprovedTree, taken: Tree, cancel: Cancel) -> Tree:
    """Return the tree for a receipt, which covers the judges that `take` has left out too. Raises Refusal."""
    if not approved.commit:
        return taken
    try:
        whole = approved_store.survey(approved.policy, cancel.check)
    except NoDigest as error:
        raise Refusal("INTERNAL", f"the workspace cannot be signed for: {error}") from None
    if {
        path: content for path, content in whole.contents.items() if path in taken.contents or path not in whole.judges
    } != taken.contents:
        raise Refusal("INTERNAL", "the workspace changed while it was read; vet again when nothing writes there")
    return whole


def _as_committed(approved: ApprovedTree, present: Files, cancel: Cancel) -> Files:
    """Return the workspace's files as a fresh clone would have them, if they were committed."""
    workspace = approved.policy.workspace
    top, prefix = commits.repository_of(workspace), commits.prefix_of(workspace)
    files = dict(present)
    if clones.ignores_modes(top):
        with Session(approved.policy, standby=False, record=False) as session:
            modes = commits.indexed_modes(session, cancel)
        for path, entry in present.items():
            was = approved.files.get(path)  # the index lacks a submodule's files
            if entry.mode != LINK:
                is_executable = modes.get(prefix + path, was and was.mode) == EXECUTABLE
                files[path] = entry._replace(mode=EXECUTABLE if is_executable else FILE)
    for path, entry in files.items():
        if path in approved.files and entry == approved.blobs.get(prefix + path):  # such as an LFS pointer
            files[path] = approved.files[path]
    if clones.is_sparse(top):
        with Session(approved.policy, standby=False, record=False) as session:
            blobs = commits.left_out(session, len(approved.commit or ""), approved.contents, cancel)
        wanted = [path for path in blobs if path.startswith(prefix)]
        absent, _ = attributes.checked_out(approved.blobs | blobs, wanted, top, approved.contents, cancel.check)
        files = snapshots.overlay(approved_store.runnable(commits.within_workspace(absent, prefix), ()), files)
    return files | _with_line_endings(approved, files, prefix, cancel)


def _with_line_endings(approved: ApprovedTree, files: Files, prefix: str, cancel: Cancel) -> Files:
    """Return the files as the workspace's own attributes would check them out, less those of submodules."""
    submodules = tuple(path + "/" for path, entry in approved.blobs.items() if entry.mode == commits.SUBMODULE)
    own = {prefix + path: entry for path, entry in files.items() if not (prefix + path).startswith(submodules)}
    outside = {path: entry for path, entry in approved.blobs.items() if not path.startswith(prefix)}
    converted = attributes.with_line_endings(outside | own, own, approved.contents, cancel.check)
    return commits.within_workspace(converted, prefix)


def as_checked_out(committed: Files, present: Files, contents: Contents) -> Files:
    """Return the commit's files, each as the workspace has it if only `core.autocrlf` made the difference."""
    return {
        path: present[path] if path in present and _has_gained_crs(entry, present[path], contents) else entry
        for path, entry in committed.items()
    }


def _has_gained_crs(committed: Entry, present: Entry, contents: Contents) -> bool:
    if committed == present or committed.mode != present.mode or committed.mode == LINK:
        return False
    if contents.size(committed.digest) > _MOST_CONVERTED_BYTES:
        return False
    original = contents.read(committed.digest)
    return b"\0" not in original and snapshots.digest_of(original.replace(b"\n", b"\r\n")) == present.digest
