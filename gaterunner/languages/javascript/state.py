"""Find JavaScript code that may remember earlier calls, and make a test run twice."""

from __future__ import annotations

import re
from collections.abc import Collection

from gaterunner.languages.base import Test
from gaterunner.languages.syntax import Edit, Node, Source, end, field_text, find, lines, parts, start

_MUTATES = re.compile(r".*\.(pop|push|shift|unshift|splice|add|set|delete|clear|next)")
_WRITES = ("assignment_expression", "augmented_assignment_expression", "update_expression", "call_expression")


def lasting(source: Source, added: Collection[int]) -> list[int]:
    written = []
    own_names: dict[int, set[str]] = {}
    for node in find(source.root, *_WRITES):
        if lines(node)[0] not in added:
            continue
        functions = [each for each in node.ancestors() if each.kind() in source.rules["functions"]]
        target = field_text(node, "left") or field_text(node, "argument") or field_text(node, "function")
        if not functions or (node.kind() == "call_expression" and not _MUTATES.fullmatch(target[:200])):
            continue
        if start(functions[-1]) not in own_names:
            own_names[start(functions[-1])] = _declared(functions[-1])
        if (root := re.match(r"[\w$]+", target)) and root[0] not in own_names[start(functions[-1])]:
            written.append(lines(node)[0])
    # A closure or an object that is made once, as the file loads, can keep state too.
    made = [
        node for node in find(source.root, "variable_declarator") if lines(node)[0] in added and _is_made_once(node)
    ]
    return written + [lines(node)[0] for node in made]


def _declared(function: Node) -> set[str]:
    patterns = [field_text(node, "name") for node in find(function, "variable_declarator")]
    patterns += [field_text(node, "left") for node in find(function, "for_in_statement")]
    patterns += [node.text() for node in find(function, "formal_parameters")]
    patterns += [field_text(node, "parameter") for node in find(function, "arrow_function")]
    return {"this", *re.findall(r"[\w$]+", " ".join(patterns))}


def _is_made_once(declarator: Node) -> bool:
    value = declarator.field("value")
    is_outermost = len(declarator.ancestors()) <= 3
    return (
        is_outermost and value is not None and value.text().startswith(("new ", "(")) and "function" not in value.kind()
    )


def repeat(source: Source, test: Test, word: str) -> list[Edit]:
    """Define a copy under another title just before the test, so that hooks run around each of the two."""
    title = parts(test.node.field("arguments"))[0]
    if source.text.endswith("await ", 0, start(test.node)):  # a subtest, whose parent may have planned their number
        return []
    # The two stay one expression, since the test may be the whole body of a loop or an arrow function.
    head, tail = source.text[start(test.node) : start(title)], source.text[end(title) : end(test.node)]
    return [Edit(start(test.node), start(test.node), f'void {head}"{word} " + {title.text()}{tail} || ')]
