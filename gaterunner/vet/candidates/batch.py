"""Vetting many candidates against one commit, with none of them checked out."""

from __future__ import annotations

import os
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from gaterunner.errors import Refusal
from gaterunner.gates.check import default_jobs
from gaterunner.kernel import Cancel
from gaterunner.ledger.spans import Span
from gaterunner.session.core import Session
from gaterunner.util import text
from gaterunner.vet import approved_tree, held_out_files
from gaterunner.vet.approved_tree import Setting
from gaterunner.vet.runs import work_folders
from gaterunner.vet.verdict import Verdict, Verdicts, conclude

from . import cluster, merge
from .cluster import Cluster
from .local import Machine
from .merge import Candidate, Delta, Misfit

_POLL_S = 0.1


@dataclass(frozen=True)
class Batch:
    against: str
    candidates: Sequence[Candidate]
    held_out: str | None = None
    jobs: int | None = None
    cluster: Cluster | None = None


class Tally:
    """The verdicts so far. It outlasts an interruption, so that those can still be reported."""

    def __init__(self, batch: Batch, on_verdict: Callable[[int, int], None] = lambda done, total: None) -> None:
        self.names = list(dict.fromkeys(candidate.name for candidate in batch.candidates))
        self._outcomes: dict[str, Verdict | str] = {}
        self._on_verdict = on_verdict

    def add(self, name: str, outcome: Verdict | str) -> None:
        """Record a candidate's verdict, or a sentence that says why it has none."""
        self._outcomes[name] = outcome
        self._on_verdict(len(self._outcomes), len(self.names))

    def verdicts(self) -> Verdicts:
        outcomes = {name: self._outcomes.get(name, "the batch was interrupted") for name in self.names}
        done = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Verdict)}
        unfinished = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
        return Verdicts(bool(done) and not unfinished and all(each.ok for each in done.values()), done, unfinished)


def vet(setting: Setting, batch: Batch, tally: Tally, cancel: Cancel) -> None:
    """Vet each candidate into the tally. Raises Refusal for what keeps every one from being vetted."""
    if batch.cluster:
        cluster.check_address(batch.cluster)
    unique = list({candidate.name: candidate for candidate in batch.candidates}.values())
    if len(unique) < len(set(batch.candidates)):
        raise Refusal("BAD_REQUEST", "a branch and a patch have the same name; spell the patch's path another way")
    with work_folders.temporary(setting.state) as folder, Session(setting.bare_policy(), standby=False) as session:
        approved = approved_tree.of_commit(setting, batch.against, os.path.join(folder, "contents"), cancel)
        held = None
        if batch.held_out is not None:
            held_out_files.refuse_if_readable(approved.policy, batch.held_out)
            held = held_out_files.read(batch.held_out, approved.contents, cancel.check)

        def prepare(candidate: Candidate, own_cancel: Cancel) -> Delta | None:
            try:
                return merge.delta(session, approved, candidate, own_cancel)
            except Misfit as misfit:
                tally.add(candidate.name, conclude([misfit.finding], ["no gate was run"]))
            except merge.Lacking as lack:
                tally.add(candidate.name, text.line(str(lack)))
            return None

        if batch.cluster:
            cluster.vet(batch.cluster, approved, held, unique, lambda each: prepare(each, cancel), tally.add, cancel)
            return
        machine = Machine(approved, held, folder)
        try:
            with session.span("vet", trial=True) as span:
                _vet_here(machine, unique, batch.jobs or default_jobs(), prepare, tally, span, cancel)
        finally:
            machine.close()


def _vet_here(
    machine: Machine,
    waiting: list[Candidate],
    jobs: int,
    prepare: Callable[[Candidate, Cancel], Delta | None],
    tally: Tally,
    span: Span,
    cancel: Cancel,
) -> None:
    pending: queue.SimpleQueue[Candidate | None] = queue.SimpleQueue()
    jobs = min(jobs, len(waiting))
    for candidate in [*waiting, *[None] * jobs]:
        pending.put(candidate)

    def work() -> None:
        while candidate := pending.get():
            try:
                with machine.executor() as executor:
                    if delta := prepare(candidate, executor.cancel):
                        tally.add(candidate.name, machine.vet(executor, candidate.name, delta, span))
            except (Refusal, OSError) as error:
                if machine.is_cancelled or not machine.vetter.knows_the_approved_tree:
                    raise
                tally.add(candidate.name, text.line(str(error)))

    with ThreadPoolExecutor(jobs) as pool:
        workers = [pool.submit(work) for _ in range(jobs)]
        try:
            while (state := wait(workers, _POLL_S)).not_done:
                cancel.check()
                for worker in state.done:
                    worker.result()
            for worker in workers:
                worker.result()
        finally:
            machine.cancel()
