"""`gaterunner log`."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import time
from datetime import datetime
from typing import Any

from gaterunner.cli import OK, options
from gaterunner.errors import Refusal
from gaterunner.ledger import export, queries
from gaterunner.ledger.reader import Damaged, snapshot
from gaterunner.ledger.store import LedgerError
from gaterunner.policy import workspace
from gaterunner.util import paths, state
from gaterunner.util.text import columns, line, listed, quoted

_STATUSES = ("passed", "failed", "stopped", "error", "refused", queries.UNFINISHED)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_RUNS = 20
_WIDEST_CALL = 100  # characters; --json has all of it


def _since(word: str) -> float:
    if age := re.fullmatch(r"(\d{1,9})([smhdw])", word):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        return datetime.fromisoformat(word).timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f"{quoted(word)} is neither an age, such as 30m, 12h or 7d, nor a time, such as 2025-01-31T09:00"
        ) from None


def _limit(word: str) -> int:
    if not re.fullmatch(r"\d{1,9}", word):
        raise argparse.ArgumentTypeError(f"{quoted(word)} is not a whole number")
    return int(word)


_OWN: dict[str, dict[str, Any]] = {
    "--gate": {"metavar": "NAME", "help": "only this named gate"},
    "--script": {"metavar": "FILE", "help": "only this script"},
    "--run": {"metavar": "RUN_ID", "help": "only this run"},
    "--since": {"metavar": "WHEN", "type": _since, "help": "an age, such as 12h or 7d, or an ISO 8601 date or time"},
    "--status": {"choices": _STATUSES, "help": "list only these runs; the summary still counts all"},
    "--all": {"action": "store_true", "help": "every workspace"},
    "--export": {"choices": tuple(export.FORMATS), "help": "print the runs as a trace, for Perfetto or OpenTelemetry"},
}


def main(words: list[str]) -> int:
    parser = options.parser("log", _OWN)
    parser.add_argument(
        "-n",
        "--limit",
        metavar="N",
        type=_limit,
        help="the last N runs, or all with 0; default: 20, or all for --export",
    )
    chosen = parser.parse_args(words)
    wanted, limit = _filter(chosen), chosen.limit
    if limit is None:
        limit = 0 if chosen.export else _RUNS  # the last few runs would cut a large check in half
    try:
        with snapshot(state.locate()) as db:
            if chosen.export:
                roots = export.build(db, queries.runs(db, wanted, chosen.status, limit)) if db else []
                options.print_json(export.FORMATS[chosen.export](roots))
                return OK
            runs = queries.runs(db, wanted, chosen.status, limit) if db else []
            gates = queries.summary(db, wanted) if db else []
    except LedgerError as error:
        remedy = "; see `gaterunner verify`" if isinstance(error, Damaged) else ""
        raise Refusal("BAD_LEDGER", f"{error}{remedy}") from None
    if chosen.json:
        options.print_json({"runs": runs, "gates": gates})
        return OK
    rows = _table([_run(run) for run in reversed(runs)], chosen.all)
    rows = rows or [line(f"no such run is recorded{f' for {wanted.workspace}' if wanted.workspace else ''}")]
    summary = _table([_gate(gate, wanted.script) for gate in gates], chosen.all)
    sections = [rows, _remarks(runs), summary, _flaky_tests(gates, wanted.script)]
    print("\n\n".join("\n".join(section) for section in sections if section))
    return OK


def _remarks(runs: list[dict[str, Any]]) -> list[str]:
    rows = []
    for run in reversed(runs):
        if run["reached"]:
            rows.append(f"{run['run_id']} reached {listed(run['reached'])}")
        if run["message"]:
            rows.append(f"{run['run_id']}: {run['message']}")
    return list(map(line, rows))


def _flaky_tests(gates: list[dict[str, Any]], script: str | None) -> list[str]:
    return [line(f"flaky test in {gate['gate'] or script}: {test}") for gate in gates for test in gate["flaky_tests"]]


def _filter(chosen: argparse.Namespace) -> queries.Filter:
    """Return the runs to select. The policy is not loaded, since the history matters most when that fails."""
    script = chosen.script
    folder = None if chosen.all and not script else workspace.find(chosen.workspace, state.locate())
    if script and folder:
        script = paths.shown(os.path.realpath(script), folder)
    return queries.Filter(None if chosen.all else folder, chosen.gate, script, chosen.run, chosen.since)


def _run(run: dict[str, Any]) -> dict[str, str]:
    call = shlex.join([run["gate"] or run["script"] or "-", *run["argv"]])
    if run["argv_omitted"]:
        call += " ..."
    if run["trial"]:
        call = "(vet) " + call
    return {
        "when": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run["at"])),
        "run": run["run_id"] or "-",
        "status": " ".join(filter(None, (run["status"], run["code"]))),
        "time": "-" if run["duration_s"] is None else f"{run['duration_s']:.2f}s",
        "workspace": run["workspace"] or "-",
        "call": call if len(call) <= _WIDEST_CALL else call[: _WIDEST_CALL - 3] + "...",
    }


def _gate(gate: dict[str, Any], script: str | None) -> dict[str, str]:
    return {
        "workspace": gate["workspace"] or "-",
        "gate": gate["gate"] or script or "-",
        "runs": str(gate["runs"]),
        "passed": f"{100 * gate['passed'] // gate['runs']}%",  # rounded down, so that 100% is every run
        "median": f"{gate['median_s']:.2f}s",
        "flaky trees": str(gate["flaky_trees"]),
    }


def _table(records: list[dict[str, str]], with_workspace: bool) -> list[str]:
    if not records:
        return []
    names = [name for name in records[0] if with_workspace or name != "workspace"]
    return columns([names, *([line(record[name]) for name in names] for record in records)])
