"""Find the tests of node:test, jest, vitest and mocha."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gaterunner.languages.base import ANY, Defined, Test
from gaterunner.languages.syntax import Node, Source, end, field_text, find, parts, start
from gaterunner.testresults.model import Case


def tests(source: Source) -> list[Test]:
    found = []
    around: list[tuple[int, str]] = []  # the end and the name of each suite or test that is still open
    for call in find(source.root, "call_expression"):
        callee, arguments = callee_of(call), parts(call.field("arguments"))
        is_test = names_a_test(source, callee)
        if not is_test and callee[0] not in source.rules["suites"]:
            continue
        bodies = [each.field("body") for each in arguments[1:] if each.kind() in source.rules["functions"]]
        # `test.each(table)` only makes the function that defines the tests.
        if len(arguments) < 2 or field_text(call, "function").endswith(".each"):
            continue
        around = [(until, name) for until, name in around if start(call) < until]
        around.append((end(call), _name(arguments[0], is_format=bool({"each", "for"} & set(callee)))))
        if is_test and not set(callee) & set(source.rules["suites"]):
            # A test whose function is defined elsewhere has no twin, but its name is still taken.
            names, body = tuple(name for _, name in around), (bodies and bodies[0]) or call
            is_table, is_computed = "each" in callee, ANY in "".join(names)
            found.append(
                Test(names, call, body, has_computed_ids=is_computed and not is_table, is_many=is_computed or is_table)
            )
    return found


def names_a_test(source: Source, callee: list[str]) -> bool:
    """Return whether a call defines a test, as `test`, `it.only` and node's `t.test` do."""
    return callee[0] in source.rules["tests"] or callee[1:] == ["test"]


def callee_of(call: Node) -> list[str]:
    """Return the names in what is called: `test.only.each(table)(...)` gives test, only and each."""
    names: list[str] = []
    node = call.field("function")
    while node and node.kind() in ("call_expression", "member_expression") and len(names) < 8:
        if node.kind() == "member_expression":
            names.append(field_text(node, "property"))
        node = node.field("function") or node.field("object")
    return [node.text() if node and node.kind() == "identifier" else "", *reversed(names)]


def _name(node: Node, is_format: bool) -> str:
    if node.kind() == "binary_expression" and field_text(node, "operator") == "+":
        return "".join(_name(part, is_format) for part in parts(node))
    if node.kind() not in ("string", "template_string"):
        return ANY
    name = "".join(_piece(part) for part in parts(node))
    return re.sub(r"%[a-z#$%]|\$[\w.#]+", ANY, name) if is_format else name


def _piece(node: Node) -> str:
    if node.kind() == "string_fragment":
        return node.text()
    return node.text()[1] if re.fullmatch(r"""\\['"`\\]""", node.text()) else ANY


def key(name: str) -> str | None:
    return None if ANY in name else name.strip()


def defining(case: Case, candidates: Sequence[Defined]) -> list[Defined]:
    found = [(source, test) for source, test in candidates if _could_define(test, case)]
    # A test that spells the name out does exist, whatever the others might be called.
    return [(source, test) for source, test in found if ANY not in "".join(test.names)] or found


def _could_define(test: Test, case: Case) -> bool:
    names = test.names
    if case.runner == "mocha" and len(names) > 2:  # Its report joins the titles of all the suites with spaces.
        names = (" ".join(names[:-1]), names[-1])
    return len(names) == len(case.names) and all(map(_could_be, names, case.names))


def _could_be(pattern: str, name: str) -> bool:
    """Return whether `name` is `pattern` with some text for each ANY. A regular expression could be very slow."""
    first, *rest = pattern.strip().split(ANY)
    name = name.strip()
    if not rest or not name.startswith(first):
        return not rest and name == first
    at = len(first)
    for piece in rest[:-1]:
        at = name.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return name[at:].endswith(rest[-1])


def inherited(case: Case, own_file: bytes, candidates: Sequence[Defined]) -> list[Defined]:
    return []
