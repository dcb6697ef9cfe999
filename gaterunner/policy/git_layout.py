"""What a git layout needs, read from its files. Running git here would run what the repository configures."""

from __future__ import annotations

import os

from gaterunner.util import paths

# git's own entries in a bare repository, which may have its worktrees beside them.
_OWN = ("HEAD", "config", "hooks", "info", "logs", "objects", "packed-refs", "refs", "reftable", "shallow", "worktrees")


def _follow(folder: str, target: str) -> str:
    return os.path.realpath(os.path.join(folder, os.path.expanduser(target.replace("\0", "").strip())))


def folder(workspace: str) -> str:
    """The git folder that the workspace claims to have. A `.git` file can claim anything."""
    marker = os.path.join(workspace, ".git")
    label, _, target = paths.peek(marker).partition(":")
    return _follow(workspace, target) if label == "gitdir" else os.path.realpath(marker)


def common(git_folder: str) -> str:
    return _follow(git_folder, paths.peek(os.path.join(git_folder, "commondir")))


def outside(workspace: str) -> list[str]:
    """The git folder of a linked worktree or a submodule, if that folder names the workspace in return."""
    claimed = folder(workspace)
    if paths.within(claimed, workspace):
        return []
    back = paths.peek(os.path.join(claimed, "gitdir")).strip()
    # Not resolved to its end: a link at .git would make any repository seem to point back.
    if os.path.basename(back) == ".git" and _follow(claimed, os.path.dirname(back)) == workspace:
        # Only git's own layout: `commondir` could as well name the root folder.
        shared = common(claimed)
        if os.path.dirname(claimed) != os.path.join(shared, "worktrees"):
            return []
        entries = [os.path.join(shared, name) for name in _OWN]
        return [path for path in entries if not os.path.islink(path)] if paths.within(workspace, shared) else [shared]
    trees = _values(os.path.join(claimed, "config"), "worktree")
    return [claimed] if workspace in [_follow(claimed, tree) for tree in trees] else []


def hooks(workspace: str) -> list[str]:
    """The git folder, and the paths from which git would take settings and hooks."""
    own = folder(workspace)
    shared = common(own)
    settings = [os.path.join(shared, "config"), os.path.join(own, "config.worktree")]
    settings += [os.path.expanduser("~/.gitconfig"), os.path.expanduser("~/.config/git/config")]
    folders = [os.path.join(shared, "hooks")]
    for file in settings:  # grows as includes are found
        included = [paths.absolute(path, os.path.dirname(file)) for path in _values(file, "path")]
        settings += [path for path in included if path not in settings and len(settings) < 100]
        folders += [paths.absolute(path, workspace) for path in _values(file, "hookspath")]
    links = [entry.path for path in folders for entry in paths.listing(path) if entry.is_symlink()]
    return [own, shared, *settings, *folders, *links]


def _values(file: str, key: str) -> list[str]:
    """A key's values in any section of a git settings file."""
    pairs = [row.partition("=") for row in paths.peek(file).replace("\0", "").splitlines()]
    values = [value.strip() for name, _, value in pairs if name.rpartition("]")[2].strip().lower() == key]
    bare = [v.split('"')[1] if v.startswith('"') else v.split("#")[0].split(";")[0].strip() for v in values]
    return list(filter(None, bare))
