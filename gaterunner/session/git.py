"""Asking git about the workspace: through the door, read-only, whatever the policy grants."""

from __future__ import annotations

import os

from gaterunner.policy.model import READ_ONLY, Env, Limits
from gaterunner.policy.toolchains import search_path
from gaterunner.util import paths, tables

from . import builtin
from .core import Request, Session

_SCRIPT = os.path.realpath(os.path.join(tables.DATA, "tools", "git.sh"))


def git(session: Session, *argv: str) -> bytes | None:
    """All that git printed. None if it failed, or if there is no git or no sandbox to run it in."""
    policy = session.policy
    # The workspace's .venv could hold a `git` that says whatever a caller likes.
    folders_on_path = [path for path in search_path(session.environ) if not paths.within_any(path, session.untrusted)]
    own = policy._replace(
        mode=READ_ONLY,
        roots=(os.path.dirname(_SCRIPT),),
        network="none",
        write=(),
        allow_syscalls=(),
        interpreters={".sh": "/bin/sh"},
        env=Env((), {"PATH": ":".join(folders_on_path)}),
        limits=Limits(**tables.load("default")["limits"]),
        gates={},
        pinned=False,
    )
    result, printed = builtin.run(session, own, Request(_SCRIPT, argv), session.environ)
    return printed if result.status == "passed" else None
