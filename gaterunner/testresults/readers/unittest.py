"""Read the text of `python -m unittest -v`, and of Django's `test -v 2`.

A run has three parts: a line for each test, a section for each failure, and the totals. Whatever a test prints lands
in the middle of the first part, so the sections say which tests failed, and the first part only which ran or were
skipped. Without `-v` there are only dots there, and the report is terse.
"""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from gaterunner.testresults.model import MOST_CASES, MOST_DETAIL_CHARS, Case, Parsed, Status, Unreadable
from gaterunner.testresults.project import Project, join
from gaterunner.testresults.script import Script

from . import places
from .base import Format, Forms, Report, Rerun, unique, worst

_TOTALS = re.compile(r"^Ran (\d{1,9}) tests? in [\d.]{1,20}s\n\n(?:OK|FAILED|NO TESTS RAN)(.*)$", re.MULTILINE)
# Text that may be a test's title: it ends in a bracket, or the next line says that it is a doctest's.
_TITLE = re.compile(
    r"(?:^|(?<=\.\.\. ))\S(?:(?!\.\.\. | \.\.\. ).){0,1500}+(?:(?P<doctest>(?=\nDoctest: ))|(?<=\))(?= \.\.\. |$))",
    re.MULTILINE,
)
_SECTION = re.compile(r"^={70}\n(?=(?:FAIL|ERROR|UNEXPECTED SUCCESS): )", re.MULTILINE)
_PLAIN_TITLE = re.compile(r"([\w.]+) \(([\w.<>]*)\)")
_ENDING = re.compile(r"(?:^|\.\.\. )(ok|FAIL|ERROR|expected failure|skipped ['\"].{0,1000})$", re.MULTILINE)
_FAILED = re.compile(r"(?:FAIL|ERROR|unexpected success)$", re.MULTILINE)
_SKIPPED_SUBTEST = re.compile(r"^  .{1,2000} \.\.\. skipped ['\"]", re.MULTILINE)
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
_LOADER = "unittest.loader."  # the class of a stand-in for a module that was skipped, or could not be imported
_LOCAL = ".<locals>."  # stands in the name of a class that a function made
_RULE = "-" * 70


def read(report: Report, project: Project) -> Parsed:
    titles = _Titles(project)
    runs: list[list[Case]] = []
    unnamed: Counter[Status] = Counter()
    start, is_terse = 0, False
    for totals in _TOTALS.finditer(report.text):  # a script may make several runs
        progress, *sections = _SECTION.split(report.text[start : totals.start()])
        started, failed = list(_started(progress, titles, is_whole=True)), _failed(sections, titles, project)
        if not started and int(totals[1]):
            is_terse = True
            unnamed += _unnamed(int(totals[1]), totals[2], failed)
        runs.append(_with_failures(started, failed))
        start = totals.end()
    runs.append([case for case, _ in _started(report.text[start:], titles, is_whole=False)])  # a crash has no totals
    if not (start or runs[-1]):
        raise Unreadable("it is not the text that unittest prints, which goes to stderr: add 2>&1")
    return Parsed(_each_once(runs), is_terse=is_terse, unnamed=dict(unnamed))


class _Titles:
    """Turns the title that unittest prints for a test into a case that passed."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def case(self, title: str, is_doctest: bool) -> Case | None:
        """Return None if this is no test's title."""
        self._project.checkpoint()
        plain = _PLAIN_TITLE.fullmatch(title)
        if is_doctest and plain:
            dotted = f"{plain[2]}.{plain[1]}".removeprefix(".")
            return Case(id=dotted, status="passed", file=self._module(dotted)[0])
        if is_doctest:
            file = self._project.locate(title)
            return Case(id=file or self._project.portable(title), status="passed", file=file)
        if plain and plain[1] == "unittest.case.FunctionTestCase":
            return Case(id=plain[2], status="passed")
        if plain and (plain[1] in _FIXTURES or "." in plain[2]):
            return self._method(plain[1], plain[2])
        # A generated method or class may have any name. Since Python 3.11, the method's is printed twice.
        for bracket in re.finditer(r" \(", title):
            name, where = title[: bracket.start()], title[bracket.end() : -1]
            if where.endswith("." + name):
                return self._method(name, where)
        return None

    def _method(self, name: str, where: str) -> Case:
        is_suite = name in _FIXTURES or where.startswith(_LOADER)
        if where.startswith(_LOADER):
            dotted = where.removeprefix(_LOADER).partition(".")[2] or name
        elif name in _FIXTURES or where.endswith("." + name):
            dotted = where
        else:
            dotted = f"{where}.{name}"  # before Python 3.11, the brackets held only the class
        if is_suite:
            file, names = self._module(dotted)
        else:
            file, classes = self._module(dotted.removesuffix("." + name), expected=1)
            names = (*classes, name)
        return Case(dotted, "passed", names, file, is_suite_error=is_suite, runner="unittest", selector=dotted)

    def _module(self, dotted: str, expected: int = 2) -> tuple[str | None, tuple[str, ...]]:
        """Split a dotted name into a module's file and the names in it, of which `expected` is the likeliest count.

        Discovery may start in any folder, so the module's path may be only the end of its file's.
        """
        if _LOCAL in dotted:
            maker = dotted.partition(_LOCAL)[0]
            return self._module(maker, expected=1)[0], tuple(dotted.rpartition(_LOCAL)[2].split("."))
        project, parts = self._project, dotted.split(".")
        counts = [count for count in (*range(expected, -1, -1), expected + 1) if count < len(parts)]
        splits = [
            ("/".join(parts[: len(parts) - count]) + ending, tuple(parts[len(parts) - count :]))
            for ending in (".py", "/__init__.py")
            for count in counts
        ]
        for tail, names in splits:
            if project.has_file(path := join(project.folder, tail)) and not tail.endswith("/__init__.py"):
                return path, names
        for tail, names in splits:
            if len(files := project.ending_in(tail)) == 1:
                return files[0], names
        return None, tuple(parts[-expected:])


def _started(progress: str, titles: _Titles, is_whole: bool) -> Iterator[tuple[Case, bool]]:
    """Yield each test that has a line, and whether that line seems to tell of a failure."""
    found = [(match, case) for match in _TITLE.finditer(progress) if (case := _titled(match, titles))]
    ends = [*(match.start() for match, _ in found[1:]), len(progress)]
    for (match, case), end in zip(found[: MOST_CASES + 1], ends, strict=False):
        said = progress[match.end() : end]
        if "... " not in said:
            continue  # a test printed it
        status, message = _outcome(said, is_whole)
        case = dataclasses.replace(
            case,
            status=status,
            message=message,
            is_suite_error=case.is_suite_error and status == "failed",
            skipped_parts=len(_SKIPPED_SUBTEST.findall(said)),
        )
        yield case, bool(_FAILED.search(said))


def _titled(match: re.Match[str], titles: _Titles) -> Case | None:
    return titles.case(match[0], is_doctest=match["doctest"] is not None)


def _outcome(said: str, is_whole: bool) -> tuple[Status, str | None]:
    """Read the text that follows a test's title. In a whole run, the sections tell of the failures."""
    # Indented lines are a subtest's, and skipping one does not skip the test.
    own = "\n".join(line for line in said.split("\n") if not line.startswith("  "))
    endings = _ENDING.findall(own) or [""]
    # A class whose set-up fails just after an expected failure gets no line, only a bare "ERROR".
    if "expected failure" in endings:
        return "xfailed", None
    if endings[-1].startswith("skipped"):
        return "skipped", endings[-1].removeprefix("skipped ")[1:-1]
    if not is_whole and endings[-1] != "ok":
        return "failed", "the run ended before it said why" if endings[-1] else "it did not finish"
    return "passed", None


def _failed(sections: list[str], titles: _Titles, project: Project) -> list[Case]:
    cases = []
    for section in sections[: MOST_CASES + 1]:
        heading, _, below = section.partition("\n")
        kind, _, title = heading[:2000].partition(": ")
        is_doctest = below.startswith("Doctest: ")
        # A subtest's parameters follow its test's title.
        spellings = [title[: bracket.end()] for bracket in re.finditer(r"\)", title)]
        if is_doctest and not _PLAIN_TITLE.match(title):
            spellings = [re.sub(r" \[\d+\]$", "", title)]
        case = next(filter(None, (titles.case(each, is_doctest) for each in spellings)), Case(title, "failed"))
        detail = below.partition(_RULE + "\n")[2]
        example = detail.partition("\nFailed example:")
        if is_doctest and example[1]:
            detail, message = example[0], "Failed example:" + example[2].partition("\n" + _RULE)[0]
        else:
            detail = detail.partition("\n" + _RULE)[0][-MOST_DETAIL_CHARS:]
            message = _exception(detail) or "it was expected to fail, and passed"
        file, line = places.in_python(detail, project, case.file, is_assertion=kind == "FAIL")
        cases.append(dataclasses.replace(case, status="failed", message=message, failure_file=file, failure_line=line))
    return cases


def _exception(traceback: str) -> str:
    """Return what follows the last frame, whose lines are indented."""
    lines = traceback.rpartition('\n  File "')[2].split("\n")[1:]
    first = next((at for at, line in enumerate(lines) if not line.startswith(" ")), 0)
    return "\n".join(lines[first:]).strip()


def _with_failures(started: list[tuple[Case, bool]], failed: list[Case]) -> list[Case]:
    """Put each failure in its test's place. Of tests that share an id, it goes to one whose line tells of it."""
    cases = [case for case, _ in started]
    indexes: dict[str, list[int]] = defaultdict(list)
    for at, (case, seems_failed) in enumerate(started):
        if seems_failed:
            indexes[case.id].append(at)
    for at, case in enumerate(cases):
        indexes.setdefault(case.id, [at])
    placed: Counter[str] = Counter()
    for failure in failed:
        if own := indexes.get(failure.id):
            at = own[min(placed[failure.id], len(own) - 1)]
            cases[at] = worst(cases[at], failure)
            placed[failure.id] += 1
        else:
            indexes[failure.id] = [len(cases)]
            cases.append(failure)
    return cases


def _each_once(runs: list[list[Case]]) -> list[Case]:
    """Join the records of each test: one whose class is imported by several modules runs once for each.

    The classes that one function makes share a name and are different tests, so they stay apart.
    """
    joined: dict[tuple[str, int], Case] = {}
    for cases in runs:
        times: Counter[str] = Counter()
        for case in cases:
            times[case.id] += _LOCAL in case.id
            key = case.id, times[case.id]
            joined[key] = worst(joined[key], case) if key in joined else case
    return list(joined.values())


def _unnamed(ran: int, summary: str, failed: list[Case]) -> Counter[Status]:
    counts = {name: int(count) for name, count in re.findall(r"(skipped|expected failures)=(\d{1,9})", summary)}
    skipped, xfailed = counts.get("skipped", 0), counts.get("expected failures", 0)
    # A class whose set-up fails is not among those that ran. A module that cannot be imported is.
    failures = len({case.id for case in failed if not (case.is_suite_error and case.names)})
    return Counter({"passed": max(ran - skipped - xfailed - failures, 0), "skipped": skipped, "xfailed": xfailed})


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    names = unique(case.selector for case in cases)
    has_labels = script.names_tests_before or any(re.fullmatch(r"\w+(\.\w+)+", word) for word in script.before)
    can_be_imported = all(re.fullmatch(r"[\w.]+", name) for name in names)
    if "discover" not in script.before and not has_labels and can_be_imported:
        yield names
    for star in ("*", ""):
        yield [word for pattern in unique(_pattern(case, star) for case in cases) for word in ("-k", pattern)]


def _pattern(case: Case, star: str) -> str:
    """Return a pattern for -k. With a star it must match to the end, and without one it matches any part."""
    name = (case.selector or "").rpartition(_LOCAL)[2]
    return name if case.is_suite_error or "[" in name else star + name


def _whole_class(case: Case) -> Case:
    selector = case.selector and case.selector.removesuffix("." + "".join(case.names[-1:]))
    return dataclasses.replace(case, selector=selector, is_suite_error=True)  # which is selected as a suite is


FORMAT = Format(read, how_to_write='python3 -m unittest -v 2>&1 | tee "$GATERUNNER_REPORT"', is_output=True)
RERUN = Rerun(_forms, with_siblings=_whole_class, stop_early="--failfast")
