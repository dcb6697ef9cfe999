"""Running a script of gaterunner's own as a gate, under a policy of its own and out of the ledger."""

from __future__ import annotations

from collections.abc import Mapping

from gaterunner.kernel import spills
from gaterunner.policy.model import Policy
from gaterunner.result import Result

from .core import Cancel, Extras, Request, Session


def run(
    session: Session, policy: Policy, request: Request, environ: Mapping[str, str], cancel: Cancel | None = None
) -> tuple[Result, bytes]:
    """The result, and all of the script's standard output. No spill is left."""
    printed: list[bytes] = []
    extras = Extras(watch=lambda stream, data: printed.append(data) if stream == "stdout" else None)
    with Session(policy, standby=False, record=False, host=session.pool.host, environ=environ) as inner:
        result = inner.call(request, cancel, extras)
    spills.remove(policy.state, result.run_id)
    return result, b"".join(printed)
