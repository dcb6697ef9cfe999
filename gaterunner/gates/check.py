"""Running named gates: in parallel, in `needs` order, and alone where one writes the real workspace."""

from __future__ import annotations

import contextlib
import functools
import heapq
import math
import os
from collections.abc import Callable, Mapping, Sequence

import trio

from gaterunner.errors import Refusal
from gaterunner.kernel import Observer
from gaterunner.ledger.spans import Span
from gaterunner.policy import access, admit
from gaterunner.policy.model import DANGER, MODES, SCRATCH, Gate, Policy, Request
from gaterunner.policy.staging import IN_PLACE, Staging
from gaterunner.result import Result
from gaterunner.session import aio
from gaterunner.session.core import Outcome, Session
from gaterunner.trees import pinning
from gaterunner.trees.tree import fingerprint
from gaterunner.util.text import listed, quoted

from . import changes, report, selection
from .report import Report
from .selection import NothingSelected

__all__ = ["Progress", "Report", "check", "default_jobs"]

# Told a gate's name, with None as it starts, and then its result; or with the reason why it is skipped.
Progress = Callable[[str, Result | str | None], None]


async def check(
    session: Session,
    names: Sequence[str] | None,
    *,
    jobs: int | None = None,
    changed: str | None = None,
    shard: tuple[int, int] | None = None,
    tree: str | None = None,
    progress: Progress | None = None,
    staging: Staging = IN_PLACE,
    span: Span | None = None,
    observers: Mapping[str, Observer] | None = None,
) -> Report:
    """Run these gates, or all but the manual ones, with their needs. Cancelling kills and reaps them first.

    `changed` is a git revision, and `shard` is (I, N) with I from 1. For the ledger, `tree` is the workspace's
    digest, and `span` is the work that this check is part of. `observers` has one for each gate that is to be
    watched. Raises Refusal for an unknown name, or if nothing is selected.
    """
    policy, notes = session.policy, []
    chosen = select(policy, names)
    skipped: dict[str, str] = {}

    def narrow(kept: list[str], reason: str) -> list[str]:
        left_out = set(chosen) - set(kept)
        skipped.update({name: reason for name in chosen if name in left_out})
        if not kept:
            raise NothingSelected(f"nothing was selected, so nothing passed: {listed(chosen)}: {reason}", skipped)
        return kept

    # Shards are dealt first, so that machines agree on them even if git fails on one.
    if shard:
        chosen = narrow(selection.share(policy, chosen, *shard), f"not in shard {shard[0]}/{shard[1]}")
    if changed is not None:
        hit = await aio.in_thread(lambda: _affected(session, chosen, changed))
        if hit is None:
            notes.append(f"git cannot tell what changed since {quoted(changed)}, so --changed left nothing out")
        else:
            chosen = narrow(selection.with_needs(policy, hit), f"no input changed since {quoted(changed)}")
    with contextlib.nullcontext(span) if span else session.span("check") as span:
        schedule = _Schedule(
            session, chosen, staging=staging, span=span, tree=tree, progress=progress, observers=observers or {}
        )
        await schedule.run(max(jobs or default_jobs(), 1))
    changed_tests = []
    if policy.tests and not staging.source:
        try:
            changed_tests = await aio.in_thread(lambda: pinning.changed_tests(policy))
        except Refusal as refusal:
            notes.append(f"whether the approved tests have changed is not known: {refusal.message}")
    return report.make(policy, schedule.outcomes, skipped | schedule.blocked, notes, changed_tests)


def select(policy: Policy, names: Sequence[str] | None) -> list[str]:
    """These gates, or all but the manual ones, with their needs. Raises NothingSelected."""
    return selection.with_needs(policy, selection.named(policy, names))


def default_jobs() -> int:
    return len(os.sched_getaffinity(0))


def _affected(session: Session, names: list[str], revision: str) -> list[str] | None:
    since = changes.commit(session, revision)
    differing = changes.differing(session, since) if since else None
    return None if differing is None else selection.affected(session.policy, names, differing)


def writes_workspace(policy: Policy, gate: Gate | None, asked: str | None = None) -> bool:
    """Whether a call may write the real workspace."""
    mode = min(admit.ceiling(policy, gate), asked or DANGER, key=MODES.index)
    return access.writes_workspace(policy, mode) or (mode == SCRATCH and bool(gate and gate.keep))


class _Schedule:
    """Starts each gate once its needs have ended, the earliest in the policy first. A writer runs alone.

    Each gate counts the needs that it still waits for, and joins a heap at zero. So the work done here grows with
    the number of gates and needs, and not with its square.
    """

    def __init__(
        self,
        session: Session,
        names: list[str],
        *,
        staging: Staging,
        span: Span,
        tree: str | None,
        progress: Progress | None,
        observers: Mapping[str, Observer],
    ) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self.blocked: dict[str, str] = {}
        self._session = session
        self._staging = staging
        self._span = span
        self._observers = observers
        self._tree = tree
        self._progress: Progress = progress or (lambda name, event: None)
        self._gates = {name: session.policy.gates[name] for name in names}
        self._order = {name: place for place, name in enumerate(names)}
        self._writers = {name for name, gate in self._gates.items() if writes_workspace(session.policy, gate)}
        self._needs_left = {name: len(gate.needs) for name, gate in self._gates.items()}
        self._needed_by: dict[str, list[str]] = {name: [] for name in names}
        self._due_readers: list[tuple[int, str]] = []
        self._due_writers: list[tuple[int, str]] = []
        self._running: set[str] = set()
        for name, gate in self._gates.items():
            for need in gate.needs:
                self._needed_by[need].append(name)
            if not gate.needs:
                self._make_due(name)

    async def run(self, jobs: int) -> None:
        ended, endings = trio.open_memory_channel[str](math.inf)
        async with trio.open_nursery() as nursery:
            while self._due_readers or self._due_writers or self._running:
                if name := self._take_due(jobs):
                    self._start(name, nursery, ended)
                else:
                    name = await endings.receive()
                    self._running.remove(name)
                    self._release(name)

    def _make_due(self, name: str) -> None:
        heapq.heappush(self._due_writers if name in self._writers else self._due_readers, (self._order[name], name))

    def _take_due(self, jobs: int) -> str | None:
        if not self._running:
            heap = min(filter(None, [self._due_readers, self._due_writers]), key=lambda heap: heap[0])
            return heapq.heappop(heap)[1]
        if self._due_readers and len(self._running) < jobs and self._writers.isdisjoint(self._running):
            return heapq.heappop(self._due_readers)[1]
        return None

    def _release(self, ended: str) -> None:
        for name in self._needed_by[ended]:
            self._needs_left[name] -= 1
            if not self._needs_left[name]:
                self._make_due(name)

    def _has_passed(self, name: str) -> bool:
        return name in self.outcomes and self.outcomes[name].result.status == "passed"

    def _start(self, name: str, nursery: trio.Nursery, ended: trio.MemorySendChannel[str]) -> None:
        if unmet := [need for need in self._gates[name].needs if not self._has_passed(need)]:
            self.blocked[name] = f"it needs {', '.join(unmet)}, which did not pass"
            self._progress(name, self.blocked[name])
            self._release(name)
        else:
            self._running.add(name)
            self._progress(name, None)
            nursery.start_soon(self._call, name, ended)

    async def _call(self, name: str, ended: trio.MemorySendChannel[str]) -> None:
        observers = [self._observers[name]] if name in self._observers else []
        self.outcomes[name] = await aio.cancellable(
            functools.partial(
                self._session.run,
                Request(gate=name),
                observers=observers,
                staging=self._staging,
                tree=self._tree,
                span=self._span,
            )
        )
        self._progress(name, self.outcomes[name].result)
        is_last = len(self.outcomes) + len(self.blocked) == len(self._gates)
        if name in self._writers and self._tree and not is_last:
            # The gates that follow get the tree that this one left, and the ledger must say so.
            self._tree = await aio.in_thread(lambda: fingerprint(self._session))
        ended.send_nowait(name)
