"""What `gaterunner trust` records: the digest of a policy, and of each of its judges.

A workspace has one folder under pins/, named by the SHA-256 of its path, and in it one JSON file for each
policy, named the same way: {"version": 1, "workspace", "file", "present", "policy", "judges": {path: digest}}.
"""

from __future__ import annotations

import os

from gaterunner.errors import PolicyError, Refusal
from gaterunner.util import state
from gaterunner.util.text import listed

from . import judges
from .model import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1
REMEDY = "restore it, or have the operator review it and run `gaterunner trust`"


def _sha256(data: bytes) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()


def _path(state_folder: str, *keys: str) -> str:
    return os.path.join(state_folder, "pins", *(_sha256(os.fsencode(key)) for key in keys))


def policy_digest(policy: Policy) -> str:
    """Covers what the file says and gaterunner consumes: not comments, order, descriptions or line ends."""
    import json

    gates = {name: gate | {"description": ""} for name, gate in policy.given.get("gates", {}).items()}
    return _sha256(json.dumps(policy.given | {"gates": gates, "version": 1}, sort_keys=True).encode())


def exists(state_folder: str, workspace: str) -> bool:
    return os.path.isdir(_path(state_folder)) and os.path.isdir(_path(state_folder, workspace))


def read(state_folder: str, workspace: str, file: str) -> dict[str, Any] | None:
    """The pin for this policy, if any. One that cannot be read is never taken for none."""
    if not exists(state_folder, workspace):
        return None
    import json

    path = _path(state_folder, workspace, file)
    try:
        with open(path) as stream:
            pin: dict[str, Any] = json.load(stream)
        if pin["version"] == VERSION and {"present", "policy", "judges"}.issubset(pin):
            return pin
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise PolicyError(
        "POLICY_UNTRUSTED",
        f"the pin {path} is damaged, or from a later gaterunner; run `gaterunner trust` again",
    )


def write(policy: Policy, digests: dict[str, str]) -> None:
    """Pin the policy, with the judges' digests that the operator was shown."""
    import json

    path = _path(policy.state, policy.workspace, policy.file)
    state.make(policy.state, "pins", os.path.basename(os.path.dirname(path)))
    pin = {"version": VERSION, "workspace": policy.workspace, "file": policy.file}
    pin |= {"present": os.path.lexists(policy.file), "policy": policy_digest(policy), "judges": digests}
    state.write(path, json.dumps(pin).encode())


def revoke(state_folder: str, workspace: str, file: str) -> bool:
    """Remove the pin. False if there was none."""
    path = _path(state_folder, workspace, file)
    if not os.path.exists(path):
        return False
    os.unlink(path)
    if not os.listdir(os.path.dirname(path)):
        os.rmdir(os.path.dirname(path))
    return True


def check(policy: Policy, named_gate: bool) -> judges.Judges | None:
    """Hold a call to the pin as it stands now. Returns the judges, if it has vouched for them.

    A long-lived Runner keeps the policy that it loaded, but sees a later `trust` or `trust --revoke`.
    """
    pin = read(policy.state, policy.workspace, policy.file) if named_gate or policy.pinned else None
    if not (pin or policy.pinned):
        return None
    if not pin or pin["policy"] != policy_digest(policy):
        raise Refusal(
            "POLICY_UNTRUSTED",
            f"the pin for {policy.file} has changed since this policy was loaded; start again",
        )
    if not named_gate:
        return None
    found = judges.find(policy)
    if changed := judges.differences(pin["judges"], {**judges.digests(policy, found)}):
        raise Refusal("JUDGE_CHANGED", f"judges differ from the pinned ones: {listed(changed)}; {REMEDY}")
    return found
