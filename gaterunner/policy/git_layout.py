"""What a git layout needs, read from its files. Running git here would run what the repository configures."""

from __future__ import annotations

import os

from gaterunner.util import paths, work

from . import git_settings

# git's own entries in a bare repository, which may have its worktrees beside them.
_OWN = ("HEAD", "config", "hooks", "info", "logs", "objects", "packed-refs", "refs", "reftable", "shallow", "worktrees")
_INCLUDES = ("include.path", "includeif.path")  # whatever the condition: it may hold tomorrow
_MAX_INCLUDED = 100  # files, for one checkout
_MAX_CHECKOUTS = 1000
_MAX_ALTERNATES = 16


def _follow(folder: str, target: str) -> str:
    return _real(os.path.join(folder, os.path.expanduser(target.replace("\0", "").strip()[:4096])))


def _real(path: str) -> str:
    """Resolve a path. Before Python 3.13, os.path.realpath overflows the stack on a long chain of links."""
    return paths.Route(path).real


def folder(workspace: str) -> str:
    """Return the git folder that the workspace claims to have. A `.git` file can claim anything."""
    marker = os.path.join(workspace, ".git")
    label, _, target = paths.peek(marker).partition(":")
    return _follow(workspace, target) if label == "gitdir" else _real(marker)


def common(git_folder: str) -> str:
    return _follow(git_folder, paths.peek(os.path.join(git_folder, "commondir")))


def is_bare(git_folder: str) -> bool:
    return "true" in git_settings.values(os.path.join(git_folder, "config"), "core.bare")


def checkouts_around(folder: str) -> list[str]:
    """Return this folder and those above it that have a `.git`, nearest first."""
    return [top for top in (folder, *paths.ancestors(folder)) if os.path.lexists(os.path.join(top, ".git"))]


def named_worktree(git_folder: str) -> str | None:
    """Return the worktree that one of the folders under a repository's worktrees/ says it belongs to."""
    back = paths.peek(os.path.join(git_folder, "gitdir")).strip()
    # Not resolved to its end: a link at .git would make any repository seem to point back.
    return _follow(git_folder, os.path.dirname(back)) if os.path.basename(back) == ".git" else None


def worktrees(shared: str) -> list[str]:
    """Return the linked worktrees that a repository says it has."""
    entries = paths.listing(os.path.join(shared, "worktrees"))
    return sorted(filter(None, (named_worktree(entry.path) for entry in entries)))


def outside(workspace: str) -> list[str]:
    """Return the git folder of a linked worktree or a submodule, if that folder names the workspace in return."""
    claimed = folder(workspace)
    if paths.within(claimed, workspace):
        return []
    if named_worktree(claimed) == workspace:
        # Only git's own layout: `commondir` could as well name the root folder.
        shared = common(claimed)
        if os.path.dirname(claimed) != os.path.join(shared, "worktrees"):
            return []
        entries = [os.path.join(shared, name) for name in _OWN]
        return [path for path in entries if not os.path.islink(path)] if paths.within(workspace, shared) else [shared]
    trees = git_settings.values(os.path.join(claimed, "config"), "core.worktree")
    return [claimed] if workspace in [_follow(claimed, tree) for tree in trees] else []


def alternates(checkout: str) -> list[str]:
    """Return the object folders that a clone made with --shared or --reference says it borrows. It can say anything."""
    found = [_follow(common(folder(checkout)), "objects")]
    for objects in found:  # grows, since the lender may borrow too
        for line in paths.peek(os.path.join(objects, "info/alternates")).splitlines()[:_MAX_ALTERNATES]:
            lent = _follow(objects, line)
            is_objects = os.path.basename(lent) == "objects" and os.path.isfile(_follow(lent, "../HEAD"))
            if is_objects and lent not in found and len(found) <= _MAX_ALTERNATES:
                found.append(lent)
    return found[1:]


def hooks(workspace: str) -> list[str]:
    """Return the paths from which git would take settings and hooks, in any checkout that overlaps the workspace."""
    found: list[str] = []
    user_files = git_settings.of_the_user()
    checkouts = list(dict.fromkeys([workspace, *checkouts_around(workspace)]))
    for top in checkouts:  # grows as submodules and worktrees are found
        work.check()
        own = folder(top)
        shared = common(own)
        files = _with_includes([os.path.join(shared, "config"), os.path.join(own, "config.worktree"), *user_files])
        found += [os.path.join(top, ".git"), own, shared, *files, *_hook_folders(top, own, shared, files)]
        for inner in [*_submodules(top, own), *worktrees(shared)]:
            if paths.within(inner, workspace) and len(checkouts) < _MAX_CHECKOUTS and inner not in checkouts:
                checkouts.append(inner)
    return list(dict.fromkeys(found))


def _named(value: str, base: str) -> list[str]:
    """Return the paths that a setting may mean. git leaves ".." to Linux, which after a link goes elsewhere."""
    value = value.removeprefix(":(optional)")  # a later git's mark for a path that need not exist
    return [paths.absolute(value, base), *([_follow(base, value)] if ".." in value else [])]


def _with_includes(files: list[str]) -> list[str]:
    files = files + [paths.absolute(path, "/") for path in git_settings.of_the_environment(*_INCLUDES)]
    most = len(files) + _MAX_INCLUDED
    for file in files:  # grows as includes are found
        for value in git_settings.values(file, *_INCLUDES)[:_MAX_INCLUDED]:
            for path in _named(value, os.path.dirname(file)):
                if len(files) < most and path not in files:
                    files.append(path)
    return files


def _hook_folders(top: str, own: str, shared: str, files: list[str]) -> list[str]:
    """Return the folders of hooks, and the links in them, so that their targets are protected too."""
    values = [value for file in files for value in git_settings.values(file, "core.hookspath")]
    folders = [os.path.join(shared, "hooks")]
    for value in values + git_settings.of_the_environment("core.hookspath"):
        work.check()
        # git runs most hooks from the checkout's top, and those of a push from the git folder.
        folders += _named(value, top)
        folders += [path for path in _named(value, own) if not paths.within(path, own)]
    return folders + [entry.path for path in set(folders) for entry in paths.listing(path) if entry.is_symlink()]


def _submodules(top: str, own: str) -> list[str]:
    """Return the submodules that .gitmodules names, and those that were checked out, whatever it says now."""
    named = git_settings.values(os.path.join(top, ".gitmodules"), "submodule.path")
    found = [_follow(top, path) for path in named[:_MAX_CHECKOUTS]]
    pending = [os.path.join(own, "modules")]  # a submodule's name may hold slashes
    while pending:
        work.check()
        below = pending.pop()
        settings = os.path.join(below, "config")
        if os.path.isfile(settings):
            found += [_follow(below, tree) for tree in git_settings.values(settings, "core.worktree")]
        else:
            pending += [entry.path for entry in paths.listing(below) if entry.is_dir(follow_symlinks=False)]
    return found
