"""The strategies by which a host could run a Plan, best first, each with the promises it cannot keep."""

from __future__ import annotations

from gaterunner.policy.access import Access
from gaterunner.policy.model import DANGER, GAPS, READ_ONLY, RUNNERS, SCRATCH, WORKSPACE_WRITE
from gaterunner.policy.plan import Plan
from gaterunner.result import Sandbox
from gaterunner.util import paths, tables
from gaterunner.util.record import Record

from .host import Host

# The Landlock ABI that first covers each thing.
ABI_RENAME, ABI_TRUNCATE, ABI_TCP, ABI_SCOPES, ABI_SOCKET_FILES, ABI_UDP = 2, 3, 4, 6, 9, 10


class Strategy(Record):
    runner: str | None  # None: unconfined
    workspace: str  # how the gate gets it: "direct", "overlay" or "copy"
    broker: bool  # on Landlock, whether the monitor judges the calls that Landlock cannot
    unix_sockets: bool  # whether the gate may make its own
    gaps: tuple[str, ...]
    hides_listings: bool = True  # on Landlock, whether the broker is to make a hidden folder seem empty

    def sandbox(self, mode: str) -> Sandbox:
        """What a result says of a gate that ran by this strategy."""
        if not self.runner:
            return Sandbox(mode, None, "none", [])
        return Sandbox(mode, self.runner, "partial" if self.gaps else "full", [*self.gaps])


def candidates(plan: Plan, host: Host, *, can_overlay: bool, hides_folders: bool) -> list[Strategy]:
    if plan.access.mode == DANGER:
        return [Strategy(runner=None, workspace="direct", broker=False, unix_sockets=True, gaps=())]
    scratch = plan.access.mode == SCRATCH
    found = []
    for runner in runners(plan.policy.runner):
        if runner == "bwrap" and host.bwrap:
            layouts = ["overlay", "copy"] if can_overlay and plan.policy.scratch == "auto" else ["copy"]
            leak = plan.access.network == "host" and host.abi < ABI_SCOPES  # abstract sockets come with the network
            for layout in layouts if scratch else ["direct"]:
                found.append(_strategy(plan, runner, layout, False, leak, set()))
        elif runner == "landlock" and host.abi and not landlock_obstacle(plan.access):
            found += _on_landlock(plan, host, hides_folders)
    return found


def _on_landlock(plan: Plan, host: Host, hides_folders: bool) -> list[Strategy]:
    def way(layout: str, *, broker: bool, hides_listings: bool = True) -> Strategy:
        gaps = _landlock_gaps(plan, host, broker, hides_folders and not (broker and hides_listings))
        strategy = _strategy(plan, "landlock", layout, broker, host.abi < ABI_SOCKET_FILES, gaps)
        return strategy._replace(hides_listings=hides_listings)

    layout = "copy" if plan.access.mode == SCRATCH else "direct"
    found = [way(layout, broker=True)]
    if hides_folders:
        # To list a folder for the gate, the broker needs pidfd_getfd, which Docker denies. A copy lacks the folder.
        if plan.access.mode == READ_ONLY:
            found.append(way("copy", broker=True))
        found.append(way(layout, broker=True, hides_listings=False))
    # A process can have only one seccomp listener, and some container runtimes and WSL hold it.
    return [*found, way(layout, broker=False)]


def landlock_obstacle(access: Access) -> str | None:
    """Return why Landlock cannot enforce this mode at all, or None. No gap could excuse that."""
    above = [path for path in access.writable if path != access.workspace and paths.within(access.workspace, path)]
    if access.mode == WORKSPACE_WRITE or not above:
        return None
    return f"it cannot keep a gate from writing a workspace that lies in {above[0]}, which `write` grants"


def runners(setting: str) -> tuple[str, ...]:
    return RUNNERS if setting == "auto" else (setting,)


def _strategy(plan: Plan, runner: str, layout: str, broker: bool, sockets_leak: bool, gaps: set[str]) -> Strategy:
    for row in tables.load("syscalls")["deny"]:
        if "opens" in row and set(row["names"]) & set(plan.access.allow_syscalls):
            gaps.update(row["opens"][runner])
    # What cannot be made private is denied, unless the operator would rather have the gap.
    accepted = "host-sockets" in plan.policy.accept_gaps
    if sockets_leak and accepted:
        gaps.add("host-sockets")
    return Strategy(
        runner=runner,
        workspace=layout,
        broker=broker,
        unix_sockets=accepted or not sockets_leak,
        gaps=tuple(gap for gap in GAPS if gap in gaps),
    )


def _landlock_gaps(plan: Plan, host: Host, broker: bool, shows_listings: bool) -> set[str]:
    """Return the promises that Landlock cannot keep. It cannot carve a path out of a writable tree."""
    access, guards = plan.access, plan.guards
    encloses = paths.within_any(access.workspace, access.writable)
    hidden = any(paths.within_any(path, access.writable) for path in guards.hidden + access.secrets)
    lacks = {
        "protected-paths": encloses or guards.protected or guards.absent,
        "hidden-paths": access.mode == WORKSPACE_WRITE or hidden or shows_listings,
        "file-metadata": not broker,
        "other-processes": not broker and host.abi < ABI_SCOPES,
    }
    return {gap for gap, is_open in lacks.items() if is_open}


def bwrap_remedy(host: Host) -> str:
    if host.named_bwrap:
        return f"correct GATERUNNER_BWRAP, which is {host.named_bwrap}, or unset it and install the bubblewrap package"
    return "install the bubblewrap package, or set GATERUNNER_BWRAP"


def unavailable(setting: str, host: Host, failures: dict[str, str], unaccepted: tuple[str, ...]) -> str:
    """Say why nothing ran, and give the remedy. `failures` has what each runner said when it was tried."""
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
