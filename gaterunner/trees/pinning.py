"""Write, list and revoke pins. policy/pins.py gives their format, and holds each call to them."""

from __future__ import annotations

import json
import os
from typing import Any

from gaterunner.policy import git_layout, judges, pins, worktrees
from gaterunner.policy.model import Policy
from gaterunner.policy.pins import Pin
from gaterunner.util import paths, state


def write(policy: Policy, digests: dict[str, str], **fields: Any) -> None:
    """Pin the policy, with the judges' digests that the operator was shown. `fields` are the pin's other fields."""
    pin = Pin(
        version=pins.VERSION,
        workspace=policy.workspace,
        file=policy.file,
        present=os.path.lexists(policy.file),
        policy=pins.policy_digest(policy),
        judges=digests,
        tests={},
        approved=None,
        unsearched=list(policy.unsearched),
        text=None,
        earlier=[],
        tracked=None,
        alternates=list(policy.alternates),
    )
    _register(policy.state, policy.workspace)
    save(policy.state, pin._replace(**fields))


def save(state_folder: str, pin: Pin) -> None:
    state.make(state_folder, "pins", paths.hashed(pin.workspace))
    state.write(pins.locate(state_folder, pin.workspace, pin.file), json.dumps(vars(pin)).encode())


def every(state_folder: str) -> list[Pin]:
    """Return all the pins that can be read."""
    found = []
    for folder in paths.listing(pins.locate(state_folder)):
        for entry in paths.listing(folder.path):
            try:
                found.append(pins.parse(entry.path))
            except (OSError, ValueError, TypeError):
                pass
    return found


def revoke(state_folder: str, workspace: str, file: str) -> bool:
    """Remove this very folder's pin. Return False if there was none."""
    path = pins.locate(state_folder, workspace, file)
    if not os.path.exists(path):
        return False
    os.unlink(path)
    if not os.listdir(os.path.dirname(path)):
        os.rmdir(os.path.dirname(path))
        _unregister(state_folder, workspace)
    return True


def changed_tests(policy: Policy) -> list[str]:
    """Return the approved tests that have been edited or deleted. Raises Refusal."""
    pin = pins.find(policy)
    if not (pin and pin.tests):
        return []
    files = [os.path.join(policy.workspace, name) for name in pin.tests]
    now = judges.digests_of(filter(os.path.lexists, files), policy.workspace)
    return [name for name, digest in pin.tests.items() if now.get(name) != digest]


def _register(state_folder: str, home: str) -> None:
    """Let a folder's pin cover its repository's worktrees, and remember those that it has now."""
    top = worktrees.checkout_of(home)
    own = git_layout.folder(top)
    shared = git_layout.common(own)
    # A linked worktree's pin is its own affair, unless the repository has no main checkout to pin.
    if shared != own and not git_layout.is_bare(shared):
        return
    worktrees.save(state_folder, "repositories", home, home, top, shared)
    repository = worktrees.repository_of(home, top, shared)
    for other in repository.listed:
        folder = paths.moved(home, top, other)
        claim = worktrees.claim_on(repository, folder)
        if claim and claim.is_proven and not worktrees.remembered_home(state_folder, folder):
            worktrees.join(state_folder, folder, claim)


def _unregister(state_folder: str, home: str) -> None:
    _remove(state_folder, "repositories", home)
    for entry in paths.listing(os.path.join(state_folder, "worktrees")):
        if paths.peek(entry.path) == home:
            os.unlink(entry.path)


def forget(state_folder: str, folder: str) -> bool:
    """Forget that a path once held a worktree. Return False if it was not remembered."""
    return _remove(state_folder, "worktrees", folder)


def _remove(state_folder: str, kind: str, folder: str) -> bool:
    try:
        os.unlink(worktrees.locate(state_folder, kind, folder))
    except FileNotFoundError:
        return False
    return True
