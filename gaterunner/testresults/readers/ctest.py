"""Read ctest's JUnit XML, and select its tests."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from gaterunner.testresults.model import Case
from gaterunner.testresults.project import Project
from gaterunner.testresults.script import Script

from . import junit_xml, places
from .base import Forms, Rerun, exactly
from .junit_xml import Dialect


def _wrote(document: Element, project: Project) -> bool:
    return "disabled" in document.attrib and document.find("testcase[@status]") is not None


def _case(testcase: Element, project: Project) -> Case:
    name, status, message = testcase.get("name", ""), junit_xml.status(testcase), junit_xml.message(testcase)
    if testcase.get("status") == "disabled":
        status = "skipped"
    elif status == "skipped" and not (message or "").startswith("SKIP_"):
        status = "failed"  # such as "Unable to find executable", which ctest itself counts as a failure
    output = testcase.findtext("system-out", "").strip() if status == "failed" else ""
    failure_file, failure_line = places.anywhere(output, project)
    return Case(
        id=name,
        status=status,
        names=(name,),
        message=output or message or ("it failed, and printed nothing" if status == "failed" else None),
        failure_file=failure_file,
        failure_line=failure_line,
        duration_s=junit_xml.seconds(testcase),
        runner="ctest",
        selector=name,
    )


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if not all(case.selector for case in cases):
        return
    pattern = exactly(case.selector for case in cases)
    yield ["-R", pattern]
    yield ["--tests-regex", pattern]


DIALECT = Dialect(_wrote, junit_xml.each_testcase(_case))
RERUN = Rerun(_forms)
