"""`gaterunner compare`."""

from __future__ import annotations

from collections import Counter
from typing import Any

from gaterunner.cli import COULD_NOT_RUN, FINDING, OK, options
from gaterunner.cli.gate_args import judged, nothing_selected, parse
from gaterunner.gates import baseline, formats
from gaterunner.gates.report import Report
from gaterunner.gates.selection import NothingSelected
from gaterunner.session.core import Session
from gaterunner.util.text import line, listed


def main(words: list[str]) -> int:
    chosen = parse("compare", words)
    policy = options.policy(chosen)
    before, standard = baseline.read(policy), baseline.standards(policy)
    if before is None:
        missing = NothingSelected(f"{policy.workspace} has no baseline; record one with `gaterunner baseline`")
        return nothing_selected(missing, chosen.json)
    with Session(policy, standby=False) as session:
        where = baseline.position(session)
        if policy.gates or chosen.gates:
            report = judged(session, chosen)
        else:  # every gate of the baseline has been removed
            report = Report(gates={}, skipped={}, repeat={}, notes=[])
    asked = {name: entry for name, entry in before.items() if name in policy.gates or not chosen.gates}
    rows = baseline.compare(asked, report, standard)
    status = _status(rows, report)
    if chosen.json:
        options.print_json({"ok": status == OK, "gates": rows, "repeat": report.repeat, **where})
    else:
        print(*_lines(rows, report, status), sep="\n")
    return status


def _status(rows: dict[str, dict[str, Any]], report: Report) -> int:
    verdicts = {row["verdict"] for row in rows.values()}
    if "DIVERGE" in verdicts:
        return FINDING
    # Otherwise touching a gate's judge would be enough to keep a timer quiet about its failure.
    excused = [name for name in report.repeat if rows[name]["kind"] == "judge-changed"]
    has_run = all(map(baseline.has_verdict, report.gates.values()))
    return OK if "AGREE" in verdicts and has_run and not excused else COULD_NOT_RUN


def _lines(rows: dict[str, dict[str, Any]], report: Report, status: int) -> list[str]:
    lines = []
    for name, command in report.repeat.items():
        if rows[name]["verdict"] != "AGREE":
            result = report.gates[name]
            lines += [f"{name} {result.status}", *formats.printed(result), f"  repeat it: {command}", ""]
    width = max(map(len, rows), default=0)
    for name, row in rows.items():
        lines.append(line(f"{name:{width}}  {row['verdict']}: {row['reason']}"))
        lines += [f"  tests {kind}: {listed(tests)}" for kind, tests in (row["tests"] or {}).items() if tests]
    counts = Counter(row["verdict"] for row in rows.values())
    tally = ", ".join(f"{count} {word}" for word, count in counts.items())
    if counts.keys() <= {"NOT_COMPARED"}:
        tally += "; nothing was compared, so review the changes and run `gaterunner baseline`"
    return [*lines, f"{'ok' if status == OK else 'not ok'}: {tally}"]
