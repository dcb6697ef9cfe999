"""Why the sandbox would refuse a path, and the one policy line that would allow it.

Nothing here looks at the host outside the workspace, so a gate cannot use hints to ask what exists there.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter

from gaterunner.kernel import BWRAP_PRIVATE
from gaterunner.policy import globs
from gaterunner.policy.model import READ_ONLY
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, tables
from gaterunner.util.record import Record
from gaterunner.util.text import line

from .scene import MOVED, Scene

_OWN = ("/proc", "/dev/pts", "/dev/null", "/dev/tty", "/dev/fd", BWRAP_PRIVATE)
# On Landlock: the run's own folder, and the copy of the workspace. The last group is a path in each.
_RUN_FOLDER = re.compile(r"/gate-\w{6,12}(/.*|$)")
_COPY = re.compile(r"/(?:gate-\w{6,12}|[^/]*-landlock-copy[^/]*)/work(/.*|$)")
_MAX_LINKS = 40
_NEEDS_BWRAP = MOVED + ", {}; install bwrap, or use read-only mode"


class Denial(Record):
    why: str
    key: str | None = None  # the policy's key, if one would help
    value: str = ""
    folder: str | None = None  # that holds `value`, if it may be what is really needed

    def remedy(self) -> str:
        value = json.dumps(self.value, ensure_ascii=False)
        return f"{self.key} = {value}" if self.key in ("mode", "scratch") else f"{self.key} = [{value}]"

    def __str__(self) -> str:
        words = self.why
        if self.key:
            words += f"; {self.remedy()} in the policy would allow it"
        if self.folder:
            words += f", or {self._replace(value=self.folder).remedy()} for all of its folder"
        return line(words)


def merged(denials: list[Denial]) -> list[Denial]:
    """Where several files of one folder were denied, the folder is what is needed."""
    counts = Counter(folder for folder, _ in {(denial.folder, denial.value) for denial in denials})
    return [
        denial._replace(value=denial.folder, folder=None) if denial.folder and counts[denial.folder] > 1 else denial
        for denial in denials
    ]


def liftable_calls() -> list[str]:
    """The system calls that `allow_syscalls` can allow."""
    return [name for row in tables.load("syscalls")["deny"] if "when" not in row for name in row["names"]]


def locate(name: str, scene: Scene) -> tuple[str, bool]:
    """The host's path for a name that the gate used, and whether the gate went by way of Landlock's copy."""
    path = os.path.normpath(os.path.join(scene.plan.call.cwd, name))
    if not scene.is_moved:
        return path, False
    if in_copy := _COPY.search(name):
        return os.path.normpath(scene.plan.access.workspace + in_copy[1]), True
    return path, not os.path.isabs(name)


def own_file(name: str, scene: Scene) -> str | None:
    """The host's path for a name, if that is a file of the workspace which the gate could read."""
    path, _ = locate(name, scene)
    if not paths.within(path, scene.plan.access.workspace) or way_out(path, scene):
        return None
    is_hidden = paths.within_any(os.path.realpath(path), scene.plan.guards.hidden)
    return path if os.path.isfile(path) and not is_hidden else None


def of_name(name: str, writing: bool | None, scene: Scene) -> Denial | None:
    """None if the sandbox has no part in it. `writing` is None if a read and a write would fail alike."""
    plan = scene.plan
    path, in_copy = locate(name, scene)
    inside = paths.within(path, plan.access.workspace)
    if scene.is_moved and not inside and (in_copy or _is_beside_the_copy(path, plan)):
        return Denial(
            _NEEDS_BWRAP.format(f"so a path that leads out of the workspace, to {os.path.basename(path)}, fails")
        )
    if denial := _in_hidden(path, writing, scene):
        return denial
    if not inside:
        return _outside(path, writing, scene)
    if way_out(path, scene):
        return through_a_link(path, scene, writing=bool(writing))
    if folder := _borrowed_folder(path, scene):
        # bwrap refuses a write in other words. And where a file's own mode denies it, so it would outside.
        if writing or (writing is None and scene.is_moved and not _is_closed(path)):
            return Denial(f"{folder} is borrowed, so gates only read it; take it out of the policy's `borrow`")
        return None
    if scene.is_moved:
        if in_copy or writing is False or re.search(r"/(\.?venv|node_modules)/", path):
            return None
        return Denial(_NEEDS_BWRAP.format(f"and denies the original {paths.shown(path, plan.access.workspace)}"))
    return _in_workspace(path, writing, scene)


def _borrowed_folder(path: str, scene: Scene) -> str | None:
    """The entry of `borrow` that keeps a gate in scratch mode from writing this path."""
    if scene.plan.access.mode == READ_ONLY:
        return None
    name = paths.shown(path, scene.plan.access.workspace)
    return next((folder for folder in scene.borrowed() if paths.within(name, folder)), None)


def _is_beside_the_copy(path: str, plan: Plan) -> bool:
    """Whether a tool got there by `..` from the copy, which lies in the state folder or in the run's own."""
    if own := _RUN_FOLDER.search(path):
        return own[1].split("/")[:2][-1] not in ("", "home", "tmp", "cache", "shm", "gitconfig")
    return paths.within(path, plan.policy.state + "/warm") and "/kept/" not in path


def way_out(path: str, scene: Scene) -> tuple[str, str, str] | None:
    """If a path leaves the workspace by a link: the link, its target, and where the whole path then leads."""
    workspace = scene.plan.access.workspace
    for _ in range(_MAX_LINKS):
        steps = [step for step in (*reversed(paths.ancestors(path)), path) if not paths.within(workspace, step)]
        link = next(filter(os.path.islink, steps), None) if paths.within(path, workspace) else None
        if not link:
            return None
        target = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
        path = target + path.removeprefix(link)
        if not paths.within(target, workspace):
            return link, target, path
    return None


def through_a_link(path: str, scene: Scene, *, writing: bool = False) -> Denial | None:
    """None unless a link takes the path out of the workspace, to where the gate cannot follow."""
    if not (found := way_out(path, scene)):
        return None
    access = scene.plan.access
    link, target, end = found
    why = f"{paths.shown(link, access.workspace)} is a link out of the workspace, to {target}"
    if writing:
        return None if access.can_write(end) else granting(f"{why}, which is not writable", "write", target, scene)
    if not access.shows(end):
        return granting(f"{why}, which gates cannot see", "read", target, scene)
    return None


def _in_hidden(path: str, writing: bool | None, scene: Scene) -> Denial | None:
    plan = scene.plan
    access = plan.access
    if paths.within(path, plan.policy.state) and not paths.within(path, plan.policy.state + "/warm"):
        return Denial(f"{path} is gaterunner's own, and hidden from every gate")
    for hidden in plan.guards.hidden + access.secrets:
        if not paths.within(path, hidden) or hidden == plan.policy.state:
            continue
        name = paths.shown(hidden, access.workspace)
        if plan.judges and hidden in plan.judges.caches:
            why = f"{name} is a cache among pinned judges, so it is masked; delete it"
            if not writing:
                return None
            return Denial(why, "scratch", "copy") if scene.strategy.workspace == "overlay" else Denial(why)
        for pattern in plan.policy.hide:
            if any(paths.within(os.path.realpath(each), hidden) for each in globs.expand(pattern, access.workspace)):
                return Denial(f"{name} is hidden by the policy's hide = [{json.dumps(pattern)}]")
        return Denial(f"{name} is hidden by default", "read", name)
    return None


def in_own_home(path: str) -> str | None:
    """A path in the gate's own HOME, from there."""
    own = _RUN_FOLDER.search(path)
    rest = own[1] if own else path.removeprefix(BWRAP_PRIVATE) if paths.within(path, BWRAP_PRIVATE) else ""
    return rest.removeprefix("/home/") if rest.startswith("/home/") else None


def _outside(path: str, writing: bool | None, scene: Scene) -> Denial | None:
    access, table = scene.plan.access, tables.load("hints")
    if (name := in_own_home(path)) and writing is False:
        return _missed_at_home(name)
    is_own = paths.within_any(path, (*_OWN, scene.plan.policy.state)) or _RUN_FOLDER.search(path)
    if is_own or access.can_write(path):
        return None
    if scene.strategy.runner == "landlock":
        if writing is False:
            return None  # Landlock denies a file, but never makes it look absent
        for shared in ("/tmp", "/var/tmp", "/dev/shm"):
            if shared in (path, os.path.dirname(path)):
                return _in_shared_folder(shared, scene)
    elif re.match(table["own_tmp"], path):
        return None
    if writing:
        return granting(f"{path} is outside the workspace, and not writable", "write", os.path.dirname(path), scene)
    if access.shows(path) or path in access.links or paths.within(access.workspace, path):
        return None
    if writing is None:
        why = f"{path} is outside the sandbox (to change it, use `write`)"
    else:
        why = f"gates cannot see {path}, if the host has it"
    whole = (re.match(form, path) for form in table["whole_folders"])
    if folder := next((match[1] for match in whole if match and not _is_too_wide(match[1], scene)), None):
        return granting(why, "read", folder, scene)
    denial = granting(why, "read", path, scene)
    folder = os.path.dirname(path)
    return denial if not denial.key or _is_too_wide(folder, scene) else denial._replace(folder=folder)


def _missed_at_home(name: str) -> Denial | None:
    """A tool keeps what it has downloaded in a folder of its own there. A lone dot file is only a setting."""
    table = tables.load("hints")
    if not (store := re.match(table["store_at_home"], name)) or re.search(table["credentials"], "/" + name):
        return None
    return Denial(
        f"a gate's HOME starts empty, so it lacks ~/{store[0]}; if yours has that, add read = "
        f"[{json.dumps('~/' + store[0], ensure_ascii=False)}] to the policy, and point the tool at it under [env.set]"
    )


def _in_shared_folder(shared: str, scene: Scene) -> Denial:
    if shared == "/dev/shm":
        return Denial("on Landlock a gate has no /dev/shm of its own, as it has under bwrap", "private", "shm")
    why = f"Landlock cannot make {shared} private, so it is denied; use $TMPDIR, or install bwrap"
    return Denial(why) if paths.within(scene.plan.access.workspace, shared) else Denial(why, "write", shared)


def _is_too_wide(folder: str, scene: Scene) -> bool:
    """Whether it holds far more than one tool's or one project's files."""
    shared = map(os.path.expanduser, ["~", "/home", *tables.load("toolchains")["shared"]])
    return paths.any_within((*shared, scene.plan.access.workspace, scene.plan.policy.state), folder)


def granting(why: str, key: str, path: str, scene: Scene) -> Denial:
    """A gate can provoke any hint, so none proposes a grant that would give away the host."""
    if re.search(tables.load("hints")["credentials"], path):
        return Denial(f"{why}; it may hold credentials, so run what needs it outside gaterunner")
    return Denial(why) if _is_too_wide(path, scene) else Denial(why, key, path)


def _in_workspace(path: str, writing: bool | None, scene: Scene) -> Denial | None:
    plan, runner = scene.plan, scene.strategy.runner
    access, guards = plan.access, plan.guards
    name = paths.shown(path, access.workspace)
    # bwrap refuses a write in other words. And where a file's own mode denies it, so it would outside.
    if writing is False or (writing is None and (runner == "bwrap" or _is_closed(path))):
        return None
    if not os.path.isdir(os.path.dirname(path)):
        return None  # the tool had changed its folder, so this is not the file that it meant
    if access.mode == READ_ONLY and not access.can_write(path):
        return _read_only(name, plan)
    if runner != "bwrap":
        return None
    for protected in guards.protected:
        if paths.within(path, protected):
            shown = paths.shown(protected, access.workspace)
            return Denial(f"{shown} is protected", "write", shown)
    return Denial(f"{name} holds a protected or hidden path, so it cannot move") if path in guards.immovable else None


def _is_closed(path: str) -> bool:
    """Whether the mode of a file, or of the folder that it would be made in, keeps its owner from writing it."""
    nearest = path if os.path.exists(path) else os.path.dirname(path)
    return os.path.exists(nearest) and os.stat(nearest).st_mode & 0o600 != 0o600


def _read_only(name: str, plan: Plan) -> Denial:
    why = f"{name} cannot be written in read-only mode"
    for gate in plan.policy.gates.values():
        if gate != plan.call.gate and any(globs.covers(pattern, name) for pattern in gate.keep):
            why += f" (to rewrite it for good, run the gate {gate.name})"
            break
    else:
        why += " (scratch mode drops a gate's writes; a formatter needs a manual gate whose `keep` names its files)"
    return Denial(why, "mode", "scratch")
