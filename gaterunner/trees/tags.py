"""Find the tag that `git describe` would name, so that a made-up repository can carry one of that name."""

from __future__ import annotations

import os
import re

from gaterunner.policy.model import Policy
from gaterunner.session.core import Session
from gaterunner.session.git import git

# A caller can write the repository, so only a plain name is taken from it.
_PLAIN_NAME = re.compile(r"[\w@+-]+([./][\w@+-]+)*", re.ASCII)
_MOST_CHARS = 200


def nearest(policy: Policy, revision: str = "HEAD") -> str | None:
    """Return the name of the newest tag that this commit descends from, or None."""
    if not os.path.lexists(os.path.join(policy.workspace, ".git")):
        return None
    with Session(policy, standby=False, record=False) as session:
        printed = git(session, "describe", "--tags", "--abbrev=0", revision)
    name = os.fsdecode(printed or b"").strip()
    return name if len(name) <= _MOST_CHARS and _PLAIN_NAME.fullmatch(name) else None
