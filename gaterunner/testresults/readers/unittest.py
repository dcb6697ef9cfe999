"""The text of `python -m unittest -v`, and of Django's `test -v 2`.

A run has three parts: a line for each test, a section for each failure, and the totals. Whatever a test prints lands
in the middle of the first part, so the sections say which tests failed, and the first part only which ran or were
skipped. Without `-v` there are only dots there, and the report is terse.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Callable

from gaterunner.testresults.model import MOST_CASES, MOST_DETAIL_CHARS, Case, Parsed, Status, Unreadable
from gaterunner.testresults.project import Project, join

from . import places

_TOTALS = re.compile(r"^Ran (\d{1,9}) tests? in [\d.]{1,20}s\n\n(?:OK|FAILED|NO TESTS RAN)(.*)$", re.MULTILINE)
_STARTED = re.compile(r"(?:^|(?<=\.\.\. ))(\w{1,500}) \(([\w.]{1,1000})\)(?= \.\.\. |$)", re.MULTILINE)
_SECTION = re.compile(r"^={70}\n(?=(?:FAIL|ERROR|UNEXPECTED SUCCESS): )", re.MULTILINE)
_HEADING = re.compile(r"(FAIL|ERROR|UNEXPECTED SUCCESS): ([\w.]+) \(([\w.]+)\)")
_ENDING = re.compile(r"(?:^|\.\.\. )(ok|FAIL|ERROR|expected failure|skipped ['\"].{0,1000})$", re.MULTILINE)
_SKIPPED_SUBTEST = re.compile(r"^  .{1,2000} \.\.\. skipped ['\"]", re.MULTILINE)
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
_LOADER = "unittest.loader."  # the class of a stand-in for a module that was skipped, or could not be imported
_RULE = "-" * 70

Module = tuple[str | None, tuple[str, ...]]  # a file, and the names in it


def read(report: str, project: Project) -> Parsed:
    find = functools.cache(lambda dotted: _find(dotted, project))
    cases: list[Case] = []
    unnamed: Counter[Status] = Counter()
    start, is_terse = 0, False
    for totals in _TOTALS.finditer(report):  # a script may make several runs
        progress, *sections = _SECTION.split(report[start : totals.start()])
        started, failed = _started(progress, find, is_whole=True), _failed(sections, find, project)
        if not started and int(totals[1]):
            is_terse = True
            unnamed += _unnamed(int(totals[1]), totals[2], failed)
        cases += started + failed
        start = totals.end()
    cases += _started(report[start:], find, is_whole=False)  # a run that crashed has no totals
    if not (start or cases):
        raise Unreadable("it is not the text that unittest prints, which goes to stderr: add 2>&1")
    return Parsed(cases, is_terse=is_terse, unnamed=dict(unnamed))


def _started(progress: str, find: Callable[[str], Module], is_whole: bool) -> list[Case]:
    pieces = _STARTED.split(progress, maxsplit=MOST_CASES + 1)[1:]
    cases = []
    for at in range(0, len(pieces), 3):
        name, where, said = pieces[at : at + 3]
        if "... " not in said or (name not in _FIXTURES and "." not in where):
            continue  # a test printed it
        # Indented lines are a subtest's, and skipping one does not skip the test.
        own = "\n".join(line for line in said.split("\n") if not line.startswith("  "))
        endings = _ENDING.findall(own) or [""]
        # A class whose set-up fails just after an expected failure gets no line, only a bare "ERROR".
        ending = "expected failure" if "expected failure" in endings else endings[-1]
        status: Status = "passed"
        message = None
        if ending.startswith("skipped"):
            status, message = "skipped", ending.removeprefix("skipped ")[1:-1]
        elif ending == "expected failure":
            status = "xfailed"
        elif not is_whole and ending != "ok":
            status, message = "failed", "the run ended before it said why" if ending else "it did not finish"
        case = _case(name, where, status, message, find)
        cases.append(dataclasses.replace(case, skipped_parts=len(_SKIPPED_SUBTEST.findall(said))))
    return cases


def _failed(sections: list[str], find: Callable[[str], Module], project: Project) -> list[Case]:
    cases = []
    for section in sections[: MOST_CASES + 1]:
        if heading := _HEADING.match(section):
            detail = section.partition(_RULE + "\n")[2].partition("\n" + _RULE)[0][-MOST_DETAIL_CHARS:]
            message = _exception(detail) or "it was expected to fail, and passed"
            file = find(_dotted(heading[2], heading[3]))[0]
            place = places.in_python(detail, project, file, is_assertion=heading[1] == "FAIL")
            cases.append(_case(heading[2], heading[3], "failed", message, find, place))
    return cases


def _exception(traceback: str) -> str:
    """What follows the last frame, whose lines are indented."""
    lines = traceback.rpartition('\n  File "')[2].split("\n")[1:]
    first = next((at for at, line in enumerate(lines) if not line.startswith(" ")), 0)
    return "\n".join(lines[first:]).strip()


def _dotted(name: str, where: str) -> str:
    if where.startswith(_LOADER):
        return where.removeprefix(_LOADER).partition(".")[2] or name
    if name in _FIXTURES or where.endswith("." + name):
        return where
    return f"{where}.{name}"  # before Python 3.11, the brackets held only the class


def _case(
    name: str,
    where: str,
    status: Status,
    message: str | None,
    find: Callable[[str], Module],
    place: places.Place = places.NOWHERE,
) -> Case:
    dotted = _dotted(name, where)
    file, names = find(dotted)
    return Case(
        id=dotted,
        status=status,
        names=names,
        file=file,
        is_suite_error=status == "failed" and (name in _FIXTURES or where.startswith(_LOADER)),
        message=message,
        failure_file=place[0],
        failure_line=place[1],
        runner="unittest",
        selector=dotted,
    )


def _find(dotted: str, project: Project) -> Module:
    """Discovery may start in any folder, so the module's path may be only the end of its file's."""
    parts = dotted.split(".")
    splits = [("/".join(parts[: -count or None]) + ".py", count) for count in (2, 1, 0, 3) if count < len(parts)]
    for tail, count in splits:
        if project.has_file(path := join(project.folder, tail)):
            return path, tuple(parts[len(parts) - count :])
    for tail, count in splits:
        if len(files := project.ending_in(tail)) == 1:
            return files[0], tuple(parts[len(parts) - count :])
    return None, tuple(parts[-2:])


def _unnamed(ran: int, summary: str, failed: list[Case]) -> Counter[Status]:
    counts = {name: int(count) for name, count in re.findall(r"(skipped|expected failures)=(\d{1,9})", summary)}
    skipped, xfailed = counts.get("skipped", 0), counts.get("expected failures", 0)
    # A class whose set-up fails is not among those that ran. A module that cannot be imported is.
    failures = len({case.id for case in failed if not (case.is_suite_error and case.names)})
    return Counter({"passed": max(ran - skipped - xfailed - failures, 0), "skipped": skipped, "xfailed": xfailed})
