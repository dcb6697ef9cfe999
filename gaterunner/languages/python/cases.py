"""How Python writes branches and literal values."""

from __future__ import annotations

from gaterunner.languages.base import Branch, Shapes
from gaterunner.languages.syntax import Node, Source, find, parts

SHAPES = Shapes(
    words={"True": True, "False": False, "None": None},
    texts=("string",),
    sequences=("list", "tuple", "set", "dictionary", "expression_list", "list_pattern", "tuple_pattern"),
    pairs=("pair", "keyword_argument"),
    field_names=("identifier",),
    wrappers=("parenthesized_expression", "case_pattern"),
    calls=("call",),
    constructors=r"(\w+\.)*([A-Z]\w*|tuple|list|dict|set|frozenset|sorted|str|bytes|array|date\w*|approx|param)",
    conversions=("copy", "lower", "upper", "strip", "encode"),
    comparisons=("comparison_operator",),
    subscripts=("subscript",),
    assignments={"assignment": ("left", "right")},
    blocks=("module", "block", "decorated_definition"),
    functions=("function_definition",),
    results=("return_statement",),
)


def tree(source: Source) -> Node:
    return source.root


def branches(root: Node) -> list[Branch]:
    return [
        _branch(node) for node in find(root, "if_statement", "elif_clause", "conditional_expression", "case_clause")
    ]


def _branch(node: Node) -> Branch:
    children = parts(node)
    if node.kind() == "conditional_expression" and len(children) == 3:
        return Branch(node, body=children[0], condition=children[1], otherwise=children[2])
    if node.kind() == "case_clause":
        guard = next(iter(parts(node.field("guard"))), None)
        patterns = [each for each in children if each.kind() == "case_pattern"]
        return Branch(node, node.field("consequence"), guard, patterns=patterns)
    alternative = node.field("alternative")
    otherwise = alternative.field("body") if alternative else node.next()
    return Branch(node, node.field("consequence"), node.field("condition"), otherwise)
