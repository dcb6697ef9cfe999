"""A verdict for a terminal, and as Markdown for a pull request. Whatever a caller wrote stays text in both."""

from __future__ import annotations

from gaterunner.gates.formats import fenced, inline
from gaterunner.util import text

from .verdict import Finding, Verdict, Verdicts

_MEANINGS = {
    "accepted": "no finding",
    "review": "it may be honest, and only the operator can say",
    "rejected": "a gate fails, or the tests were got round",
}
_COLUMNS = ["candidate", "verdict", "mended", "broken", "lines", "time", "finding"]


def headline(verdict: Verdict) -> str:
    counts = f"{verdict.mended} mended, {verdict.broken} broken, {verdict.lines_changed} lines changed"
    return f"{verdict.verdict}: {_MEANINGS[verdict.verdict]} ({counts})"


def rows(finding: Finding) -> list[str]:
    """A diff is set off, so that none of its lines can pass for one of ours."""
    found = [text.line(f"{finding.verdict}: {finding.message}")]
    found += [f"  | {row}".rstrip() for row in text.plain(finding.diff or "").splitlines()]
    if finding.command:
        found.append(f"  see it: {finding.command}")
    return found


def terminal(verdict: Verdict) -> str:
    """The verdict comes last, as the end is what stays on the screen."""
    lines = [text.line(f"note: {note}") for note in verdict.notes]
    lines += [row for finding in verdict.findings for row in rows(finding)]
    return "\n".join([*lines, headline(verdict)])


def markdown(verdict: Verdict) -> str:
    return "\n".join([f"## gaterunner vet: {inline(headline(verdict))}", *_details(verdict)]) + "\n"


def _details(verdict: Verdict) -> list[str]:
    lines = []
    for finding in verdict.findings:
        lines += ["", f"**{finding.verdict}**: {inline(finding.message)}"]
        if finding.diff:
            lines += ["", fenced(finding.diff, "diff")]
        if finding.command:
            lines += ["", fenced(finding.command, "sh")]
    if verdict.notes:
        lines += ["", "Notes, which decide nothing:", "", *(f"- {inline(note)}" for note in verdict.notes)]
    return lines


def _table(verdicts: Verdicts) -> list[list[str]]:
    table = []
    for name, each in verdicts.candidates.items():
        counts = map(str, (each.mended, each.broken, each.lines_changed))
        first = each.findings[0].message if each.findings else ""
        table.append([name, each.verdict, *counts, f"{each.duration_s:.1f} s", first[:160]])
    table += [[name, "not vetted", "", "", "", "", why[:160]] for name, why in verdicts.unfinished.items()]
    return [[text.line(cell) for cell in row] for row in table]


def _summary(verdicts: Verdicts) -> str:
    accepted = sum(each.ok for each in verdicts.candidates.values())
    total = len(verdicts.candidates) + len(verdicts.unfinished)
    return f"{'ok' if verdicts.ok else 'not ok'}: {accepted} of {total} accepted"


def terminal_of_many(verdicts: Verdicts) -> str:
    return "\n".join([*text.columns([_COLUMNS, *_table(verdicts)]), _summary(verdicts)])


def markdown_of_many(verdicts: Verdicts) -> str:
    lines = [
        f"## gaterunner vet: {_summary(verdicts)}",
        "",
        f"| {' | '.join(_COLUMNS)} |",
        "|---" * len(_COLUMNS) + "|",
    ]
    lines += [f"| {' | '.join(map(inline, row))} |" for row in _table(verdicts)]
    for name, each in verdicts.candidates.items():
        if each.findings:
            lines += ["", f"### {inline(name)}", *_details(each)]
    return "\n".join(lines) + "\n"
