"""Find the assertions of node:assert, jest, vitest, chai, ava and tap."""

from __future__ import annotations

from gaterunner.languages.asserting import Reader, last_name, span
from gaterunner.languages.base import Assertion, Strength, Table
from gaterunner.languages.syntax import Node, Source, field_text, find, parts

_EXPECTS = ("expect", "expect.soft", "expect.poll", "chai.expect", "t.expect", "expectTypeOf")
_NOTHING = ("toBeNull", "toBeUndefined", "null", "undefined", "toThrow", "toThrowError", "throw")


def assertions(source: Source) -> list[Assertion]:
    reader, found = Reader(source), []
    for node in find(source.root, "call_expression", "member_expression", "throw_statement"):
        if node.kind() == "call_expression":
            found += _call(reader, node)
        elif node.kind() == "throw_statement" and "Assertion" in node.text():
            found.append(reader.plain(node, [], Strength.PARTIAL))
        elif field_text(node, "property") == "should":
            found += _chain(reader, node, parts(node)[:1])
    return found


def _call(reader: Reader, call: Node) -> list[Assertion]:
    callee, name, arguments = field_text(call, "function"), last_name(call), parts(call.field("arguments"))
    if callee in _EXPECTS:
        return _chain(reader, call, arguments[:1])
    owner = callee.removesuffix(name).removesuffix(".")
    if reader.is_named("asserters", owner) and (owner not in ("t", "tap") or reader.is_named("methods", name)):
        return reader.named(call, name, arguments)
    if not owner and reader.is_named("imported", name):
        return reader.named(call, name, arguments)
    return []


def _chain(reader: Reader, node: Node, operands: list[Node]) -> list[Assertion]:
    """Read what follows `expect(value)` or `value.should`, such as `.not.toBe(1)`."""
    names: list[str] = []
    while (parent := node.parent()) and parent.kind() in ("member_expression", "call_expression"):
        if span(parts(parent)[0]) != span(node) or field_text(parent, "property") in ("then", "catch"):
            break
        names += filter(None, [field_text(parent, "property")])
        operands, node = [*operands, *parts(parent.field("arguments"))], parent
    # jest's matchers do nothing unless they are called.
    if not names or (node.kind() != "call_expression" and names[-1].startswith("to")):
        return [reader.plain(node, operands, Strength.NONE)]
    name, holds = names[-1], "not" not in names
    if operands and (reader.is_named("holds", name) or reader.is_named("fails", name)):
        return reader.condition(node, operands[0], holds == reader.is_named("holds", name))
    if reader.is_named("present", name) if holds else name in _NOTHING:
        return [reader.plain(node, operands, Strength.PRESENT)]
    if reader.is_named("exact", name):
        return reader.equality(node, operands, holds)
    return [reader.plain(node, operands, Strength.PARTIAL)]


def tables(source: Source) -> list[Table]:
    """Return the tables of `test.each(table)(...)` and of `table.forEach(...)`."""
    found = []
    for call in find(source.root, "call_expression"):
        name, parent = last_name(call), call.parent()
        if name in ("each", "for") and parent:
            found += [Table(rows, parent) for rows in parts(call.field("arguments"))[:1]]
        elif name == "forEach":
            found += [Table(rows, call) for rows in parts(call.field("function"))[:1]]
    return found
