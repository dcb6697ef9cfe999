"""Find the assertions of `go test`: a condition that leads to `t.Error`, testify's calls, and an example's output."""

from __future__ import annotations

import re
from dataclasses import replace

from gaterunner.languages.asserting import Reader, last_name, span
from gaterunner.languages.base import Assertion, Strength, Table
from gaterunner.languages.syntax import Node, Source, field_text, find, parts, start

_TESTERS = ("t", "tb")
_ERROR = re.compile(r"(?i)\w*err(or)?\d*|e")
_OUTPUT = re.compile(r"(?i)//\s*(unordered )?output:")


def assertions(source: Source) -> list[Assertion]:
    reader, found = Reader(source), []
    testers = {*_TESTERS, *re.findall(r"\b(\w{1,50}) \*?testing\.(?:T|TB|F)\b", source.text)}
    conditions: set[int] = set()
    for node in find(source.root, "call_expression", "comment"):
        if node.kind() == "comment":
            found += _output(reader, node)
            continue
        name, arguments = last_name(node), parts(node.field("arguments"))
        owner = field_text(node, "function").removesuffix(name).removesuffix(".")
        values = [each for each in arguments if each.text() not in testers]
        if owner in testers and name in source.rules["fails"]:
            found += _failure(reader, node, conditions)
        elif reader.is_named("asserters", owner) and reader.is_named("methods", name):
            found += reader.named(node, name, values)
        elif len(values) < len(arguments) and _is_statement(node):
            receiver = parts(node.field("function"))[:1] if owner else []
            found.append(reader.plain(node, [*receiver, *values], Strength.EXACT, is_helper=True))
    return found


def _is_statement(call: Node) -> bool:
    """A function that takes `t` and returns nothing is there to check something."""
    parent = call.parent()
    return parent is not None and parent.kind() == "expression_statement"


def _failure(reader: Reader, call: Node, seen: set[int]) -> list[Assertion]:
    """Read the condition under which `t.Error` is called. `seen` holds the conditions that were read already."""
    block = next((node for node in call.ancestors() if node.kind() == "block"), None)
    branch = block.parent() if block else None
    condition = branch.field("condition") if branch and branch.kind() == "if_statement" else None
    if not (block and branch and condition):
        return [reader.plain(call, [], Strength.PARTIAL)]
    if start(block) in seen:
        return []
    seen.add(start(block))
    is_else = span(block) != span(branch.field("consequence") or block)
    return [_about_errors(reader, each) for each in reader.condition(branch, condition, holds=is_else)]


def _about_errors(reader: Reader, assertion: Assertion) -> Assertion:
    """That there is an error says more than that there is none, which is the reverse of other values."""
    texts = [reader.source.text[first:last] for first, last in assertion.operands]
    if len(texts) != 1 or not _ERROR.fullmatch(texts[0]):
        return assertion
    expects_error = assertion.strength == Strength.PRESENT
    return replace(assertion, strength=Strength.PARTIAL if expects_error else Strength.PRESENT)


def _output(reader: Reader, comment: Node) -> list[Assertion]:
    return [reader.plain(comment, [], Strength.EXACT)] if _OUTPUT.match(comment.text()) else []


def tables(source: Source) -> list[Table]:
    return []  # a table is the subject of a loop
