"""Find the tag and the remote that tools ask of a clone, so that a made-up repository can have them too."""

from __future__ import annotations

import os
import re

from gaterunner.policy.model import Policy
from gaterunner.session.core import Session
from gaterunner.session.git import git

# A caller can write the repository, so only a plain name is taken from it.
_PLAIN_NAME = re.compile(r"[\w@+-]+([./][\w@+-]+)*", re.ASCII)
_PLAIN_ADDRESS = re.compile(r"([\w.-]+@)?[\w:/.+~%-]+", re.ASCII)  # ssh's `git@host:path`, but no password
_MOST_CHARS = 200


def find(policy: Policy, revision: str = "HEAD") -> tuple[str | None, str | None]:
    """Return the name of the newest tag that this commit descends from, and the address of the clone's origin.

    git is asked as a gate, since a `.git` file can name any repository on the machine.
    """
    if not os.path.lexists(os.path.join(policy.workspace, ".git")):
        return None, None
    with Session(policy, standby=False, record=False) as session:
        tag = git(session, "describe", "--tags", "--abbrev=0", revision)
        remotes = git(session, "config", "--local", "--get-regexp", r"^remote\..*\.url$")
    return _if_plain(os.fsdecode(tag or b"").strip(), _PLAIN_NAME), _origin(os.fsdecode(remotes or b""))


def _origin(remotes: str) -> str | None:
    """Return the address of the remote named origin, or else of the first, less any login."""
    listed = [line.partition(" ") for line in remotes.splitlines()]
    named = [address for key, _, address in listed if key == "remote.origin.url"]
    address = next(iter(named or [address for _, _, address in listed]), "")[: _MOST_CHARS * 10]
    return _if_plain(re.sub("://.*@", "://", address), _PLAIN_ADDRESS)


def _if_plain(text: str, plain: re.Pattern[str]) -> str | None:
    return text if len(text) <= _MOST_CHARS and plain.fullmatch(text) else None
