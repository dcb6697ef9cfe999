"""The approved tree: what `trust` stores, so that `vet` can later run the tests as they were.

It lies in the state folder, where no caller can reach it::

    approved/contents/DIGEST   each file's content, shared by all trees
    approved/trees/ID.json     "version", and the fields of `Approved`

The pin holds {"id", "tree"}: that record's name, and the digest that a receipt of that tree would have.
"""

from __future__ import annotations

import errno
import json
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.policy import dependencies
from gaterunner.policy.model import Policy
from gaterunner.util import paths, state, tables

from . import ignored, installed, pinning, snapshots, tree
from .installed import Recorded
from .snapshots import Contents, Entry, Files

VERSION = 2
_GONE_OR_UNREADABLE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO, errno.EACCES, errno.EPERM)


@dataclass(frozen=True)
class Approved:
    """One record. Version 1 lacks the fields that have a default."""

    files: Files  # those that the digest covers
    ignored: Files  # those that git ignores, such as local data and generated code
    too_large: list[str]  # ignored, and not stored
    folders: list[str]  # of dependencies
    installed: Recorded  # the files in those
    data_folders: list[str] = field(default_factory=list)  # the ignored folders that `borrow` lists
    data: Recorded = field(default_factory=dict)  # the files in those
    empty: list[str] = field(default_factory=list)  # folders with nothing in them
    order: dict[str, int] = field(default_factory=dict)  # the files' ranks by age. One without a rank is the newest
    tag: str | None = None  # what `git describe` started from
    remote: str | None = None  # the address of the clone's origin
    bytecode: dict[str, str] = field(default_factory=dict)  # digests of the cached bytecode that git does not ignore


def contents(state_folder: str) -> Contents:
    return Contents(state.make(state_folder, "approved", "contents"))


def survey(policy: Policy, check: Callable[[], None]) -> tree.Tree:
    """Read the files that the workspace's digest covers. Raises NoDigest."""
    return tree.survey(policy, tree.Meter(check))


def is_cache(path: str) -> bool:
    """Whether a path lies in a folder of bytecode, or in a tool's cache. Such a file could stand in for its source."""
    return not set(tables.load("paths")["cache_folders"]).isdisjoint(path.split("/")[:-1])


def bytecode_in(files: Files) -> dict[str, str]:
    """Return the digest of each file of cached bytecode."""
    return {path: entry.digest for path, entry in files.items() if path.endswith(".pyc") and is_cache(path)}


def runnable(files: Files, folders: Iterable[str]) -> Files:
    """Return the files without caches, and without these dependency folders, which are borrowed and never copied."""
    borrowed = tuple(folder + "/" for folder in folders)
    return {path: entry for path, entry in files.items() if not (is_cache(path) or (path + "/").startswith(borrowed))}


def take(policy: Policy, check: Callable[[], None] = lambda: None) -> tuple[Approved, str]:
    """Store the workspace's contents. Return a record of it to `save`, and its digest. Raises NoDigest and OSError."""
    kept, found = contents(policy.state), survey(policy, check)
    folders, recorded = installed_now(policy, check)
    surveyed = snapshots.entries(found)
    files = runnable(surveyed, folders)
    snapshots.keep(policy.workspace, files, kept, check)
    data_folders = ignored.data_folders(policy, found, folders)
    listing = ignored.listing(policy, found, [*folders, *data_folders])
    approved = Approved(
        files=files,
        ignored=keep_readable(policy.workspace, listing.files, kept, check),
        too_large=listing.too_large,
        folders=folders,
        installed=recorded,
        data_folders=sorted(data_folders),
        data=installed.record(data_folders, {}, check),
        empty=listing.empty,
        order=ignored.order(found, listing.files),
        bytecode=bytecode_in(surveyed),
    )
    return approved, found.digest()


def installed_now(policy: Policy, check: Callable[[], None]) -> tuple[list[str], Recorded]:
    """Read the installed dependencies. Return the `folders` and `installed` of a record."""
    return sorted(dependencies.folders(policy)), installed.record(installed.folders(policy), {}, check)


def keep_readable(workspace: str, names: Iterable[str], kept: Contents, check: Callable[[], None]) -> Files:
    """Store these files of the workspace, less those that cannot be read, or are no longer files or links."""
    files = {}
    for name in names:
        try:
            files[name] = _keep_file(workspace, name, kept, check)
        except OSError as error:
            if error.errno not in _GONE_OR_UNREADABLE:
                raise
    return files


def _keep_file(workspace: str, name: str, kept: Contents, check: Callable[[], None]) -> Entry:
    """Store one file, through no link. A caller may have swapped its folder for a link to a private one."""
    *folders, own_name = name.split("/")
    held = os.open(workspace, os.O_PATH | os.O_DIRECTORY)
    try:
        for folder in folders:
            above, held = held, os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=held)
            os.close(above)
        return kept.add_file(f"/proc/self/fd/{held}/{own_name}", check)
    finally:
        os.close(held)


def save(state_folder: str, approved: Approved) -> str:
    """Write a record whose files' contents are stored already, and return its id. Raises OSError."""
    document = {"version": VERSION, **vars(approved)}
    name = _id_of(document)
    contents(state_folder).flush(entry.digest for entry in [*approved.files.values(), *approved.ignored.values()])
    folder = state.make(state_folder, "approved", "trees")
    state.write(_record_path(state_folder, name), json.dumps(document).encode())
    snapshots.flush(folder)
    return name


def _id_of(document: dict[str, Any]) -> str:
    body = {key: value for key, value in document.items() if key not in ("version", "installed")}
    return snapshots.identity(body, document["installed"])


def _record_path(state_folder: str, name: str) -> str:
    return os.path.join(state_folder, "approved", "trees", name + ".json")


def recorded_at(state_folder: str, name: str) -> float:
    """Return when a record was written, in seconds since the epoch. Raises OSError."""
    return os.path.getmtime(_record_path(state_folder, name))


def load(state_folder: str, name: str) -> Approved:
    """Read a record, and check it against its id. Raises Refusal."""
    try:
        with open(_record_path(state_folder, name), "rb") as file:
            document = json.load(file)
        if _id_of(document) == name and document.pop("version") in (1, VERSION):
            for key in ("files", "ignored"):
                document[key] = {path: Entry(*entry) for path, entry in document[key].items()}
            return Approved(**document)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass
    raise Refusal(
        "POLICY_UNTRUSTED",
        "the approved tree is gone, damaged or from a later gaterunner; run `gaterunner trust` again",
    )


def prune(state_folder: str, older_than_s: float = 600) -> int:
    """Remove the trees that no pin names, and what `vet` has remembered of them. Returns the bytes freed."""
    root = os.path.join(state_folder, "approved")
    every = pinning.every(state_folder)
    pinned = {each["id"] for pin in every for each in (pin.approved, *pin.earlier) if each}
    newest = time.time() - older_than_s
    freed = 0
    needed = {digest for pin in every for digest in pin.judges.values()}  # an edited judge is compared with its content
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


def discard(state_folder: str, digests: set[str]) -> None:
    """Delete these contents at once, but for those that a pinned tree holds. Raises OSError."""
    for pin in pinning.every(state_folder):
        for each in filter(None, (pin.approved, *pin.earlier)):
            try:
                approved = load(state_folder, each["id"])
            except Refusal:
                continue  # it cannot be used either way
            digests = digests.difference(entry.digest for entry in (approved.ignored | approved.files).values())
    for entry in paths.listing(contents(state_folder).folder):
        if entry.name in digests:
            os.unlink(entry.path)


def _remove_if_old(entry: os.DirEntry[str], newest: float) -> int:
    try:
        found = entry.stat()
        if found.st_mtime > newest:
            return 0
        os.unlink(entry.path)
    except OSError:
        return 0  # another process is pruning too
    return found.st_size
