"""What `gaterunner trust` records: the digests of a policy, of its judges, and of the tests that it approves.

A workspace has one folder under pins/, named by the SHA-256 of its path, and in it one JSON file for each policy,
named the same way. The file holds a Pin's fields. Version 1 had only the first six, and covered no worktree.
Version 2 had the first nine. This module reads pins, and trees/pinning.py writes them.
"""

from __future__ import annotations

import os

from gaterunner.errors import PolicyError, Refusal
from gaterunner.util import paths
from gaterunner.util.record import Record
from gaterunner.util.text import listed

from . import judges, worktrees
from .model import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 3
REMEDY = "restore it, or have the operator review it and run `gaterunner trust --judges`"


class Pin(Record):
    version: int
    workspace: str  # the checkout in which `trust` was run
    file: str  # the policy's path there
    present: bool  # whether that file existed
    policy: str  # its digest
    judges: dict[str, str]  # each one's digest, by its path from the workspace
    tests: dict[str, str]  # the same for the approved tests
    approved: dict[str, Any] | None  # what `vet` needs of the approved tree, if that was stored
    unsearched: list[str]  # the dependency and build folders that `**` stays out of
    text: str | None  # the policy file as it was approved, or "" if there was none. An older pin does not know
    earlier: list[dict[str, Any]]  # the "id" and "text" of each pin that `trust --judges` has replaced since `trust`
    tracked: list[str] | None  # the files named like secrets that git tracked. An older pin does not know
    alternates: list[str] = []  # noqa: RUF012  (the folders of git objects that the clone borrowed)


_TYPES = {"workspace": str, "file": str, "policy": str, "judges": dict, "tests": dict, "unsearched": list}
_TYPES |= {"alternates": list, "earlier": list}


def locate(state_folder: str, *keys: str) -> str:
    """Return the folder of all pins, or given a workspace its folder, or given a policy file too its pin."""
    return os.path.join(state_folder, "pins", *map(paths.hashed, keys))


def policy_digest(policy: Policy) -> str:
    """Return a digest of what the file says, less its comments, order, descriptions and line ends."""
    import json

    gates = {name: gate | {"description": ""} for name, gate in policy.given.get("gates", {}).items()}
    return paths.hashed(json.dumps(policy.given | {"gates": gates, "version": 1}, sort_keys=True))


def exists(state_folder: str, workspace: str) -> bool:
    """Return whether this folder has a pin of its own, for any policy."""
    return os.path.isdir(locate(state_folder)) and os.path.isdir(locate(state_folder, workspace))


def read(state_folder: str, workspace: str, file: str) -> Pin | None:
    """Return this folder's own pin for this policy, if any. One that cannot be read is never taken for none."""
    if not exists(state_folder, workspace):
        return None
    path = locate(state_folder, workspace, file)
    try:
        return parse(path, workspace=workspace, file=file)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError):
        raise PolicyError(
            "POLICY_UNTRUSTED",
            f"the pin {path} is damaged, or from a later gaterunner; run `gaterunner trust` again",
        ) from None


def parse(path: str, **known: str) -> Pin:
    import json

    with open(path) as stream:  # json.dumps wrote ASCII
        fields = json.load(stream) | known
    if fields.get("version") == 1:
        fields |= {"tests": {}, "approved": None, "unsearched": []}
    if fields.get("version") in (1, 2):
        fields |= {"text": None, "earlier": [], "tracked": None}
    pin = Pin(**fields)
    if pin.version not in (1, 2, VERSION) or not all(isinstance(vars(pin)[name], _TYPES[name]) for name in _TYPES):
        raise ValueError
    return pin


def covering(state_folder: str, workspace: str, file: str) -> Pin | None:
    """Return the pin that a workspace is held to: its own, or else that of the checkout whose worktree it is.

    Raises PolicyError if that pin is damaged, or if the folder is only half joined to a pinned checkout.
    """
    if own := read(state_folder, workspace, file):
        return own
    for claim in worktrees.Homes(state_folder).claims(workspace):
        pin = read(state_folder, claim.home, paths.moved(file, workspace, claim.home))
        if pin and pin.version > 1:
            worktrees.join(state_folder, workspace, claim)
            return pin
    return None


def find(policy: Policy) -> Pin | None:
    """Return the pin that covers this policy now, whatever it says of it. Raises PolicyError."""
    return covering(policy.state, policy.workspace, policy.file)


def stamps(policy: Policy) -> list[paths.Stamp | None]:
    """Return the stamps of the pins that could cover a policy: the workspace's own, and its home's."""
    files = {folder: paths.moved(policy.file, policy.workspace, folder) for folder in (policy.workspace, policy.home)}
    return [paths.stamp(locate(policy.state, folder, file)) for folder, file in files.items()]


class Checker:
    """Holds a policy's calls to the pin as it stands at each of them.

    The judges are searched for and hashed again only when a stamp has changed, or a check of many gates would be
    quadratic.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._last: tuple[list[paths.Stamp | None], judges.Judges] | None = None

    def check(self, named_gate: bool) -> judges.Judges | None:
        """Hold one call to the pin. Return the judges, if the pin has vouched for them. Raises Refusal."""
        policy = self._policy
        if not (named_gate or policy.pinned):
            return None
        pin_stamps = stamps(policy)
        last = self._last
        if named_gate and last and last[0] == pin_stamps and last[1].is_current():
            return last[1]
        pin = find(policy)
        if not (pin or policy.pinned):
            return None
        if not pin or pin.policy != policy_digest(policy):
            raise Refusal(
                "POLICY_UNTRUSTED",
                f"the pin for {policy.file} has changed since this policy was loaded; start again",
            )
        if not named_gate:
            return None
        found = judges.find(policy._replace(unsearched=tuple(pin.unsearched)))
        if changed := judges.changed(policy, pin.judges, judges.digests(policy, found)):
            raise Refusal("JUDGE_CHANGED", f"judges differ from the pinned ones: {listed(changed)}; {REMEDY}")
        if not pin.approved:
            judges.store_settings(policy, pin.judges)
        if policy.pinned:
            self._last = pin_stamps, found
        return found
