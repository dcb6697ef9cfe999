"""Questions about past runs. Each is at most two scans: an index would be paid for by every call."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from typing import Any

from gaterunner.util.record import Record

from .reader import Damaged
from .store import storable

UNFINISHED = "unfinished"
# The gate had its say. A refusal, a host's error and a cancellation tell nothing about it.
_VERDICT = "kind = 'end' AND status IN ('passed', 'failed', 'stopped') AND code IS NOT 'CANCELLED'"
# Two runs on one tree should agree only if they were the same call.
_CALL = "json_extract(body, '$.argv', '$.cwd', '$.timeout_s', '$.sandbox.mode', '$.policy_digest')"
_TEXTS = ("run_id", "workspace", "gate", "script", "status", "code", "tree")
_FROM_BODY = (
    "argv",
    "cwd",
    "timeout_s",
    "exit_code",
    "signal",
    "sandbox",
    "usage",
    "stdout",
    "stderr",
    "script_digest",
    "policy_digest",
)
# A refused call's script is as the caller spelled it, which from the command line is absolute.
_TERMS = {"since": "at >= :since", "script": "script IN (:script, workspace || '/' || :script)"}
_LAST_TIME = 253402300800  # the year 10000


class Filter(Record):
    """None matches everything."""

    workspace: str | None = None
    gate: str | None = None
    script: str | None = None
    run_id: str | None = None
    since: float | None = None

    def sql(self) -> tuple[str, dict[str, Any]]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        terms = [_TERMS.get(name, f"{name} = :{name}") for name in given]
        values = {name: storable(value) if isinstance(value, str) else value for name, value in given.items()}
        return " AND ".join(terms) or "1", values


def runs(db: sqlite3.Connection, wanted: Filter, status: str | None, limit: int) -> list[dict[str, Any]]:
    """The latest runs, newest first. A limit of 0 is none."""
    where, values = wanted.sql()
    if status not in (None, UNFINISHED):
        where, values = where + " AND status = :status", values | {"status": status}
    found, ended = [], set()
    for seq, run_id, kind in db.execute(f"SELECT seq, run_id, kind FROM rows WHERE {where} ORDER BY seq DESC", values):
        if kind == "end":
            ended.add(run_id)
            if status == UNFINISHED:
                continue
        elif run_id in ended:  # going backwards, a run's end comes before its start
            ended.remove(run_id)
            continue
        found.append(_run(db, seq))
        if len(found) == limit:
            break
    return found


def _run(db: sqlite3.Connection, seq: int) -> dict[str, Any]:
    query = f"SELECT at, duration_s, body, {', '.join(_TEXTS)} FROM rows WHERE seq = ?"
    at, duration_s, source, *texts = db.execute(query, (seq,)).fetchone()
    try:
        body = json.loads(source)
        is_whole = all(isinstance(word, str) for word in body["argv"]) and 0 <= at < _LAST_TIME
    except (ValueError, TypeError, KeyError, RecursionError):
        is_whole = False
    if not (is_whole and isinstance(duration_s, float | None) and _are_texts(*texts)):
        raise Damaged(f"row {seq} of the ledger is damaged")
    run = dict(zip(_TEXTS, texts, strict=True))
    run |= {"status": run["status"] or UNFINISHED, "at": at, "duration_s": duration_s}
    return run | {name: body.get(name) for name in _FROM_BODY}


def _are_texts(*values: object) -> bool:
    return all(isinstance(value, str | None) for value in values)


def summary(db: sqlite3.Connection, wanted: Filter) -> list[dict[str, Any]]:
    """Each named gate's record, and a script's too if it was asked for."""
    where, values = wanted.sql()
    where += f" AND {_VERDICT} AND typeof(duration_s) = 'real'" + " AND gate IS NOT NULL" * (wanted.script is None)
    times: dict[tuple[Any, ...], list[float]] = defaultdict(list)
    passes: dict[tuple[Any, ...], int] = defaultdict(int)
    query = f"SELECT workspace, gate, status = 'passed', duration_s FROM rows WHERE {where}"
    for workspace, gate, passed, duration_s in db.execute(query, values):
        times[workspace, gate].append(duration_s)
        passes[workspace, gate] += passed
    if not all(_are_texts(*key) for key in times):
        raise Damaged("a row of the ledger is damaged")
    mixed = any(0 < passes[key] < len(times[key]) for key in times)
    flaky = _flaky_trees(db, where, values) if mixed else {}
    return [
        {
            "workspace": key[0],
            "gate": key[1],
            "runs": len(times[key]),
            "passed": passes[key],
            "pass_rate": passes[key] / len(times[key]),
            "median_s": _median(times[key]),
            "flaky_trees": flaky.get(key, 0),
        }
        for key in sorted(times, key=lambda key: (key[0] or "", key[1] or ""))
    ]


def _flaky_trees(db: sqlite3.Connection, where: str, values: dict[str, Any]) -> dict[tuple[Any, ...], int]:
    query = f"""
        SELECT workspace, gate, count(DISTINCT tree) FROM (
            SELECT workspace, gate, tree FROM rows WHERE {where} AND tree IS NOT NULL
            GROUP BY tree, gate, workspace, {_CALL} HAVING min(status = 'passed') < max(status = 'passed'))
        GROUP BY workspace, gate"""
    return {(workspace, gate): count for workspace, gate, count in db.execute(query, values)}


def _median(numbers: list[float]) -> float:
    ordered, middle = sorted(numbers), len(numbers) // 2
    return round((ordered[middle] + ordered[~middle]) / 2, 4)
