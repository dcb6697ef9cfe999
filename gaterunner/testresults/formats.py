"""Turn a report's bytes into cases, with unique ids and with text that is safe to show."""

from __future__ import annotations

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable

from gaterunner.util import text

from . import readers
from .model import MOST_CASES, MOST_DETAIL_CHARS, Case, Parsed, Unreadable
from .project import Project
from .readers.base import Report

_MOST_MESSAGE_CHARS = 1000
_MOST_ID_CHARS = 2000
_COLOUR = re.compile(r"(?:\x1b|#x1B|\\x1b)\[[0-9;:]{0,40}[mK]")  # raw, and as XML writers spell it


def parse(
    kind: str, data: bytes, project: Project, printed: str, mask: Callable[[str], str], *, succeeded: bool = False
) -> Parsed:
    """Read a report, or raise Unreadable.

    `kind` is a gate's `report`, `printed` is its output, and `succeeded` says that it exited 0. `mask` hides secrets.
    """
    report = _COLOUR.sub("", data.decode("utf-8-sig", errors="replace")).replace("\r\n", "\n")
    report_format = readers.format_named(kind)
    if not (report.strip() or report_format.may_be_empty):
        raise Unreadable("it is empty")
    parsed = report_format.read(Report(report, printed, succeeded), project)
    if len(parsed.cases) > MOST_CASES:
        raise Unreadable(f"it has more than {MOST_CASES} tests")
    return dataclasses.replace(parsed, cases=_numbered([_harmless(case, project, mask) for case in parsed.cases]))


def _numbered(cases: list[Case]) -> list[Case]:
    """Add " #2" and so on to the ids that tests share, in the report's order."""
    times = Counter(case.id for case in cases)
    taken, numbers, unique = set(times), Counter[str](), []
    for case in cases:
        if times[case.id] == 1:
            unique.append(case)
            continue
        numbers[case.id] += 1
        new_id = case.id
        if numbers[case.id] > 1:
            while (new_id := f"{case.id} #{numbers[case.id]}") in taken:
                numbers[case.id] += 1
            taken.add(new_id)
        unique.append(dataclasses.replace(case, id=new_id, has_namesake=True))
    return unique


def _harmless(case: Case, project: Project, mask: Callable[[str], str]) -> Case:
    def one_line(words: str) -> str:
        masked = mask(words)[:_MOST_ID_CHARS]
        return masked if masked.isprintable() else mask(text.line(masked))[:_MOST_ID_CHARS]

    project.checkpoint()
    names = tuple(map(one_line, case.names))
    selector = case.selector and one_line(case.selector)
    file = case.file and one_line(case.file)
    is_intact = (names, selector, file) == (case.names, case.selector, case.file)
    return Case(
        id=one_line(case.id),
        status=case.status,
        names=names,
        file=file,
        is_suite_error=case.is_suite_error,
        message=_message(case.message, project, mask) if case.message else None,
        failure_file=case.failure_file and one_line(case.failure_file),
        failure_line=case.failure_line or None,
        duration_s=case.duration_s if math.isfinite(case.duration_s) and 0 < case.duration_s < 1e9 else 0.0,
        runner=case.runner if is_intact else None,  # a name that we have altered selects nothing
        selector=selector,
        skipped_parts=case.skipped_parts,
    )


def _message(words: str, project: Project, mask: Callable[[str], str]) -> str | None:
    # Secrets are masked before anything is cut, and again once the colours that could split one are gone.
    safe = mask(text.plain(_COLOUR.sub("", mask(words)[:MOST_DETAIL_CHARS])))
    lines = (line.rstrip() for line in project.portable(safe).splitlines())
    return shortened("\n".join(filter(None, lines)).strip(), _MOST_MESSAGE_CHARS) or None


def shortened(words: str, most: int) -> str:
    return words if len(words) <= most else words[: max(most - 3, 0)] + "..."
