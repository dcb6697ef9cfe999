"""pytest's JUnit XML.

It has no node ids: `tests/test_a.py::TestB::test_c[1]` is written as the class `tests.test_a.TestB` and the name
`test_c[1]`. A dot may have been a slash, a `::` or a real dot, so the project's files must say which.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from xml.etree.ElementTree import Element

from gaterunner.testresults.model import Case
from gaterunner.testresults.project import Project, join

from . import junit_xml, places

_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")
_MOST_PARTS = 64

Module = tuple[str | None, tuple[str, ...]]  # a file, and the classes in it


def read(root: Element, project: Project) -> list[Case]:
    find = functools.cache(lambda dotted: _find(dotted, project))
    # An interrupted run ends in a <testcase> with no name.
    return [_case(testcase, find, project) for testcase in root.iter("testcase") if testcase.get("name")]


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
