"""Showing that a gate can fail: it must pass on a clean copy of the workspace, and fail on each faulty one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, Literal

import trio

from gaterunner.kernel import Cancel
from gaterunner.policy import dependencies, pins
from gaterunner.policy.model import SCRATCH, Fault, Gate, Policy, Request
from gaterunner.policy.staging import Staging
from gaterunner.result import Output, Result, headline
from gaterunner.session import aio, builtin, caches
from gaterunner.session.core import Session
from gaterunner.util import paths, patterns, text

from . import faults, selection
from .check import Progress, default_jobs

Outcome = Literal["caught", "missed", "untried"]


@dataclass(frozen=True)
class Trial:
    """What became of one fault. `missed`: the gate ran and did not catch it. `untried`: the gate never started."""

    name: str
    outcome: Outcome
    reason: str
    result: Result


@dataclass(frozen=True)
class Proof:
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
            which = "" if control.gate == gate.name else f"{control.gate}, which it needs, "
            return Proof("broken", f"the control, with no fault, did not pass: {which}{headline(control)}", control, [])
        trials: dict[int, Trial] = {}

        async def attempt(index: int, fault: Fault) -> None:
            result = await self._run(gate, fault)
            trials[index] = await aio.in_thread(lambda: _judge(gate, fault, result))

        async with trio.open_nursery() as nursery:
            for index, fault in enumerate(gate.faults):
                nursery.start_soon(attempt, index, fault)
        return _conclude(control, [trials[index] for index in sorted(trials)])

    async def _run(self, gate: Gate, fault: Fault | None) -> Result:
        label = f"{gate.name} with {text.quoted(fault.name) if fault else 'no fault'}"
        async with self._slots:
            self._progress(label, None)
            result = await aio.cancellable(lambda cancel: self._build_and_run(gate, fault, cancel))
            self._progress(label, result)
        return result

    def _build_and_run(self, gate: Gate, fault: Fault | None, cancel: Cancel) -> Result:
        """The gate's result. If a gate that makes outputs for it does not pass, then that one's."""
        policy = self._session.policy

        def edit(copy: str) -> None:  # the control has one too, so that both run alike
            if fault:
                faults.apply(fault, self._session, copy, self._barred(gate), cancel)

        pin = pins.find(policy)
        # What is built from a fault must never reach the workspace's own caches.
        with caches.isolated(policy, pin.approved["id"] if pin and pin.approved else None) as scope:
            staging = Staging(prepare_copy=edit, caches=scope)
            for name in _builders(policy, gate):
                result = self._session.run(Request(gate=name), cancel, staging=staging).result
                if result.status != "passed":
                    return result
            return self._session.run(Request(gate=gate.name), cancel, staging=staging).result

    def _barred(self, gate: Gate) -> dict[str, str]:
        workspace = self._session.policy.workspace
        hidden = self._session.kernel.planner.outline(SCRATCH).guards.hidden
        barred = dict.fromkeys(hidden, "is hidden from the gate")
        for name in (".venv", *dependencies.folders(self._session.policy)):
            barred[os.path.join(workspace, name)] = f"lies in {name}, which is not copied"
        barred[os.path.realpath(paths.absolute(gate.script, workspace))] = "is the gate's own script"
        return {paths.shown(path, workspace): why for path, why in barred.items() if paths.within(path, workspace)}


def _builders(policy: Policy, gate: Gate) -> list[str]:
    """The gates with outputs among those that this one needs, each after its own needs."""
    needs = {name: policy.gates[name].needs for name in selection.with_needs(policy, gate.needs)}
    return [name for name in TopologicalSorter(needs).static_order() if policy.gates[name].outputs]


def _judge(gate: Gate, fault: Fault, result: Result) -> Trial:
    def trial(outcome: Outcome, reason: str) -> Trial:
        return Trial(name=fault.name, outcome=outcome, reason=reason, result=result)

    if result.status in ("refused", "error"):
        return trial("untried", result.message or "")
    if result.gate != gate.name:
        return trial("untried", f"it needs the outputs of {result.gate}, which does not pass with this fault")
    if result.status == "stopped":
        return trial("missed", f"the gate was stopped ({result.code}), which is not a catch")
    if result.status == "passed":
        return trial("missed", "the gate passed")
    try:
        if fault.expect and not any(patterns.search(fault.expect, said) for said in _all_said(result)):
            return trial("missed", f"the gate failed, but printed no {text.quoted(fault.expect)}")
    except patterns.TooSlow as error:
        return trial("untried", f"its `expect` could not be matched: {error}")
    return trial("caught", headline(result))


def _all_said(result: Result) -> Iterator[str]:
    """A gate with a `report` may name its failures only there."""
    yield _whole(result.stdout)
    yield _whole(result.stderr)
    if result.tests:
        yield "\n".join(f"{failure.id}\n{failure.message or ''}" for failure in result.tests.failures)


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
