"""What git tracks, which counts whatever a .gitignore says. Git is asked only when the answer matters."""

from __future__ import annotations

import os

from gaterunner.kernel import Cancel
from gaterunner.policy import git_layout
from gaterunner.session.core import Session
from gaterunner.session.git import git
from gaterunner.util import paths, state


def ask(session: Session, folder: str, cancel: Cancel | None = None) -> bytes | None:
    """The paths in the index of the repository at `folder`, each ended by a NUL. None if git cannot say."""
    # Both are named, or a damaged .git would send git to the repository above, and core.worktree anywhere.
    return git(session, "-C", folder, "--git-dir=.git", "--work-tree=.", "ls-files", "-z", "--cached", cancel=cancel)


def recall(session: Session, folder: str) -> bytes | None:
    """`ask`, remembered until the index is written: a sandbox for git costs as much as a gate's own."""
    stamp = paths.stamp(os.path.join(git_layout.folder(folder), "index"))
    label = f"{stamp}\n".encode()
    path = os.path.join(session.policy.state, "cache", "tracked-" + paths.hashed(folder)[:32])
    try:
        with open(path, "rb") as file:
            if file.readline() == label:
                return file.read()
    except OSError:
        pass
    listing = ask(session, folder)
    if listing is not None:
        try:
            state.make(session.policy.state, "cache")
            state.write(path, label + listing, durable=False)
        except OSError:
            pass
    return listing
