"""Read pytest's JUnit XML, and select its tests.

It has no node ids: `tests/test_a.py::TestB::test_c[1]` is written as the class `tests.test_a.TestB` and the name
`test_c[1]`. A dot may have been a slash, a `::` or a real dot, so the project's files must say which.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element

from gaterunner.testresults.model import Case
from gaterunner.testresults.project import Project, join
from gaterunner.testresults.script import Script

from . import junit_xml, places, pytest_subtests
from .base import Forms, Report, Rerun, unique, worst
from .junit_xml import Dialect

_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")
_MOST_PARTS = 64
_XDIST_GROUP = re.compile(r"(\w+(?:\[.*\])?)@[^\]]*", re.DOTALL)  # --dist=loadgroup adds @GROUP to a name

Module = tuple[str | None, tuple[str, ...]]  # a file, and the classes in it


def _wrote(document: Element, project: Project) -> bool:
    return bool(junit_xml.titles(document) & {"pytest", "pytest tests"}) or "pytest" in project.script.text


def _read(root: Element, report: Report, project: Project) -> list[Case]:
    find = functools.cache(lambda dotted: _find(dotted, project))
    has_subtests = pytest_subtests.were_counted(root)
    cases: dict[tuple[str, str | None], Case] = {}
    for testcase in root.iter("testcase"):
        if not testcase.get("name"):
            continue  # an interrupted run ends in such an element
        case = _case(testcase, find, project)
        if has_subtests and (skipped := pytest_subtests.skipped_in(testcase, project)):
            status = "passed" if case.status == "skipped" else case.status
            case = dataclasses.replace(case, status=status, skipped_parts=skipped)
        # A test is written again when its teardown fails too.
        key = case.id, case.selector
        cases[key] = worst(cases[key], case) if key in cases else case
    return list(cases.values())


def _case(testcase: Element, find: Callable[[str], Module], project: Project) -> Case:
    classname, name = testcase.get("classname", ""), testcase.get("name", "")
    status, message, detail = junit_xml.status(testcase), junit_xml.message(testcase), junit_xml.detail(testcase)
    if status == "skipped" and testcase.find("skipped[@type='pytest.xfail']") is not None:
        status = "xfailed"
    is_collection = not classname or message in ("collection failure", "collection skipped")
    if is_collection:
        file, classes = find(f"{classname}.{name}".removeprefix("."))
        parts, names = list(classes), classes
        message = "\n".join(line[1:].strip() for line in detail.splitlines() if line.startswith("E ")) or message
    else:
        file, classes = find(classname)
        if (grouped := _XDIST_GROUP.fullmatch(name)) and (file is None or file.endswith(".py")):
            name = grouped[1]
        parts, names = [*classes, name], (*classes, name.partition("[")[0])
    if file:
        from_runner = os.path.relpath(f"/{file}", f"/{project.script.folder}")
        node_id = "::".join([from_runner, *parts])
    else:
        node_id = f"{classname}::{name}".removeprefix("::")
    portable = project.portable(node_id)
    is_assertion = (message or "").startswith(("assert", "AssertionError", "Failed"))
    failure_file, failure_line = places.in_python(detail, project, file, is_assertion)
    return Case(
        id=portable,
        status=status,
        names=names,
        file=file,
        is_suite_error=status == "failed" and (is_collection or (classname, name) == ("pytest", "internal")),
        message=message,
        failure_file=failure_file,
        failure_line=failure_line,
        duration_s=junit_xml.seconds(testcase),
        runner="pytest" if file else None,
        # A parameter that holds the workspace's path may differ in the next run, so select all of the parameters.
        selector=node_id if portable == node_id else node_id.partition("[")[0],
    )


def _find(dotted: str, project: Project) -> Module:
    parts = dotted.split(".")
    if len(parts) > _MOST_PARTS:
        return None, ()
    for folder in dict.fromkeys([project.folder, ""]):
        if found := _below(folder, parts, project):
            return found
    # The path is from pytest's "rootdir", which is wherever it found its settings.
    for settings in (path for name in _SETTINGS for path in project.ending_in(name)):
        if found := _below(os.path.dirname(settings), parts, project):
            return found
    return None, tuple(part for part in parts if part[:1].isupper())


def _below(folder: str, parts: list[str], project: Project) -> Module | None:
    entries = project.listing(folder)
    for count in range(1, len(parts) + 1):
        name, rest = ".".join(parts[:count]), parts[count:]
        if entries.get(name) and (found := _below(join(folder, name), rest, project) if rest else None):
            return found
        if entries.get(name + ".py") is False:
            return join(folder, name + ".py"), tuple(rest)
        if name in entries and not rest:  # a text file of doctests, or a folder whose conftest.py failed
            return join(folder, name), ()
    return None


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if files:
        node_ids = unique(case.selector for case in cases)
        yield node_ids
        yield unique(node_id.partition("[")[0] for node_id in node_ids)
    if all(case.names for case in cases):
        keywords = " or ".join(unique(_keywords(case) for case in cases))
        yield ["-k", keywords, *files]
        yield ["-k", " or ".join(unique(case.names[-1] for case in cases))]


def _keywords(case: Case) -> str:
    """Return an expression for -k. It takes few characters, so parameters are given only if they are plain."""
    parts = (case.selector or "").split("::", len(case.names))
    words = [os.path.basename(parts[0]), *case.names[:-1], parts[-1]]
    plain = [word for word in words if re.fullmatch(r"[\w.\[\]+-]+", word)]
    return " and ".join(plain if parts[-1] in plain else [*plain, case.names[-1]])


def _without_parameters(case: Case) -> Case:
    return dataclasses.replace(case, selector=case.selector and case.selector.partition("[")[0])


DIALECT = Dialect(_wrote, _read)
RERUN = Rerun(_forms, takes_files=True, with_siblings=_without_parameters, stop_early="-x")
