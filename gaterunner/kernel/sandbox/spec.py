"""Build two messages for the launcher: one describes the sandbox, and one has the gate's command."""

from __future__ import annotations

import os

from gaterunner.policy.access import Access
from gaterunner.policy.environment import PRIVATE
from gaterunner.policy.model import SCRATCH
from gaterunner.policy.plan import Plan
from gaterunner.policy.staging import CACHE
from gaterunner.util import paths, tables
from gaterunner.util.record import Record

from . import bwrap, landlock, seccomp
from .host import Host
from .places import Places
from .strategy import ABI_RENAME, Strategy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gaterunner.kernel.launcher.messages import LandlockRule, Orders, SandboxSpec

# Landlock cannot make this seem absent, and joblib, having seen that a CPU quota exists, fails if it cannot read it.
_CGROUPS = "/sys/fs/cgroup"
_PYTHON_HOOK = "sitecustomize.py"


class SandboxKey(Record):
    """Everything that decides what a sandbox is. A prepared one serves only a call with an equal key."""

    strategy: Strategy
    access: Access
    places: Places
    hidden: tuple[str, ...]  # on Landlock, where hiding is part of building
    hides_folders: bool
    traced: bool
    identities: object  # of the host's paths: a mount or a rule holds on to an inode, not a name
    # On bwrap, what the functions of these names in bwrap.py returned. Neither is ever changed.
    frozen: dict[str, list[str]] = {}  # noqa: RUF012
    layered: dict[str, str] = {}  # noqa: RUF012


def sandbox_key(plan: Plan, strategy: Strategy, places: Places, *, hides_folders: bool, traced: bool) -> SandboxKey:
    access = plan.access
    granted = [path for path in (access.workspace, *access.readable, *access.writable) if path not in plan.stamps]
    identities: list[object] = [plan.stamps, *map(_identity, granted)]
    if places.cache:
        identities.append(_identity(places.cache))
    hidden = plan.guards.hidden if strategy.runner == "landlock" else ()
    is_bwrap = strategy.runner == "bwrap"
    frozen = bwrap.frozen(access, places, secrets(plan)) if is_bwrap else {}
    # Each neighbour of a hidden path is granted by itself, so a new neighbour needs a new sandbox.
    for folder in sorted({*frozen, *(folder for path in hidden for folder in paths.ancestors(path))}):
        if access.shows(folder):
            identities.append([(entry.name, entry.inode()) for entry in paths.listing(folder)])
    return SandboxKey(
        strategy=strategy,
        access=access,
        places=places,
        hidden=hidden,
        hides_folders=hides_folders and strategy.runner == "landlock",
        traced=traced,
        identities=identities,
        frozen=frozen,
        layered=bwrap.layered(access, places, plan.lent.values()) if is_bwrap else {},
    )


def secrets(plan: Plan) -> list[str]:
    """Return the hidden paths, less the caches. Those are hidden only so that tools do not use them."""
    caches = plan.judges.caches if plan.judges else ()
    written = tables.load("caches")["node_modules"]["written"] if plan.staging.source else ()
    endings = tuple(f"/node_modules/{name}" for name in written)
    return [path for path in plan.guards.hidden if path not in caches and not path.endswith(endings)]


def _identity(path: str) -> tuple[int, int, int]:
    found = os.lstat(path)
    return found.st_dev, found.st_ino, found.st_mode


def private(strategy: Strategy, folder: str) -> str:
    """The run's own folder, as the gate sees it."""
    return bwrap.PRIVATE if strategy.runner == "bwrap" else folder


def temporary(key: SandboxKey, folder: str) -> str:
    """The gate's TMPDIR: empty, and as short as it can be, since the path of a socket in it may have only 107 bytes."""
    access = key.access
    shown = (access.workspace, *access.readable, *access.writable)
    if key.strategy.runner == "bwrap" and not paths.any_within(shown, "/tmp"):
        return "/tmp"
    return private(key.strategy, folder) + "/tmp"


def workspace_as_seen(access: Access, strategy: Strategy, places: Places) -> str:
    """Return where the gate finds its workspace. bwrap mounts a copy at the original's path, and Landlock cannot."""
    return places.copy if places.copy and strategy.runner == "landlock" else access.workspace


def cache_as_seen(strategy: Strategy, cache: str) -> str:
    return bwrap.CACHE if strategy.runner == "bwrap" else cache


def build(key: SandboxKey, host: Host, folder: str) -> SandboxSpec:
    """The message that describes the sandbox. `folder` is the run's folder on the host, if it needs one."""
    strategy, access = key.strategy, key.access
    own = private(strategy, folder)
    folders = [f"{own}/{name}" for name in ("home", "tmp", "cache")]
    spec: SandboxSpec = {
        "bwrap": None,
        "landlock": None,
        "seccomp": None,
        "broker": None,
        "folders": [own, *folders] if strategy.runner == "bwrap" else folders,
        "files": {},
        "traced": key.traced,
    }
    if key.places.originals:
        with open(os.path.join(tables.DATA, "tools", _PYTHON_HOOK), "rb") as file:
            spec["files"][f"{own}/cache/{_PYTHON_HOOK}"] = file.read()
    if not strategy.runner:
        return spec
    table = tables.load("toolchains")
    more = table["files_in_a_copy"] if strategy.workspace == "copy" else {}
    spec["files"] |= {f"{own}/{name}": (text + more.get(name, "")).encode() for name, text in table["files"].items()}
    spec["files"] |= {f"{own}/cache/{name}": content for name, content in access.copies}
    spec["rlimits"] = {"RLIMIT_CORE": 0}
    writable = list(access.writable)
    if access.mode == SCRATCH:
        writable.append(workspace_as_seen(access, strategy, key.places))
    if strategy.runner == "bwrap":
        assert host.bwrap
        spec["bwrap"] = mounts = bwrap.render(host.bwrap, access, strategy.workspace, folder, key.places)
        if key.frozen or key.layered:
            mounts["frozen"], mounts["layered"] = key.frozen, key.layered
        # A backstop between two samples. It counts threads, in this user namespace alone, and spares root.
        spec["rlimits"]["RLIMIT_NPROC"] = max(16 * access.processes, 4096)
        writable += [*bwrap.TMPFS, *key.layered]  # the cache is mounted in one of the first
        if host.abi >= ABI_RENAME:  # ABI 1 would break every rename between folders
            spec["landlock"] = landlock.ruleset(landlock.inside_bwrap(access, writable), host.abi)
    else:
        writable += folders  # not the run's folder itself, or the gate could swap its parts for links
        if key.places.cache:
            writable.append(key.places.cache)
        spec["landlock"] = landlock.ruleset(_landlock_rules(key, list(spec["files"]), writable), host.abi)
    seccomp.add_to(
        spec,
        strategy,
        access,
        abi=host.abi,
        own=own,
        writable=writable,
        hidden=_unlisted(key),
        hides_folders=key.hides_folders,
    )
    return spec


def _unlisted(key: SandboxKey) -> list[str]:
    """The folders that must seem empty. The state folder is hidden, but the run's own parts of it must not be."""
    own = [place for place in (key.places.copy, key.places.cache) if place]
    unlisted, pending = [], list(key.hidden)
    for path in pending:
        if not paths.any_within(own, path):
            unlisted.append(path)
        elif path not in own:
            pending += _entries(path)
    return unlisted


def _landlock_rules(key: SandboxKey, files: list[str], writable: list[str]) -> list[LandlockRule]:
    access, places, hidden = key.access, key.places, key.hidden + key.access.secrets
    if places.copy:
        # The original is denied, so that nothing can silently import the wrong tree.
        trees = [(root, (*hidden, access.workspace)) for root in access.readable]
        trees += [(folder, hidden) for folder in places.borrowed]
        files = [*files, places.copy]
    else:
        trees = [(root, hidden) for root in (*access.readable, access.workspace)]
    trees.append((_CGROUPS, hidden))
    carved = [rule for root, less in trees for rule in landlock.carve(root, less, _entries)]
    return landlock.rules(files, writable) + carved


def _entries(folder: str) -> list[str]:
    return [entry.path for entry in paths.listing(folder) if not entry.is_symlink()]


def orders(plan: Plan, key: SandboxKey, folder: str) -> Orders:
    """The message with the gate's command and its guards."""
    call, guards = plan.call, plan.guards
    env = _expanded(plan.env, key, folder)
    located = [call.cwd, plan.interpreter, call.script]
    if key.places.copy and key.strategy.runner == "landlock":
        located = [_relocate(path, key) for path in located]
        for name in env.keys() & {"PATH", "PYTHONPATH"}:
            env[name] = ":".join(_relocate(path, key) for path in env[name].split(":"))
    if key.frozen:  # such a folder is a file system of its own, and git would not look for .git beyond it
        env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
    if key.places.originals:
        own = workspace_as_seen(key.access, key.strategy, key.places)
        env["GATERUNNER_CHECKOUTS"] = "\n".join([own, *key.places.originals])
        env["PYTHONPATH"] = ":".join(filter(None, [private(key.strategy, folder) + "/cache", env.get("PYTHONPATH")]))
    cwd, *argv = map(os.fsencode, [*located, *call.argv])
    return {
        "command": (cwd, argv, {os.fsencode(name): os.fsencode(value) for name, value in env.items()}),
        "protected": guards.protected,
        "hidden": _masked(guards.hidden, key),
        "immovable": guards.immovable,
    }


def _expanded(env: dict[str, str], key: SandboxKey, folder: str) -> dict[str, str]:
    """Return the environment with real paths for the folders that a plan cannot yet name."""
    if key.places.cache:
        cache = cache_as_seen(key.strategy, key.places.cache)
        env = {name: value.replace(CACHE, cache) for name, value in env.items()}
    tmp, own = temporary(key, folder), private(key.strategy, folder)
    return {name: value.replace(PRIVATE + "/tmp", tmp).replace(PRIVATE, own) for name, value in env.items()}


def _masked(hidden: tuple[str, ...], key: SandboxKey) -> tuple[str, ...]:
    """Where bwrap must mount something over the hidden paths. A copy simply lacks its own."""
    access, masked = key.access, []
    for path in hidden:
        if paths.within_any(path, key.places.borrowed):
            (borrowed,) = (folder for folder in key.places.borrowed if paths.within(path, folder))
            masked.append(paths.moved(path, borrowed, bwrap.borrowed_at(borrowed, access.workspace)))
        elif not (key.places.copy and paths.within(path, access.workspace)) or access.can_write(path):
            masked.append(path)
    return tuple(masked)


def _relocate(path: str, key: SandboxKey) -> str:
    """Move a path of the workspace into the copy, unless it is in a virtual environment, which cannot move."""
    workspace = key.access.workspace
    stays = [folder for folder in key.places.borrowed if bwrap.borrowed_at(folder, workspace) == folder]
    if not paths.within(path, workspace) or paths.within_any(path, stays):
        return path
    return paths.moved(path, workspace, workspace_as_seen(key.access, key.strategy, key.places))
