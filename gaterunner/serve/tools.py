"""The tools of one server: what they share, and which file answers each call. Nothing here knows the protocol."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import trio

from gaterunner.errors import Refusal
from gaterunner.gates.check import select
from gaterunner.policy.model import DANGER, WORKSPACE_WRITE
from gaterunner.session import aio, tool_schemas
from gaterunner.session.core import Session
from gaterunner.session.follower import refuse_new_grants_on_copies
from gaterunner.util.text import listed

from . import answers, brief, check, check_answer, list_gates, run_gate
from .answers import Answer
from .arguments import Checker
from .loop_hints import Repeats
from .read_output import Reader
from .scheduler import Progress, Turns

if TYPE_CHECKING:
    from .vet import VetTool

_READS = 2  # at once, apart from the gates' turns, so that long gates do not hold up reading
_RUN_GATES = ("run_gate", "check", "falsify", "vet")


@dataclass(frozen=True)
class Settings:
    """What the operator chose on the command line."""

    jobs: int
    is_brief: bool = False
    held_out: str | None = None


class Tools:
    def __init__(self, session: Session, settings: Settings) -> None:
        self._take(session)
        self.is_brief = settings.is_brief
        self._turns = Turns(settings.jobs)
        self._reads = trio.CapacityLimiter(_READS)
        self._reader = Reader(session)
        self._repeats = Repeats()
        self._held_out = settings.held_out

    def _take(self, session: Session) -> None:
        self.offered = {tool["name"]: tool for tool in tool_schemas.offered(session.policy)}
        self._session = session
        self._policy = session.policy
        self._checkers = {name: Checker(tool) for name, tool in self.offered.items()}

    def under(self, session: Session) -> Tools:
        """Return the tools for a session that may have a newer policy. Turns, runs and held-out tries carry over."""
        if session is self._session:
            return self
        tools = copy.copy(self)
        tools._take(session)
        return tools

    @cached_property
    def _vet(self) -> VetTool:
        from .vet import VetTool  # slow to import, and an agent host waits only so long for a server to start

        return VetTool(self._policy, self._held_out, brief=self.is_brief)

    def instructions(self) -> str:
        """For the model's prompt. Some agent hosts show nothing else of a server until the model asks for it."""
        rows = ["Use these tools to run this workspace's tests, linters and formatters. They need no shell."]
        if "run_gate" in self.offered:
            rows.append("run_gate runs one. To rerun a single failed test, pass it the argv given with that failure.")
        if gates := self._policy.gates:
            rows.append(f"The gates are: {listed(list(gates), 20)}. list_gates says which arguments each takes.")
        if fixers := [name for name, gate in gates.items() if gate.keep]:
            rows.append(f"Only these gates' edits reach the workspace: {listed(fixers)}.")
        rows.append("read_output pages or searches all that a run printed, so never rerun a gate to see more.")
        if "vet" in self.offered:
            rows.append("Once the tests pass, call falsify, and add a test for each fault that it says was missed.")
            rows.append("Call vet before you say that the work is done. If a test is wrong, dispute it there.")
        elif "check" in self.offered:
            rows.append("Call check before you say that the work is done.")
        return " ".join(rows)

    def is_harmless(self, name: str) -> bool:
        """Whether the tool can change nothing. Agent hosts decide from this whether to ask their user."""
        if name not in _RUN_GATES:
            return True
        policy = self._policy
        keeps = any(gate.keep for gate in policy.gates.values())
        return not (policy.write or keeps or self.is_open(name) or tool_schemas.widest_mode(policy) == WORKSPACE_WRITE)

    def is_open(self, name: str) -> bool:
        """Whether the tool can reach anything outside its sandbox: the network, or a service such as a database."""
        policy = self._policy
        connects = bool(policy.connect) or any(gate.connect for gate in policy.gates.values())
        is_online = policy.network == "host" or tool_schemas.widest_mode(policy) == DANGER
        return name in _RUN_GATES and (connects or is_online)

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
            if name in ("falsify", "vet"):
                refuse_new_grants_on_copies(self._policy)
            if name == "falsify":
                from . import falsify  # as slow to import as vet

                return await falsify.call(self._policy, self._turns, progress)
            if name == "vet":
                answer, cited = await self._vet.call(arguments.get("dispute"), self._turns, progress)
                for result in cited:
                    self._reader.allow(result)
                return answer
            async with self._reads:
                progress.message = "reading"
                return await aio.cancellable(lambda cancel: self._reader.read(arguments, cancel))
        except Refusal as refusal:
            return answers.of_refusal(Refusal(refusal.code, self._session.kernel.masked(refusal.message)), name)
        except OSError as error:  # a host out of descriptors, or a spill pruned as it was read
            return answers.of_refusal(Refusal("INTERNAL", str(error)), name)

    async def _run_gate(self, arguments: dict[str, Any], malformed: Refusal | None, progress: Progress) -> Answer:
        if malformed:
            result = await aio.in_thread(lambda: run_gate.refuse(self._session, arguments, malformed))
        else:
            result = await run_gate.run(self._session, self._turns, arguments, progress)
        self._reader.allow(result)
        if hints := self._repeats.hints(("run_gate", arguments), [result]):
            result = result._replace(hints=result.hints + hints)
        if self.is_brief:
            return brief.of_result(result, self._policy.gates.get(result.gate or ""))
        return answers.of_result(result)

    async def _check(self, names: list[str] | None, progress: Progress) -> Answer:
        chosen = select(self._policy, names)
        report, receipt = await check.run(self._session, self._turns, chosen, progress)
        for result in report.gates.values():
            self._reader.allow(result)
        hints = self._repeats.hints(("check", chosen), report.gates.values())
        if self.is_brief:
            return brief.of_check(report, receipt, hints)
        return await aio.in_thread(lambda: check_answer.summarize(self._policy, report, receipt, hints))
