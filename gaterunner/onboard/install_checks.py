"""Ways in which the operator's set-up lets a caller reach what is meant to restrain it."""

from __future__ import annotations

import os
import sys

from gaterunner.policy.model import Policy
from gaterunner.util import paths, tables
from gaterunner.util.text import line


def warnings(policy: Policy) -> list[str]:
    """Return a warning for each such path. The sandbox guards them from gates, but not from a caller's editor."""
    found = []
    # The environment counts as well as the package: Python runs its .pth files and imports from it.
    if install := _inside([tables.PACKAGE_ROOT, sys.prefix], policy.workspace):
        found.append(
            f"gaterunner is installed inside the workspace ({install}), where a caller that edits files can "
            "change it; install it outside, such as with `uv tool install` or `pipx install`"
        )
    if _inside([policy.state], policy.workspace):
        found.append(
            f"the state folder is inside the workspace ({policy.state}), where a caller can read the signing key "
            "and change the pins and the ledger; set XDG_STATE_HOME to a folder outside"
        )
    return list(map(line, found))


def _inside(folders: list[str], workspace: str) -> str | None:
    """Return the first folder that lies in the workspace, or behind a link there that a caller could replace."""
    for folder in folders:
        route = paths.Route(os.path.abspath(folder))
        if paths.any_within((route.real, *route.links), workspace):
            return folder
    return None
