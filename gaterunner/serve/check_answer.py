"""A check's report as one answer within the output cap, failures first.

The text and the structure are fitted to the cap separately, as a host shows the model one or the other.
"""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gaterunner.diagnose.hints import MOST as MOST_HINTS
from gaterunner.gates.report import Report
from gaterunner.kernel import spills
from gaterunner.policy.model import Policy
from gaterunner.result import Output, Result, Tests, headline, notes
from gaterunner.session.output import cap
from gaterunner.util.text import line, listed

from .answers import Answer, fences
from .fitting import richest

MOST_CHANGED_TESTS = 20  # the receipt has them all
_PASSED_BYTES = 256  # of a passed gate's output, in the structure: about its last line
_CHANGE_BYTES = 400  # of a gate's share, for each of scratch mode's changes that is listed


@dataclass(frozen=True)
class Receipt:
    envelope: dict[str, Any] | None
    path: str | None
    problem: str | None  # why there is no envelope, or no path


def summarize(policy: Policy, report: Report, receipt: Receipt, hints: list[str]) -> Answer:
    """Reads spills, so it blocks."""
    summary = _Summary(policy, report, receipt, hints)
    structured = summary.structure(*summary.fit(lambda *shape: _json_bytes(summary.structure(*shape))))
    if _json_bytes(signed := structured | {"receipt": receipt.envelope}) <= policy.limits.output_bytes:
        structured = signed
    text = summary.text(*summary.fit(lambda *shape: len(summary.text(*shape).encode(errors="backslashreplace"))))
    return Answer(text, structured, overall_status(report) in ("refused", "error"))


def overall_status(report: Report) -> str:
    statuses = {result.status for result in report.gates.values()}
    if report.ok:
        return "passed"
    return min(statuses) if statuses <= {"refused", "error"} else "failed"  # the former if no gate ran


def _opening(report: Report) -> str:
    unpassed = [name for name, result in report.gates.items() if result.status != "passed"] + list(report.skipped)
    total = len(report.gates) + len(report.skipped)
    words = f"{overall_status(report)}: {total - len(unpassed)} of {total} gates passed"
    return words if report.ok else f"{words}; not {listed(unpassed, 5)}"


def in_order(report: Report) -> list[str]:
    """Return the gates' names, with those that did not pass first."""
    failed = [name for name, result in report.gates.items() if result.status != "passed"]
    return list(dict.fromkeys([*failed, *report.skipped, *report.gates]))


def as_text(
    report: Report,
    receipt: Receipt,
    hints: list[str],
    count: int,
    describe: Callable[[str], tuple[str, list[str], list[str]]],
) -> str:
    """Lay out the first `count` gates. `describe` gives one's verdict, its remarks and its fenced output."""
    rows, outputs, order = [_opening(report), *(f"hint: {hint}" for hint in hints)], [], in_order(report)
    for name in order[:count]:
        if name in report.skipped:
            rows.append(f"{name}: skipped: {report.skipped[name]}")
            continue
        verdict, remarks, fenced = describe(name)
        rows += [f"{name}: {verdict}", *(f"  {remark}" for remark in remarks)]
        outputs += [f"{name}:\n{fence}" for fence in fenced]
    if rest := len(order[count:]):
        rows.append(f"{rest} more do not fit; name fewer gates to see them")
    rows.append(f"receipt: {receipt.path}" if receipt.path else f"no receipt: {receipt.problem}")
    return "\n".join([*map(line, rows), *outputs])


def _json_bytes(value: object) -> int:
    return len(json.dumps(value))  # the longest of the usual spellings


class _Summary:
    """Each form is made from `count`, how many gates it lists, and `share`, the output that a failure may show."""

    def __init__(self, policy: Policy, report: Report, receipt: Receipt, hints: list[str]) -> None:
        self._report = report
        self._receipt = receipt
        self._hints = hints
        self._most = policy.limits.output_bytes
        self._failures = [name for name, result in report.gates.items() if result.status != "passed"]
        self._order = in_order(report)
        self._streams = {
            name: [_Stream(policy, result, stream) for stream in spills.STREAMS]
            for name, result in report.gates.items()
        }

    def fit(self, size: Callable[[int, int], int]) -> tuple[int, int]:
        """Every failure's verdict comes first, then half the cap for their output, then the other gates."""

        def largest(low: int, high: int, sized: Callable[[int], int]) -> int:
            return richest(range(low, high + 1), sized, self._most)

        failed, everything = len(self._failures), len(self._order)
        if size(everything, self._most) <= self._most:
            return everything, self._most
        count = largest(0, failed, lambda count: size(count, 0))
        if count == failed:
            count = largest(failed, everything, lambda count: size(count, self._most // 2 // max(failed, 1)))
        return count, largest(0, self._most, lambda share: size(count, share))

    def text(self, count: int, share: int) -> str:
        def describe(name: str) -> tuple[str, list[str], list[str]]:
            result = self._shortened(name, share)
            verdict = headline(result)
            if result.stdout.bytes or result.stderr.bytes or result.tests:
                verdict += f" run_id {result.run_id}"
            if result.status == "passed":
                return verdict, [], []
            return verdict, notes(result._replace(tests=None), 5), fences(result)

        hints = self._hints + self._report.cautions()[:MOST_HINTS]
        return as_text(self._report, self._receipt, hints, count, describe)

    def structure(self, count: int, share: int) -> dict[str, Any]:
        report, names = self._report, self._order[:count]
        return {
            "ok": report.ok,
            "gates": {name: self._shortened(name, share).to_dict() for name in names if name in report.gates},
            "skipped": {name: report.skipped[name] for name in names if name in report.skipped},
            "omitted": len(self._order) - count,
            "hints": self._hints,
            "changed_tests": report.changed_tests[:MOST_CHANGED_TESTS],
            "receipt": None,
            "receipt_path": self._receipt.path,
            "receipt_problem": self._receipt.problem,
        }

    def _shortened(self, name: str, share: int) -> Result:
        result, streams = self._report.gates[name], self._streams[name]
        share = min(share, _PASSED_BYTES) if result.status == "passed" else share
        tests = result.tests and _fewer(result.tests, share // 2)
        budgets = cap.share(share, *(stream.need for stream in streams))
        stdout, stderr = (stream.within(budget) for stream, budget in zip(streams, budgets, strict=True))
        changes = result.changes and result.changes[: share // _CHANGE_BYTES]
        omitted = result.changes_omitted + len(result.changes or ()) - len(changes or ())
        return result._replace(stdout=stdout, stderr=stderr, changes=changes, changes_omitted=omitted, tests=tests)


def _fewer(tests: Tests, budget: int) -> Tests:
    sizes = itertools.accumulate(_json_bytes(vars(failure)) for failure in tests.failures)
    count = sum(size <= budget for size in sizes)
    return tests._replace(failures=tests.failures[:count], omitted=tests.failed - count)


class _Stream:
    """Cut again from the spill, since cutting the capped text would miscount what is missing."""

    def __init__(self, policy: Policy, result: Result, name: str) -> None:
        self._output: Output = getattr(result, name)
        self._spill = spills.locate(policy.state, result.run_id, name)
        self._head = self._tail = self._output.text.encode()
        self.need = self._total = len(self._head)
        try:
            if self._spill:
                with open(self._spill, "rb") as file:
                    head = file.read(self.need)
                    file.seek(-len(head), os.SEEK_END)
                    self._head, self._tail, self._total = head, file.read(), self._output.bytes
        except OSError:
            self._spill = None

    def within(self, budget: int) -> Output:
        if self.need <= budget:
            return self._output
        where = "read_output has all" if self._spill else "not kept"
        words = cap.cut(self._head, self._tail, self._total, budget, where)
        return Output(text=words, bytes=self._output.bytes, truncated=True, spill=self._spill)
