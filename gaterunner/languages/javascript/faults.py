"""Spell faults in JavaScript and TypeScript."""

from __future__ import annotations

import re

from gaterunner.languages.base import Replacement
from gaterunner.languages.syntax import Node, Source, field_text, find, language_name, parts

# An empty value of the same type gets past a test that checks only the type, or that the value is defined.
_EMPTY_BY_KIND = {"string": '""', "template_string": '""', "array": "[]", "object": "({})"}
_EMPTY_BY_TYPE = {"string": '""', "string[]": "[]", "number[]": "[]"}


def negated(condition: Node) -> str | None:
    text = condition.text()
    if condition.kind() == "unary_expression" and text.startswith("!"):
        return text[1:]
    return f"!{text}" if condition.kind() in ("identifier", "member_expression", "call_expression") else f"!({text})"


def dropped(statement: Node) -> str:
    return ";"


def returned(source: Source) -> list[Node]:
    values = [value for statement in find(source.root, "return_statement") for value in parts(statement)]
    bodies = [function.field("body") for function in find(source.root, "arrow_function")]
    return values + [body for body in bodies if body and body.kind() != "statement_block"]


def other_value(value: Node, function: Node) -> Replacement | None:
    text, annotation = value.text(), field_text(function, "return_type").lstrip(": ")
    if text in ("null", "undefined", "this") or annotation in ("void", "Promise<void>"):
        return None
    if annotation == "boolean" or (value.kind() == "unary_expression" and text.startswith("!")):
        return Replacement(value, f"!({text})")
    if annotation == "number":
        return Replacement(value, f"({text}) + 1")
    empty = _EMPTY_BY_KIND.get(value.kind()) or _EMPTY_BY_TYPE.get(annotation, "0")
    return Replacement(value, "null" if text in ("''", '""', "``", "[]", "{}") else empty)


def lenient(path: str, text: str) -> str:
    """Turn TypeScript's checks off: a negated condition narrows types the other way, and would not build."""
    if language_name(path) != "typescript":
        return text
    return re.sub(r"\A\ufeff?(#!.*\n)?", r"\g<0>// @ts-nocheck\n", text)
