"""Spell faults in Go. It refuses an unused variable or import, so what a fault drops stays there, in a dead branch."""

from __future__ import annotations

import re

from gaterunner.languages.base import Replacement
from gaterunner.languages.syntax import Node, Source, field_text, find, parts

_NUMBER = re.compile(r"u?int\d*|float\d+|byte|rune|time\.Duration")


def negated(condition: Node) -> str | None:
    text = condition.text()
    if condition.kind() == "unary_expression" and text.startswith("!"):
        return text[1:]
    return f"!{text}" if condition.kind() in ("identifier", "selector_expression", "call_expression") else f"!({text})"


def dropped(statement: Node) -> str:
    return f"if false {{ {statement.text()} }}"


def returned(source: Source) -> list[Node]:
    """Of several results, an error that is returned matters most. Otherwise the first one does."""
    values = []
    for statement in find(source.root, "return_statement"):
        for results in map(parts, parts(statement)):
            is_failure = len(results) > 1 and results[-1].text().startswith(("fmt.Errorf", "errors.", "Err", "&"))
            values += results[-1:] if is_failure else results[:1]
    return values


def other_value(value: Node, function: Node) -> Replacement | None:
    types, results = _result_types(function), parts(value.parent())
    if len(types) != len(results) or value.text() == "nil":
        return None
    kind, text = types[results.index(value)], value.text()
    if kind == "bool":
        return Replacement(value, f"!({text})")
    if _NUMBER.fullmatch(kind):
        return Replacement(value, f"({text}) + 1")
    if kind == "string":
        return Replacement(value, f'{text} + "?"')
    if text.endswith("{}"):
        return None
    is_nil = kind in ("error", "any", "interface{}") or kind.startswith(("*", "[]", "map[", "func"))
    zero = "nil" if is_nil else f"*new({kind})"
    return Replacement(value, zero, f"func() {kind} {{ if false {{ return {text} }}; return {zero} }}()")


def _result_types(function: Node) -> list[str]:
    result = function.field("result")
    if not result or result.kind() != "parameter_list":
        return [result.text()] if result else []
    types = []
    for declaration in parts(result):
        types += [field_text(declaration, "type")] * max(1, len(declaration.field_children("name")))
    return types


def lenient(path: str, text: str) -> str:
    return text
