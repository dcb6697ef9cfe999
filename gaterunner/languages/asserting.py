"""Read the parts of assertions that all languages share: conditions, and assertions that are known by their names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from gaterunner.util import tables

from .base import Assertion, Span, Strength
from .syntax import Node, Source, end, field_text, parts, start

_NOT = ("not", "!")
_AND, _OR = ("and", "&&"), ("or", "||", "??")
_EQUAL, _UNEQUAL = ("==", "===", "is"), ("!=", "!==", "is not")
_TRUTHS = {"true": True, "True": True, "false": False, "False": False}
_MOST_DEPTH = 50


@cache
def rules_for(language: str) -> dict[str, Any]:
    """Return the language's part of policy/assertions.toml."""
    table = tables.load("assertions")
    own = table[language]
    return {**table.get(own.get("like"), {}), **own}


def span(node: Node) -> Span:
    return start(node), end(node)


@dataclass(frozen=True)
class Reader:
    """Makes assertions of one file's nodes. `shift` is added to the offsets of nodes that were parsed on their own."""

    source: Source
    shift: int = 0

    def is_named(self, role: str, name: str) -> bool:
        """Say whether a name matches the pattern that the language's table has for this role."""
        pattern = rules_for(self.source.language).get(role)
        return bool(pattern and re.fullmatch(pattern, name))

    def plain(self, at: Node, operands: Sequence[Node], strength: Strength, *, is_helper: bool = False) -> Assertion:
        tolerant = rules_for(self.source.language).get("tolerant")
        if strength == Strength.EXACT and tolerant and any(re.search(tolerant, each.text()) for each in operands):
            strength = Strength.PARTIAL
        spans = tuple((start(each) + self.shift, end(each) + self.shift) for each in operands)
        return Assertion(at, spans, strength, is_helper)

    def named(self, at: Node, name: str, arguments: Sequence[Node]) -> list[Assertion]:
        """Read an assertion such as `assertEqual(a, b, message)`."""
        if arguments and (self.is_named("holds", name) or self.is_named("fails", name)):
            return self.condition(at, arguments[0], self.is_named("holds", name))
        operands = arguments[: 1 if self.is_named("unary", name) else 2]
        if self.is_named("exact", name):
            return self.equality(at, operands, True)
        return [self.plain(at, operands, Strength.PRESENT if self.is_named("present", name) else Strength.PARTIAL)]

    def condition(self, at: Node, node: Node, holds: bool, depth: int = 0) -> list[Assertion]:
        """Read a condition that must be true, or with `holds` unset, false. `a and b` makes two assertions."""
        operands = parts(node)
        operator = " ".join(child.text() for child in node.children() if not child.is_named())
        if depth > _MOST_DEPTH:
            return [self.plain(at, [node], Strength.PARTIAL)]
        if len(operands) == 1 and (operator in _NOT or operator == "( )"):
            return self.condition(at, operands[0], holds != (operator in _NOT), depth + 1)
        if len(operands) == 2 and operator in (_AND if holds else _OR):
            return [each for operand in operands for each in self.condition(at, operand, holds, depth + 1)]
        if len(operands) == 2 and operator in _AND + _OR:
            return [self.plain(at, [node], Strength.PRESENT)]
        if len(operands) == 2 and operator in _EQUAL + _UNEQUAL:
            return self.equality(at, operands, holds == (operator in _EQUAL), depth)
        if set(operator.split()) == {"=="} and holds:  # a == b == c
            return [self.plain(at, operands, Strength.EXACT)]
        if holds and self.is_named("compares", last_name(node)):
            return self.equality(at, _compared_by(node), True, depth + 1)
        return [self.plain(at, [node], Strength.PARTIAL)]

    def equality(self, at: Node, operands: Sequence[Node], holds: bool, depth: int = 0) -> list[Assertion]:
        """Read that two values must be equal, or with `holds` unset, differ."""
        if len(operands) == 2 and depth <= _MOST_DEPTH:
            for value, other in (operands, operands[::-1]):
                if other.text() in _TRUTHS:
                    return self.condition(at, value, holds == _TRUTHS[other.text()], depth + 1)
                if other.text() == "0" and self.is_named("orders", last_name(value)):
                    return self.equality(at, _compared_by(value), holds, depth + 1)
                if other.text() in rules_for(self.source.language)["nothing"]:
                    return [self.plain(at, [value], Strength.PARTIAL if holds else Strength.PRESENT)]
        return [self.plain(at, operands, Strength.EXACT if holds else Strength.PARTIAL)]


def _compared_by(call: Node) -> list[Node]:
    """Return the two values of `equal(a, b)` or of `a.equal(b)`."""
    arguments = parts(call.field("arguments"))
    return arguments if len(arguments) > 1 else [*parts(call.field("function"))[:1], *arguments]


def last_name(call: Node) -> str:
    """Return the name that a call calls, without the objects or modules before it."""
    found = re.search(r"\w+$", field_text(call, "function")[-100:])
    return found[0] if found else ""
