"""Spell faults in Rust. A crate may deny unused code, so what a fault drops stays there, in a dead branch."""

from __future__ import annotations

import re

from gaterunner.languages.base import Replacement
from gaterunner.languages.syntax import Node, Source, field_text, find, parts

# For each pattern of a return type, another value of that type. {} stands for the value that was returned.
_OTHER_VALUES = {
    r"bool": "!({})",
    r"[iu](\d+|size)": "({}) + 1",
    r"f\d+": "({}) + 1.0",
    r"String": "String::new()",
    r"&('\w+ )?str": '""',
    r"Vec<.*>": "Vec::new()",
    r"Option<.*>": "None",
    r"(\w+::)*Result<\(\)(,.*)?>": "Ok(())",
}


def negated(condition: Node) -> str | None:
    text = condition.text()
    if condition.kind() in ("let_condition", "let_chain"):
        return None
    if condition.kind() == "unary_expression" and text.startswith("!"):
        return text[1:]
    return f"!{text}" if condition.kind() in ("identifier", "field_expression", "call_expression") else f"!({text})"


def dropped(statement: Node) -> str:
    return f"if false {{ {statement.text()} }}"


def returned(source: Source) -> list[Node]:
    values = [value for expression in find(source.root, "return_expression") for value in parts(expression)]
    for function in find(source.root, "function_item"):
        values += _last_values(function.field("body"))
    return values


def _last_values(node: Node | None) -> list[Node]:
    """Return the expressions whose value a block ends with: one for each branch of a final `if` or `match`."""
    waiting, values = [node], []
    while waiting:
        node = waiting.pop()
        if node is None or node.text().endswith(";"):
            continue
        if node.kind() in ("block", "expression_statement", "else_clause"):
            waiting += parts(node)[-1:]
        elif node.kind() == "if_expression":
            waiting += [node.field("consequence"), node.field("alternative")]
        elif node.kind() == "match_expression":
            waiting += [arm.field("value") for arm in parts(node.field("body"))]
        elif not re.match(r"(return|loop|for|while|fn)\b|(panic|unreachable|todo|unimplemented)!", node.text()):
            values.append(node)
    return values


def other_value(value: Node, function: Node) -> Replacement | None:
    kind = field_text(function, "return_type")
    inner = re.fullmatch(r"(?:\w+::)*Result<([\w&' ]+|\w+<[^,]*>)(?:,.*)?>", kind)
    if inner and value.kind() == "call_expression" and field_text(value, "function") == "Ok":
        kind, value = inner[1], next(iter(parts(value.field("arguments"))), value)
    other = next((other for pattern, other in _OTHER_VALUES.items() if re.fullmatch(pattern, kind)), None)
    text = value.text()
    if other is None or text in (other, "vec![]"):
        return None
    if "{}" in other:
        return Replacement(value, other.format(text))
    return Replacement(value, other, f"if false {{ {text} }} else {{ {other} }}")


def lenient(path: str, text: str) -> str:
    return text
