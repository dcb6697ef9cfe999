"""Find Rust's doctests, and the items that are built only for tests."""

from __future__ import annotations

import re
from dataclasses import replace

from gaterunner.languages.base import InlineTest
from gaterunner.languages.syntax import Node, Source, end, field_text, find, parts, start, tokens

from .tests import attributes, is_test

_CFG_TEST = re.compile(r"#\[\s*cfg\s*\(\s*(all\s*\((.*,)?\s*)?test\b")
_DOC_COMMENT = re.compile(r"[ \t]*//[/!]")
_RUST_FENCE = re.compile(r"(rust|should_panic|no_run|compile_fail|edition\d+|[,\s])*")


def tests(source: Source) -> list[InlineTest]:
    items = [test for block in _blocks(source.root, _is_file_of_tests(source)) for test in _items(block, ())]
    return _doctests(source) + _with_what_shadows(items)


def blocks(source: Source) -> list[tuple[int, int]]:
    return [_span(node) for node in _blocks(source.root, _is_file_of_tests(source))]


def _is_file_of_tests(source: Source) -> bool:
    """Return whether a whole file is built only for tests, as when its parent says `#[cfg(test)] mod checks;`."""
    items = parts(source.root)
    offers_code = any(node.text().startswith(("pub", "fn main", "impl")) for node in items)
    return any(map(is_test, items)) and "use super::" in source.text and not offers_code


def _blocks(scope: Node, is_all_tests: bool = False) -> list[Node]:
    found = []
    for node in parts(scope):
        if node.kind() == "attribute_item":
            continue
        if is_all_tests or is_test(node) or any(_CFG_TEST.match(each.text()) for each in attributes(node)):
            found.append(node)
        elif node.kind() == "mod_item" and (body := node.field("body")):
            found += _blocks(body)
    return found


def _span(node: Node) -> tuple[int, int]:
    return start([*attributes(node), node][0]), end(node)


def _items(node: Node, outer: tuple[str, ...], conditions: tuple[Node, ...] = ()) -> list[InlineTest]:
    """Return the items in a block. A module's attributes count as part of each, since they can turn it off."""
    names = (*outer, field_text(node, "name") or field_text(node, "type") or node.kind())
    marks = (*conditions, *attributes(node))
    if node.kind() == "mod_item" and (body := node.field("body")):
        inner = [each for each in parts(body) if each.kind() == "inner_attribute_item"]
        kept = (*(each for each in (*marks, *inner) if "cfg" in each.text()),)
        items = [each for each in parts(body) if not each.kind().endswith("attribute_item")]
        return [test for item in items for test in _items(item, names, kept)]
    if node.kind() == "use_declaration":  # Imports follow the code when it moves. One that renames is a definition.
        aliases = [field_text(clause, "alias") for clause in find(node, "use_as_clause")]
        return [InlineTest("::".join([*outer, alias]), *_span(node), tokens(node)) for alias in aliases]
    return [InlineTest("::".join(names), *_span(node), tokens(*marks, node))]


def _with_what_shadows(items: list[InlineTest]) -> list[InlineTest]:
    """Record which neighbours each test names, since a new neighbour hides what `use super::*` gave that name."""
    defined = {item.name.rpartition("::")[2] for item in items}
    return [replace(item, content=(*item.content, *sorted(defined.intersection(item.content)))) for item in items]


def _doctests(source: Source) -> list[InlineTest]:
    found = []
    opened: tuple[int, int, str] | None = None  # an open fence's line, offset and options
    words: list[str] = []
    offset = 0
    for number, line in enumerate(source.text.split("\n"), start=1):
        comment = _DOC_COMMENT.match(line)
        text = line[comment.end() :].strip() if comment else ""
        if not comment:
            opened = None
        elif text.startswith("```") and opened is None:
            opened, words = (number, offset, text.lstrip("`")), []
        elif text.startswith("```") and opened:
            if _RUST_FENCE.fullmatch(opened[2]):
                content = (opened[2].replace("rust", "").strip(", "), "".join(words))
                found.append(InlineTest(f"doctest at line {opened[0]}", opened[1], offset + len(line), content))
            opened = None
        elif not text.startswith("//"):
            words += text.split()
        offset += len(line) + 1
    return found
