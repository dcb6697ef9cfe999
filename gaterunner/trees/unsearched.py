"""Which folders `trust` tells a `**` in `judges` or `tests` to stay out of.

Installed packages and build folders are large, and hold files named like judges. But if such folders were
recognised afresh for each call, a caller could hide a judge by naming its folder node_modules, or by adding it to
.gitignore. So they are chosen once, from the tree that the operator approves, and the pin keeps their exact paths.
"""

from __future__ import annotations

import os
from itertools import islice

from gaterunner.kernel import nofollow
from gaterunner.policy import globs, judges
from gaterunner.policy.model import Policy
from gaterunner.util import tables, work

from .walk import NoDigest, Walk

LARGE = 1000  # entries, at any depth
MOST = 1000  # folders: every receipt names them


def choose(policy: Policy) -> tuple[str, ...]:
    """Return the folders, by their paths from the workspace. Each is ignored, and holds no tracked file."""
    workspace = policy.workspace
    if not (policy.tests or any("**" in globs.base(pattern, workspace)[1] for pattern in policy.judges)):
        return ()
    try:
        walk = Walk(policy, lambda _: work.check())
    except (NoDigest, OSError):
        return ()  # searching everything is slower, and hides nothing
    table = tables.load("paths")["unsearched"]
    expected = _expected(policy, walk, table["beside"])
    chosen = {name for name in expected if walk.would_ignore(os.fsencode(name))}
    for name in map(os.fsdecode, walk.ignored_folders):
        folder = os.path.join(workspace, name)
        # A cache must still be searched: one that holds a match is hidden from the gate.
        if not judges.cache_of(folder, workspace) and (_is_marked(folder, workspace, table) or _is_large(folder)):
            chosen.add(name)
    return tuple(sorted(chosen.difference(globs.UNSEARCHED))[:MOST])


def _expected(policy: Policy, walk: Walk, beside: dict[str, list[str]]) -> set[str]:
    """Return where packages or builds are likely to be put, whether or not any are there yet."""
    found = {os.path.normpath(output) for gate in policy.gates.values() for output in gate.outputs}
    found.update(beside["."])
    for file in walk.files:
        folder, name = os.path.split(os.fsdecode(file))
        found.update(os.path.join(folder, each) for each in beside.get(name, ()))
    return found


def _is_marked(folder: str, workspace: str, table: dict[str, list[str]]) -> bool:
    """Return whether a tool has marked this folder or its parent. A venv may ignore its content, and not itself."""
    tops = {folder, os.path.dirname(folder)} - {workspace}
    return any(os.path.lexists(os.path.join(top, marker)) for top in tops for marker in table["markers"])


def _is_large(folder: str) -> bool:
    return len(list(islice(nofollow.entries(folder), LARGE))) == LARGE
