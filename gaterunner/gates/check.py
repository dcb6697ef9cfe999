"""Running named gates: in parallel, in `needs` order, and alone where one writes the real workspace."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence

import trio

from gaterunner.policy import access, admit
from gaterunner.policy.model import DANGER, MODES, Gate, Policy, Request
from gaterunner.receipts.tree import fingerprint
from gaterunner.result import Result
from gaterunner.session import aio
from gaterunner.session.core import Session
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
) -> Report:
    """Run these gates, or all, with their needs. Cancelling kills and reaps them before it returns.

    `changed` is a git revision, `shard` is (I, N) with I from 1, and `tree` is the workspace's digest for the
    ledger. Raises Refusal for an unknown name, or if nothing is selected.
    """
    policy, notes = session.policy, []
    chosen = selection.with_needs(policy, selection.named(policy, names))
    skipped: dict[str, str] = {}

    def narrow(kept: list[str], reason: str) -> list[str]:
        skipped.update({name: reason for name in chosen if name not in kept})
        if not kept:
            raise NothingSelected(f"nothing was selected, so nothing passed: {listed(chosen)}: {reason}", skipped)
        return kept

    # Shards are dealt first, so that machines agree on them even if git fails on one.
    if shard:
        chosen = narrow(selection.share(policy, chosen, *shard), f"not in shard {shard[0]}/{shard[1]}")
    if changed is not None:
        hit = await trio.to_thread.run_sync(_affected, session, chosen, changed)
        if hit is None:
            notes.append(f"git cannot tell what changed since {quoted(changed)}, so --changed left nothing out")
        else:
            chosen = narrow(selection.with_needs(policy, hit), f"no input changed since {quoted(changed)}")
    schedule = _Schedule(session, chosen, max(jobs or default_jobs(), 1), tree, progress)
    await schedule.run()
    return report.make(policy, schedule.results, skipped | schedule.blocked, notes)


def default_jobs() -> int:
    return len(os.sched_getaffinity(0))


def _affected(session: Session, names: list[str], revision: str) -> list[str] | None:
    since = changes.commit(session, revision)
    differing = changes.differing(session, since) if since else None
    return None if differing is None else selection.affected(session.policy, names, differing)


def writes_workspace(policy: Policy, gate: Gate | None, asked: str | None = None) -> bool:
    """Whether a call may write the real workspace."""
    mode = min(admit.ceiling(policy, gate), asked or DANGER, key=MODES.index)
    return access.writes_workspace(policy, mode)


class _Schedule:
    def __init__(
        self, session: Session, names: list[str], jobs: int, tree: str | None, progress: Progress | None
    ) -> None:
        self.results: dict[str, Result] = {}
        self.blocked: dict[str, str] = {}
        self._session, self._jobs, self._tree = session, jobs, tree
        self._progress: Progress = progress or (lambda name, event: None)
        self._waiting = list(names)
        self._running: set[str] = set()
        self._writers = {name for name in names if writes_workspace(session.policy, session.policy.gates[name])}

    async def run(self) -> None:
        ended, endings = trio.open_memory_channel[str](math.inf)
        async with trio.open_nursery() as nursery:
            while self._waiting or self._running:
                if name := next(filter(self._is_due, self._waiting), None):
                    self._waiting.remove(name)
                    self._start(name, nursery, ended)
                else:
                    self._running.remove(await endings.receive())

    def _is_due(self, name: str) -> bool:
        if any(need in self._waiting or need in self._running for need in self._session.policy.gates[name].needs):
            return False
        return not self._running or (len(self._running) < self._jobs and not self._writers & {name, *self._running})

    def _start(self, name: str, nursery: trio.Nursery, ended: trio.MemorySendChannel[str]) -> None:
        passed = {name for name, result in self.results.items() if result.status == "passed"}
        if unmet := [need for need in self._session.policy.gates[name].needs if need not in passed]:
            self.blocked[name] = f"it needs {', '.join(unmet)}, which did not pass"
            self._progress(name, self.blocked[name])
        else:
            self._running.add(name)
            self._progress(name, None)
            nursery.start_soon(self._call, name, ended)

    async def _call(self, name: str, ended: trio.MemorySendChannel[str]) -> None:
        request = Request(gate=name)
        self.results[name] = await aio.cancellable(lambda cancel: self._session.call(request, cancel, tree=self._tree))
        self._progress(name, self.results[name])
        if name in self._writers and self._waiting and self._tree:
            # The gates that follow get the tree that this one left, and the ledger must say so.
            self._tree = await trio.to_thread.run_sync(fingerprint, self._session)
        ended.send_nowait(name)
