"""Read jest's `--json`, which vitest's `--reporter=json` imitates. An id is the file, the suites and the test."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from gaterunner.testresults.model import MOST_CASES, MOST_DETAIL_CHARS, Case, Parsed, Status, Unreadable
from gaterunner.testresults.project import Project
from gaterunner.testresults.script import Script

from . import places
from .base import Format, Forms, Report, Rerun, escaped, exactly

_MOST_VALUES = 15 * MOST_CASES  # a few bytes of JSON can become a hundred in memory
_HEADING = "\u25cf Test suite failed to run"
_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed"}  # the rest are kinds of skip


def read(report: Report, project: Project) -> Parsed:
    if sum(map(report.text.count, "[{,")) > _MOST_VALUES:
        raise Unreadable(f"it has more than {_MOST_VALUES} values")
    # `npm test > FILE` puts lines of its own first.
    opening = re.search(r"^\{", report.text, re.MULTILINE)
    try:
        document, _ = json.JSONDecoder().raw_decode(report.text, opening.start() if opening else 0)
        return Parsed([case for suite in document["testResults"] for case in _suite(suite, project)])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise Unreadable("it is not the JSON that `jest --json` writes") from None


def _suite(suite: dict[str, Any], project: Project) -> Iterator[Case]:
    file = project.locate(suite["name"])
    title = file or project.portable(suite["name"])
    cases = [_case(test, title, file, project) for test in suite["assertionResults"]]
    yield from cases
    if suite.get("status") == "failed" and not any(case.status == "failed" for case in cases):
        detail = textwrap.dedent((suite.get("message") or "")[:MOST_DETAIL_CHARS].replace(_HEADING, "")).strip()
        failure_file, failure_line = places.in_javascript(detail, project, file)
        yield Case(
            id=title,
            status="failed",
            file=file,
            is_suite_error=True,
            message=_message(detail),
            failure_file=failure_file or file,
            failure_line=failure_line,
            runner="jest" if file else None,
        )


def _case(test: dict[str, Any], title: str, file: str | None, project: Project) -> Case:
    names = (*filter(None, test.get("ancestorTitles", ())), test["title"])
    status = _STATUSES.get(test["status"], "skipped")
    if status == "passed" and test.get("failing"):
        status = "xfailed"
    detail = "\n".join((test.get("failureMessages") or [])[:1])
    failure_file, failure_line = places.in_javascript(detail, project, file)
    return Case(
        id=project.portable(" > ".join([title, *names])),
        status=status,
        names=names,
        file=file,
        message=_message(detail),
        failure_file=failure_file,
        failure_line=failure_line,
        duration_s=float(test.get("duration") or 0) / 1000,
        runner="jest" if file else None,
        selector=" ".join(names),
    )


def _message(detail: str) -> str:
    """Return the text before the stack, or before the excerpt of source."""
    return re.split(r"\n(?: {1,8}at |[ >]{1,12}\d{1,9} \|)", detail, maxsplit=1)[0]


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if any(re.search(r"[()\[\]+$]", file) for file in files):
        files = [escaped(file).replace("\\/", "/") for file in files]  # jest takes a path as a pattern
    yield from by_name(cases, script, files)


def by_name(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if not all(case.selector for case in cases):
        yield files
        return
    pattern = exactly(case.selector for case in cases)
    for paths in (files, []):
        yield [*paths, f"--testNamePattern={pattern}"]
        yield [*paths, "-t", pattern]


FORMAT = Format(read, how_to_write='jest --json --outputFile="$GATERUNNER_REPORT"')
RERUN = Rerun(_forms, takes_files=True)
