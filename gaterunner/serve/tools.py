"""The tools: what each call does, apart from the protocol."""

from __future__ import annotations

from typing import Any

import trio

from gaterunner.errors import Refusal
from gaterunner.gates import selection
from gaterunner.gates.check import Report, check, writes_workspace
from gaterunner.kernel import Cancel
from gaterunner.policy import admit
from gaterunner.policy.model import DANGER, WORKSPACE_WRITE, Request
from gaterunner.receipts import store
from gaterunner.receipts.attest import attested
from gaterunner.result import Result
from gaterunner.session import aio, tool_schemas
from gaterunner.session.core import Session

from . import answers, list_gates
from .answers import Answer
from .arguments import Checker
from .check import Receipt, summarize
from .loop_hints import Repeats
from .read_output import Reader
from .scheduler import Turn, Turns

_READS = 2  # at once, apart from the gates' turns, so that long gates do not hold up reading


class Progress:
    """What a call is doing, or None once it has ended. Never a gate's own words."""

    message: str | None = "waiting for other calls to end"


class Tools:
    def __init__(self, session: Session, jobs: int) -> None:
        self.offered = {tool["name"]: tool for tool in tool_schemas.offered(session.policy)}
        self._session, self._policy = session, session.policy
        self._checkers = {name: Checker(tool) for name, tool in self.offered.items()}
        self._turns = Turns(jobs)
        self._reads = trio.CapacityLimiter(_READS)
        self._reader = Reader(session)
        self._repeats = Repeats()

    def is_harmless(self, name: str) -> bool:
        """Whether the tool can change nothing. Hosts decide from this whether to ask their user."""
        policy = self._policy
        can_change = policy.write or self.is_open(name) or tool_schemas.widest_mode(policy) == WORKSPACE_WRITE
        return name not in ("run_gate", "check") or not can_change

    def is_open(self, name: str) -> bool:
        """Whether the tool can reach the network."""
        is_online = self._policy.network == "host" or tool_schemas.widest_mode(self._policy) == DANGER
        return name in ("run_gate", "check") and is_online

    async def call(self, name: str, arguments: dict[str, Any], progress: Progress) -> Answer:
        """`name` is one of `offered`."""
        malformed = self._checkers[name].refusal(arguments)
        try:
            if name == "run_gate":
                return await self._run_gate(arguments, malformed, progress)
            if malformed:
                raise malformed
            if name == "list_gates":
                return list_gates.list_gates(self._policy)
            if name == "check":
                return await self._check(arguments.get("gates"), progress)
            async with self._reads:
                progress.message = "reading"
                return await aio.cancellable(lambda cancel: self._reader.read(arguments, cancel))
        except Refusal as refusal:
            return answers.of_refusal(Refusal(refusal.code, self._session.kernel.masked(refusal.message)), name)
        except OSError as error:  # a host out of descriptors, or a spill pruned as it was read
            return answers.of_refusal(Refusal("INTERNAL", str(error)), name)

    async def _run_gate(self, arguments: dict[str, Any], malformed: Refusal | None, progress: Progress) -> Answer:
        known = {name: value for name, value in arguments.items() if name in Request.__annotations__}
        request = Request(**known)
        if malformed:
            result = await trio.to_thread.run_sync(self._refuse, request, malformed, known == arguments)
        else:
            result = await self._run(request, progress)
        self._reader.allow(result)
        if hints := self._repeats.hints(("run_gate", arguments), [result]):
            result = result._replace(hints=result.hints + hints)
        return answers.of_result(result)

    async def _run(self, request: Request, progress: Progress) -> Result:
        session, has_begun = self._session, False

        def call(cancel: Cancel) -> Result:
            nonlocal has_begun
            has_begun = True
            return session.call(request, cancel)

        def record_cancel(cancel: Cancel) -> None:
            cancel.set()
            session.call(request, cancel)

        writes = writes_workspace(self._policy, self._policy.gates.get(request.gate), request.mode)
        try:
            async with self._turns.take(Turn(writes=writes)):
                progress.message = "running"
                return await aio.cancellable(call)
        finally:
            if not has_begun:  # the ledger has every call, also one that was cancelled as it waited
                with trio.CancelScope(shield=True):
                    await aio.cancellable(record_cancel)

    def _refuse(self, request: Request, refusal: Refusal, names_are_known: bool) -> Result:
        """The result, and the ledger's row, for a call that the schema keeps from the door."""
        if names_are_known:
            try:
                admit.admit(self._policy, request)
            except Refusal as better:
                refusal = better
        return self._session.refuse(request, refusal)

    async def _check(self, names: list[str] | None, progress: Progress) -> Answer:
        policy = self._policy
        chosen = selection.with_needs(policy, selection.named(policy, names))
        jobs, ended = min(len(chosen), self._turns.most), set()

        def note(name: str, outcome: Result | str | None) -> None:
            if outcome is not None:
                ended.add(name)
            progress.message = f"running: {len(ended)} of {len(chosen)} gates have ended"

        async def run(tree: str | None) -> Report:
            return await check(self._session, chosen, jobs=jobs, tree=tree, progress=note)

        writes = any(writes_workspace(policy, policy.gates[name]) for name in chosen)
        async with self._turns.take(Turn(jobs, writes, is_check=True)):
            progress.message = "reading the workspace"
            report, envelope, problem = await attested(self._session, run)
        for result in report.gates.values():
            self._reader.allow(result)
        hints = self._repeats.hints(("check", chosen), report.gates.values())
        return await trio.to_thread.run_sync(lambda: summarize(policy, report, self._keep(envelope, problem), hints))

    def _keep(self, envelope: dict[str, Any] | None, problem: str | None) -> Receipt:
        try:
            return Receipt(envelope, store.keep(self._session, envelope) if envelope else None, problem)
        except OSError as error:
            return Receipt(envelope, None, f"it was signed, but could not be stored: {error.strerror}")
