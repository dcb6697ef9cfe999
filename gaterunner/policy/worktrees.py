"""Which pinned checkout a linked worktree belongs to. That checkout is its home.

git keeps two pointers: the worktree's `.git` file names a folder under the repository's `.git/worktrees/`, and the
`gitdir` file there names the worktree in return. A caller can edit both, so:

- a folder joins a home only when both agree;
- it is then remembered in the state folder, and stays joined whatever becomes of them;
- a folder that only one of them names is refused. It gets none of the pin's grants, and it is not free of the pin.

A worktree whose `.git` was deleted cannot lead us to its home. So `trust` registers each pinned repository, and a
folder with no pin of its own is looked for among the worktrees of them all.

In the state folder, repositories/ has a file for each home, and worktrees/ one for each folder that has joined.
"""

from __future__ import annotations

import os

from gaterunner.errors import PolicyError
from gaterunner.util import paths, state
from gaterunner.util.record import Record

from . import git_layout


class Claim(Record):
    home: str
    is_proven: bool  # the pointers agree, or did when the folder joined


class _Repository(Record):
    home: str
    checkout: str  # the top of the checkout that holds the home, which in a monorepo lies above it
    git_folder: str  # the one that its worktrees share
    listed: list[str]  # the tops of the worktrees that it names


def repository_of(home: str, checkout: str, git_folder: str) -> _Repository:
    return _Repository(home, checkout, git_folder, git_layout.worktrees(git_folder))


def locate(state_folder: str, kind: str, folder: str) -> str:
    return os.path.join(state_folder, kind, paths.hashed(folder))


def save(state_folder: str, kind: str, folder: str, *fields: str) -> None:
    state.make(state_folder, kind)
    state.write(locate(state_folder, kind, folder), os.fsencode("\0".join(fields)))


def checkout_of(folder: str) -> str:
    """Return the top of the checkout that holds a folder. With none, `git init` would make that the folder."""
    return [*git_layout.checkouts_around(folder), folder][0]


def remembered_home(state_folder: str, folder: str) -> str:
    return paths.peek(locate(state_folder, "worktrees", folder))


class Homes:
    """Every checkout whose pin covers its worktrees."""

    def __init__(self, state_folder: str) -> None:
        self._state = state_folder
        entries = paths.listing(os.path.join(state_folder, "repositories"))
        records = sorted(paths.peek(entry.path).split("\0") for entry in entries)
        self._repositories = [repository_of(*fields) for fields in records if len(fields) == 3]
        # A checkout whose .git leads out of it could have been pointed at another's repository, so it comes last.
        self._repositories.sort(key=lambda each: not paths.within(each.git_folder, each.checkout))

    def claims(self, folder: str) -> list[Claim]:
        """Return the homes that this folder may belong to, the strongest claim first."""
        if not self._repositories:
            return []
        found = [claim for repository in self._repositories if (claim := claim_on(repository, folder))]
        proven = [claim for claim in found if claim.is_proven]
        if home := remembered_home(self._state, folder):
            # Only once its old home has let go of it may the path be used for another repository's worktree.
            is_still_named = any(claim.home == home for claim in found)
            proven.insert(0 if is_still_named else len(proven), Claim(home, is_proven=True))
        return proven + [claim for claim in found if not claim.is_proven]


def claim_on(repository: _Repository, folder: str) -> Claim | None:
    below = repository.home.removeprefix(repository.checkout)
    if folder == repository.home or not folder.endswith(below):
        return None
    top = folder.removesuffix(below)
    if os.path.isfile(os.path.join(top, ".git")):
        named = git_layout.folder(top)
        if os.path.dirname(named) == os.path.join(repository.git_folder, "worktrees"):
            return Claim(repository.home, is_proven=git_layout.named_worktree(named) == top)
    return Claim(repository.home, is_proven=False) if top in repository.listed else None


def join(state_folder: str, folder: str, claim: Claim) -> None:
    """Remember the folder's home. Raises PolicyError if the claim is not proven."""
    if not claim.is_proven:
        raise PolicyError(
            "POLICY_UNTRUSTED",
            f"{folder} seems to be a worktree of {claim.home}, which is pinned, but its .git file and that repository "
            "do not name each other; have the operator run `git worktree repair`, or `gaterunner trust` here",
        )
    if remembered_home(state_folder, folder) != claim.home:
        try:
            save(state_folder, "worktrees", folder, claim.home)
        except OSError:
            pass  # it is held to the pin now all the same, and the next call tries again
