"""What `vet` keeps in the state folder about an approved tree. All of it can be found out again if it is lost."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from gaterunner.policy.model import Policy
from gaterunner.trees import snapshots
from gaterunner.util import state
from gaterunner.util.version import VERSION


def load(policy: Policy, *key: object) -> Any:
    """Return the JSON value that was saved under this key, or None."""
    try:
        with open(_path(policy, key), "rb") as file:
            return json.load(file)
    except (OSError, ValueError):
        return None


def save(value: object, policy: Policy, *key: object) -> None:
    with suppress(OSError):
        state.write(_path(policy, key), json.dumps(value).encode(), durable=False)


def _path(policy: Policy, key: object) -> str:
    name = snapshots.identity(key, VERSION, policy.runner, policy.workspace)
    return os.path.join(state.make(policy.state, "approved", "results"), name + ".json")
