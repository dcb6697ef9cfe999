"""A Plan, rendered into the launcher's two messages: the spec that builds a sandbox, and the go."""

from __future__ import annotations

import os
import time

from gaterunner.policy.access import Access
from gaterunner.policy.environment import PRIVATE
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, tables
from gaterunner.util.record import Record

from . import bwrap, landlock, seccomp
from .host import Host
from .strategy import ABI_RENAME, Strategy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gaterunner.kernel.launcher.messages import LandlockRule, SandboxSpec, Start

BACKSTOP_S = 5  # how long after its deadline the monitor ends a gate, if the supervisor has not


class SandboxKey(Record):
    """Everything that decides what a sandbox is. A prepared one serves only a call with an equal design."""

    strategy: Strategy
    access: Access
    hidden: tuple[str, ...]  # on Landlock, where hiding is part of building
    hides_folders: bool
    keeps_venv: bool  # a scratch copy borrows the workspace's .venv
    traced: bool
    identities: object  # of the host's paths: a mount or a rule holds on to an inode, not a name


def sandbox_key(plan: Plan, strategy: Strategy, hides_folders: bool, traced: bool) -> SandboxKey:
    access, venv = plan.access, plan.access.workspace + "/.venv"
    keeps_venv = strategy.workspace == "copy" and os.path.isdir(venv) and not os.path.islink(venv)
    keeps_venv = keeps_venv and venv not in plan.guards.hidden
    granted = [path for path in (access.workspace, *access.readable, *access.writable) if path not in plan.stamps]
    identities: list[object] = [plan.stamps, *map(_identity, granted)]
    if strategy.runner != "landlock":
        return SandboxKey(strategy, access, (), False, keeps_venv, traced, identities)
    for folder in sorted({folder for path in plan.guards.hidden for folder in paths.ancestors(path)}):
        if access.shows(folder):
            identities.append([(entry.name, entry.inode()) for entry in paths.listing(folder)])
    return SandboxKey(strategy, access, plan.guards.hidden, hides_folders, keeps_venv, traced, identities)


def _identity(path: str) -> tuple[int, int, int]:
    found = os.lstat(path)
    return found.st_dev, found.st_ino, found.st_mode


def private(strategy: Strategy, folder: str) -> str:
    """The run's own folder, as the gate sees it."""
    return bwrap.PRIVATE if strategy.runner == "bwrap" else folder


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
    if not strategy.runner:
        return spec
    table = tables.load("toolchains")
    more = table["files_in_a_copy"] if strategy.workspace == "copy" else {}
    spec["files"] = {f"{own}/{name}": (text + more.get(name, "")).encode() for name, text in table["files"].items()}
    spec["rlimits"] = {"RLIMIT_CORE": 0}
    if strategy.runner == "bwrap":
        assert host.bwrap
        spec["bwrap"] = bwrap.render(host.bwrap, access, strategy.workspace, folder, key.keeps_venv)
        # A backstop between two samples. It counts threads, in this user namespace alone, and spares root.
        spec["rlimits"]["RLIMIT_NPROC"] = max(16 * access.processes, 4096)
        writable = [*bwrap.TMPFS, *access.writable, *([access.workspace] * (strategy.workspace != "direct"))]
        if host.abi >= ABI_RENAME:  # ABI 1 would break every rename between folders
            spec["landlock"] = landlock.ruleset(landlock.inside_bwrap(access, writable), host.abi)
    else:
        # Not the run's folder itself, or the gate could swap its parts for links before they are read.
        writable = [*access.writable, *folders, *([folder + "/work"] * (strategy.workspace == "copy"))]
        spec["landlock"] = landlock.ruleset(_landlock_rules(key, list(spec["files"]), writable), host.abi)
    seccomp.add_to(
        spec,
        strategy,
        access,
        abi=host.abi,
        own=own,
        writable=writable,
        hidden=key.hidden,
        hides_folders=key.hides_folders,
    )
    return spec


def _landlock_rules(key: SandboxKey, files: list[str], writable: list[str]) -> list[LandlockRule]:
    access, hidden = key.access, key.hidden + key.access.secrets
    is_copy = key.strategy.workspace == "copy"
    # With a copy, the original is denied, so that nothing can silently import the wrong tree.
    trees = [(root, (*hidden, access.workspace) if is_copy else hidden) for root in access.readable]
    if key.keeps_venv or not is_copy:
        trees.append((access.workspace + "/.venv" * is_copy, hidden))
    carved = [rule for root, less in trees for rule in landlock.carve(root, less, _entries)]
    return landlock.rules(files, writable) + carved


def _entries(folder: str) -> list[str]:
    return [entry.path for entry in paths.listing(folder) if not entry.is_symlink()]


def start_message(plan: Plan, key: SandboxKey, folder: str) -> Start:
    """The message that starts the gate."""
    strategy, call, guards, workspace = key.strategy, plan.call, plan.guards, plan.access.workspace
    own = private(strategy, folder)
    env = {name: value.replace(PRIVATE, own) for name, value in plan.env.items()}
    located = [call.cwd, plan.interpreter, call.script]
    hidden = guards.hidden
    if strategy.workspace == "copy":  # which leaves out what is hidden
        venv = [workspace + "/.venv"] * key.keeps_venv
        hidden = tuple(path for path in hidden if paths.within_any(path, venv) or not paths.within(path, workspace))
        if strategy.runner == "landlock":
            located = [_relocate(path, workspace, folder, venv) for path in located]
            env["PYTHONPATH"] = ":".join(filter(None, [env.get("PYTHONPATH"), *_editable(workspace, venv)]))
            for name in ("PATH", "PYTHONPATH"):
                env[name] = ":".join(_relocate(path, workspace, folder, venv) for path in env[name].split(":"))
    cwd, *argv = map(os.fsencode, [*located, *call.argv])
    return {
        "command": (cwd, argv, {os.fsencode(name): os.fsencode(value) for name, value in env.items()}),
        "protected": guards.protected,
        "hidden": hidden,
        "immovable": guards.immovable,
        "deadline": time.monotonic() + call.timeout_s + BACKSTOP_S,
    }


def _relocate(path: str, workspace: str, folder: str, kept: list[str]) -> str:
    moves = paths.within(path, workspace) and not paths.within_any(path, kept)
    return folder + "/work" + path.removeprefix(workspace) if moves else path


def _editable(workspace: str, venvs: list[str]) -> list[str]:
    """The workspace's folders that its .venv has installed in editable mode, by a plain .pth file."""
    from gaterunner.policy import globs

    files = [file for venv in venvs for file in globs.expand("lib/*/site-packages/*.pth", venv)]
    return [row for file in files for row in paths.peek(file).splitlines() if paths.within(row, workspace)]
