"""The `falsify` tool: tell a worker which of its changed lines no test holds."""

from __future__ import annotations

from gaterunner.kernel import Cancel
from gaterunner.policy.model import Policy
from gaterunner.session import aio
from gaterunner.vet.approved_tree import Setting
from gaterunner.vet.falsify import falsify
from gaterunner.vet.faults import render

from .answers import Answer
from .scheduler import Progress, Turn, Turns

_MOST_CODE_CHARS = 60  # of one fault's text in the structure, which some agent hosts show in place of the words


async def call(policy: Policy, turns: Turns, progress: Progress) -> Answer:
    """Answer with a few missed faults. Raises Refusal."""

    def show(words: str) -> None:
        progress.message = words

    def work(cancel: Cancel) -> Answer:
        found = falsify(Setting.of(policy), cancel, jobs=turns.most, progress=show)
        few = render.few_missed(found)
        faults = [
            {
                "path": fault.path,
                "line": fault.line,
                "original": fault.original[:_MOST_CODE_CHARS],
                "replacement": fault.replacement[:_MOST_CODE_CHARS],
                "outcome": fault.outcome,
            }
            for fault in few
        ]
        structure = {"ok": found.ok, "counts": found.counts, "problem": found.problem, "faults": faults}
        return Answer(render.for_worker(found, few), structure)

    async with turns.take(Turn(gates=turns.most, writes=False, is_check=True)):
        return await aio.cancellable(work)
