"""The approved tree: what `trust` stores, so that `vet` can later run the tests as they were.

It lies in the state folder, where no caller can reach it::

    approved/contents/DIGEST   each file's content, shared by all trees
    approved/trees/ID.json     {"version": 1, "files", "ignored", "too_large", "folders", "installed"}

The pin holds {"id", "tree"}: that record's name, and the digest that a receipt of that tree would have.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.policy import access, dependencies, globs, pins
from gaterunner.policy.model import Policy
from gaterunner.session.core import Session
from gaterunner.util import paths, state, tables

from . import installed, snapshots, tracked, tree
from .snapshots import Contents, Entry, Files
from .walk import NoDigest

VERSION = 1
# Past these, an ignored folder is taken for a build or a download, and is not stored.
_MOST_IGNORED_FILES = 2000
_MOST_IGNORED_BYTES = 256 << 20
# A folder that holds one of these is a cache, a build or an environment, whatever its name.
_BUILD_MARKS = ("CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg", "conda-meta", ".git")
_KEPT_UNPINNED_S = 86400  # a `trust` may be waiting for its answer, or a `vet` be reading the pin before


@dataclass(frozen=True)
class Approved:
    files: Files  # those that the digest covers
    ignored: Files  # such as generated code. Every run of `vet` gets them as they were.
    too_large: list[str]  # ignored, and not stored
    folders: list[str]  # of dependencies
    installed: installed.Recorded


def contents(state_folder: str) -> Contents:
    return Contents(state.make(state_folder, "approved", "contents"))


def survey(policy: Policy, check: Callable[[], None]) -> tree.Tree:
    """Raises NoDigest."""
    with Session(policy, standby=False, record=False) as session:
        return tree.survey(policy, lambda folder: tracked.ask(session, folder), tree.Meter(check))


def is_cache(path: str) -> bool:
    """Whether a path lies in a folder of bytecode, or in a tool's cache. Such a file could stand in for its source."""
    return not set(tables.load("paths")["cache_folders"]).isdisjoint(path.split("/")[:-1])


def runnable(files: Files, folders: Iterable[str]) -> Files:
    """The files less caches, and less these dependency folders, which are borrowed and never copied."""
    borrowed = tuple(folder + "/" for folder in folders)
    return {path: entry for path, entry in files.items() if not (is_cache(path) or (path + "/").startswith(borrowed))}


def record(policy: Policy, check: Callable[[], None] = lambda: None) -> dict[str, Any]:
    """Store the workspace as it stands, and return what its pin should say of that. Raises Refusal."""
    folders = dependencies.folders(policy)
    try:
        kept, found = contents(policy.state), survey(policy, check)
        files = runnable(snapshots.entries(found), folders)
        snapshots.keep(policy.workspace, files, kept, check)
        ignored, too_large = _keep_ignored(policy, found, folders, kept, check)
        recorded = installed.record(folders, {}, check)
        body = {"files": files, "ignored": ignored, "too_large": too_large, "folders": sorted(folders)}
        name = snapshots.identity(body, recorded)
        state.make(policy.state, "approved", "trees")
        document = {"version": VERSION, **body, "installed": recorded}
        state.write(_record_path(policy.state, name), json.dumps(document).encode())
    except (NoDigest, OSError) as error:
        raise Refusal("INTERNAL", f"the tree could not be stored: {error}") from None
    prune(policy.state, _KEPT_UNPINNED_S)
    return {"id": name, "tree": found.digest()}


def _record_path(state_folder: str, name: str) -> str:
    return os.path.join(state_folder, "approved", "trees", name + ".json")


def load(state_folder: str, name: str) -> Approved:
    """Raises Refusal."""
    try:
        with open(_record_path(state_folder, name), "rb") as file:
            document = json.load(file)
        if document["version"] == VERSION:
            return Approved(
                files={path: Entry(*entry) for path, entry in document["files"].items()},
                ignored={path: Entry(*entry) for path, entry in document["ignored"].items()},
                too_large=document["too_large"],
                folders=document["folders"],
                installed=document["installed"],
            )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass
    raise Refusal(
        "POLICY_UNTRUSTED",
        "the approved tree is gone, damaged or from a later gaterunner; run `gaterunner trust` again",
    )


def _keep_ignored(
    policy: Policy, found: tree.Tree, folders: Iterable[str], kept: Contents, check: Callable[[], None]
) -> tuple[Files, list[str]]:
    listed, too_large = _ignored(policy, found, folders)
    ignored = {}
    for name in listed:
        try:
            ignored[name] = kept.add_file(os.path.join(policy.workspace, name), check)
        except (FileNotFoundError, PermissionError):
            continue  # just deleted, or as unreadable to a gate as it is here
    return ignored, too_large


def _ignored(policy: Policy, found: tree.Tree, folders: Iterable[str]) -> tuple[list[str], list[str]]:
    """The ignored files that are worth storing, and the ignored paths that hold too much."""
    passed_over = {*folders, *(output for gate in policy.gates.values() for output in gate.outputs)}
    passed_over |= {paths.shown(path, policy.workspace) for path in [*access.hidden_names(policy), policy.state]}
    listed, too_large = [], []
    for top in _uncovered(policy.workspace, found):
        below = _files_below(policy.workspace, top, passed_over)
        if below is None:
            too_large.append(top)
        else:
            listed += below
    return listed, sorted(too_large)


def _uncovered(workspace: str, found: tree.Tree) -> Iterator[str]:
    """The entries that the digest leaves out, each folder as a whole."""
    for base in found.folders:
        for entry in paths.listing(os.path.join(workspace, os.fsdecode(base))):
            path = base + os.fsencode(entry.name)
            if path not in found.contents and path + b"/" not in found.folders:
                yield os.fsdecode(path)


def _files_below(workspace: str, top: str, passed_over: set[str]) -> list[str] | None:
    """None if they are too many, or too large."""
    table = tables.load("paths")
    files, size, pending = [], 0, [top]
    while pending:
        name = pending.pop()
        path, last = os.path.join(workspace, name), os.path.basename(name)
        if name in passed_over or last in (".git", *table["cache_folders"]):
            continue
        if os.path.islink(path) or os.path.isfile(path):
            if not globs.matches_any(last, table["cache_files"]):
                files.append(name)
                size += os.lstat(path).st_size
        elif not any(os.path.lexists(os.path.join(path, mark)) for mark in _BUILD_MARKS):
            pending += [f"{name}/{entry.name}" for entry in paths.listing(path)]
        if len(files) + len(pending) > _MOST_IGNORED_FILES or size > _MOST_IGNORED_BYTES:
            return None
    return files


def prune(state_folder: str, older_than_s: float = 600) -> int:
    """Remove the trees that no pin names, and what `vet` has remembered of them. Returns the bytes freed."""
    root = os.path.join(state_folder, "approved")
    pinned = {pin.approved["id"] for pin in pins.every(state_folder) if pin.approved}
    newest = time.time() - older_than_s
    freed = 0
    needed: set[str] = set()
    for entry in paths.listing(os.path.join(root, "trees")):
        name = entry.name.removesuffix(".json")
        if name not in pinned and (size := _remove_if_old(entry, newest)):
            freed += size
            continue
        try:
            approved = load(state_folder, name)
        except Refusal:
            return freed  # of a later version, perhaps: there is no telling which contents it needs
        needed.update(each.digest for each in [*approved.files.values(), *approved.ignored.values()])
    unneeded = [entry for entry in paths.listing(os.path.join(root, "contents")) if entry.name not in needed]
    return freed + sum(_remove_if_old(entry, newest) for entry in unneeded + paths.listing(root + "/results"))


def _remove_if_old(entry: os.DirEntry[str], newest: float) -> int:
    try:
        found = entry.stat()
        if found.st_mtime > newest:
            return 0
        os.unlink(entry.path)
    except OSError:
        return 0  # another process is pruning too
    return found.st_size
