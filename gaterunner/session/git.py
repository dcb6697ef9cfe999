"""Asking git about the workspace. git runs as a gate, since a repository's settings can name programs to run."""

from __future__ import annotations

import os
from collections.abc import Sequence

from gaterunner.kernel import Cancel, Observer, spills
from gaterunner.policy import git_layout
from gaterunner.policy.model import Env, Policy, Request
from gaterunner.policy.toolchains import search_path
from gaterunner.result import Result
from gaterunner.util import paths, tables

from . import builtin
from .core import Session

_SCRIPT = os.path.realpath(os.path.join(tables.DATA, "tools", "git.sh"))
_MOST_STREAMED_BYTES = 4 << 30  # every file of a commit


def git(session: Session, *argv: str, cancel: Cancel | None = None, read: Sequence[str] = ()) -> bytes | None:
    """Return all that git printed, or None if it failed, or if there is no git or no sandbox to run it in."""
    result, printed = output(session, _SCRIPT, argv, cancel, read=_with_lent_objects(session, read))
    return printed if result.status == "passed" else None


def output(
    session: Session, path: str, argv: Sequence[str], cancel: Cancel | None, *, read: Sequence[str] = ()
) -> tuple[Result, bytes]:
    """Run a shell script of ours that uses git. Returns its result, and all of its standard output."""
    return builtin.run(session, _policy(session, path, read), Request(path, argv), session.kernel.environ, cancel)


def script(
    session: Session, path: str, argv: Sequence[str], reader: Observer, cancel: Cancel, *, read: Sequence[str] = ()
) -> Result:
    """Run a shell script of ours that uses git, and may print more than memory should hold."""
    policy, kernel = _policy(session, path, _with_lent_objects(session, read)), session.kernel
    limits = policy.limits._replace(spill_bytes=_MOST_STREAMED_BYTES, timeout_s=policy.limits.max_timeout_s)
    with Session(
        policy._replace(limits=limits), standby=False, record=False, host=kernel.host, environ=kernel.environ
    ) as inner:
        result = inner.run(Request(path, list(argv)), cancel, [reader]).result
    spills.remove(policy.state, result.run_id)
    return result


def _with_lent_objects(session: Session, checkouts: Sequence[str]) -> list[str]:
    """Add the folders of objects that a shared clone borrows.

    Gates get those only after `trust`. Our own questions reveal no object unless the repository names it by its id.
    """
    lent = [folder for top in (session.policy.workspace, *checkouts) for folder in git_layout.alternates(top)]
    return [*checkouts, *lent]


def _policy(session: Session, path: str, read: Sequence[str]) -> Policy:
    operators, kernel = session.policy, session.kernel
    # The workspace's .venv could hold a `git` that says whatever a caller likes.
    folders_on_path = [path for path in search_path(kernel.environ) if not paths.within_any(path, kernel.untrusted)]
    return builtin.empty_policy(operators, operators.workspace)._replace(
        roots=(os.path.dirname(path),),
        interpreters={".sh": "/bin/sh"},
        env=Env((), {"PATH": ":".join(folders_on_path)}),
        # git must see what gates see: the repository may lie above the workspace.
        read=(*operators.read, *read),
        hide=operators.hide,
    )
