"""Putting dependency folders, and those that the policy lists under `borrow`, into a copy without copying them.

A virtual environment or a listed folder is a link, or under bwrap a mount. node_modules is a real folder with a link
for each package. So tools can write their own folders in it, and a workspace package's link leads to the copy's
source, and never to the source that lies beside the real node_modules.
"""

from __future__ import annotations

import os

from gaterunner.policy import git_index
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, tables, work

from .sync import Move


def listed(plan: Plan) -> list[str]:
    """Return the entries of `borrow` that a copy for this plan borrows."""
    return [name for name, obstacle in obstacles(plan).items() if not obstacle]


def obstacles(plan: Plan) -> dict[str, str | None]:
    """Return each entry of `borrow`, with why it must be copied after all, or None."""
    policy, workspace = plan.policy, plan.access.workspace
    names = [os.path.normpath(entry) for entry in policy.borrow]
    if not names:
        return {}
    kinds = {
        "a file that git tracks": list(git_index.tracked(workspace, names, "borrow")),
        "a gate's script": [plan.call.script, *(gate.script for gate in policy.gates.values())],
        "an output": [output for gate in policy.gates.values() for output in gate.outputs],
        "a path that gates may write": list(plan.access.writable),
        "dependencies from the main checkout": list(plan.lent),
    }
    taken = {paths.absolute(name, workspace): kind for kind, found in kinds.items() for name in found if name}
    return {name: _obstacle(os.path.join(workspace, name), taken, plan) for name in names}


def _obstacle(folder: str, taken: dict[str, str], plan: Plan) -> str | None:
    if paths.Route(folder).links or not os.path.isdir(folder):
        return "it is not a folder now, or lies behind a link"
    if paths.within_any(folder, plan.guards.hidden):
        return "it is hidden"
    for path, kind in taken.items():
        if paths.within(path, folder):
            return f"it holds {kind}"
        if paths.within(folder, path):
            return f"it lies in {kind}"
    return None


def link_packages(real: str, seen: str, name: str, move: Move, parent: int) -> None:
    """Make the node_modules that has the path `name`, in the open folder `parent`.

    `real` is the folder that fills it, and `seen` is where the gate finds that.
    """
    left_out = tables.load("caches")["node_modules"]["written"]
    above, top = os.path.split(name)
    folders = [top]
    for folder in folders:
        os.mkdir(folder, 0o755, dir_fd=parent)
        inside = folder.removeprefix(top)
        for entry in paths.listing(real + inside):
            work.check()
            target = f"{folder}/{entry.name}"
            if entry.is_symlink():
                os.symlink(move.link(os.readlink(entry.path), os.path.join(above, folder)), target, dir_fd=parent)
            elif not inside and entry.is_dir() and entry.name.startswith(("@", ".bin")):
                folders.append(target)  # these hold links too
            elif inside or entry.name not in left_out:
                os.symlink(f"{seen}{inside}/{entry.name}", target, dir_fd=parent)


def link_version_files(workspace: str, readable: tuple[str, ...], folder: str) -> None:
    """Link files such as .nvmrc above the copy as they lie above the workspace, so that tools pick one version."""
    for name in tables.load("toolchains")["version_files"]:
        link = os.path.join(folder, name)
        if os.path.islink(link):
            os.unlink(link)
        for above in paths.ancestors(workspace):
            file = os.path.join(above, name)
            if paths.within_any(file, readable) and os.path.isfile(file):
                os.symlink(file, link)
                break
