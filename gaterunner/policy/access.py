"""Which paths a gate may read and write, and which of those are protected or hidden."""

from __future__ import annotations

import os
import sys

from gaterunner.util import paths, tables
from gaterunner.util.record import Record

from . import git_layout, globs, grants, judges
from .model import DANGER, READ_ONLY, WORKSPACE_WRITE, Call, Gate, Policy
from .toolchains import Tools


class Access(Record):
    """All that a sandbox is built from. Two calls with equal views can use the same prepared one."""

    mode: str
    workspace: str
    readable: tuple[str, ...]  # outside the workspace
    writable: tuple[str, ...]  # the workspace is among them only in workspace-write
    links: dict[str, str]
    secrets: tuple[str, ...]  # the host's hidden paths
    network: str
    allow_syscalls: tuple[str, ...]
    tmp_bytes: int
    processes: int
    connect: tuple[str, ...] = ()  # the policy's entries, and the gate's
    private: tuple[str, ...] = ()

    def shows(self, path: str) -> bool:
        return paths.within_any(path, (self.workspace, *self.readable, *self.writable))

    def can_write(self, path: str) -> bool:
        """Before guards. The workspace keeps its own mode even where it lies below a writable folder."""
        inside = paths.within(path, self.workspace)
        return any(paths.within(path, base) and paths.within(base, self.workspace) == inside for base in self.writable)


class Guards(Record):
    """What is carved out of the view, afresh for each call."""

    hidden: tuple[str, ...]
    protected: tuple[str, ...]  # those that exist, and would otherwise be writable
    absent: tuple[str, ...]  # the same, but not there: the gate must not leave one behind
    immovable: tuple[str, ...]  # folders and links on the way to any of these, which must not move


def grant(entry: str, policy: Policy) -> paths.Route | None:
    """The way to a `read` or `write` entry. None if it is absent, or passes a link that a gate could have made."""
    route = paths.Route(paths.absolute(entry, policy.workspace))
    return route if route.exists and not route.has_link_in(grants.untrusted(policy)) else None


def writes_apply(policy: Policy, mode: str) -> bool:
    """Whether `write` entries inside the workspace hold. They must not survive a narrowing of the mode."""
    if mode == READ_ONLY:
        return policy.given.get("mode", READ_ONLY) == policy.mode == READ_ONLY
    return mode == WORKSPACE_WRITE


def writes_workspace(policy: Policy, mode: str) -> bool:
    """Whether a gate in this mode may write any of the real workspace."""
    inside = any(paths.within(path, policy.workspace) for path in grants.written(policy))
    return mode in (WORKSPACE_WRITE, DANGER) or (inside and writes_apply(policy, mode))


def make_access(policy: Policy, mode: str, tools: Tools, gate: Gate | None = None) -> Access:
    workspace = policy.workspace
    wanted = [*policy.read, *(gate.script for gate in policy.gates.values())]
    wanted += [*policy.roots, *git_layout.outside(workspace)]
    if policy.network == "host":
        wanted += tables.load("paths")["network"]
    outside = [entry for entry in wanted if not paths.within(paths.absolute(entry, workspace), workspace)]
    reads = [route for entry in outside if (route := grant(entry, policy))]
    writes = [route for entry in policy.write if (route := grant(entry, policy))]
    inner = [route.real for route in writes if paths.within(route.real, workspace) and writes_apply(policy, mode)]
    outer = paths.outermost(route.real for route in writes if not paths.within(route.real, workspace))
    writable = outer + paths.outermost([workspace] if mode == WORKSPACE_WRITE else inner)
    readable = paths.outermost([*tools.readable, *(route.real for route in reads)])
    covered = (workspace, *outer)
    readable = tuple(path for path in readable if not paths.within_any(path, covered))
    links = tools.links | {link: to for route in reads + writes for link, to in route.links.items()}
    links = {link: to for link, to in links.items() if not paths.within_any(link, readable + outer)}
    secrets = tuple(path for path in tools.secrets if path not in [route.real for route in reads])
    return Access(
        mode=mode,
        workspace=workspace,
        readable=readable,
        writable=writable,
        links=links,
        secrets=secrets,
        network=policy.network,
        allow_syscalls=policy.allow_syscalls,
        tmp_bytes=policy.limits.tmp_bytes,
        processes=policy.limits.processes,
        connect=_connect(policy, mode, gate),
        private=policy.private,
    )


def _connect(policy: Policy, mode: str, gate: Gate | None) -> tuple[str, ...]:
    if policy.network == "host" or mode == DANGER:
        return ()  # the gate reaches everything already
    return tuple(dict.fromkeys(policy.connect + (gate.connect if gate else ())))


def make_guards(policy: Policy, access: Access, call: Call | None, caches: tuple[str, ...]) -> Guards:
    """`caches` are those that could stand in for a pinned judge."""
    if access.mode == DANGER:
        return Guards((), (), (), ())
    hiding = list(map(_guarded, hidden_names(policy)))
    hidden = [route.real for route in hiding if route.exists] + [policy.state] * os.path.isdir(policy.state)
    # A cache that is a link is hidden as itself: hiding its target could hide a judge.
    hidden += [path for path in caches if not os.path.islink(path)]
    covered = paths.outermost(path for path in hidden if access.shows(path))
    if not access.writable:
        return Guards(covered, (), (), ())
    guarding = list(map(_guarded, protected_names(policy, call)))
    exposed = [route for route in guarding if access.can_write(route.real)]
    protected = paths.outermost(route.real for route in exposed if route.exists)
    absent = {route.real for route in exposed if not route.exists}
    leaves = [*covered, *access.secrets, access.workspace]
    steps = {step for route in guarding + hiding for step in route.steps}
    steps.update(folder for path in leaves for folder in paths.ancestors(path))
    sealed = protected + covered
    return Guards(
        covered,
        tuple(path for path in protected if not paths.within_any(path, covered)),
        tuple(sorted(path for path in absent if not paths.within_any(path, sealed))),
        tuple(sorted(step for step in steps if access.can_write(step) and not paths.within_any(step, sealed))),
    )


def _guarded(path: str) -> paths.Route:
    """The way to a path, or to a closed folder that may hold it: a gate that owns the folder can open it again."""
    route = paths.Route(path)
    if route.closed:
        route.real, route.exists = route.closed, True
    return route


def protected_names(policy: Policy, call: Call | None) -> list[str]:
    """Every protected path, as named, whether or not it exists or could be written."""
    workspace = policy.workspace
    package = tables.PACKAGE_ROOT
    own = [package, *(os.path.join(tables.DATA, name) for name in ("policy", "probes"))]
    own += [sys.prefix] * (not paths.within(workspace, os.path.realpath(sys.prefix)))
    names = [os.path.join(workspace, name) for name in tables.load("paths")["protected"]]
    names += [policy.file, policy.state, *own, *judges.named(policy)[0], *git_layout.hooks(workspace)]
    names += [call.spelled] if call else []
    freed = [paths.absolute(entry, workspace) for entry in policy.write]
    git_folder = os.path.join(workspace, ".git")
    kept = [
        name for name in names if name not in freed and not (git_folder in freed and paths.within(name, git_folder))
    ]
    return kept + [path for pattern in policy.protect for path in globs.expand(pattern, workspace)]


def hidden_names(policy: Policy) -> list[str]:
    """Every hidden path of the policy's and the workspace's, as named. A link hides its target."""
    workspace, patterns = policy.workspace, tables.load("paths")["hidden"]
    shown = [paths.absolute(entry, workspace) for entry in policy.read]
    names = [name for name in os.listdir(workspace) if name.startswith(".") and globs.matches_any(name, patterns)]
    files = [os.path.join(workspace, name) for name in names]
    files = [file for file in files if file not in shown and os.path.isfile(file)]
    files += [path for pattern in policy.hide for path in globs.expand(pattern, workspace)]
    return [file for file in files if not _leads_to_a_judge(file, policy)]


def _leads_to_a_judge(name: str, policy: Policy) -> bool:
    """By a link that a caller could plant, so as to take that judge out of sight."""
    route = paths.Route(name)
    found = judges.find(policy).files if route.has_link_in([policy.workspace]) else ()
    return any(paths.within(file, route.real) for file in found)
