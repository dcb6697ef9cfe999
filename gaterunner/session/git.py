"""Asking git about the workspace. git runs as a gate, since a repository's settings can name programs to run."""

from __future__ import annotations

import os

from gaterunner.kernel import Cancel
from gaterunner.policy.model import Env, Request
from gaterunner.policy.toolchains import search_path
from gaterunner.util import paths, tables

from . import builtin
from .core import Session

_SCRIPT = os.path.realpath(os.path.join(tables.DATA, "tools", "git.sh"))


def git(session: Session, *argv: str, cancel: Cancel | None = None) -> bytes | None:
    """All that git printed. None if it failed, or if there is no git or no sandbox to run it in."""
    operators, kernel = session.policy, session.kernel
    # The workspace's .venv could hold a `git` that says whatever a caller likes.
    folders_on_path = [path for path in search_path(kernel.environ) if not paths.within_any(path, kernel.untrusted)]
    policy = builtin.empty_policy(operators, operators.workspace)._replace(
        roots=(os.path.dirname(_SCRIPT),),
        interpreters={".sh": "/bin/sh"},
        env=Env((), {"PATH": ":".join(folders_on_path)}),
        # git must see what gates see: the repository may lie above the workspace.
        read=operators.read,
        hide=operators.hide,
    )
    result, printed = builtin.run(session, policy, Request(_SCRIPT, argv), kernel.environ, cancel)
    return printed if result.status == "passed" else None
