"""List what a workspace holds besides the files that its digest covers: ignored files, and empty folders."""

from __future__ import annotations

import bisect
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from gaterunner.policy import access, globs
from gaterunner.policy.model import Policy
from gaterunner.util import paths, tables

from .tree import Tree

# An ignored folder that holds more than this is not stored. `borrow` can show it to gates instead.
MOST_FILES = 2000
MOST_BYTES = 256 << 20
# A folder that holds one of these is a cache, a build or an environment, whatever its name.
_BUILD_MARKS = ("CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg", "conda-meta", ".git")


@dataclass
class Listing:
    """Paths are from the workspace. Caches, hidden files and the gates' outputs are in none of the lists."""

    files: dict[str, int] = field(default_factory=dict)  # each ignored file, with its modification time
    empty: list[str] = field(default_factory=list)  # folders with nothing in them, ignored or not
    too_large: list[str] = field(default_factory=list)
    builds: list[str] = field(default_factory=list)  # folders that a tool has marked as its own


def listing(policy: Policy, tree: Tree, borrowed: Iterable[str]) -> Listing:
    """List the workspace, given its survey. The `borrowed` folders are left out."""
    passed_over = {*borrowed, *(os.path.normpath(output) for gate in policy.gates.values() for output in gate.outputs)}
    hidden = access.hidden_names(policy)
    hidden += [paths.Route(name).real for name in hidden]  # a link hides its target
    passed_over |= {paths.shown(path, policy.workspace) for path in [*hidden, policy.state]}
    found = Listing()
    for base, folder in tree.folders.items():
        name = os.fsdecode(base).removesuffix("/")
        if name and not folder.entries and not paths.within_any(name, passed_over):
            found.empty.append(name)
    for top in _uncovered(tree):
        if paths.within_any(top, passed_over):
            continue
        below = _below(policy.workspace, top, passed_over)
        if below is None:
            found.too_large.append(top)
        else:
            found.files |= below.files
            found.empty += below.empty
            found.builds += below.builds
    return Listing(found.files, sorted(found.empty), sorted(found.too_large), sorted(found.builds))


def data_folders(policy: Policy, tree: Tree, dependencies: Iterable[str]) -> dict[str, str]:
    """Return the entries of `borrow` that are ignored folders, each with its real path."""
    found = {}
    for name in paths.outermost(map(os.path.normpath, policy.borrow)):
        real = os.path.join(policy.workspace, name)
        is_covered = os.fsencode(name + "/") in tree.folders
        is_plain_folder = os.path.isdir(real) and not paths.Route(real).links
        if is_plain_folder and not is_covered and not paths.within_any(name, dependencies):
            found[name] = real
    return found


def order(tree: Tree, ignored: Mapping[str, int]) -> dict[str, int]:
    """Rank the files by age, as far as that says which ignored files were up to date.

    The covered files that lie between the same two ignored ones share a rank. Those that are newer than every
    ignored file are left out, so that a project without ignored files stores nothing.
    """
    times = sorted(set(ignored.values()))
    covered = {os.fsdecode(path): found.st_mtime_ns for path, found in tree.files.items()}
    return {
        path: bisect.bisect_left(times, time_ns) + bisect.bisect_right(times, time_ns)
        for path, time_ns in (covered | dict(ignored)).items()
        if times and time_ns <= times[-1]
    }


def _uncovered(tree: Tree) -> Iterator[str]:
    """Yield the entries that the digest leaves out, each folder as a whole."""
    for base, folder in tree.folders.items():
        for name, _ in folder.entries:
            path = base + name
            if path not in tree.contents and path + b"/" not in tree.folders:
                yield os.fsdecode(path)


def _below(workspace: str, top: str, passed_over: set[str]) -> Listing | None:
    """List one ignored file or folder. Return None if it holds too many files, or too many bytes."""
    table = tables.load("paths")
    found, size, pending = Listing(), 0, [top]
    while pending:
        name = pending.pop()
        path, last = os.path.join(workspace, name), os.path.basename(name)
        if name in passed_over or last in (".git", *table["cache_folders"]):
            continue
        if os.path.islink(path) or os.path.isfile(path):
            if not globs.matches_any(last, table["cache_files"]):
                facts = os.lstat(path)
                found.files[name] = facts.st_mtime_ns
                size += facts.st_size
        elif any(os.path.lexists(os.path.join(path, mark)) for mark in _BUILD_MARKS):
            found.builds.append(name)
        elif entries := paths.listing(path):
            pending += [f"{name}/{entry.name}" for entry in entries]
        elif os.path.isdir(path):
            found.empty.append(name)
        if len(found.files) + len(found.empty) + len(pending) > MOST_FILES or size > MOST_BYTES:
            return None
    return found
