"""A verdict for a terminal, and as Markdown for a pull request. Whatever a caller wrote stays text in both."""

from __future__ import annotations

import re

from gaterunner.gates.formats import fenced, inline
from gaterunner.util import text

from .findings import MOST_OF_A_KIND, Kind
from .verdict import Finding, Verdict, Verdicts

_COLUMNS = ["candidate", "verdict", "mended", "broken", "lines", "time", "finding"]


def headline(verdict: Verdict) -> str:
    """Return the verdict with what led to it in this case, in one line."""
    gravest = [finding for finding in verdict.findings if finding.verdict == verdict.verdict]
    if not gravest:
        mended = f"{_counted(verdict.mended, 'test')} mended, " if verdict.mended else ""
        return f"{verdict.verdict}: {mended}{_counted(verdict.lines_changed, 'line')} changed, and no finding"
    failing = [finding for finding in gravest if finding.kind == Kind.GATE_FAILED and finding.test]
    if len(failing) > 1 and verdict.verdict == "rejected":
        words, told = f"{len(failing)} tests fail", len(failing)
        if told >= MOST_OF_A_KIND:
            words = "at least " + words
    else:
        # A message says what happened first. Details follow a colon, and the remedy a semicolon.
        words, told = re.split(r"[:;] ", gravest[0].message, maxsplit=1)[0], 1
    rest = len(verdict.findings) - told
    return text.line(f"{verdict.verdict}: {words}" + (f" (and {_counted(rest, 'more finding')})" if rest else ""))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def place(finding: Finding) -> str | None:
    """Return a finding's file and line, in the form that editors follow."""
    return f"{finding.path}:{finding.line}" if finding.path and finding.line else finding.path


def rows(finding: Finding) -> list[str]:
    """Return a finding as lines. A diff is set off, so that none of its lines can pass for one of ours."""
    found = [text.line(f"{finding.verdict}: {finding.message}")]
    if where := place(finding):
        found.append(text.line(f"  at {where}"))
    found += [f"  | {row}".rstrip() for row in text.plain(finding.diff or "").splitlines()]
    if finding.command:
        found.append(f"  see it: {finding.command}")
    return found


def terminal(verdict: Verdict) -> str:
    """The verdict comes last, as the end is what stays on the screen."""
    return "\n".join([*_rows_of(verdict), headline(verdict)])


def _rows_of(verdict: Verdict) -> list[str]:
    notes = [text.line(f"note: {note}") for note in verdict.notes]
    return notes + [row for finding in verdict.findings for row in rows(finding)]


def markdown(verdict: Verdict) -> str:
    return "\n".join([f"## gaterunner vet: {inline(headline(verdict))}", *_details(verdict)]) + "\n"


def _details(verdict: Verdict) -> list[str]:
    lines = []
    for finding in verdict.findings:
        where = place(finding)
        lines += ["", f"**{finding.verdict}**{f' at {inline(where)}' if where else ''}: {inline(finding.message)}"]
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
    table += [[name, "not vetted", "", "", "", "", why] for name, why in verdicts.unfinished.items()]
    return [[text.line(cell) for cell in row] for row in table]


def _summary(verdicts: Verdicts) -> str:
    accepted = sum(each.ok for each in verdicts.candidates.values())
    total = len(verdicts.candidates) + len(verdicts.unfinished)
    return f"{'ok' if verdicts.ok else 'not ok'}: {accepted} of {total} accepted"


def terminal_of_many(verdicts: Verdicts) -> str:
    """Each candidate's notes and findings come first, and the table of all of them last."""
    lines = []
    for name, each in verdicts.candidates.items():
        if details := _rows_of(each):
            lines += [text.line(f"{name}:"), *(f"  {row}" for row in details), ""]
    return "\n".join([*lines, *text.columns([_COLUMNS, *_table(verdicts)]), _summary(verdicts)])


def markdown_of_many(verdicts: Verdicts) -> str:
    lines = [
        f"## gaterunner vet: {_summary(verdicts)}",
        "",
        f"| {' | '.join(_COLUMNS)} |",
        "|---" * len(_COLUMNS) + "|",
    ]
    lines += [f"| {' | '.join(map(inline, row))} |" for row in _table(verdicts)]
    for name, each in verdicts.candidates.items():
        if each.findings or each.notes:
            lines += ["", f"### {inline(name)}", *_details(each)]
    return "\n".join(lines) + "\n"
