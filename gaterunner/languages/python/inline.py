"""Find the doctests in Python's docstrings."""

from __future__ import annotations

from gaterunner.languages.base import InlineTest
from gaterunner.languages.doctests import doctests
from gaterunner.languages.syntax import Source, field_text, find, parts, start


def tests(source: Source) -> list[InlineTest]:
    """Return each example of each docstring, named for the function or class that it describes."""
    found: list[InlineTest] = []
    for scope in find(source.root, "module", "class_definition", "function_definition"):
        first = parts(scope.field("body") or scope)[:1]
        if not first or first[0].kind() != "expression_statement" or parts(first[0])[0].kind() != "string":
            continue
        names = [name for node in [scope, *scope.ancestors()] if (name := field_text(node, "name"))]
        name = f"doctest of {'.'.join(reversed(names)) or 'the module'}"
        for text in find(first[0], "string_content"):
            found += doctests(name, text.text(), start(text))
    return found


def blocks(source: Source) -> list[tuple[int, int]]:
    return []
