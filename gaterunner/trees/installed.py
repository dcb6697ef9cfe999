"""Record the dependency folders, such as .venv and node_modules, so that a later change to them is seen.

They are too large to copy, and too large to hash for every `vet`. So each file is recorded with its digest
and its stamp, and only a file whose stamp differs is read again. A caller can set a file's modification time,
but not its change time.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from gaterunner.policy import dependencies, managed_venv
from gaterunner.policy.model import Policy
from gaterunner.util import paths

Stamps = dict[str, str]  # by path from the workspace
Recorded = dict[str, list[str]]  # each file's stamp and digest


@dataclass(frozen=True)
class Drift:
    changes: list[str]  # as "path (added)"
    has_new_bytecode: bool  # Python writes it unasked, so it is no finding; but it could be planted


def folders(policy: Policy) -> dict[str, str]:
    """Return all the dependency folders to record. One that lies outside the workspace is named by its real path."""
    venv = managed_venv.of(policy, os.environ)
    return dependencies.folders(policy) | ({venv: venv} if venv else {})


def stamps(folders: Mapping[str, str], check: Callable[[], None]) -> Stamps:
    """Return each file's stamp. `folders` maps each folder's place in the workspace to where it really lies."""
    return {name: stamp for name, _, stamp in _walk(folders, check)}


def record(folders: Mapping[str, str], earlier: Recorded, check: Callable[[], None]) -> Recorded:
    found = {}
    for name, path, stamp in _walk(folders, check):
        if name in earlier and earlier[name][0] == stamp:
            found[name] = earlier[name]
        elif _is_bytecode(name):
            found[name] = [stamp, stamp]  # not worth reading: if its stamp changes, it is not used
        else:
            found[name] = [stamp, _digest(path)]
    return found


def drift(before: Recorded, now: Recorded) -> Drift:
    changes, has_new_bytecode = [], False
    for name in before.keys() | now.keys():
        if name in before and name in now and before[name][1] == now[name][1]:
            continue
        if _is_bytecode(name):
            has_new_bytecode = has_new_bytecode or name in now
        elif name not in before:
            changes.append(f"{name} (added)")
        else:
            changes.append(f"{name} ({'changed' if name in now else 'deleted'})")
    return Drift(sorted(changes), has_new_bytecode)


def without_bytecode(found: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in found.items() if not _is_bytecode(name)}


def _is_bytecode(name: str) -> bool:
    return os.path.dirname(name).endswith("/__pycache__") and name.endswith(".pyc")


def _digest(path: str) -> str:
    try:
        if os.path.islink(path):
            return "link:" + os.readlink(path)
        return paths.digest(path)
    except OSError:
        return "unreadable"


def _walk(folders: Mapping[str, str], check: Callable[[], None]) -> Iterator[tuple[str, str, str]]:
    """Yield each file's name in the workspace, its real path, and its stamp. No link is followed."""
    # Tools write these whenever they run, and a gate that borrows the folder does not see them.
    written = set(dependencies.written(dict(folders)))
    pending = list(folders.items())
    while pending:
        check()
        place, folder = pending.pop()
        try:
            with os.scandir(folder) as scan:
                listing = [(entry, entry.is_dir(follow_symlinks=False)) for entry in scan]
        except OSError:  # a folder that cannot be listed may still be entered, so it counts as a file
            yield place, folder, str(paths.stamp(folder))
            continue
        for entry, is_folder in listing:
            name = f"{place}/{entry.name}"
            if not is_folder:
                yield name, entry.path, str(paths.stamp(entry.path))
            elif entry.path not in written:
                pending.append((name, entry.path))
