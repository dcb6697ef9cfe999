"""What git tracks, which counts whatever a .gitignore says. Git is asked only when the answer matters."""

from __future__ import annotations

import os

from gaterunner.policy import git_layout
from gaterunner.session.git import git
from gaterunner.util import paths, state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gaterunner.session.core import Session


def ask(session: Session, folder: str) -> bytes | None:
    """The paths in the index of the repository at `folder`, each ended by a NUL. None if git cannot say."""
    # Both are named, or a damaged .git would send git to the repository above, and core.worktree anywhere.
    return git(session, "-C", folder, "--git-dir=.git", "--work-tree=.", "ls-files", "-z", "--cached")


def recall(session: Session, folder: str) -> bytes | None:
    """`ask`, remembered until the index is written: a sandbox for git costs as much as a gate's own."""
    from hashlib import sha256

    stamp = paths.stamp(os.path.join(git_layout.folder(folder), "index"))
    label = f"{stamp}\n".encode()
    path = os.path.join(session.policy.state, "cache", "tracked-" + sha256(os.fsencode(folder)).hexdigest()[:32])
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
