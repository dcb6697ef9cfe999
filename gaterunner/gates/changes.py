"""What git knows of the workspace: its commit, and what differs from one."""

from __future__ import annotations

import os
import re

from gaterunner.policy.model import READ_ONLY
from gaterunner.session.core import Session
from gaterunner.session.git import git
from gaterunner.util import paths


def commit(session: Session, revision: str = "HEAD") -> str | None:
    """The commit's full name. From here on only that is given to git, never the caller's words."""
    if revision.startswith("-"):
        return None
    printed = git(session, "rev-parse", "--verify", "--quiet", revision + "^{commit}") or b""
    return printed.decode().strip() if re.fullmatch(rb"[0-9a-f]{40,64}\n", printed) else None


def differing(session: Session, since: str) -> set[str] | None:
    """The paths that differ from a commit, untracked ones included. None if git cannot tell."""
    workspace = session.policy.workspace
    # git cannot read a hidden file, and nor can a gate, so none bears on a verdict.
    hidden = [path for path in session.kernel.planner.outline(READ_ONLY).guards.hidden if paths.within(path, workspace)]
    scope = ["--", ".", *(":(exclude,literal)" + paths.shown(path, workspace) for path in hidden)]
    flags = ["--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", "--relative"]
    differing = git(session, "diff", "-z", *flags, since, *scope)
    # Not --exclude-standard: an entry in .git/info/exclude shows in no diff.
    tagged = git(session, "ls-files", "-z", "-v", "--cached", "--others", "--exclude-per-directory=.gitignore", *scope)
    if differing is None or tagged is None:
        return None
    # Any tag but H marks a file that is untracked, or that git was told not to look at.
    unwatched = [row[2:] for row in tagged.split(b"\0") if not row.startswith(b"H ")]
    return {os.fsdecode(path) for path in differing.split(b"\0") + unwatched if path}
