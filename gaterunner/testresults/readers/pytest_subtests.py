"""Tell a skipped subtest from a skipped test, which pytest's JUnit XML writes alike.

The test's source has to say which it was. In doubt, the whole test counts as skipped.
"""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from gaterunner.testresults.project import Project

_PLACE = re.compile(r"([^\n]{1,1000}?):(\d{1,9}): ")
_SUBTEST = re.compile(r"\s*with .*\b(?:subTest|subtests\.test)\(")
_SKIP = re.compile(r"\b(?:skip|skipTest|SkipTest|importorskip)\(")
_MOST_LINES = 500  # how far from a skip's place its test is looked for
_LONGEST_LINE = 1000


def were_counted(root: Element) -> bool:
    """Say whether the totals count more outcomes than the report shows, as they do once subtests have run."""
    totals = (suite.get("tests", "") for suite in root.iter("testsuite"))
    counted = sum(int(total) for total in totals if re.fullmatch(r"[0-9]{1,9}", total))
    shown = sum(
        max(sum(child.tag in ("skipped", "failure", "error") for child in testcase), 1)
        for testcase in root.iter("testcase")
    )
    return counted > shown


def skipped_in(testcase: Element, project: Project) -> int:
    """Return how many of a test's subtests were skipped, or 0 if the test itself may have been."""
    skips = testcase.findall("skipped")
    function = re.split(r"[\[@]", testcase.get("name", ""))[0]
    return len(skips) if all(_is_of_subtest(skip, function, project) for skip in skips) else 0


def _is_of_subtest(skip: Element, function: str, project: Project) -> bool:
    place = _PLACE.match(skip.text or "")
    path = project.locate(place[1]) if place else None
    if not (place and path):
        return False
    inside = _subtest_blocks(project.lines(path), function, int(place[2]))
    if not _SKIP.search(inside):
        return False
    reason = skip.get("message", "")
    if reason and reason in inside:
        return True
    # The reason was computed. It came from a subtest if nothing else in the file can skip.
    return project.read(path).lower().count("skip") == inside.lower().count("skip")


def _subtest_blocks(lines: list[str], function: str, near: int) -> str:
    """Return the text of the subtests in the function that is defined nearest to a line."""
    first = max(near - _MOST_LINES, 0)
    nearby = [line[:_LONGEST_LINE] for line in lines[first : near + _MOST_LINES]]
    definitions = [at for at, line in enumerate(nearby) if f"def {function}(" in line]
    if not definitions:
        return ""
    start = min(definitions, key=lambda at: abs(first + at + 1 - near))
    body = _block(nearby, start)
    found: list[str] = []
    at = 0
    while at < len(body):
        block = _block(body, at) if _SUBTEST.match(body[at]) else []
        found += block
        at += len(block) + 1
    return "\n".join(found)


def _block(lines: list[str], start: int) -> list[str]:
    """Return the lines that are indented below the line with this index."""
    depth = _indent(lines[start])
    for at in range(start + 1, len(lines)):
        if lines[at].strip()[:1] not in ("", ")", "#") and _indent(lines[at]) <= depth:
            return lines[start + 1 : at]
    return lines[start + 1 :]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
