"""The answers of `serve --brief`: what a model needs for its next step, and a run_id for the rest.

A brief result is a result with things taken out. Its fields keep their names and meanings, and one that would be
empty is absent. The verdict, and any gap in the sandbox, are never taken out.

Each result has a `_Detail`, which says how much it may show. The richest one at which both the text and the
structure fit is used, so a long message or path costs detail and not length.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gaterunner.gates.report import Report
from gaterunner.kernel import spills
from gaterunner.policy.model import Gate
from gaterunner.result import Output, Result, Tests, tally, writes
from gaterunner.testresults.formats import shortened
from gaterunner.util.text import line

from .answers import Answer, fences
from .check_answer import Receipt, as_text, in_order, overall_status
from .fitting import richest

_ONE_FAILURE_CHARS = 1500
_MOST_CHARS = 4000
_PASSED_CHARS = 160  # of the output of a gate that passed and has no report: about its last line
_SHOWS_OUTPUT = r"-[xvql]*s[xvql]*|--capture=no|--no-?capture|--show-output"


@dataclass(frozen=True)
class _Detail:
    items: int  # in each list: failures, hints, writes
    message_chars: int
    output_chars: int
    gates: int = 30


_DETAILS = (
    _Detail(items=10, message_chars=1000, output_chars=2500),
    _Detail(items=10, message_chars=600, output_chars=1000),
    _Detail(items=5, message_chars=400, output_chars=600),
    _Detail(items=3, message_chars=250, output_chars=300),
    _Detail(items=1, message_chars=150, output_chars=150, gates=12),
    _Detail(items=1, message_chars=60, output_chars=0, gates=6),
    _Detail(items=0, message_chars=60, output_chars=0, gates=6),
)


def result_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """The result's schema, with only the fields that a brief one always has still required."""

    def optional(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: optional(item) for key, item in value.items() if key != "required"}
        return [optional(item) for item in value] if isinstance(value, list) else value

    return {**optional(schema), "required": ["status", "run_id"]}


def of_result(result: Result, gate: Gate | None) -> Answer:
    is_asked = _asks_for_output(result, gate)

    def answer(detail: _Detail) -> Answer:
        short = _shorten(result, detail, passed_chars=_PASSED_CHARS, is_asked=is_asked)
        rows = [_headline(short), *(line(f"hint: {hint}") for hint in short.hints), *writes(short), *fences(short)]
        return Answer("\n".join(rows), _fields(short), is_error=result.status in ("refused", "error"))

    return _fitted(answer, [] if is_asked else [result])


def _asks_for_output(result: Result, gate: Gate | None) -> bool:
    """Whether the caller ran the gate in order to read what it prints, as with `pytest -s` or a coverage report."""
    is_run_for_output = bool(gate and gate.manual and not gate.keep and not gate.report)
    added = result.argv[len(gate.argv) :] if gate else result.argv
    return is_run_for_output or any(re.fullmatch(_SHOWS_OUTPUT, word) for word in added)


def of_check(report: Report, receipt: Receipt, hints: list[str]) -> Answer:
    failed = [name for name, result in report.gates.items() if result.status != "passed"]
    order = in_order(report)

    def answer(detail: _Detail) -> Answer:
        names = order[: detail.gates]
        gates = {name: _in_a_check(report.gates[name], detail) for name in names if name in report.gates}
        skipped = {name: report.skipped[name] for name in names if name in report.skipped}
        advice = _first(hints + report.cautions(), detail)

        def describe(name: str) -> tuple[str, list[str], list[str]]:
            return _headline(gates[name]), [f"hint: {hint}" for hint in gates[name].hints], fences(gates[name])

        optional = {
            "gates": {name: _fields(result) for name, result in gates.items()},
            "skipped": skipped,
            "omitted": len(order) - len(names),
            "hints": advice,
            "changed_tests": report.changed_tests[: max(detail.items, 1)],
            "receipt_path": receipt.path,
            "receipt_problem": receipt.problem,
        }
        return Answer(
            as_text(report, receipt, advice, detail.gates, describe),
            {"ok": report.ok} | _present(optional),
            is_error=overall_status(report) in ("refused", "error"),
        )

    return _fitted(answer, [report.gates[name] for name in failed])


def _fitted(answer: Callable[[_Detail], Answer], results: list[Result]) -> Answer:
    is_one_failure = len(results) == 1 and results[0].tests and results[0].tests.failed == 1
    most = _ONE_FAILURE_CHARS if is_one_failure else _MOST_CHARS

    def size(detail: _Detail) -> int:
        made = answer(detail)
        return max(len(made.text), len(json.dumps(made.structured)))

    return answer(richest(_DETAILS[::-1], size, most))


def _in_a_check(result: Result, detail: _Detail) -> Result:
    short = _shorten(result, detail, passed_chars=0)
    # The hints of gates that passed are given once, for the whole check.
    return short._replace(hints=[]) if result.status == "passed" else short


def _shorten(result: Result, detail: _Detail, passed_chars: int, is_asked: bool = False) -> Result:
    if is_asked:
        room = detail.output_chars
    elif _report_says_enough(result):
        room = 0
    else:
        room = min(passed_chars, detail.output_chars) if result.status == "passed" else detail.output_chars
    stderr = _ends(result.stderr, max(room // 2, room - len(result.stdout.text)))
    stdout = _ends(result.stdout, room - len(stderr.text))
    # Dropped writes are mostly caches. Where they matter, a hint says so.
    kept = [change for change in result.changes or () if change.kept]
    return result._replace(
        message=result.message and shortened(result.message, max(detail.message_chars, 400)),
        hints=_first(result.hints, detail),
        tests=result.tests and _fewer(result.tests, detail),
        changes=kept[: detail.items],
        changes_omitted=len(kept[detail.items :]) + (result.changes_omitted if kept else 0),
        stdout=stdout,
        stderr=stderr,
    )


def _report_says_enough(result: Result) -> bool:
    """If so, the output is left out. A failure without a line may be a crash, whose cause only the output has."""
    if not result.tests or result.status not in ("passed", "failed"):
        return False
    if result.status == "passed":
        return True
    return any(failure.message and failure.line for failure in result.tests.failures)


def _first(hints: list[str], detail: _Detail) -> list[str]:
    return [shortened(hint, max(detail.message_chars, 400)) for hint in hints[: max(detail.items, 1)]]


def _fewer(tests: Tests, detail: _Detail) -> Tests:
    shown = [
        failure._replace(message=failure.message and shortened(failure.message, detail.message_chars))
        for failure in tests.failures[: detail.items]
    ]
    return tests._replace(failures=shown, omitted=tests.failed - len(shown))


def _ends(output: Output, most: int) -> Output:
    """Mostly its end, which has the verdict. A compiler's first error is at the start, so a long one keeps that too."""
    words, mark = output.text, "\n[...]\n"
    if len(words) <= most:
        return output
    if most < 400:
        end = words[len(words) - most :]
        return output._replace(text=end.partition("\n")[2] or end, truncated=True)
    start = words[: most // 4]
    return output._replace(text=start + mark + words[len(start) + len(mark) - most :], truncated=True)


def _headline(result: Result) -> str:
    counts = tally(result.tests) if result.tests else ""
    if result.code:
        parts = [f"{result.status}: {result.code}: {result.message}"]
    else:
        parts = [f"{result.status}: {result.signal or f'exit {result.exit_code}'}"]
    if counts:
        parts.append(f"tests: {counts}")
    if result.sandbox and result.sandbox.enforcement != "full" and result.status != "error":
        parts.append(f"sandbox gaps: {', '.join(result.sandbox.gaps)}" if result.sandbox.runner else "no sandbox")
    if result.stdout.truncated or result.stderr.truncated or result.tests:
        parts.append(f"run_id {result.run_id}")
    return line("; ".join(parts))


def _fields(result: Result) -> dict[str, Any]:
    whole = result.to_dict()
    names = (
        "status",
        "code",
        "message",
        "exit_code",
        "signal",
        "run_id",
        "tests",
        "hints",
        "changes",
        "changes_omitted",
    )
    fields = _present({name: whole[name] for name in names})
    if result.sandbox and result.sandbox.enforcement != "full":
        fields["sandbox"] = whole["sandbox"]
    for name in spills.STREAMS:
        if whole[name]["text"]:
            fields[name] = {key: whole[name][key] for key in ("text", "truncated")}
    return fields


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
