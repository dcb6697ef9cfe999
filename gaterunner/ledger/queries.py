"""Questions about past runs. Each is a scan or two: an index would be paid for by every call."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from .reader import Damaged
from .store import storable

UNFINISHED = "unfinished"
# The gate had its say. A refusal, a host's error and a cancellation tell nothing about it, and nor does a trial
# (see spans.py). Searching the text is much quicker than parsing it, and as sure: a string's quotes are escaped.
_VERDICT = """kind = 'end' AND status IN ('passed', 'failed', 'stopped') AND code IS NOT 'CANCELLED'
    AND NOT instr(body, '"trial": true')"""
# Two runs on one tree should agree only if they were the same call.
_CALL = "json_extract(body, '$.argv', '$.argv_sha256', '$.cwd', '$.timeout_s', '$.sandbox.mode', '$.policy_digest')"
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
    "started",
    "span",
    "message",
    "tests",
)
_RARE = {"trial": False, "argv_omitted": 0, "reached": [], "reached_omitted": 0}  # a row has these only if they differ
# A refused call's script is as the caller spelled it, which from the command line is absolute.
_TERMS = {"since": "at >= :since", "script": "script IN (:script, workspace || '/' || :script)"}
_LAST_TIME = 253402300800  # the year 10000


@dataclass(frozen=True)
class Filter:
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


@dataclass(frozen=True)
class SpanRow:
    id: str
    parent: str | None
    name: str
    workspace: str
    started: float
    ended: float | None  # None while it lasts, or if gaterunner was killed


def runs(db: sqlite3.Connection, wanted: Filter, status: str | None, limit: int) -> list[dict[str, Any]]:
    """Return the latest runs, newest first. A limit of 0 means all of them."""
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
        is_whole = all(isinstance(word, str) for word in body["argv"]) and _is_time(at)
        is_whole = is_whole and _are_texts(body.get("span"), body.get("message"), *body.get("reached", ()))
        is_whole = is_whole and _is_time(body.get("started", at)) and _is_time(abs(duration_s or 0))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        is_whole = False
    if not (is_whole and isinstance(duration_s, float | None) and _are_texts(*texts)):
        raise Damaged(f"row {seq} of the ledger is damaged")
    run = dict(zip(_TEXTS, texts, strict=True))
    run |= {"status": run["status"] or UNFINISHED, "at": at, "duration_s": duration_s}
    return (
        run
        | {name: body.get(name) for name in _FROM_BODY}
        | {name: body.get(name, default) for name, default in _RARE.items()}
    )


def _is_time(seconds: object) -> bool:
    return isinstance(seconds, int | float) and 0 <= seconds < _LAST_TIME


def _are_texts(*values: object) -> bool:
    return all(isinstance(value, str | None) for value in values)


def summary(db: sqlite3.Connection, wanted: Filter) -> list[dict[str, Any]]:
    """Return each named gate's record, and a script's too if it was asked for."""
    where, values = wanted.sql()
    where += f" AND {_VERDICT} AND typeof(duration_s) = 'real'"
    if wanted.script is None:
        where += " AND gate IS NOT NULL"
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
    has_failures = any(passes[key] < len(times[key]) for key in times)
    flaky_tests = _flaky_tests(db, where, values) if has_failures else {}
    return [
        {
            "workspace": key[0],
            "gate": key[1],
            "runs": len(times[key]),
            "passed": passes[key],
            "pass_rate": passes[key] / len(times[key]),
            "median_s": _median(times[key]),
            "flaky_trees": flaky.get(key, 0),
            "flaky_tests": sorted(flaky_tests.get(key, ())),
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


def _flaky_tests(db: sqlite3.Connection, where: str, values: dict[str, Any]) -> dict[tuple[Any, ...], set[str]]:
    query = f"""
        SELECT workspace, gate, json_group_array(DISTINCT json_extract(body, '$.tests')) FROM rows
        WHERE {where} AND tree IS NOT NULL AND instr(body, '"tests": {{') AND status != 'stopped'
        GROUP BY tree, gate, workspace, {_CALL} HAVING count(*) > 1"""
    flaky: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    for workspace, gate, reports in db.execute(query, values):
        try:
            flaky[workspace, gate] |= _disputed(json.loads(reports))
        except (TypeError, KeyError):
            raise Damaged("a row of the ledger is damaged") from None
    return flaky


def _disputed(reports: list[dict[str, Any]]) -> set[str]:
    """Return the tests that failed in one report of a call, and passed in another.

    A row names only its failures. So a test is taken to have passed where a report names all of its failures, this
    is not among them, and no fewer tests ran: a run that stopped early proves nothing of the tests that it missed.
    """
    whole = [report for report in reports if len(report["failing"]) == report["failed"]]
    found: set[str] = set()
    for report in reports:
        for other in whole:
            if other["passed"] + other["failed"] >= report["passed"] + report["failed"]:
                found.update(map(str, set(report["failing"]).difference(other["failing"])))
    return found


def spans_around(db: sqlite3.Connection, ids: set[str]) -> list[SpanRow]:
    """Return these spans, and every other span of the checks and vets that they are steps of."""
    if not (ids and db.execute("SELECT 1 FROM sqlite_master WHERE name = 'spans'").fetchone()):
        return []
    query = """
        WITH RECURSIVE
            up(id, parent) AS (
                SELECT id, parent FROM spans WHERE id IN (SELECT value FROM json_each(?))
                UNION SELECT spans.id, spans.parent FROM spans JOIN up ON spans.id = up.parent),
            down(id) AS (SELECT id FROM up UNION SELECT spans.id FROM spans JOIN down ON spans.parent = down.id)
        SELECT id, parent, name, workspace, started, ended FROM spans WHERE id IN down"""
    spans = [SpanRow(*row) for row in db.execute(query, (json.dumps(list(ids)),))]
    for span in spans:
        is_text = _are_texts(span.id, span.parent, span.name, span.workspace)
        if not (is_text and _is_time(span.started) and _is_time(span.ended or 0)):
            raise Damaged("a span of the ledger is damaged")
    return spans


def _median(numbers: list[float]) -> float:
    ordered, middle = sorted(numbers), len(numbers) // 2
    return round((ordered[middle] + ordered[~middle]) / 2, 4)
