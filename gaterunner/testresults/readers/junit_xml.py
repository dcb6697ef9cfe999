"""Parse JUnit XML into a bounded tree, and read the parts that all of its dialects share."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from gaterunner.testresults.model import MOST_CASES, Case, Status, Unreadable
from gaterunner.testresults.project import Project

from .base import Report

COMMENT = "!comment"  # the tag under which a comment is kept: node:test puts its totals there
_MOST_DEPTH = 100
_MOST_ELEMENTS = 3 * MOST_CASES
_DECLARATION = re.compile(r"\ufeff?<\?xml [^<>]{0,200}\?>")
# Runners copy a test's control characters into the report, raw or by number, though XML allows neither.
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(\d{1,7}|x[0-9a-fA-F]{1,6});")
# Some runners, such as GoogleTest, give an outcome by the attribute `status` or `result` alone.
_BY_ATTRIBUTE: dict[str, Status] = {
    **dict.fromkeys(("notrun", "disabled", "suppressed", "skipped", "skip", "ignored", "pending"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure", "error"), "failed"),
}


@dataclass(frozen=True)
class Dialect:
    """One runner's way of writing JUnit XML."""

    wrote: Callable[[Element, Project], bool]  # says whether this runner wrote a document
    read: Callable[[Element, Report, Project], list[Case]]  # takes an element that holds all of its documents


def each_testcase(read: Callable[[Element, Project], Case]) -> Callable[[Element, Report, Project], list[Case]]:
    """Make a dialect's `read` from a function that reads one <testcase>."""

    def read_all(root: Element, report: Report, project: Project) -> list[Case]:
        cases = []
        for testcase in root.iter("testcase"):
            project.checkpoint()
            cases.append(read(testcase, project))
        return cases

    return read_all


def titles(document: Element) -> set[str | None]:
    """Return the names of a document and of its outermost suites."""
    return {element.get("name") for element in (document, *document.findall("testsuite"))}


def parse(report: str) -> Element:
    """Parse one document, or several joined end to end, under a root of our own.

    That root also keeps entities out: they are declared in a DOCTYPE, which inside an element is an error.
    """
    builder = _BoundedBuilder()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = builder.open
    parser.EndElementHandler = builder.shut
    parser.CharacterDataHandler = builder.tree.data
    parser.CommentHandler = builder.comment
    body = _FORBIDDEN.sub(_allowed, _DECLARATION.sub("", report))
    try:
        parser.Parse(f"<report>{body}</report>", True)
    except expat.ExpatError as error:
        if "<!DOCTYPE" in report:
            raise Unreadable("it has a DOCTYPE, which is not allowed") from None
        raise Unreadable(f"it is not XML: {expat.ErrorString(error.code)}, on line {error.lineno}") from None
    root = builder.tree.close()
    if not any(element.tag in ("testsuites", "testsuite", "testcase") for element in root.iter()):
        raise Unreadable("it is not JUnit XML")
    return root


def _allowed(found: re.Match[str]) -> str:
    if not found[1]:
        return ascii(found[0])[1:-1]
    code = int(found[1][1:], 16) if found[1].startswith("x") else int(found[1])
    is_allowed = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0xFFFF < code < 0x110000
    return found[0] if is_allowed else f"\\x{code:02x}"


class _BoundedBuilder:
    def __init__(self) -> None:
        self.tree = TreeBuilder()
        self._depth = 0
        self._elements = 0

    def open(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._elements += 1
        if self._depth > _MOST_DEPTH:
            raise Unreadable(f"it is nested more than {_MOST_DEPTH} deep")
        if self._elements > _MOST_ELEMENTS:
            raise Unreadable(f"it has more than {_MOST_ELEMENTS} elements")
        self.tree.start(tag, attributes)

    def shut(self, tag: str) -> None:
        self._depth -= 1
        self.tree.end(tag)

    def comment(self, words: str) -> None:
        self.open(COMMENT, {"text": words.strip()})
        self.shut(COMMENT)


def problem(testcase: Element) -> Element | None:
    return next((child for child in testcase if child.tag in ("failure", "error")), None)


def status(testcase: Element) -> Status:
    if problem(testcase) is not None:
        return "failed"
    if testcase.find("skipped") is not None:
        return "skipped"
    said = (testcase.get(attribute, "").lower() for attribute in ("status", "result"))
    return next((_BY_ATTRIBUTE[word] for word in said if word in _BY_ATTRIBUTE), "passed")


def message(testcase: Element) -> str | None:
    """Return why a test failed or was skipped."""
    element = problem(testcase)
    if element is None:
        element = testcase.find("skipped")
    return None if element is None else element.get("message") or element.text


def detail(testcase: Element) -> str:
    """Return the failure's traceback."""
    element = problem(testcase)
    return "" if element is None else element.text or ""


def seconds(testcase: Element) -> float:
    try:
        return float(testcase.get("time", "0").replace(",", ""))
    except ValueError:
        return 0.0
