"""The hint for a run in a worktree that its checkout's pin is too old to cover."""

from __future__ import annotations

import os

from gaterunner.errors import PolicyError
from gaterunner.policy import git_layout, pins, worktrees
from gaterunner.policy.model import Policy
from gaterunner.util import paths


def advice(policy: Policy) -> str | None:
    home = None if policy.pinned else main_checkout(policy.workspace)
    try:
        pin = pins.read(policy.state, home, paths.moved(policy.file, policy.workspace, home)) if home else None
    except PolicyError:
        return None
    if pin is None or pin.version > 1:
        return None
    return (
        f"nothing is pinned here: this is a worktree of {home}, whose pin is too old to cover worktrees; "
        "have the operator run `gaterunner trust` there again"
    )


def main_checkout(workspace: str) -> str | None:
    """Return the same folder in the main checkout, if the workspace claims to lie in a linked worktree."""
    top = worktrees.checkout_of(workspace)
    marker = os.path.join(top, ".git")
    if not (os.path.isfile(marker) or os.path.lexists(marker + "/commondir")):  # every call asks, so be quick
        return None
    own = git_layout.folder(top)
    shared = git_layout.common(own)
    return None if shared == own else paths.moved(workspace, top, os.path.dirname(shared))
