"""Read vitest's JUnit XML. vitest selects tests as jest does."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from gaterunner.testresults.model import Case
from gaterunner.testresults.project import Project

from . import jest, junit_xml, places
from .base import Rerun
from .junit_xml import Dialect


def _wrote(document: Element, project: Project) -> bool:
    return "vitest tests" in junit_xml.titles(document)


def _case(testcase: Element, project: Project) -> Case:
    """The class is the file, and the name is the suites and the test, joined by " > "."""
    classname, name = testcase.get("classname", ""), testcase.get("name", "")
    file = project.locate(classname) or places.only(project.ending_in(classname))
    status, is_whole_file = junit_xml.status(testcase), name == classname
    names = () if is_whole_file else tuple(name.split(" > "))
    failure_file, failure_line = places.in_javascript(junit_xml.detail(testcase), project, file)
    return Case(
        id=project.portable(" > ".join([file or classname, *names])),
        status=status,
        names=names,
        file=file,
        is_suite_error=status == "failed" and (is_whole_file or classname == "vitest unhandled errors"),
        message=junit_xml.message(testcase),
        failure_file=failure_file,
        failure_line=failure_line,
        duration_s=junit_xml.seconds(testcase),
        runner="vitest" if file else None,
        selector=" ".join(names) or None,
    )


DIALECT = Dialect(_wrote, junit_xml.each_testcase(_case))
RERUN = Rerun(jest.by_name, takes_files=True, stop_early="--bail=1")
