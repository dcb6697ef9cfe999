"""The installed dependencies that a gate borrows read-only: virtual environments, and each node_modules.

A copy of the workspace borrows the workspace's own, since they are large. A linked worktree borrows those of the
main checkout, if it lacks them or has links to them. A caller can plant a link anywhere, so a folder counts only
where it really lies in one of those two checkouts.

A folder that the policy lists under `borrow` is put into a copy in the same way as a virtual environment.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from gaterunner.util import listings, paths, tables

from . import git_layout, globs
from .model import WORKSPACE_WRITE, Policy

NODE_MODULES = "node_modules"
USUAL = (".venv", NODE_MODULES)  # at the root
MAX_ENTRIES = 30_000  # the search for the others goes level by level, and ends once it has seen so many


def folders(policy: Policy) -> dict[str, str]:
    """Return each dependency folder's path from the workspace, with the real folder that fills it."""
    return own(policy) | lent(policy)


def own(policy: Policy, also: Sequence[str] = ()) -> dict[str, str]:
    """Return the workspace's own dependency folders, and those in `also`. None of them lies in another."""
    workspace = policy.workspace
    names = [*_installed(policy, workspace, also), *also]
    outermost = set(paths.outermost(names))
    return {name: os.path.join(workspace, name) for name in names if name in outermost}


def lent(policy: Policy) -> dict[str, str]:
    """Return the dependency folders that the main checkout lends to a worktree."""
    workspace, main = policy.workspace, lender(policy)
    if main == workspace:
        return {}
    found = {}
    for name in _installed(policy, main):
        here, real = os.path.join(workspace, name), os.path.join(main, name)
        if paths.Route(here).real == real or (policy.home == main and _lacks(workspace, name)):
            found[name] = real
    return found


def lender(policy: Policy) -> str:
    """Return the checkout whose pin covers the workspace, or else the one that git's pointers agree is the main one."""
    if policy.home != policy.workspace:
        return policy.home
    shared = git_layout.outside(policy.workspace)
    if len(shared) == 1 and os.path.basename(shared[0]) == ".git":
        return os.path.dirname(shared[0])
    return policy.workspace


def _lacks(workspace: str, name: str) -> bool:
    """Return whether a lent folder has a place in the workspace, and no install of its own would serve there."""
    *parents, kind = name.split("/")
    parent = paths.Route(os.path.join(workspace, *parents))
    if not parent.exists or parent.links or os.path.lexists(os.path.join(workspace, name)):
        return False
    return not _is_folder(os.path.join(workspace, kind))


def _installed(policy: Policy, checkout: str, unsearched: Sequence[str] = ()) -> list[str]:
    table = tables.load("caches")["dependencies"]
    found = [name for name in USUAL if _is_folder(os.path.join(checkout, name))]
    remembered = listings.Remembered(policy.state, f"dependencies of {checkout}")
    queue, room = [checkout], MAX_ENTRIES
    for folder in queue:
        if room <= 0:
            break
        try:
            subfolders, links, files = remembered.read(folder)
        except OSError:
            continue
        names = [*subfolders, *links, *files]
        room -= len(names)
        if folder != checkout and ".git" in names:
            continue  # another checkout, with dependencies of its own
        for name in sorted(subfolders):
            path = os.path.join(folder, name)
            if name == NODE_MODULES or (name in table["venvs"] and os.path.isfile(path + "/pyvenv.cfg")):
                found.append(paths.shown(path, checkout))
            elif not (name.startswith(".") or name in table["unsearched"] or paths.shown(path, checkout) in unsearched):
                queue.append(path)
    remembered.save(wanted=list)  # every file, since each counts against the room
    return list(dict.fromkeys(found))


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def is_whole(name: str) -> bool:
    """Return whether a folder is borrowed in one piece, as a venv is. node_modules goes package by package."""
    return os.path.basename(name) != NODE_MODULES


def written(borrowed: dict[str, str]) -> list[str]:
    """Return the real folders in node_modules that tools write as they run. They are no part of what was installed."""
    names = tables.load("caches")["node_modules"]["written"]
    inside = (os.path.join(real, name) for folder, real in borrowed.items() if not is_whole(folder) for name in names)
    return list(filter(_is_folder, inside))


def hidden(policy: Policy, borrowed: dict[str, str]) -> list[str]:
    """Return what the policy's `hide` would hide in the main checkout's folders, were they the workspace's own."""
    found = globs.Search(policy.hide, lender(policy)).found
    return [path for path in found if os.path.lexists(path) and paths.within_any(path, borrowed.values())]


def adapt(env: dict[str, str], mode: str, borrowed: dict[str, str]) -> dict[str, str]:
    """Return a gate's environment, changed so that it finds what the main checkout lends."""
    env = dict(env)
    if mode == WORKSPACE_WRITE and NODE_MODULES in borrowed:  # there is no copy to put a link in
        _extend(env, "NODE_PATH", borrowed[NODE_MODULES])
        _extend(env, "PATH", borrowed[NODE_MODULES] + "/.bin")
    if venv := borrowed.get(".venv"):
        env |= {"PATH": f"{venv}/bin:{env['PATH']}", "VIRTUAL_ENV": venv, "UV_NO_SYNC": "1"}
        env["UV_PROJECT_ENVIRONMENT"] = venv
    return env


def _extend(env: dict[str, str], name: str, folder: str) -> None:
    """Add to the end of a search path."""
    env[name] = f"{env[name]}:{folder}" if env.get(name) else folder
