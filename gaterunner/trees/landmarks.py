"""Find the tag and the remote that tools ask of a clone, so that a made-up repository can have them too."""

from __future__ import annotations

import os
import re

from gaterunner.policy import git_layout, git_settings
from gaterunner.policy.model import Policy
from gaterunner.session.core import Session
from gaterunner.session.git import git

# A caller can write the repository, so only a plain name is taken from it.
_PLAIN_NAME = re.compile(r"[\w@+-]+([./][\w@+-]+)*", re.ASCII)
_PLAIN_ADDRESS = re.compile(r"[\w@:/.+~%-]+", re.ASCII)
_MOST_CHARS = 200


def nearest_tag(policy: Policy, revision: str = "HEAD") -> str | None:
    """Return the name of the newest tag that this commit descends from, or None."""
    if not os.path.lexists(os.path.join(policy.workspace, ".git")):
        return None
    with Session(policy, standby=False, record=False) as session:
        printed = git(session, "describe", "--tags", "--abbrev=0", revision)
    name = os.fsdecode(printed or b"").strip()
    return name if len(name) <= _MOST_CHARS and _PLAIN_NAME.fullmatch(name) else None


def remote(policy: Policy) -> str | None:
    """Return the address of the clone's first remote, less any login, or None."""
    settings = os.path.join(git_layout.common(git_layout.folder(policy.workspace)), "config")
    address = next(iter(git_settings.values(settings, "remote.url")), "")[: _MOST_CHARS * 10]
    address = re.sub("://.*@", "://", address)
    return address if len(address) <= _MOST_CHARS and _PLAIN_ADDRESS.fullmatch(address) else None
