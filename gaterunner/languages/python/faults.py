"""Spell faults in Python."""

from __future__ import annotations

import re

from gaterunner.languages.base import Replacement
from gaterunner.languages.syntax import Node, Source, field_text, find, parts

# An empty value of the same type gets past a test that checks only the type, or that the value is not None.
_EMPTY_BY_KIND = {
    "string": '""',
    "concatenated_string": '""',
    "list": "[]",
    "list_comprehension": "[]",
    "dictionary": "{}",
    "dictionary_comprehension": "{}",
    "set": "set()",
    "set_comprehension": "set()",
}
_EMPTY_BY_TYPE = {"str": '""', "bytes": 'b""', "list": "[]", "dict": "{}", "set": "set()", "tuple": "()"}


def negated(condition: Node) -> str | None:
    if condition.kind() == "not_operator":
        return parts(condition)[0].text()
    is_plain = condition.kind() in ("identifier", "attribute", "call", "subscript") and "\n" not in condition.text()
    return f"not {condition.text()}" if is_plain else f"not ({condition.text()})"


def dropped(statement: Node) -> str:
    # A function that loses its only `yield` is no generator, which is another fault than a lost item.
    return "yield from ()" if statement.text().startswith("yield") else "pass"


def returned(source: Source) -> list[Node]:
    return [value for statement in find(source.root, "return_statement") for value in parts(statement)]


def other_value(value: Node, function: Node) -> Replacement | None:
    text, annotation = value.text(), field_text(function, "return_type")
    if value.kind() == "none" or text == "NotImplemented" or annotation == "None":
        return None
    if annotation == "bool" or value.kind() == "not_operator":
        return Replacement(value, negated(value) or "")
    if annotation in ("int", "float"):
        return Replacement(value, f"({text}) + 1")
    empty = _EMPTY_BY_KIND.get(value.kind()) or _EMPTY_BY_TYPE.get(annotation.partition("[")[0].lower(), "0")
    is_empty_already = re.fullmatch(r"""\w{0,2}(''|""|\[\]|\{\}|\(\))|(set|list|dict|tuple)\(\)""", text)
    return Replacement(value, "None" if is_empty_already else empty)


def lenient(path: str, text: str) -> str:
    return text
