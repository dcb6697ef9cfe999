"""Why the sandbox would refuse a path, and the one policy line or mode that would allow it."""

from __future__ import annotations

import json
import os
import re

from gaterunner.kernel import Strategy
from gaterunner.kernel.sandbox import bwrap
from gaterunner.policy.model import READ_ONLY
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, tables
from gaterunner.util.record import Record
from gaterunner.util.text import line

_OWN = ("/proc", "/dev/pts", "/dev/null", "/dev/tty", "/dev/fd", bwrap.PRIVATE)
_RUN_FOLDER = re.compile(r"/gate-[0-9a-f]{12}(?:/work(/.*|$)|/|$)")  # on Landlock; the group is a path in the copy


class Denial(Record):
    why: str
    key: str | None = None  # the policy's key, if one would help
    value: str = ""

    def remedy(self) -> str:
        value = json.dumps(self.value, ensure_ascii=False)
        return f"{self.key} = {value}" if self.key in ("mode", "scratch") else f"{self.key} = [{value}]"

    def __str__(self) -> str:
        return line(self.why + (f"; {self.remedy()} in the policy would allow it" if self.key else ""))


def liftable_calls() -> list[str]:
    """The system calls that `allow_syscalls` can allow."""
    return [name for row in tables.load("syscalls")["deny"] if "when" not in row for name in row["names"]]


def locate(name: str, plan: Plan, strategy: Strategy) -> str | None:
    """The host's path for a name that the gate used. None in Landlock's copy, which lacks only what is hidden."""
    workspace = plan.access.workspace
    path = os.path.normpath(os.path.join(plan.call.cwd, name))
    if (strategy.runner, strategy.workspace) != ("landlock", "copy"):
        return path
    if (found := _RUN_FOLDER.search(path)) and found[1] is not None:
        path = workspace + found[1]
    elif os.path.isabs(name):
        return path
    return path if paths.within_any(path, plan.guards.hidden) else None


def diagnose(path: str, writing: bool | None, plan: Plan, strategy: Strategy) -> Denial | None:
    """None if the sandbox has no part in it. `writing` is None if a read and a write would fail alike.

    This never looks at the host outside the view, so a gate cannot use hints to ask what exists there.
    """
    access, guards = plan.access, plan.guards
    name = paths.shown(path, access.workspace)
    if paths.within(path, plan.policy.state):
        return Denial(f"{name} is gaterunner's own, and hidden from every gate")
    for hidden in guards.hidden + access.secrets:
        if not paths.within(path, hidden):
            continue
        if not (plan.judges and hidden in plan.judges.caches):
            return _hidden(hidden, plan)
        if not writing:
            return None
        why = f"{paths.shown(hidden, access.workspace)} is a cache among pinned judges, so it is masked; delete it"
        return Denial(why, "scratch", "copy") if strategy.workspace == "overlay" else Denial(why)
    if paths.within(path, access.workspace):
        return _in_workspace(path, name, writing, plan, strategy)
    if access.can_write(path) or paths.within_any(path, _OWN) or _RUN_FOLDER.search(path):
        return None
    for shared in ("/tmp", "/var/tmp", "/dev/shm"):
        if strategy.runner == "landlock" and writing is not False and shared in (path, os.path.dirname(path)):
            why = f"Landlock cannot make {shared} private, so it is denied; use $TMPDIR, or install bwrap"
            return Denial(why) if paths.within(access.workspace, shared) else Denial(why, "write", shared)
    if writing:
        return Denial(f"{name} is outside the workspace, and not writable", "write", os.path.dirname(path))
    if access.shows(path) or path in access.links or paths.within(access.workspace, path):
        return None
    if writing is None:
        return Denial(f"{name} is outside the sandbox (to change it, use `write`)", "read", path)
    return Denial(f"gates cannot see {name}, if the host has it", "read", path)


def _hidden(hidden: str, plan: Plan) -> Denial:
    from gaterunner.policy import globs

    workspace = plan.access.workspace
    name = paths.shown(hidden, workspace)
    for pattern in plan.policy.hide:
        if any(paths.within(os.path.realpath(path), hidden) for path in globs.expand(pattern, workspace)):
            return Denial(f"{name} is hidden by the policy's hide = [{json.dumps(pattern)}]")
    return Denial(f"{name} is hidden by default", "read", name)


def _in_workspace(path: str, name: str, writing: bool | None, plan: Plan, strategy: Strategy) -> Denial | None:
    access, guards = plan.access, plan.guards
    if strategy.runner == "landlock" and strategy.workspace == "copy":
        if paths.within(path, access.workspace + "/.venv"):
            return None
        return Denial(f"on Landlock, scratch mode runs in a copy, and denies the original {name}; install bwrap")
    if writing is False or (writing is None and strategy.runner == "bwrap"):
        return None
    if access.mode == READ_ONLY and not access.can_write(path):
        why = f"{name} cannot be written in read-only mode (scratch drops a gate's writes, workspace-write keeps them)"
        return Denial(why, "mode", "scratch")
    if strategy.runner != "bwrap":
        return None
    for protected in guards.protected:
        if paths.within(path, protected):
            shown = paths.shown(protected, access.workspace)
            return Denial(f"{shown} is protected", "write", shown)
    return Denial(f"{name} holds a protected or hidden path, so it cannot move") if path in guards.immovable else None
