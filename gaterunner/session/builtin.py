"""gaterunner's own calls: git, searching output, and gates run on copies.

git and the search run under an empty policy. A gate on a copy gets the keys that policy/keys.py says hold there.
So a new grant reaches none of them unless someone decides that it should.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

from gaterunner.kernel import Cancel, Observer, spills
from gaterunner.policy import grants, load
from gaterunner.policy.model import SCRATCH, Policy, Request
from gaterunner.policy.plan import Planner
from gaterunner.policy.staging import Staging
from gaterunner.result import Result
from gaterunner.util import paths

from .core import Session


def empty_policy(operators: Policy, workspace: str) -> Policy:
    """Read-only, with no grant. It keeps the operator's choice of runner, or this host might have none for it."""
    # Accepting host-sockets opens them. Accepting any other gap only admits what the host cannot do.
    gaps = tuple(gap for gap in operators.accept_gaps if gap != "host-sockets")
    return load.empty(workspace, operators.state)._replace(runner=operators.runner, accept_gaps=gaps)


def on_copies(operators: Policy) -> Policy:
    """A policy under which each of the operator's gates runs in scratch mode, and writes nothing real."""
    secrets = Planner(operators, dict(os.environ)).tools().secrets
    granted = [paths.absolute(entry, operators.workspace) for entry in operators.write]
    outside = [path for path in granted if not paths.within(path, operators.workspace)]
    # What a gate could write, it could read. Under `read`, though, a secret's name would show it.
    readable = [path for path in outside if os.path.realpath(path) not in secrets]
    policy = grants.on_copies(operators)
    return policy._replace(mode=SCRATCH, read=(*policy.read, *readable))


class _Printed(Observer):
    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def on_output(self, stream: str, data: bytes) -> None:
        if stream == "stdout":
            self.pieces.append(data)


def run(
    session: Session, policy: Policy, request: Request, environ: Mapping[str, str], cancel: Cancel | None = None
) -> tuple[Result, bytes]:
    """Run a script of gaterunner's own, out of the ledger. Returns all of its standard output too."""
    printed = _Printed()
    with Session(policy, standby=False, record=False, host=session.kernel.host, environ=environ) as inner:
        result = inner.run(request, cancel, [printed], staging=Staging(borrows=False)).result
    spills.remove(policy.state, result.run_id)
    return result, b"".join(printed.pieces)
