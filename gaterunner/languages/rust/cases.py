"""How Rust writes branches and literal values."""

from __future__ import annotations

import re

from gaterunner.languages.base import Branch, Shapes
from gaterunner.languages.syntax import Node, Source, end, find, parse_text, parts, start

SHAPES = Shapes(
    words={"true": True, "false": False, "None": None},
    texts=("string_literal", "raw_string_literal", "char_literal"),
    sequences=(
        "array_expression",
        "tuple_expression",
        "field_initializer_list",
        "slice_pattern",
        "tuple_pattern",
        "tuple_struct_pattern",
    ),
    bare_lists=("tuple_struct_pattern",),
    pairs=("field_initializer",),
    field_names=("field_identifier",),
    wrappers=("parenthesized_expression", "struct_expression", "reference_expression", "type_cast_expression"),
    calls=("call_expression",),
    constructors=r"(\w+::)*[A-Z]\w*(::(from|new))?",
    conversions=("to_string", "to_owned", "to_vec", "into", "as_str", "as_slice", "as_bytes", "unwrap"),
    comparisons=("binary_expression",),
    subscripts=("index_expression",),
    assignments={
        "let_declaration": ("pattern", "value"),
        "const_item": ("name", "value"),
        "static_item": ("name", "value"),
        "assignment_expression": ("left", "right"),
    },
    blocks=("source_file", "block", "declaration_list", "else_clause"),
    functions=("function_item",),
    results=("return_expression",),
)


def tree(source: Source) -> Node:
    """The parser leaves a macro's arguments as mere tokens. So spell each macro as a call, and `vec!` as an array."""
    pieces, done = [], 0
    for macro in find(source.root, "macro_invocation"):
        if start(macro) >= done:
            as_array = re.sub(r"\bvec!(?=\[)", "    ", macro.text())
            pieces += [source.text[done : start(macro)], re.sub(r"(?<=\w)!(?=\()", "_", as_array)]
            done = end(macro)
    return parse_text("".join(pieces) + source.text[done:], source.grammar) if pieces else source.root


def branches(root: Node) -> list[Branch]:
    return [_branch(node) for node in find(root, "if_expression", "match_arm")]


def _branch(node: Node) -> Branch:
    if pattern := node.field("pattern"):
        return Branch(node, node.field("value"), pattern.field("condition"), patterns=parts(pattern)[:1])
    condition, statement = node.field("condition"), node.parent()
    if condition and (pattern := condition.field("pattern")):  # `if let`
        return Branch(node, node.field("consequence"), patterns=[pattern])
    otherwise = node.field("alternative") or (statement.next() if statement else None)
    return Branch(node, node.field("consequence"), condition, otherwise)
