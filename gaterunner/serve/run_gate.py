"""`run_gate`: one script or named gate."""

from __future__ import annotations

from typing import Any

import trio

from gaterunner.errors import Refusal
from gaterunner.gates.check import writes_workspace
from gaterunner.kernel import Cancel
from gaterunner.policy import admit
from gaterunner.policy.model import Request
from gaterunner.result import Result
from gaterunner.session import aio
from gaterunner.session.core import Session

from .scheduler import Progress, Turn, Turns


async def run(session: Session, turns: Turns, arguments: dict[str, Any], progress: Progress) -> Result:
    """`arguments` fit the tool's schema."""
    request, has_begun = Request(**arguments), False

    def call(cancel: Cancel) -> Result:
        nonlocal has_begun
        has_begun = True
        return session.run(request, cancel).result

    def record_cancel(cancel: Cancel) -> None:
        cancel.set()
        session.run(request, cancel)

    gate = session.policy.gates.get(request.gate)
    turn = Turn(writes=writes_workspace(session.policy, gate, request.mode), keeps=bool(gate and gate.keep))
    try:
        async with turns.take(turn):
            progress.message = "running"
            return await aio.cancellable(call)
    finally:
        if not has_begun:  # the ledger has every call, also one that was cancelled as it waited
            with trio.CancelScope(shield=True):
                await aio.cancellable(record_cancel)


def refuse(session: Session, arguments: dict[str, Any], refusal: Refusal) -> Result:
    """The result, and the ledger's row, for a call that does not fit the tool's schema. Blocks."""
    known = {name: value for name, value in arguments.items() if name in Request.__match_args__}
    request = Request(**known)
    if len(known) == len(arguments):
        try:
            admit.admit(session.policy, request)
        except Refusal as better:  # admission knows more than the schema does, and says what would be accepted
            refusal = better
    return session.refuse(request, refusal)
