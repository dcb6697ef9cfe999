"""The `vet` tool: would the operator's `gaterunner vet` accept the workspace as it stands?"""

from __future__ import annotations

from typing import Any

import trio

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.policy.model import Policy
from gaterunner.result import Result
from gaterunner.session import aio
from gaterunner.util import text
from gaterunner.vet import render, workspace
from gaterunner.vet.approved_tree import Setting
from gaterunner.vet.checks import held_out
from gaterunner.vet.verdict import Finding, Verdict

from .answers import Answer, fenced
from .scheduler import Progress, Turn, Turns

HELD_OUT_TRIES = 5  # each answer tells a caller a little about those tests
_MOST_FINDINGS, _MOST_BRIEF_FINDINGS = 20, 5


class VetTool:
    def __init__(self, policy: Policy, held_out: str | None, *, brief: bool) -> None:
        self._setting, self._held_out, self._brief = Setting.of(policy), held_out, brief
        self._most_bytes = policy.limits.output_bytes
        self._tries = 0
        self._one_at_a_time = trio.Lock()

    async def call(self, dispute: str | None, turns: Turns, progress: Progress) -> tuple[Answer, list[Result]]:
        """The answer, and the runs whose output the caller may now read. Raises Refusal."""
        async with self._one_at_a_time, turns.take(Turn(gates=turns.most, writes=False, is_check=True)):
            return await aio.cancellable(lambda cancel: self._vet(dispute, turns.most, cancel, progress))

    def _vet(self, dispute: str | None, jobs: int, cancel: Cancel, progress: Progress) -> tuple[Answer, list[Result]]:
        if self._tries >= HELD_OUT_TRIES:
            raise Refusal(
                "BAD_REQUEST",
                f"vet has run the held-out tests {HELD_OUT_TRIES} times, which is all that this server allows; "
                "use check, and leave vet to the operator",
            )

        def note(step: str) -> None:
            if step == held_out.NAME and self._held_out:  # as it begins, so that cancelling wins no try
                self._tries += 1
            progress.message = f"vetting: {step}"

        question = workspace.Question(
            held_out=self._held_out, dispute=(dispute or "").strip() or None, jobs=jobs, spares_held_out=True
        )
        vetted = workspace.vet(self._setting, question, cancel, note)
        verdict = self._shortened(vetted.verdict)
        return Answer(_words(verdict), _structure(verdict)), vetted.cited

    def _shortened(self, verdict: Verdict) -> Verdict:
        """Within the output cap. The caller knows its own diffs, so those go first."""
        most = _MOST_BRIEF_FINDINGS if self._brief else _MOST_FINDINGS
        room = self._most_bytes // 2
        kept: list[Finding] = []
        for finding in verdict.findings[:most]:
            if self._brief or len(repr(finding)) > room // 2:
                finding = finding._replace(diff=None)
            if kept and len(repr(finding)) > room:
                break
            room -= len(repr(finding))
            kept.append(finding)
        notes = [note[:400] for note in verdict.notes[:most]]
        if rest := len(verdict.findings) - len(kept):
            notes.append(f"{rest} more findings are not shown")
        if self._held_out is not None:
            notes.append(f"tries left at the held-out tests: {HELD_OUT_TRIES - self._tries}")
        return verdict._replace(findings=kept, notes=notes)


def _structure(verdict: Verdict) -> dict[str, Any]:
    return {name: value for name, value in verdict.to_dict().items() if name not in ("duration_s", "note_places")}


def _words(verdict: Verdict) -> str:
    rows = [render.headline(verdict)]
    for finding in verdict.findings:
        rows.append(text.line(f"{finding.verdict}: {finding.message}"))
        if where := render.place(finding):
            rows.append(text.line(f"  at {where}"))
        if (finding.command or "").startswith("gaterunner output "):
            rows.append(f"  read_output has run_id {(finding.command or '').split()[-1]}")
        if finding.diff:
            rows.append(fenced("diff", finding.diff))
    return "\n".join([*rows, *(text.line(f"note: {note}") for note in verdict.notes)])
