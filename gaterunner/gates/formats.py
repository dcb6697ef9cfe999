"""A Report for a terminal, and as Markdown. In each, what a gate printed stays text."""

from __future__ import annotations

import re
from collections import Counter

from gaterunner.result import Result, failing, headline
from gaterunner.util import text

from .report import Report


def summary(report: Report) -> str:
    counts: Counter[str] = Counter(result.status for result in report.gates.values())
    counts["skipped"] = len(report.skipped)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
    return f"{'ok' if report.ok else 'not ok'}: {tally}"


def printed(result: Result) -> list[str]:
    """Return a gate's output, set off so that none of its lines can pass for one of ours."""
    rows = [row for stream in (result.stdout, result.stderr) for row in text.plain(stream.text).splitlines()]
    return [f"  | {row}".rstrip() for row in rows] + [f"  {row}" for row in _advice(result)]


def _advice(result: Result) -> list[str]:
    rows = failing(result) + [text.line(f"hint: {hint}") for hint in result.hints]
    if result.stdout.spill or result.stderr.spill:
        rows.append(f"all of the output: gaterunner output {result.run_id}")
    return rows


def terminal(report: Report) -> str:
    """Return the failures in full, and then a line for each gate, since the end stays on the screen."""
    rows = []
    for name, command in report.repeat.items():
        result = report.gates[name]
        rows += [f"{name} {result.status}", *printed(result), f"  repeat it: {command}", ""]
    outcomes = _outcomes(report)
    width = max(map(len, outcomes))
    rows += [f"{name:{width}}  {outcome}" for name, outcome in outcomes.items()]
    return "\n".join([*rows, *(text.line(f"note: {note}") for note in _notes(report)), summary(report)])


def _notes(report: Report) -> list[str]:
    kept = [
        f"{name} changed {text.listed(paths)}"
        for name, result in report.gates.items()
        if (paths := [change.path for change in result.changes or () if change.kept])
    ]
    return report.notes + kept + report.cautions()


def _outcomes(report: Report) -> dict[str, str]:
    ran = {name: headline(result) for name, result in report.gates.items()}
    return ran | {name: text.line(f"skipped: {reason}") for name, reason in report.skipped.items()}


def markdown(report: Report) -> str:
    rows = [f"## gaterunner check: {summary(report)}", "", "| gate | verdict |", "|---|---|"]
    rows += [f"| {inline(name)} | {inline(outcome)} |" for name, outcome in _outcomes(report).items()]
    for note in _notes(report):
        rows += ["", f"Note: {inline(note)}"]
    for name, command in report.repeat.items():
        result = report.gates[name]
        rows += ["", f"### {inline(name)} {result.status}"]
        for block in (result.stdout.text, result.stderr.text, "\n".join(_advice(result))):
            if block:
                rows += ["", fenced(block, "text")]
        rows += ["", "Repeat it:", "", fenced(command, "sh")]
    return "\n".join(rows) + "\n"


def inline(words: str) -> str:
    """Escape text for one line of Markdown. Character references have no meaning there, even in a table."""
    special = r"[\\`*\[\]<>&|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special, lambda match: f"&#{ord(match[0])};", text.line(words))


def fenced(block: str, language: str) -> str:
    """Return a block of code whose fence is longer than any run of backticks in it."""
    block = text.plain(block).rstrip("\r\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block))])
    return f"{fence}{language}\n{block}\n{fence}"
