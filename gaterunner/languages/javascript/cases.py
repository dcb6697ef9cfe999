"""How JavaScript and TypeScript write branches and literal values."""

from __future__ import annotations

from gaterunner.languages.base import Branch, Shapes
from gaterunner.languages.syntax import Node, Source, find

SHAPES = Shapes(
    words={"true": True, "false": False, "null": None, "undefined": None},
    texts=("string", "template_string"),
    sequences=("array", "object"),
    pairs=("pair",),
    field_names=("property_identifier",),
    wrappers=("parenthesized_expression", "as_expression", "satisfies_expression"),
    calls=("call_expression", "new_expression"),
    constructors=r"(?!\w*Error)[A-Z]\w*|Object\.freeze|JSON\.stringify|Promise\.resolve|\w+\.(from|of)",
    conversions=("join", "toString", "slice"),
    comparisons=("binary_expression",),
    subscripts=("subscript_expression",),
    assignments={"variable_declarator": ("name", "value"), "assignment_expression": ("left", "right")},
    blocks=("program", "statement_block", "switch_case", "else_clause"),
    functions=("function_declaration", "function_expression", "arrow_function", "method_definition"),
    results=("return_statement",),
)


def tree(source: Source) -> Node:
    return source.root


def branches(root: Node) -> list[Branch]:
    return [_branch(node) for node in find(root, "if_statement", "ternary_expression", "switch_case")]


def _branch(node: Node) -> Branch:
    if node.kind() != "switch_case":
        otherwise = node.field("alternative") or node.next()
        return Branch(node, node.field("consequence"), node.field("condition"), otherwise)
    body: Node | None = node
    for _ in range(20):  # A case with no statements falls through to the next.
        if body and not body.field("body"):
            body = body.next()
    value = node.field("value")
    return Branch(node, body, patterns=[value] if value else [])
