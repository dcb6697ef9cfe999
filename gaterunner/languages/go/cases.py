"""How Go writes branches and literal values."""

from __future__ import annotations

from gaterunner.languages.base import Branch, Shapes
from gaterunner.languages.syntax import Node, Source, find, parts

SHAPES = Shapes(
    words={"true": True, "false": False, "nil": None},
    texts=("interpreted_string_literal", "raw_string_literal", "rune_literal"),
    sequences=("literal_value", "expression_list"),
    bare_lists=("expression_list",),
    pairs=("keyed_element",),
    field_names=("identifier",),
    wrappers=("parenthesized_expression", "composite_literal", "literal_element"),
    calls=("call_expression", "type_conversion_expression"),
    constructors=r"u?int\d*|float\d+|string|rune|byte|\[\]\w+|time\.Duration|big\.New\w+|fmt\.Sprint",
    conversions=(),
    comparisons=("binary_expression",),
    subscripts=("index_expression",),
    assignments={
        "short_var_declaration": ("left", "right"),
        "assignment_statement": ("left", "right"),
        "var_spec": ("name", "value"),
        "const_spec": ("name", "value"),
    },
    blocks=("source_file", "block", "statement_list"),
    functions=("function_declaration", "method_declaration", "func_literal"),
    results=("return_statement",),
)


def tree(source: Source) -> Node:
    return source.root


def branches(root: Node) -> list[Branch]:
    return [_branch(node) for node in find(root, "if_statement", "expression_case")]


def _branch(node: Node) -> Branch:
    if node.kind() == "if_statement":
        otherwise = node.field("alternative") or node.next()
        return Branch(node, node.field("consequence"), node.field("condition"), otherwise)
    switch, values = node.parent(), parts(node.field("value"))
    body = next((each for each in parts(node) if each.kind() == "statement_list"), None)
    if switch and switch.field("value"):
        return Branch(node, body, patterns=values)
    return Branch(node, body, next(iter(values), None))  # In a switch with no value, each case is a condition.
