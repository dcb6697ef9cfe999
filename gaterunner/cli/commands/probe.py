"""`gaterunner probe`."""

from __future__ import annotations

import collections
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID

from gaterunner.cli import FINDING, OK, options
from gaterunner.cli.signals import run_async
from gaterunner.probe import run
from gaterunner.util.text import columns, line


def main(words: list[str]) -> int:
    rows = run.table()
    parser = options.parser("probe")
    parser.add_argument("names", nargs="*", metavar="PROBE", help="only these; default: all")
    chosen = parser.parse_args(words)
    if unknown := set(chosen.names) - {row["name"] for row in rows}:
        parser.error(line(f"no probe is named {', '.join(sorted(unknown))}"))
    rows = [row for row in rows if row["name"] in (chosen.names or [row["name"]])]
    with _progress_bars() as progress:
        report = run_async(run.probe, options.policy(chosen), rows, progress)
    if chosen.json:
        options.print_json(report)
    else:
        print(*map(line, _table(report, rows)), sep="\n")
    return OK if report["ok"] else FINDING


@contextmanager
def _progress_bars() -> Iterator[run.Progress | None]:
    """Show a bar for each runner and mode, on a terminal. They leave nothing on the screen."""
    if not sys.stderr.isatty():
        yield None
        return
    parts = "{task.description}", BarColumn(), MofNCompleteColumn()
    with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        bars: dict[str, TaskID] = {}

        def update(title: str, done: int, total: int) -> None:
            if title not in bars:
                bars[title] = display.add_task(title, total=total)
            display.update(bars[title], completed=done)

        yield update


def _table(report: dict[str, Any], rows: list[dict[str, Any]]) -> list[str]:
    probes = report["probes"]
    lanes = list(dict.fromkeys((entry["runner"], entry["mode"]) for entry in probes))
    found = {(entry["name"], entry["runner"], entry["mode"]): entry["verdict"] for entry in probes}
    table = [["", *(runner for runner, _ in lanes), ""], ["", *(mode for _, mode in lanes), "a gate ..."]]
    for row in rows:
        verdicts = [found.get((row["name"], *lane), "-").replace("breached", "BREACHED") for lane in lanes]
        table.append([row["name"], *verdicts, row["promise"]])
    lines = [*columns(table), ""] if lanes else []

    notes = collections.defaultdict(list)
    for entry in probes + report["not_probed"]:
        if entry.get("verdict") != "gap" and (why := entry.get("reason") or entry.get("detail")):
            where = f"{entry['runner']} {entry['mode']}" if entry["runner"] else "all"
            notes[f"{entry.get('verdict', 'not probed')}: {entry['name']}", why].append(where)
    lines += [f"{what} ({', '.join(places)}): {why}" for (what, why), places in notes.items()]
    counts = collections.Counter(entry["verdict"] for entry in probes)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()) or "nothing could be probed"
    return [*lines, f"{'ok' if report['ok'] else 'NOT OK'}: {summary}"]
