"""Read the JUnit XML of mocha's "xunit" reporter, and select mocha's tests."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from gaterunner.testresults.model import Case
from gaterunner.testresults.project import Project
from gaterunner.testresults.script import Script

from . import junit_xml, places
from .base import Forms, Rerun, exactly
from .junit_xml import Dialect


def _wrote(document: Element, project: Project) -> bool:
    return "Mocha Tests" in junit_xml.titles(document)


def _case(testcase: Element, project: Project) -> Case:
    """The class is the suites' titles, joined by spaces."""
    suites, name = testcase.get("classname", ""), testcase.get("name", "")
    file, detail = project.locate(testcase.get("file", "")), junit_xml.detail(testcase)
    title, is_hook = f"{suites} {name}".strip(), bool(re.match(r'"(before|after) (all|each)" hook', name))
    failure_file, failure_line = places.in_javascript(detail, project, file)
    return Case(
        id=project.portable(title),
        status=junit_xml.status(testcase),
        names=(suites, name) if suites else (name,),
        file=file,
        is_suite_error=is_hook,
        message=re.split(r"\n\w{0,50}Error\b|\n {1,8}at ", detail, maxsplit=1)[0],
        failure_file=failure_file,
        failure_line=failure_line,
        duration_s=junit_xml.seconds(testcase),
        runner=None if is_hook else "mocha",
        selector=title,
    )


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if not all(case.selector for case in cases):
        return
    pattern = exactly(case.selector for case in cases)
    yield [f"--grep={pattern}"]
    yield ["-g", pattern]


DIALECT = Dialect(_wrote, junit_xml.each_testcase(_case))
RERUN = Rerun(_forms, stop_early="--bail")
