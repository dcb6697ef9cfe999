"""The files that decide verdicts: the policy's `judges`, and its gates' scripts and patches."""

from __future__ import annotations

import os

from .. import paths, state
from ..record import Record
from ..text import listed
from . import globs
from .model import Policy


class Judges(Record):
    files: dict[str, object]  # each with its stamp; links among them
    caches: tuple[str, ...]  # bytecode and tool caches that could stand in for one


def is_cache(path: str, workspace: str) -> bool:
    patterns = state.table("paths")["caches"]
    return any(globs.matches_any(name, patterns) for name in paths.shown(path, workspace).split("/"))


def named(policy: Policy) -> list[str]:
    """The judges as the policy names them: files and whole folders, some perhaps absent."""
    workspace, gates = policy.workspace, policy.gates.values()
    files = [gate.script for gate in gates] + [fault.patch for gate in gates for fault in gate.faults]
    matched = [path for pattern in policy.judges for path in globs.expand(pattern, workspace)]
    found = [path for path in matched if not is_cache(path, workspace)]
    return found + [paths.absolute(file, workspace) for file in files if file]


def find(policy: Policy) -> Judges:
    """Every judge that exists now. A link counts, and so does what it leads to in the workspace."""
    workspace = policy.workspace
    files: set[str] = set()
    caches: set[str] = set()
    seen: set[str] = set()
    pending = named(policy)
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
            if is_cache(entry.path, route.real):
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
