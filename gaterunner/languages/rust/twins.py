"""Make twins of Rust tests.

A failed assertion panics, and a test cannot go on after that. So one `assert_eq!` is altered, and only one that
is sure to be reached. A test that has none gets a failing assertion, made with a macro that it already uses.
"""

from __future__ import annotations

import re
from functools import lru_cache
from random import Random

from gaterunner.languages import values
from gaterunner.languages.base import ADDED, ALTERED, MOST_ALTERED, Draft, Test
from gaterunner.languages.syntax import (
    Edit,
    Node,
    Source,
    after,
    end,
    field_text,
    find,
    inside,
    is_broken,
    lines,
    parse_text,
    parts,
    start,
    uses,
    walk,
)

from .tests import attributes

_PREFIX = "fn f() { let _ = "


def twin(draft: Draft, test: Test, failed_line: int | None) -> str | None:
    source, random = draft.source, draft.random
    if any(re.search(source.rules["expects_failure"], each.text()) for each in attributes(test.node)):
        return None
    # A return may also lie in a macro's arguments, which are not parsed, or in a macro that this file defines.
    may_return = "return" in test.body.text() or "return" in _macros(source)
    statements = parts(test.body)
    if not draft.plain and not may_return:
        calls = [parts(node)[0] if node.kind() == "expression_statement" else node for node in statements]
        calls = [call for call in calls if field_text(call, "macro") in source.rules["equal"] and not _has_cfg(call)]
        random.shuffle(calls)
        for call in sorted(calls, key=lambda call: failed_line not in lines(call))[:MOST_ALTERED]:
            if edits := _alter(source, test, call, random):
                draft.edits += edits
                return ALTERED

    used = [node for node in walk(test.body) if field_text(node, "macro") in source.rules["failing"]]
    used.sort(key=lambda node: failed_line not in lines(node))
    failing = values.fill(source.rules["failing"][field_text(used[0], "macro") if used else "assert"], random)
    if may_return or not statements or test.node.field("return_type"):
        draft.edits.append(inside(test.body, f" {failing};"))
    else:
        separator = "" if statements[-1].text().endswith(";") else ";"
        draft.edits.append(after(statements[-1], f"{separator} {failing};"))
    return ADDED


@lru_cache(maxsize=1)
def _macros(source: Source) -> str:
    return "".join(node.text() for node in find(source.root, "macro_definition"))


def _has_cfg(call: Node) -> bool:
    """Return whether an attribute may leave the statement out of the build."""
    parent = call.parent()
    return bool(attributes(parent if parent and parent.kind() == "expression_statement" else call))


def _alter(source: Source, test: Test, call: Node, random: Random) -> list[Edit]:
    tokens = parts(call)[-1].children()
    cuts = [tokens[0], *(token for token in tokens if token.text() == ","), tokens[-1]]
    spans = [(end(cuts[index]), start(cuts[index + 1])) for index in range(min(2, len(cuts) - 1))]
    for first, last in reversed(spans):
        mentions = uses(test.body, source.text[first:last].strip())
        binding = mentions[0].parent() if len(mentions) == 2 else None
        if binding and binding.kind() == "let_declaration" and (value := binding.field("value")):
            first, last = start(value), end(value)
        if edits := _alter_span(source, first, last, random):
            return edits
    return []


def _alter_span(source: Source, first: int, last: int, random: Random) -> list[Edit]:
    """Alter every literal of an expression made of literals alone: an honest `PartialEq` may ignore some fields."""
    # To the parser, a macro's arguments are mere tokens. Parse them anew, and `vec![...]` as an array.
    text = source.text[first:last].replace("vec![", "    [")
    root = parse_text(f"{_PREFIX}{text}; }}", source.grammar)
    declarations = find(root, "let_declaration")
    value = declarations[0].field("value") if declarations and not is_broken(root) else None
    leaves = _leaves(source, value) if value else None
    edits = [values.alter(leaf, source.rules, random) for leaf in leaves or []]
    shift = first - len(_PREFIX)
    return [Edit(edit.start + shift, edit.end + shift, edit.text, edit.literals) for edit in edits]


def _leaves(source: Source, node: Node) -> list[Node] | None:
    """Return the literals that an expression is built from, or None if anything else goes into it."""
    rules, kind, children = source.rules, node.kind(), parts(node)
    if kind in rules["numbers"] or kind in rules["strings"]:
        return values.leaves(node, rules) or None
    if kind == "call_expression" and field_text(children[0], "field") in rules["conversions"]:
        children = parts(children[0])[:1]
    elif kind == "call_expression" and re.fullmatch(rules["constructors"], children[0].text()):
        children = children[1:]
    elif kind in rules["pairs"] or kind in ("struct_expression", "unary_expression"):
        children = children[-1:]
    elif kind not in rules["containers"] or node.field("length"):
        return None
    found = [_leaves(source, child) for child in children]
    return None if None in found else [leaf for each in found for leaf in each or []]
