"""Turning runs, and the spans that they belong to, into a trace.

A trace is sent to other machines, so it holds only names, verdicts and times: no output, argument or message.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from gaterunner.util.version import VERSION

from . import queries
from .store import storable

Value = str | int | float

# OpenTelemetry's semantic conventions name a task's results thus.
_TASK_RESULTS = {"passed": "success", "failed": "failure", "stopped": "failure", "error": "error", "refused": "skip"}
_STOP_RESULTS = {"TOOL_TIMEOUT": "timeout", "CANCELLED": "cancellation"}
_KIND_INTERNAL = 1
_STATUS_ERROR = 2


@dataclass
class Node:
    """One span of the trace: a check, a step or a run. Times are in microseconds since 1970."""

    id: str
    name: str
    start: int
    end: int
    attributes: dict[str, Value]
    is_run: bool = False
    has_failed: bool = False
    children: list[Node] = field(default_factory=list)


def build(db: sqlite3.Connection, runs: list[dict[str, Any]]) -> list[Node]:
    """Return the roots, oldest first: each check or vet that has one of these runs, and each other run."""
    spans = queries.spans_around(db, {run["span"] for run in runs if run["span"]})
    nodes = {span.id: _span_node(span) for span in spans}
    parents = [(nodes[span.id], span.parent) for span in spans] + [(_run_node(run), run["span"]) for run in runs]
    roots: list[Node] = []
    for node, parent in sorted(parents, key=lambda pair: pair[0].start):
        (nodes[parent].children if parent in nodes else roots).append(node)
    # A span that a kill left open has no end, and the clock may have been set. Either way it covers its children.
    for node, above in reversed([pair for root in roots for pair in _descend(root)]):
        if above:
            above.start, above.end = min(above.start, node.start), max(above.end, node.end)
    return roots


def _descend(root: Node) -> list[tuple[Node, Node | None]]:
    """Yield each node with its parent, parents first."""
    found: list[tuple[Node, Node | None]] = [(root, None)]
    for node, _ in found:
        found += [(child, node) for child in node.children]
    return found


def _span_node(span: queries.SpanRow) -> Node:
    attributes: dict[str, Value] = {"gaterunner.workspace": span.workspace}
    if not span.parent:
        attributes |= {"cicd.pipeline.name": span.name, "cicd.pipeline.run.id": span.id}
    if span.ended is None:
        attributes["gaterunner.status"] = queries.UNFINISHED
    start = _microseconds(span.started)
    end = max(start, _microseconds(span.ended or 0))
    return Node(id=span.id, name=span.name, start=start, end=end, attributes=attributes)


def _run_node(run: dict[str, Any]) -> Node:
    name = run["gate"] or run["script"] or "call"
    sandbox, usage, tests = _table(run["sandbox"]), _table(run["usage"]), _table(run["tests"])
    attributes = {
        "cicd.pipeline.task.name": name,
        "cicd.pipeline.task.run.id": run["run_id"],
        "cicd.pipeline.task.run.result": _STOP_RESULTS.get(run["code"]) or _TASK_RESULTS.get(run["status"]),
        "process.exit.code": run["exit_code"],
        **{f"gaterunner.{key}": run[key] for key in ("workspace", "status", "code", "signal")},
        **{f"gaterunner.sandbox.{key}": sandbox.get(key) for key in ("mode", "runner", "enforcement")},
        **{f"gaterunner.usage.{key}": usage.get(key) for key in ("cpu_s", "max_rss_bytes")},
        **{f"gaterunner.tests.{key}": tests.get(key) for key in ("passed", "failed", "skipped")},
    }
    # Rows of the first release have no `started`, and were written just after the gate ended.
    seconds = run["duration_s"] or 0
    start = _microseconds(run["started"] or run["at"] - seconds)
    return Node(
        id=run["run_id"],
        name=name,
        start=start,
        end=start + _microseconds(seconds),
        attributes={key: value for key, value in attributes.items() if isinstance(value, Value)},
        is_run=True,
        has_failed=run["status"] not in ("passed", queries.UNFINISHED),
    )


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _microseconds(seconds: float) -> int:
    return round(max(seconds, 0) * 1e6)


def chrome(roots: list[Node]) -> dict[str, Any]:
    """Write the trace event format, which Perfetto opens. Each root is a process, and time 0 is the first start."""
    origin = min((root.start for root in roots), default=0)
    events: list[dict[str, Any]] = []
    for pid, root in enumerate(roots, 1):
        events.append({"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": root.name}})
        for node, lane in _lanes(root):
            place = {"pid": pid, "tid": lane, "ts": node.start - origin, "dur": node.end - node.start}
            category = "gate" if node.is_run else "step"
            events.append({"ph": "X", "name": node.name, "cat": category, **place, "args": node.attributes})
    return {"traceEvents": events, "displayTimeUnit": "ms"}


def _lanes(root: Node) -> list[tuple[Node, int]]:
    """Events on one thread must nest, so work that overlaps a sibling moves to a thread that is free by then."""
    placed = [(root, 1)]
    free_at: dict[int, int] = defaultdict(int)  # for the threads beyond the first
    for node, lane in placed:
        own_free_at = 0
        for child in sorted(node.children, key=lambda child: child.start):
            if child.start >= own_free_at:
                own_free_at = child.end
                placed.append((child, lane))
            else:
                other = next(other for other in range(2, len(free_at) + 3) if free_at[other] <= child.start)
                free_at[other] = child.end
                placed.append((child, other))
    return sorted(placed, key=lambda pair: (pair[0].start, -pair[0].end))


def otlp(roots: list[Node]) -> dict[str, Any]:
    """Write an ExportTraceServiceRequest in OTLP's JSON, which has ids in hex, and 64-bit numbers as strings.

    Ids come from the ledger, so a run that is exported twice is the same span both times.
    """
    spans = [_otlp_span(node, above, root) for root in roots for node, above in _descend(root)]
    resource = {"attributes": _otlp_attributes({"service.name": "gaterunner", "service.version": VERSION})}
    scope = {"name": "gaterunner", "version": VERSION}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans}]}]}


def _otlp_span(node: Node, above: Node | None, root: Node) -> dict[str, Any]:
    span = {
        "traceId": _hex_id(root, 32),
        "spanId": _hex_id(node, 16),
        "name": node.name,
        "kind": _KIND_INTERNAL,
        "startTimeUnixNano": str(node.start * 1000),
        "endTimeUnixNano": str(node.end * 1000),
        "attributes": _otlp_attributes(node.attributes),
    }
    if above:
        span["parentSpanId"] = _hex_id(above, 16)
    if node.has_failed:
        span["status"] = {"code": _STATUS_ERROR}
    return span


def _hex_id(node: Node, digits: int) -> str:
    return sha256(node.id.encode()).hexdigest()[-digits:]


def _otlp_attributes(attributes: dict[str, Value]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _otlp_value(value)} for key, value in attributes.items()]


def _otlp_value(value: Value) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": storable(value)}
    return {"intValue": str(value)} if isinstance(value, int) else {"doubleValue": value}


FORMATS = {"chrome": chrome, "otlp": otlp}
