"""What a gate may reach, as bwrap's arguments, and as the facts that the monitor then checks from inside."""

from __future__ import annotations

import os

from gaterunner.policy.access import Access
from gaterunner.policy.model import READ_ONLY, SCRATCH
from gaterunner.util import paths, tables

from .places import Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from gaterunner.kernel.launcher.messages import BwrapSpec

PRIVATE = "/run/gate"
CACHE = "/run/cache"
_BORROWED = "/run/borrowed"
_LAYERS = "/run/layers"
TMPFS = ("/tmp", "/var/tmp", "/dev/shm", "/run")
_BLANK = "/dev/empty"
_SLACK = 1 << 20  # lets a full tmpfs read as over the limit, so that the result can name it


def own_tmpfs(access: Access) -> list[str]:
    """The private folders that no grant has replaced with the host's."""
    return [path for path in TMPFS if path not in (access.workspace, *access.readable, *access.writable)]


def borrowed_at(folder: str, workspace: str) -> str:
    """Where a copy's gate finds one of the workspace's dependency folders.

    A virtual environment works only at its own path. At node_modules's, the copy has a folder of links.
    """
    return paths.moved(folder, workspace, _BORROWED) if folder.endswith("/node_modules") else folder


def frozen(access: Access, places: Places, hidden: Iterable[str]) -> dict[str, list[str]]:
    """Return the host's read-only folders that lead to a hidden path, each with the hidden names in it.

    The host could replace such a path while the gate runs. A copy or an overlay does not show that.
    """
    is_direct = access.mode == READ_ONLY and not places.copy
    mounted = [folder for folder in places.borrowed if borrowed_at(folder, access.workspace) == folder]
    found: dict[str, list[str]] = {}
    for path in hidden:
        parent, name = os.path.split(path)
        for folder in paths.ancestors(path):
            if paths.within(folder, access.workspace):
                is_the_hosts = is_direct or paths.within_any(folder, mounted)
            else:
                is_the_hosts = folder == parent and folder != "/" and access.shows(folder)
            if is_the_hosts and not access.can_write(folder):
                found.setdefault(folder, []).extend([name] if folder == parent else [])
    return dict(sorted(found.items()))


def layered(access: Access, places: Places, lent: Iterable[str]) -> dict[str, str]:
    """Return each node_modules that a scratch copy borrows, as the gate finds it, with where its writes go.

    Some tools write inside their own package. `lent` are the dependency folders of the main checkout.
    """
    if not (places.copy and access.mode == SCRATCH and "/run" in own_tmpfs(access)):
        return {}
    seen = [*(borrowed_at(folder, access.workspace) for folder in places.borrowed), *lent]
    return {folder: f"{_LAYERS}/{number}" for number, folder in enumerate(seen) if folder.endswith("/node_modules")}


def render(program: str, access: Access, layout: str, folder: str, places: Places) -> BwrapSpec:
    """Describe the sandbox. `folder` is the run's folder on the host, which holds an overlay's upper layer."""
    workspace = access.workspace
    read_only = {path: path for path in access.readable}
    read_only |= {borrowed_at(path, workspace): path for path in places.borrowed}
    writable = {path: path for path in access.writable}
    if places.copy and access.mode == SCRATCH:
        writable[workspace] = places.copy
    elif layout != "overlay" and workspace not in writable:
        read_only[workspace] = places.copy or workspace
    if places.cache:
        writable[CACHE] = places.cache
    if places.git_index:
        source, path = places.git_index
        read_only[path] = source

    size = ["--size", str(access.tmp_bytes + _SLACK), "--perms", "1777"]
    mounts = {"/proc": ["--proc", "/proc"], "/dev": ["--dev", "/dev", "--dir", _BLANK]}
    mounts |= {path: [*size, "--tmpfs", path] for path in TMPFS}
    mounts |= {link: ["--symlink", target, link] for link, target in access.links.items()}
    mounts |= {path: ["--ro-bind", source, path] for path, source in read_only.items()}
    mounts |= {path: [_bind_flag(path), source, path] for path, source in writable.items()}
    if layout == "overlay":
        mounts[workspace] = [
            "--overlay-src",
            workspace,
            "--overlay",
            folder + "/work",
            folder + "/overlay",
            workspace,
        ]

    unshared = ["pid", "ipc", "uts", *(["net"] if access.network == "none" else [])]
    argv = [program, "--unshare-user", *(f"--unshare-{name}" for name in unshared)]
    # As root, bwrap keeps every capability unless told otherwise.
    argv += ["--cap-drop", "ALL", "--as-pid-1", "--die-with-parent", "--new-session"]
    argv += [word for path in sorted(mounts) for word in mounts[path]]  # a folder before what lies in it
    binds = read_only | writable
    argv += [word for path in ("/dev", "/") if path not in binds for word in ("--remount-ro", path)]
    return {
        "argv": argv,
        "unshared": ["mnt", *unshared],
        "binds": binds,
        "read_only": list(read_only),
        "writable": sorted(writable),
        "private": [path for path in dict.fromkeys(["/", "/proc", *TMPFS, workspace]) if path not in binds],
        "devices": tables.load("paths")["devices"],
        "blank": _BLANK,
        "hidden": list(access.secrets),
    }


def _bind_flag(path: str) -> str:
    return "--dev-bind" if paths.within(path, "/dev") and not paths.within(path, "/dev/shm") else "--bind"
