"""Find the secret files that gates must not read: the workspace's `.env` files, and the host's closed files in /etc.

Both are looked for afresh at each call, since a file can be saved, or its mode changed, between two calls.
"""

from __future__ import annotations

import os
import stat

from gaterunner.util import listings, paths, tables, work

from . import git_index, git_layout, globs
from .model import Policy

_OPEN_FOLDER = stat.S_IROTH | stat.S_IXOTH


def is_named(path: str) -> bool:
    """Return whether a path has the name of a secret file, wherever it lies."""
    return _is_secret_name(os.path.basename(path))


def _is_secret_name(name: str) -> bool:
    return name.startswith(".") and globs.matches_any(name, tables.load("paths")["hidden"])


def in_workspace(policy: Policy) -> list[str]:
    """Return the workspace's secret files, and the folders that may hold one and cannot be listed."""
    return among(policy, _search(policy))


def among(policy: Policy, files: list[str]) -> list[str]:
    """Return those of these files, named like secrets, that are neither tracked nor listed under `read`."""
    workspace, always = policy.workspace, tables.load("paths")["hidden_if_tracked"]
    at_root = [file for file in files if os.path.dirname(file) == workspace]
    others = set(files).difference(file for file in at_root if globs.matches_any(os.path.basename(file), always))
    tracked = in_index(others) if policy.tracked is None else [f"{workspace}/{name}" for name in policy.tracked]
    shown = others.intersection(tracked).union(paths.absolute(entry, workspace) for entry in policy.read)
    return [file for file in files if file not in shown]


def tracked_now(policy: Policy) -> tuple[str, ...]:
    """Return the files that gates may read only because git tracks them, by their paths from the workspace."""
    files = _search(policy._replace(tracked=()))  # as it will be searched under the pin
    hidden = among(policy._replace(tracked=None, read=()), files)
    return tuple(paths.shown(file, policy.workspace) for file in files if file not in hidden)


def in_index(files: set[str]) -> list[str]:
    """Return those that the nearest repository tracks. It may be a submodule, or lie above the workspace."""
    names: dict[str, list[str]] = {}
    for file in files:
        for checkout in git_layout.checkouts_around(file)[:1]:
            names.setdefault(checkout, []).append(paths.shown(file, checkout))
    return [os.path.join(top, name) for top in names for name in git_index.tracked(top, names[top], __name__)]


def _search(policy: Policy) -> list[str]:
    """Walk the workspace through no link, but for its dependency and build folders."""
    workspace, table = policy.workspace, tables.load("paths")["search"]
    gates = policy.gates.values() if policy.trusted else ()  # or a caller could call any folder an output
    outputs = {paths.absolute(output, workspace) for gate in gates for output in gate.outputs}
    outputs.add(policy.state)
    markers, manifests = set(table["markers"]), set(table["manifests"])
    remembered = listings.Remembered(policy.state, repr((workspace, tables.load("paths")["hidden"], table)))
    found, pending = [], [workspace]
    for folder in pending:
        work.check()
        try:
            folders, links, files = remembered.read(folder)
        except OSError:
            if os.access(folder, os.X_OK) or _is_own(folder):  # a gate that owns it can open it again
                found.append(folder)
            continue
        # A caller can add a marker to any folder. So under a pin, it counts only in the folders that `trust` chose.
        may_be_marked = policy.tracked is None or paths.shown(folder, workspace) in policy.unsearched
        if may_be_marked and not markers.isdisjoint(files + folders) and folder != workspace:
            continue
        for name in links + files:
            if _is_secret_name(name) and os.path.isfile(f"{folder}/{name}"):
                found.append(f"{folder}/{name}")
        for name in folders:
            is_build = name in table["builds"] and not manifests.isdisjoint(files)
            if not (is_build or name in table["skipped"] or f"{folder}/{name}" in outputs):
                pending.append(f"{folder}/{name}")
    telling = markers | manifests
    remembered.save(lambda files: [name for name in files if _is_secret_name(name) or name in telling])
    return sorted(found)


def _is_own(folder: str) -> bool:
    return os.path.exists(folder) and os.stat(folder).st_uid == os.geteuid()


def on_host() -> tuple[str, ...]:
    """Return the system's files that this user can get at, and that are secret or closed to others.

    Root needs no capability to read its own files, so all of /etc is searched for it. Any other user is stopped by
    the files' modes, but for those of its groups, and is spared the cost.
    """
    table = tables.load("paths")
    found, pending, is_root = set(table["secrets"]), list(table["secret_folders"]), os.geteuid() == 0
    for folder in pending:
        for entry in paths.listing(folder):
            if entry.is_symlink():
                continue
            try:
                if entry.is_dir():
                    if entry.stat().st_mode & _OPEN_FOLDER != _OPEN_FOLDER:
                        found.add(entry.path)
                    elif is_root:
                        pending.append(entry.path)
                elif not entry.stat().st_mode & stat.S_IROTH:
                    found.add(entry.path)
            except OSError:
                continue  # it has just been removed
    # Hiding has a cost on both runners, so it is spent only on what this user could get at.
    return tuple(os.path.realpath(path) for path in found if os.access(path, os.R_OK) or os.access(path, os.X_OK))
