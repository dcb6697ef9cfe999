"""Putting dependency folders into a copy of the workspace, without copying them.

A virtual environment is a link, or under bwrap a mount. node_modules is a real folder with a link for each package.
So tools can write their own folders in it, and a workspace package's link leads to the copy's source, and never
to the source that lies beside the real node_modules.
"""

from __future__ import annotations

import os

from gaterunner.util import paths, tables, work

from .mirror import Move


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
    """Those above the workspace must be above its copy too, or a version manager would pick another version."""
    for name in tables.load("toolchains")["version_files"]:
        link = os.path.join(folder, name)
        if os.path.islink(link):
            os.unlink(link)
        for above in paths.ancestors(workspace):
            file = os.path.join(above, name)
            if paths.within_any(file, readable) and os.path.isfile(file):
                os.symlink(file, link)
                break
