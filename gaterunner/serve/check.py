"""`check`: the named gates together, with a receipt. `check_answer.py` fits what it says to the output cap."""

from __future__ import annotations

from typing import Any

from gaterunner.gates.check import Report, check, writes_workspace
from gaterunner.receipts import store
from gaterunner.receipts.attest import attested
from gaterunner.result import Result
from gaterunner.session import aio
from gaterunner.session.core import Session
from gaterunner.vet.approved_caches import approved_caches

from .check_answer import Receipt
from .scheduler import Progress, Turn, Turns


async def run(session: Session, turns: Turns, chosen: list[str], progress: Progress) -> tuple[Report, Receipt]:
    """`chosen` are the gates with their needs."""
    policy = session.policy
    jobs, ended = min(len(chosen), turns.most), set()

    def note(name: str, outcome: Result | str | None) -> None:
        if outcome is not None:
            ended.add(name)
        progress.message = f"running: {len(ended)} of {len(chosen)} gates have ended"

    writes = any(writes_workspace(policy, policy.gates[name]) for name in chosen)
    async with turns.take(Turn(gates=jobs, writes=writes, is_check=True)):
        progress.message = "reading the workspace"
        async with approved_caches(policy) as staging:
            report, envelope, problem = await attested(
                session, lambda tree: check(session, chosen, jobs=jobs, tree=tree, progress=note, staging=staging)
            )
    return report, await aio.in_thread(lambda: _stored(session, envelope, problem))


def _stored(session: Session, envelope: dict[str, Any] | None, problem: str | None) -> Receipt:
    try:
        return Receipt(envelope=envelope, path=store.keep(session, envelope) if envelope else None, problem=problem)
    except OSError as error:
        return Receipt(
            envelope=envelope, path=None, problem=f"it was signed, but could not be stored: {error.strerror}"
        )
