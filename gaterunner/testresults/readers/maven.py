"""Read the JUnit XML of Maven's surefire plugin, and select its tests."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from gaterunner.testresults.model import MOST_DETAIL_CHARS, Case
from gaterunner.testresults.project import Project
from gaterunner.testresults.script import Script

from . import junit_xml, places
from .base import Forms, Rerun, unique
from .junit_xml import Dialect

_JAVA_FRAME = re.compile(r"^\s{1,8}at (?:[\w.@-]{0,200}/){0,2}([\w.$<>]{1,500})\((\w+\.\w+):(\d{1,9})\)", re.MULTILINE)


def _wrote(document: Element, project: Project) -> bool:
    return "surefire" in document.get("xsi:noNamespaceSchemaLocation", "")


def _case(testcase: Element, project: Project) -> Case:
    classname, name = testcase.get("classname", ""), testcase.get("name", "")
    status, detail = junit_xml.status(testcase), junit_xml.detail(testcase)[:MOST_DETAIL_CHARS]
    classes = classname.rpartition(".")[2].split("$")
    method = re.split(r"[(\[{]", name, maxsplit=1)[0]  # without its parameters
    is_whole_class = name in ("", classname, "initializationError")
    file = _java_file(classname, f"{classes[0]}.java", project) or _java_file(classname, f"{classes[0]}.kt", project)
    frames = [
        (path, int(number))
        for function, source, number in _JAVA_FRAME.findall(detail)
        if (path := _java_file(function.rpartition(".")[0], source, project))
    ]
    failure_file, failure_line = places.choose(frames, file, is_assertion=testcase.find("failure") is not None)
    selector = classname if is_whole_class else f"{classname}#{method}"
    return Case(
        id=classname if is_whole_class else f"{classname}#{name}",
        status=status,
        names=() if is_whole_class else (*classes, method),
        file=file,
        is_suite_error=status == "failed" and is_whole_class,
        message=junit_xml.message(testcase),
        failure_file=failure_file,
        failure_line=failure_line,
        duration_s=junit_xml.seconds(testcase),
        runner="maven" if re.fullmatch(r"[\w.$#]+", selector) else None,  # a display name selects nothing
        selector=selector,
    )


def _java_file(classname: str, source: str, project: Project) -> str | None:
    return places.only(project.ending_in("/".join([*classname.split(".")[:-1], source])))


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    selectors = unique(case.selector for case in cases)
    yield ["-Dtest=" + ",".join(selectors)]
    yield ["-Dtest=" + ",".join(selector.rpartition(".")[2] for selector in selectors)]


DIALECT = Dialect(_wrote, junit_xml.each_testcase(_case))
RERUN = Rerun(_forms, with_siblings=lambda case: case)  # a selector holds no parameters
