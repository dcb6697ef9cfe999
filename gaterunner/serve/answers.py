"""What a tool answers. Some hosts show the model only the text, and others only the structure: each stands alone."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.kernel import spills
from gaterunner.result import Result, Tests, headline, notes, title
from gaterunner.util.text import line


@dataclass(frozen=True)
class Answer:
    text: str
    structured: dict[str, Any] | None = None
    is_error: bool = False


def of_result(result: Result) -> Answer:
    """All of gaterunner's own words come before any of the gate's."""
    rows = [headline(result), *notes(result._replace(tests=None))]
    streams = {name: output for name in spills.STREAMS if (output := getattr(result, name)).bytes}
    if any(output.spill for output in streams.values()):
        rows.append(f"run_id: {result.run_id}; read_output has what was cut")
    elif streams:
        rows.append(f"run_id: {result.run_id}")
    if result.tests and result.tests.failures:
        rows.append(fenced("failures", failures(result.tests)))
    rows += [fenced(name, output.text) for name, output in streams.items()]
    return Answer("\n".join(rows), result.to_dict(), result.status in ("refused", "error"))


def failures(tests: Tests) -> str:
    """The failed tests in full. The words are the gate's own, so they belong inside a fence."""
    rows = []
    for failure in tests.failures:
        rows.append(title(failure))
        rows += [f"  {row}" for row in (failure.message or "").splitlines()]
        if failure.argv:
            rows.append(f"  argv to rerun it: {json.dumps(failure.argv, ensure_ascii=False)}")
    if tests.omitted:
        rows.append(f"and {tests.omitted} more")
    return "\n".join(rows)


def fences(result: Result) -> list[str]:
    """Return the failed tests and each stream that has text, in a fence apiece."""
    shown = {"failures": failures(result.tests)} if result.tests and result.tests.failures else {}
    shown |= {name: getattr(result, name).text for name in spills.STREAMS}
    return [fenced(name, words) for name, words in shown.items() if words]


def of_refusal(refusal: Refusal, tool: str) -> Answer:
    """A client holds any structure of run_gate's to the result's schema, so that tool's has none."""
    structured = {"ok": False, "status": refusal.status, "code": refusal.code, "message": refusal.message}
    words = line(f"{refusal.status}: {refusal.code}: {refusal.message}")
    return Answer(words, None if tool == "run_gate" else structured, True)


def fenced(stream: str, output: str) -> str:
    """The tag is drawn after the gate has ended, so its output cannot close the fence and speak as gaterunner."""
    tag = f"{stream}-{os.urandom(4).hex()}"
    body = output.removesuffix("\n")
    return f"<{tag}>\n{body}\n</{tag}>"


def encodable(value: Any) -> Any:
    """Spell out the lone surrogates of a file name that is not UTF-8. One would end the SDK's writer."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {name: encodable(item) for name, item in value.items()}
    return [encodable(item) for item in value] if isinstance(value, list) else value
