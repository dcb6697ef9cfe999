"""The ways in which a Plan could be run on a host, best first, each with the promises it cannot keep."""

from __future__ import annotations

from .. import paths, tables
from ..policy.model import DANGER, GAPS, RUNNERS, SCRATCH, WORKSPACE_WRITE
from ..policy.plan import Plan
from ..policy.view import View
from ..record import Record
from ..result import Sandbox
from .host import Host

# The Landlock ABI that first covers each thing.
ABI_RENAME, ABI_TRUNCATE, ABI_SCOPES, ABI_SOCKET_FILES = 2, 3, 6, 9


class Way(Record):
    runner: str | None  # None: unconfined
    workspace: str  # how the gate gets it: "direct", "overlay" or "copy"
    broker: bool
    unix_sockets: bool
    gaps: tuple[str, ...]

    def sandbox(self, mode: str) -> Sandbox:
        """What a result says of a gate that ran this way."""
        return Sandbox(mode, self.runner, "partial" if self.gaps else "full" if self.runner else "none", [*self.gaps])


def ways(plan: Plan, host: Host, *, can_overlay: bool, hides_folders: bool) -> list[Way]:
    if plan.view.mode == DANGER:
        return [Way(None, "direct", False, True, ())]
    scratch = plan.view.mode == SCRATCH
    found = []
    for runner in runners(plan.policy.runner):
        if runner == "bwrap" and host.bwrap:
            layouts = ["overlay"] * (can_overlay and plan.policy.scratch == "auto") + ["copy"]
            leak = plan.view.network == "host" and host.abi < ABI_SCOPES  # abstract sockets come with the network
            for layout in layouts if scratch else ["direct"]:
                found.append(_way(plan, runner, layout, False, leak, set()))
        elif runner == "landlock" and host.abi and not landlock_obstacle(plan.view):
            layout = "copy" if scratch else "direct"
            # A process can have only one seccomp listener, and some container runtimes and WSL hold it.
            for broker in (True, False):
                gaps = _landlock_gaps(plan, host, broker, hides_folders)
                found.append(_way(plan, runner, layout, broker, host.abi < ABI_SOCKET_FILES, gaps))
    return found


def landlock_obstacle(view: View) -> str | None:
    """No gap could excuse this: the mode itself would not hold."""
    above = [path for path in view.writable if path != view.workspace and paths.within(view.workspace, path)]
    if view.mode == WORKSPACE_WRITE or not above:
        return None
    return f"it cannot keep a gate from writing a workspace that lies in {above[0]}, which `write` grants"


def runners(setting: str) -> tuple[str, ...]:
    return RUNNERS if setting == "auto" else (setting,)


def _way(plan: Plan, runner: str, layout: str, broker: bool, sockets_leak: bool, gaps: set[str]) -> Way:
    for row in tables.load("syscalls")["deny"]:
        if "opens" in row and set(row["names"]) & set(plan.view.allow_syscalls):
            gaps.update(row["opens"][runner])
    # What cannot be made private is denied, unless the operator would rather have the gap.
    accepted = "host-sockets" in plan.policy.accept_gaps
    if sockets_leak and accepted:
        gaps.add("host-sockets")
    return Way(runner, layout, broker, accepted or not sockets_leak, tuple(gap for gap in GAPS if gap in gaps))


def _landlock_gaps(plan: Plan, host: Host, broker: bool, hides_folders: bool) -> set[str]:
    """Landlock cannot carve a path out of a writable tree, and leaves metadata to the broker."""
    view, guards = plan.view, plan.guards
    encloses = paths.within_any(view.workspace, view.writable)
    hidden = any(paths.within_any(path, view.writable) for path in guards.hidden + view.secrets)
    lacks = {
        "protected-paths": encloses or guards.protected or guards.absent,
        "hidden-paths": view.mode == WORKSPACE_WRITE or hidden or (hides_folders and not broker),
        "file-metadata": not broker,
        "other-processes": not broker and host.abi < ABI_SCOPES,
    }
    return {gap for gap, is_open in lacks.items() if is_open}


def bwrap_remedy(host: Host) -> str:
    if host.named_bwrap:
        return f"correct GATERUNNER_BWRAP, which is {host.named_bwrap}, or unset it and install the bubblewrap package"
    return "install the bubblewrap package, or set GATERUNNER_BWRAP"


def unavailable(setting: str, host: Host, failures: dict[str, str], unaccepted: tuple[str, ...]) -> str:
    """Why nothing ran, and the remedy. `failures` has what each runner said when it was tried."""
    said = dict(failures)
    if "bwrap" in said:
        said["bwrap"] = f"failed ({said['bwrap']})"
    elif not host.bwrap:
        said["bwrap"] = f"was not found outside the workspace; {bwrap_remedy(host)}"
    if "landlock" in said:
        said["landlock"] = f"failed ({said['landlock']})"
    elif not host.abi:
        said["landlock"] = "is not enabled in this kernel; it needs Linux 5.13, and landlock in lsm="
    reasons = [f"{runner} {said[runner]}" for runner in runners(setting) if runner in said]
    if unaccepted:
        flags = " ".join(f"--accept-gap {gap}" for gap in unaccepted)
        reasons.append(f"what remains has gaps, which the operator may accept with {flags}")
    return f"no sandbox, so nothing was run: {'; '.join(reasons)}. `gaterunner doctor` shows this host's remedies"
