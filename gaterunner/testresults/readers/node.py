"""Read node:test's JUnit XML, which leaves out three things that we need.

- Which file a test is in. We look for its name in the test files, and give a file only when that leaves no doubt.
  An id therefore holds no file: it must not depend on whether one was found.
- Whether a <testsuite> is a `describe`, or a test that has subtests. The latter is a test like any other, and is
  written as a <testcase> whenever it fails before its first subtest. The source says which, or else the totals do.
- That such a test failed while its subtests passed. Only the totals show it.
"""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from gaterunner.testresults.model import Case, Status
from gaterunner.testresults.project import Project
from gaterunner.testresults.script import Script

from . import junit_xml, places
from .base import Forms, Report, Rerun, exactly, unique
from .junit_xml import Dialect

Names = tuple[str, ...]

_SOURCE = re.compile(r"\.[cm]?[jt]sx?$")
_TEST_PATH = re.compile(r"test|spec", re.IGNORECASE)
_DECLARATION = re.compile(
    r"""\b(test|it|describe|suite)(?:\.(?:only|skip|todo))?\(\s{0,200}(["'`])((?:\\.|(?!\2)[^\\\n]){0,1000})\2\s{0,200}[,)]"""
)
_TOTAL = re.compile(r"(tests|suites|fail|cancelled) (\d{1,9})")
_UNSEEN = "a test that has subtests failed outside them, and node's JUnit report does not say which: see the output"


def _wrote(document: Element, project: Project) -> bool:
    return "tests" in _totals(document)


def _totals(root: Element) -> Counter[str]:
    comments = (_TOTAL.fullmatch(comment.get("text", "")) for comment in root.iter(junit_xml.COMMENT))
    counted: Counter[str] = Counter()
    for found in filter(None, comments):
        counted[found[1]] += int(found[2])
    return counted


def _read(root: Element, report: Report, project: Project) -> list[Case]:
    declared, counted = _Declarations(project), _totals(root)
    entries = [entry for top in root.iter("testsuites") for entry in _walk(top, ())]
    files = declared.files([names for names, _ in entries])
    suites = _suites(entries, declared, counted["suites"])
    cases, parents = [], []
    for at, (names, element) in enumerate(entries):
        if at in suites:
            continue
        if len(names) == 1 and _SOURCE.search(names[0]) and (file := _as_file(names[0], project, declared)):
            cases += _whole_file(element, file, project)
            continue
        if element.tag == "testsuite":
            parents.append(len(cases))
        cases.append(_case(names, element, files[at], project, declared))
    unseen = counted["fail"] + counted["cancelled"] - sum(case.status == "failed" for case in cases)
    if unseen > 0 and parents:
        _blame_parents(cases, parents, unseen, report.printed)
    return cases


def _walk(parent: Element, above: Names) -> Iterator[tuple[Names, Element]]:
    """Yield subtests before their parent, so that the first failure is the one with the cause."""
    for element in parent:
        if element.tag in ("testsuite", "testcase"):
            names = (*above, element.get("name", "").replace("&quot;", '"'))  # node escapes these twice
            yield from _walk(element, names)
            yield names, element


class _Declarations:
    """The tests and suites that the project's test files declare by a literal name."""

    def __init__(self, project: Project) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)  # for each name, how often each file has it
        self.suites: set[str] = set()
        self.tests: set[str] = set()
        for path in project.files:
            if _SOURCE.search(path) and _TEST_PATH.search(path):
                for kind, _, literal in _DECLARATION.findall(project.read(path)):
                    name = re.sub(r"\\(.)", r"\1", literal)
                    self._counts[name][path] += 1
                    (self.suites if kind in ("describe", "suite") else self.tests).add(name)

    def files(self, reported: list[Names]) -> list[str | None]:
        """Return the file of each of these tests, where there is no doubt."""
        times = Counter(reported)
        in_order = {names: iter(self._candidates(names, count)) for names, count in times.items()}
        return [next(in_order[names], None) for names in reported]

    def _candidates(self, names: Names, count: int) -> list[str]:
        known = [self._counts[name] for name in names if name in self._counts]
        if not known:
            return []
        files = sorted(path for path in min(known, key=len) if all(path in counts for counts in known))
        if len(files) == 1 and count <= known[-1][files[0]]:
            return files * count
        # node reports files in the order of their paths.
        each = [path for path in files for _ in range(min(counts[path] for counts in known))]
        return each if len(each) == count else []

    def is_suite(self, name: str) -> bool | None:
        return None if (name in self.suites) == (name in self.tests) else name in self.suites


def _suites(entries: list[tuple[Names, Element]], declared: _Declarations, total: int) -> set[int]:
    """Return the indexes of the entries that are suites. One that is empty, skipped or threw is a <testcase>."""
    suites, doubtful = set(), set()
    for at, (names, element) in enumerate(entries):
        is_suite = declared.is_suite(names[-1])
        if is_suite and (element.tag == "testsuite" or junit_xml.problem(element) is None):
            suites.add(at)
        elif is_suite is None and element.tag == "testsuite":
            doubtful.add(at)
    return suites if len(suites) >= total else suites | doubtful


def _status(element: Element) -> Status:
    if element.tag == "testsuite":
        return "failed" if any(_status(testcase) == "failed" for testcase in element.iter("testcase")) else "passed"
    if element.find("skipped") is None:
        return junit_xml.status(element)
    return "skipped" if junit_xml.problem(element) is None else "xfailed"  # a `todo` may fail


def _case(names: Names, element: Element, file: str | None, project: Project, declared: _Declarations) -> Case:
    status, detail = _status(element), junit_xml.detail(element)
    failure_file, failure_line = places.in_javascript(detail, project, file)
    if file is None and (frames := places.javascript_frames(detail, project)):
        file = frames[-1][0] if "node:test" in project.read(frames[-1][0]) else None
    # A name pattern reaches into suites, but a subtest runs only if the test around it matches.
    outermost_test = next((name for name in names if declared.is_suite(name) is not True), names[-1])
    is_failed_parent = element.tag == "testsuite" and status == "failed"
    return Case(
        id=project.portable(" > ".join(names)),
        status=status,
        names=names,
        file=file,
        is_suite_error=status == "failed" and declared.is_suite(names[-1]) is True,
        message="a subtest failed" if is_failed_parent else _message(element),
        failure_file=failure_file,
        failure_line=failure_line,
        duration_s=junit_xml.seconds(element),
        runner="node",
        selector=outermost_test,
    )


def _message(element: Element) -> str | None:
    """Take the message from the element's text, since the attribute has lost its line breaks."""
    detail = junit_xml.detail(element).strip()
    opening = re.match(r"\[?Error(?: \[ERR_TEST_FAILURE\])?: ", detail)
    if not opening:
        return junit_xml.message(element)
    return re.split(r"\n    at |\]? \{\s{1,3}code: 'ERR_TEST_FAILURE'", detail[opening.end() :], maxsplit=1)[0]


def _as_file(name: str, project: Project, declared: _Declarations) -> str | None:
    return None if name in declared.tests else project.locate(name)


def _whole_file(element: Element, file: str, project: Project) -> list[Case]:
    """node reports a file as a test if it declared none, or if its process failed.

    A plain script of assertions is such a test. A file that was meant to declare tests, and exited first, is not.
    """
    status, source = junit_xml.status(element), project.read(file)
    is_script = bool(source.strip()) and "node:test" not in source
    if status != "failed" and not is_script:
        return []
    return [
        Case(
            id=file,
            status=status,
            file=file,
            is_suite_error=status == "failed" and not is_script,
            message="the file could not be loaded, or its process failed" if status == "failed" else None,
            failure_file=file if status == "failed" else None,
            duration_s=junit_xml.seconds(element),
            runner="node",
        )
    ]


def _blame_parents(cases: list[Case], parents: list[int], unseen: int, printed: str) -> None:
    """Mark the tests that failed outside their subtests. Another reporter may have named them in the output."""
    suspects = [at for at in parents if cases[at].status == "passed"]
    if len(suspects) > unseen:
        marked = re.findall(r"^ {0,200}(?:\u2716 (.+) \([\d.]{1,30}ms\)|not ok \d{1,9} - (.+))$", printed, re.MULTILINE)
        named = {by_spec or by_tap for by_spec, by_tap in marked}
        suspects = [at for at in suspects if cases[at].names[-1] in named]
    if not 0 < len(suspects) <= unseen:
        cases.append(Case(id="(a test with subtests)", status="failed", is_suite_error=True, message=_UNSEEN))
        return
    for at in suspects:
        cases[at] = dataclasses.replace(
            cases[at], status="failed", message="it failed outside its subtests", failure_file=cases[at].file
        )


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if script.names_tests_before:
        return  # node takes every word after the first path for a path
    if not all(case.selector for case in cases):
        yield files
        return
    names = unique(case.selector for case in cases)
    patterns = [[exactly([name]) for name in names], [exactly(names)]]
    for paths in (files, []):
        for each in patterns:
            yield [*(f"--test-name-pattern={pattern}" for pattern in each), *paths]
            yield [*(word for pattern in each for word in ("--test-name-pattern", pattern)), *paths]


DIALECT = Dialect(_wrote, _read)
RERUN = Rerun(_forms, takes_files=True)
