"""Noticing a caller that makes the same call again and again, and gets the same outcome. It only ever hints."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gaterunner.result import Result

HINT_AT = (3, 5, 8)
_OUTCOME = ("status", "code", "exit_code", "signal", "changes", "tests")
# Test runners print how long they took, which differs even when nothing else does.
_DURATION = re.compile(r"\b\d{1,9}(?:\.\d{1,9})? ?(?:ms|s|secs?|seconds)\b")


class Repeats:
    def __init__(self) -> None:
        self._call: object = None
        self._results: list[Result] = []
        self._count = 0

    def hints(self, call: object, results: Iterable[Result]) -> list[str]:
        """Take note of a finished call."""
        before, self._results = self._results, list(results)
        same = call == self._call and len(before) == len(self._results) and all(map(_alike, before, self._results))
        self._call, self._count = call, self._count + 1 if same else 1
        if self._count not in HINT_AT:
            return []
        return [
            f"this same call has now had the same outcome {self._count} times in a row: nothing has changed, "
            "so change something before you repeat it"
        ]


def _alike(one: Result, other: Result) -> bool:
    if any(getattr(one, name) != getattr(other, name) for name in _OUTCOME):
        return False
    pairs = (one.stdout.text, other.stdout.text), (one.stderr.text, other.stderr.text)
    return all(a == b or _steady(a, one) == _steady(b, other) for a, b in pairs)


def _steady(output: str, result: Result) -> str:
    return _DURATION.sub("", output.replace(result.run_id, ""))  # the mark of a cut names the spill
