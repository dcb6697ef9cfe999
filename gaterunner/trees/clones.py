"""How a clone was made, read from its settings. A caller may have edited them, so they only choose how to read it."""

from __future__ import annotations

import os

from gaterunner.policy import git_layout, git_settings


def _setting(checkout: str, key: str) -> bool | None:
    own = git_layout.folder(checkout)
    files = [os.path.join(git_layout.common(own), "config"), os.path.join(own, "config.worktree")]
    values = [value for file in files for value in git_settings.values(file, key)]
    return values[-1].lower() not in ("false", "no", "off", "0") if values else None


def ignores_modes(checkout: str) -> bool:
    """Whether git takes no notice of executable bits here, as on a Windows drive under WSL."""
    return _setting(checkout, "core.filemode") is False


def is_sparse(checkout: str) -> bool:
    return bool(_setting(checkout, "core.sparsecheckout"))


def if_shallow(checkout: str) -> str | None:
    """Say that this clone lacks history, and how to get it, if that is so."""
    if os.path.exists(os.path.join(git_layout.common(git_layout.folder(checkout)), "shallow")):
        # `--depth` also limits a clone to one branch, which `--unshallow` alone does not undo.
        return "this is a shallow clone; run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`"
    return None


def if_partial(checkout: str) -> str | None:
    """Say that this clone lacks objects, and how to get them, if that is so. In the sandbox, git cannot fetch."""
    if _setting(checkout, "remote.promisor") or _setting(checkout, "extensions.partialclone"):
        return "this is a partial clone; get its files with `git fetch --refetch --no-filter`"
    return None
