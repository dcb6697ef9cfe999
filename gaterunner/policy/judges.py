"""The files that decide verdicts: the policy's `judges`, and its gates' scripts and patches."""

from __future__ import annotations

import os

from gaterunner.util import paths, tables
from gaterunner.util.record import Record
from gaterunner.util.text import listed

from . import globs
from .model import Policy


class Judges(Record):
    files: dict[str, object]  # each with its stamp; links among them
    caches: tuple[str, ...]  # bytecode and tool caches that could stand in for one


def _is_cache(path: str) -> bool:
    table, name = tables.load("paths"), os.path.basename(path)
    if name in table["cache_folders"]:
        return os.path.isdir(path) and not os.path.islink(path)
    return globs.matches_any(name, table["cache_files"]) and os.path.isfile(path) and not os.path.islink(path)


def cache_of(path: str, workspace: str) -> str | None:
    """The cache that a path is, or lies in."""
    steps = [step for step in (*reversed(paths.ancestors(path)), path) if not paths.within(workspace, step)]
    return next(filter(_is_cache, steps), None)


def named(policy: Policy) -> tuple[list[str], set[str]]:
    """The judges as the policy names them, some perhaps absent; and the caches in which its globs match."""
    workspace, gates = policy.workspace, policy.gates.values()
    files = [gate.script for gate in gates] + [fault.patch for gate in gates for fault in gate.faults]
    caches = {path: cache_of(path, workspace) for pattern in policy.judges for path in globs.expand(pattern, workspace)}
    found = [path for path, cache in caches.items() if not cache]
    return found + [paths.absolute(file, workspace) for file in files if file], set(filter(None, caches.values()))


def find(policy: Policy) -> Judges:
    """Every judge that exists now. A link counts, and so does what it leads to in the workspace."""
    workspace = policy.workspace
    files: set[str] = set()
    seen: set[str] = set()
    pending, caches = named(policy)
    granted = [os.path.realpath(path) for path in pending if not paths.within(path, workspace)]
    while pending:
        route = paths.Route(pending.pop())
        files.update(link for link in route.links if paths.within(link, workspace))
        if not route.exists or route.real in seen or not paths.within_any(route.real, [workspace, *granted]):
            continue
        seen.add(route.real)
        if not (os.path.isdir(route.real) and os.access(route.real, os.R_OK)):
            files.add(route.real)
        for entry in paths.listing(route.real):
            if _is_cache(entry.path):
                caches.add(entry.path)
            elif entry.is_file(follow_symlinks=False):
                files.add(entry.path)
            else:
                pending.append(entry.path)
    beside = {os.path.join(os.path.dirname(file), "__pycache__") for file in files if file.endswith(".py")}
    stamps: dict[str, object] = {file: paths.stamp(file) for file in sorted(files)}
    return Judges(stamps, tuple(sorted(caches | set(filter(os.path.lexists, beside)))))


def digests(policy: Policy, judges: Judges) -> dict[str, str]:
    """Each judge's content, under the name that the policy would give it."""
    return {paths.shown(file, policy.workspace): _digest(file) for file in judges.files}


def _digest(file: str) -> str:
    try:
        return "link:" + os.readlink(file) if os.path.islink(file) else paths.digest(file)
    except OSError:
        return "unreadable"


def differences(before: dict[str, object], after: dict[str, object]) -> list[str]:
    return [
        f"{name} ({'added' if name not in before else 'changed' if name in after else 'deleted'})"
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    ]


def disturbed(policy: Policy, before: Judges | None) -> str | None:
    """A message, if pinned judges were written during a run. Stamps show it even if they were restored."""
    changed = differences(before.files, find(policy).files) if before else []
    names = [paths.shown(change, policy.workspace) for change in changed]
    return f"judges changed while the gate ran, so its verdict is void: {listed(names)}" if names else None
