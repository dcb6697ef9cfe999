"""Showing that a gate can fail: it must pass on a clean copy of the workspace, and fail on each faulty one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any, Literal

import trio

from gaterunner.kernel import Cancel
from gaterunner.policy.model import SCRATCH, Fault, Gate, Policy, Request
from gaterunner.policy.staging import Staging
from gaterunner.result import Output, Result, headline
from gaterunner.session import aio, builtin
from gaterunner.session.core import Session
from gaterunner.util import paths, text
from gaterunner.util.record import Record

from . import faults, selection
from .check import Progress, default_jobs


class Trial(Record):
    """What became of one fault. `missed`: the gate ran and did not catch it. `untried`: the gate never started."""

    name: str
    outcome: Literal["caught", "missed", "untried"]
    reason: str
    result: Result


class Proof(Record):
    verdict: Literal["proven", "blind", "broken", "unproven"]
    reason: str
    control: Result
    trials: list[Trial]

    def to_dict(self) -> dict[str, Any]:
        trials = [vars(trial) | {"result": trial.result.to_dict()} for trial in self.trials]
        return {"verdict": self.verdict, "reason": self.reason, "control": self.control.to_dict(), "faults": trials}


async def falsify(
    policy: Policy, names: Sequence[str] | None, *, jobs: int | None = None, progress: Progress | None = None
) -> dict[str, Proof]:
    """A proof for each of these gates, or all. Raises Refusal for an unknown name."""
    chosen = selection.named(policy, names)
    proofs: dict[str, Proof] = {}
    with Session(builtin.on_copies(policy), standby=False, record=False) as session:
        bench = _Bench(session, trio.CapacityLimiter(jobs or default_jobs()), progress or (lambda name, event: None))

        async def prove(name: str) -> None:
            proofs[name] = await bench.prove(session.policy.gates[name])

        async with trio.open_nursery() as nursery:
            for name in chosen:
                nursery.start_soon(prove, name)
    return {name: proofs[name] for name in chosen}


class _Bench:
    def __init__(self, session: Session, slots: trio.CapacityLimiter, progress: Progress) -> None:
        self._session, self._slots, self._progress = session, slots, progress

    async def prove(self, gate: Gate) -> Proof:
        control = await self._run(gate, None)
        if control.status != "passed":
            return Proof("broken", f"the control, with no fault, did not pass: {headline(control)}", control, [])
        trials: dict[int, Trial] = {}

        async def attempt(index: int, fault: Fault) -> None:
            trials[index] = _judge(fault, await self._run(gate, fault))

        async with trio.open_nursery() as nursery:
            for index, fault in enumerate(gate.faults):
                nursery.start_soon(attempt, index, fault)
        return _conclude(control, [trials[index] for index in sorted(trials)])

    async def _run(self, gate: Gate, fault: Fault | None) -> Result:
        def edit(copy: str) -> None:  # the control has one too, so that both run the same way
            if fault:
                faults.apply(fault, self._session.policy.workspace, copy, self._barred(gate))

        def call(cancel: Cancel) -> Result:
            return self._session.call(Request(gate=gate.name), cancel, staging=Staging(prepare_copy=edit))

        label = f"{gate.name} with {text.quoted(fault.name) if fault else 'no fault'}"
        async with self._slots:
            self._progress(label, None)
            result = await aio.cancellable(call)
            self._progress(label, result)
        return result

    def _barred(self, gate: Gate) -> dict[str, str]:
        workspace = self._session.policy.workspace
        hidden = self._session.kernel.planner.outline(SCRATCH).guards.hidden
        barred = dict.fromkeys(hidden, "is hidden from the gate")
        barred[os.path.join(workspace, ".venv")] = "lies in .venv, which is not copied"
        barred[os.path.realpath(paths.absolute(gate.script, workspace))] = "is the gate's own script"
        return {paths.shown(path, workspace): why for path, why in barred.items() if paths.within(path, workspace)}


def _judge(fault: Fault, result: Result) -> Trial:
    if result.status in ("refused", "error"):
        return Trial(fault.name, "untried", result.message or "", result)
    if result.status == "stopped":
        return Trial(fault.name, "missed", f"the gate was stopped ({result.code}), which is not a catch", result)
    if result.status == "passed":
        moved = result.sandbox and result.sandbox.runner == "landlock"
        caveat = " (under Landlock the copy lies elsewhere, so an editable install still leads to the real files)"
        return Trial(fault.name, "missed", "the gate passed" + caveat * bool(moved), result)
    if fault.expect and not any(
        re.search(fault.expect, _whole(s), re.MULTILINE) for s in (result.stdout, result.stderr)
    ):
        return Trial(fault.name, "missed", f"the gate failed, but printed no {text.quoted(fault.expect)}", result)
    return Trial(fault.name, "caught", headline(result), result)


def _whole(stream: Output) -> str:
    """The cap may have cut the very line that is expected."""
    if stream.spill:
        try:
            with open(stream.spill, "rb") as spill:
                return text.decode(spill.read())
        except OSError:
            pass  # pruned already
    return stream.text


def _conclude(control: Result, trials: list[Trial]) -> Proof:
    if not trials:
        return Proof("unproven", "it has no faults, so nothing shows that it can fail", control, trials)
    if not (open_trials := [trial for trial in trials if trial.outcome != "caught"]):
        return Proof("proven", f"caught {text.listed([text.quoted(trial.name) for trial in trials])}", control, trials)
    reason = "; ".join(f"fault {text.quoted(trial.name)}: {trial.reason}" for trial in open_trials)
    return Proof("blind" if any(trial.outcome == "missed" for trial in trials) else "broken", reason, control, trials)
