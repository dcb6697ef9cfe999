"""Which paths a gate may read and write, and which of those are protected or hidden.

This is decided in two steps. `make_access` gives the broad grants: the system and the toolchains to read, the
workspace in the call's mode, and the policy's `read` and `write`. They seldom change, so a sandbox can be built from
them ahead of the call. `make_guards` then carves out the exceptions, afresh for each call, since they depend on what
the workspace holds at that moment.

A caller can plant a link anywhere in the workspace. So a grant that passes such a link is dropped, whereas a guard
follows it and covers what it leads to. Either way a link can only narrow what a gate gets.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from gaterunner.util import paths, tables
from gaterunner.util.record import Record

from . import git_layout, globs, grants, judges, secrets
from .model import DANGER, READ_ONLY, WORKSPACE_WRITE, Call, Gate, Policy
from .toolchains import Tools


class Access(Record):
    """All that a sandbox is built from. Two calls with equal ones can use the same prepared one."""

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
    copies: tuple[tuple[str, bytes], ...] = ()  # files that tools must be able to write, so each run gets its own

    def shows(self, path: str) -> bool:
        return paths.within_any(path, (self.workspace, *self.readable, *self.writable))

    def can_write(self, path: str) -> bool:
        """Return whether a path is writable, guards aside. The workspace keeps its mode inside a writable folder."""
        inside = paths.within(path, self.workspace)
        return any(paths.within(path, base) and paths.within(base, self.workspace) == inside for base in self.writable)


class Guards(Record):
    """What is carved out of the grants, afresh for each call."""

    hidden: tuple[str, ...]
    protected: tuple[str, ...]  # those that exist, and would otherwise be writable
    absent: tuple[str, ...]  # the same, but not there: the gate must not leave one behind
    immovable: tuple[str, ...]  # folders and links on the way to any of these, which must not move


def grant(entry: str, policy: Policy) -> paths.Route | None:
    """Return the route to a `read` or `write` entry, unless it is absent or passes a link that a gate could make."""
    route = paths.Route(paths.absolute(entry, policy.workspace))
    return route if route.exists and not route.has_link_in(grants.untrusted(policy)) else None


def writes_apply(policy: Policy, mode: str) -> bool:
    """Return whether `write` entries inside the workspace hold. They must not survive a narrowing of the mode."""
    if mode == READ_ONLY:
        return policy.given.get("mode", READ_ONLY) == policy.mode == READ_ONLY
    return mode == WORKSPACE_WRITE


def writes_workspace(policy: Policy, mode: str) -> bool:
    """Return whether a gate in this mode may write any of the real workspace."""
    inside = paths.any_within(grants.written(policy), policy.workspace)
    return mode in (WORKSPACE_WRITE, DANGER) or (inside and writes_apply(policy, mode))


def make_access(
    policy: Policy, mode: str, tools: Tools, gate: Gate | None = None, *, also_read: Sequence[str] = ()
) -> Access:
    """Decide the broad grants. `also_read` are gates' scripts outside the workspace, and lent folders."""
    workspace = policy.workspace
    wanted = [*policy.read, *also_read, *policy.roots, *git_layout.outside(workspace), *policy.alternates]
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
    shown = [route.real for route in reads]
    return Access(
        mode=mode,
        workspace=workspace,
        readable=readable,
        writable=writable,
        links=links,
        secrets=tuple(path for path in tools.secrets if path not in shown),
        network=policy.network,
        allow_syscalls=policy.allow_syscalls,
        tmp_bytes=policy.limits.tmp_bytes,
        processes=policy.limits.processes,
        connect=_connect(policy, mode, gate),
        private=policy.private,
        copies=tools.copies,
    )


def _connect(policy: Policy, mode: str, gate: Gate | None) -> tuple[str, ...]:
    if policy.network == "host" or mode == DANGER:
        return ()  # the gate reaches everything already
    return tuple(dict.fromkeys(policy.connect + (gate.connect if gate else ())))


def make_guards(policy: Policy, access: Access, call: Call | None, also_hidden: tuple[str, ...]) -> Guards:
    """Decide what to hide and protect. `also_hidden` are real paths, such as caches that could stand in for a judge."""
    if access.mode == DANGER:
        return Guards(hidden=(), protected=(), absent=(), immovable=())
    to_hide = list(map(_guarded, hidden_names(policy)))
    hidden = [route.real for route in to_hide if route.exists]
    if os.path.isdir(policy.state):
        hidden.append(policy.state)
    hidden += [path for path in also_hidden if not os.path.islink(path)]  # hiding a link's target could hide a judge
    covered = paths.outermost(path for path in hidden if access.shows(path))
    if not access.writable:
        return Guards(hidden=covered, protected=(), absent=(), immovable=())

    # A protected path needs a guard only where the gate could otherwise write it.
    to_protect = list(map(_guarded, protected_names(policy, call)))
    exposed = [route for route in to_protect if access.can_write(route.real)]
    protected = paths.outermost(route.real for route in exposed if route.exists)
    absent = {route.real for route in exposed if not route.exists}

    # A guard holds on to an inode. By moving a folder or a link on the way to it, a gate could free the name.
    steps = {step for route in to_protect + to_hide for step in route.steps}
    for path in (*covered, *access.secrets, access.workspace):
        steps.update(paths.ancestors(path))

    # What lies inside a guarded folder needs no guard of its own.
    guarded = protected + covered
    return Guards(
        hidden=covered,
        protected=tuple(path for path in protected if not paths.within_any(path, covered)),
        absent=tuple(sorted(path for path in absent if not paths.within_any(path, guarded))),
        immovable=tuple(
            sorted(step for step in steps if access.can_write(step) and not paths.within_any(step, guarded))
        ),
    )


def _guarded(path: str) -> paths.Route:
    """Return the route to a path, or to a closed folder that may hold it, since its owner can open that again."""
    route = paths.Route(path)
    if route.closed:
        route.real, route.exists = route.closed, True
    return route


def protected_names(policy: Policy, call: Call | None) -> list[str]:
    """Return every protected path, as named, whether or not it exists or could be written."""
    workspace = policy.workspace
    package = tables.PACKAGE_ROOT
    own = [package, *(os.path.join(tables.DATA, name) for name in ("policy", "probes"))]
    if not paths.within(workspace, os.path.realpath(sys.prefix)):
        own.append(sys.prefix)
    names = [os.path.join(workspace, name) for name in tables.load("paths")["protected"]]
    names += [policy.file, policy.state, *own, *judges.named(policy)[0], *git_layout.hooks(workspace)]
    names += [call.spelled] if call else []
    freed = [paths.absolute(entry, workspace) for entry in policy.write]
    git_folder = os.path.join(workspace, ".git")
    kept = [
        name for name in names if name not in freed and not (git_folder in freed and paths.within(name, git_folder))
    ]
    return kept + globs.Search(policy.protect, workspace).found


def hidden_names(policy: Policy) -> list[str]:
    """Return every hidden path of the policy's and the workspace's, as named. A link hides its target."""
    files = secrets.in_workspace(policy) + globs.Search(policy.hide, policy.workspace).found
    return [file for file in files if not _leads_to_a_judge(file, policy)]


def _leads_to_a_judge(name: str, policy: Policy) -> bool:
    """Return whether a name is a link to a judge. A caller could plant one, to have that judge hidden."""
    route = paths.Route(name)
    found = judges.find(policy).files if route.has_link_in([policy.workspace]) else ()
    return paths.any_within(found, route.real)
