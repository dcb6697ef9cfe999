"""JUnit XML. Each runner writes its own dialect, and the report shows whose it is."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from gaterunner.testresults.model import MOST_DETAIL_CHARS, Case
from gaterunner.testresults.project import Project

from . import junit_xml, node, places, pytest

_JAVA_FRAME = re.compile(r"^\s{1,8}at (?:[\w.@-]{0,200}/){0,2}([\w.$<>]{1,500})\((\w+\.\w+):(\d{1,9})\)", re.MULTILINE)


def read(report: str, project: Project, printed: str) -> list[Case]:
    by_runner: dict[str, Element] = {}
    for document in junit_xml.parse(report):
        by_runner.setdefault(_runner(document, project), Element("report")).append(document)
    cases = []
    for runner, root in by_runner.items():
        if runner == "node":
            cases += node.read(root, project, printed)
        elif runner == "pytest":
            cases += pytest.read(root, project)
        else:
            reader = {"vitest": _vitest, "mocha": _mocha, "ctest": _ctest, "maven": _maven}.get(runner, _unknown)
            for testcase in root.iter("testcase"):
                project.checkpoint()
                cases.append(reader(testcase, project))
    return cases


def _runner(document: Element, project: Project) -> str:
    """Who wrote it, or "" if that is not known."""
    titles = {element.get("name") for element in (document, *document.findall("testsuite"))}
    if "tests" in node.totals(document):
        return "node"
    if "vitest tests" in titles:
        return "vitest"
    if "Mocha Tests" in titles:
        return "mocha"
    if "surefire" in document.get("xsi:noNamespaceSchemaLocation", ""):
        return "maven"
    if "disabled" in document.attrib and document.find("testcase[@status]") is not None:
        return "ctest"
    return "pytest" if titles & {"pytest", "pytest tests"} or "pytest" in project.script.text else ""


def _unknown(testcase: Element, project: Project) -> Case:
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


def _vitest(testcase: Element, project: Project) -> Case:
    """The class is the file, and the name is the suites and the test, joined by " > "."""
    classname, name = testcase.get("classname", ""), testcase.get("name", "")
    file = project.locate(classname) or _only(project.ending_in(classname))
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


def _mocha(testcase: Element, project: Project) -> Case:
    """From its "xunit" reporter. The class is the suites' titles, joined by spaces."""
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


def _ctest(testcase: Element, project: Project) -> Case:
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


def _maven(testcase: Element, project: Project) -> Case:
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
    return _only(project.ending_in("/".join([*classname.split(".")[:-1], source])))


def _only(files: list[str]) -> str | None:
    return files[0] if len(files) == 1 else None
