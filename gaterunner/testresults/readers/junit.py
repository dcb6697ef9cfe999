"""Read JUnit XML. Each runner writes its own dialect, and the report shows whose it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from gaterunner.testresults.model import Case, Parsed
from gaterunner.testresults.project import Project

from . import ctest, junit_xml, maven, mocha, node, places, pytest, vitest
from .base import Format, Report
from .junit_xml import Dialect

# The first that claims a document reads it. pytest comes last, since it also goes by the gate's script.
DIALECTS = (node.DIALECT, vitest.DIALECT, mocha.DIALECT, maven.DIALECT, ctest.DIALECT, pytest.DIALECT)

_FAILURES = ("failure", "error", "flakyFailure", "flakyError")


def read(report: Report, project: Project) -> Parsed:
    documents: dict[Dialect, Element] = {}
    for document in junit_xml.parse(report.text):
        dialect = next((dialect for dialect in DIALECTS if dialect.wrote(document, project)), _ANY_OTHER)
        documents.setdefault(dialect, Element("report")).append(document)
    cases = []
    for dialect, root in documents.items():
        cases += dialect.read(root, report, project)
        cases += _suite_errors(root, project, trust_counts=dialect is _ANY_OTHER)
    return Parsed(cases)


def _suite_errors(root: Element, project: Project, *, trust_counts: bool) -> Iterator[Case]:
    """Yield a failure for each suite that has an error of its own, outside any test."""
    for suite in (*root.iter("testsuites"), *root.iter("testsuite")):
        project.checkpoint()
        if junit_xml.problem(suite) is not None:
            message = junit_xml.message(suite)
        elif trust_counts and _counts_unnamed_failure(suite):
            message = "the report counts a failure in this suite, and names none"
        else:
            continue
        failure_file, failure_line = places.anywhere(junit_xml.detail(suite), project)
        yield Case(
            id=project.portable(suite.get("name") or "(a suite)"),
            status="failed",
            file=project.locate(suite.get("file", "")),
            is_suite_error=True,
            message=message,
            failure_file=failure_file,
            failure_line=failure_line,
        )


def _counts_unnamed_failure(suite: Element) -> bool:
    counts = (suite.get(attribute, "") for attribute in ("errors", "failures"))
    if suite.find("testsuite") is not None or not any(count.isdigit() and count.strip("0") for count in counts):
        return False
    is_named = any(element.tag in _FAILURES for element in suite.iter())
    return not is_named and all(junit_xml.status(testcase) != "failed" for testcase in suite.iter("testcase"))


def _read_any_other(root: Element, report: Report, project: Project) -> list[Case]:
    retried = {testcase for suite in root.iter("testsuite") for testcase in _retried(suite, report.succeeded)}
    return [_case(testcase, project) for testcase in root.iter("testcase") if testcase not in retried]


def _retried(suite: Element, succeeded: bool) -> Iterator[Element]:
    """Yield the failed tries of each test that was tried again, as gotestsum and Gradle record them.

    Two tests of one name look the same. So a last try that passed counts only if the gate exited 0.
    """
    by_name: dict[tuple[str | None, str | None], list[Element]] = defaultdict(list)
    for testcase in suite.findall("testcase"):
        by_name[testcase.get("classname"), testcase.get("name")].append(testcase)
    for *earlier, last in by_name.values():
        outcome = junit_xml.status(last)
        is_final = outcome == "failed" or (outcome == "passed" and succeeded)
        if is_final and all(junit_xml.status(testcase) == "failed" for testcase in earlier):
            yield from earlier


def _case(testcase: Element, project: Project) -> Case:
    project.checkpoint()
    classname, name = testcase.get("classname", ""), testcase.get("name", "")
    failure_file, failure_line = places.anywhere(junit_xml.detail(testcase), project)
    return Case(
        id=project.portable(name if classname in ("", name) else f"{classname}.{name}"),
        status=junit_xml.status(testcase),
        names=(name,),
        file=project.locate(testcase.get("file", "")),
        message=junit_xml.message(testcase),
        failure_file=failure_file,
        failure_line=failure_line,
        duration_s=junit_xml.seconds(testcase),
    )


_ANY_OTHER = Dialect(wrote=lambda document, project: True, read=_read_any_other)
FORMAT = Format(read, how_to_write='pytest --junitxml="$GATERUNNER_REPORT"')
