"""Watching a check, and signing for it if the tree stood still."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol, TypeVar

from gaterunner.errors import PolicyError
from gaterunner.kernel import Cancel
from gaterunner.ledger import chain
from gaterunner.policy import access
from gaterunner.policy.model import DANGER
from gaterunner.result import Result
from gaterunner.session.aio import cancellable
from gaterunner.session.core import Session
from gaterunner.trees import tree
from gaterunner.trees.walk import NoDigest
from gaterunner.util import text, work

from . import store


class Verdicts(Protocol):
    @property
    def gates(self) -> dict[str, Result]: ...
    @property
    def skipped(self) -> dict[str, str]: ...


R = TypeVar("R", bound=Verdicts)


async def attested(
    session: Session, run: Callable[[str | None], Awaitable[R]], outputs: Iterable[str] = ()
) -> tuple[R, dict[str, Any] | None, str | None]:
    """Await `run(digest)`, and return its report with either a receipt or the reason why there is none.

    The gates run either way, and a check that fails gets a receipt that says so.

    `outputs` are the files that the operator has asked to have written afterwards: the receipt itself, and
    reports. Pass them, as absolute paths: they are left out of the digest, and the receipt names them.
    Otherwise writing one into the workspace makes the receipt stale at once. Never pass a caller's path.
    """
    left_out = tree.inside(session.policy.workspace, outputs)
    try:
        before = await cancellable(lambda cancel: _survey(session, cancel))
    except NoDigest as error:
        reason = str(error)
    else:
        left_out = [path for path in left_out if path not in before.judges]
        report = await run(before.digest(left_out))
        return report, *await cancellable(lambda cancel: _conclude(session, before, left_out, report, cancel))
    return await run(None), None, reason


def _survey(session: Session, cancel: Cancel) -> tree.Tree:
    return tree.survey(session.policy, tree.Meter(cancel.check))


def _conclude(
    session: Session, before: tree.Tree, left_out: list[bytes], report: Verdicts, cancel: Cancel
) -> tuple[dict[str, Any] | None, str | None]:
    from . import envelope, keys, statement  # cryptography is slow to import, and most checks sign nothing

    policy = session.policy
    modes = {name: result.sandbox.mode for name, result in report.gates.items() if result.sandbox}
    if not report.gates:
        return None, "no gate ran"
    if unconfined := [name for name, mode in modes.items() if mode == DANGER]:
        return None, f"{text.listed(unconfined)} ran in {DANGER}, where a gate can read the key; use a narrower mode"
    try:
        gates_wrote = any(access.writes_workspace(policy, mode) for mode in modes.values())
        if changed := tree.changes(before, _survey(session, cancel), gates_wrote=gates_wrote):
            return None, (
                f"the workspace changed during the check: {text.listed(changed)}; "
                "check again when nothing else writes there, and list in .gitignore what the gates write"
            )
        with work.cancellable(cancel.check):
            said = statement.build(policy, before, left_out, report.gates, report.skipped, chain.head(policy.state))
        sealed = envelope.seal(said, keys.obtain(policy.state))
    except (NoDigest, keys.BadKey, PolicyError) as error:
        return None, text.line(str(error))
    try:
        store.keep(session, sealed)
    except OSError:
        pass  # the ledger goes without this anchor, and the receipt is as good
    return sealed, None
