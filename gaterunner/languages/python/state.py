"""Find Python code that may remember earlier calls, and make a test run twice."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache

from gaterunner.languages.base import Test
from gaterunner.languages.syntax import Edit, Node, Source, end, field_text, find, lines, parts, start

_MUTATES = re.compile(r".*\.(pop\w*|append\w*|add|remove|discard|extend|insert|update|setdefault|clear|send|rotate)")
# Calls whose result keeps no state that a later call could see.
_CONSTANT = re.compile(r".*\b(compile|getLogger|frozenset|tuple|TypeVar|NewType|namedtuple|object|Path|Decimal)")
_DISPLAYS = ("list", "dictionary", "set", "list_comprehension", "dictionary_comprehension", "generator_expression")


def lasting(source: Source, added: Collection[int]) -> list[int]:
    written, defined = [], []
    for node in find(
        source.root, "global_statement", "nonlocal_statement", "assignment", "augmented_assignment", "call"
    ):
        if (line := lines(node)[0]) not in added:
            continue
        function = next((each for each in node.ancestors() if each.kind() == "function_definition"), None)
        if function and _writes_outside(node, function):
            written.append(line)
        elif not function and node.kind() == "assignment" and _is_mutable(node.field("right")):
            defined.append(line)
    defaults = find(source.root, "default_parameter", "typed_default_parameter")
    defined += [lines(node)[0] for node in defaults if lines(node)[0] in added and _is_mutable(node.field("value"))]
    return written + defined


def _is_mutable(value: Node | None) -> bool:
    if value is not None and value.kind() == "call":
        return not _CONSTANT.fullmatch(field_text(value, "function")[:200])
    return value is not None and value.kind() in _DISPLAYS


def _writes_outside(node: Node, function: Node) -> bool:
    """Return whether a statement or a call changes something that is not the function's own."""
    if node.kind() in ("global_statement", "nonlocal_statement"):
        return True
    target = field_text(node, "left") or field_text(node, "function")
    if node.kind() == "call":
        if target in ("next", "setattr"):
            target = "".join(each.text() for each in parts(node.field("arguments"))[:1])
        elif not _MUTATES.fullmatch(target[:200]):
            return False
    if re.match(r"cls\b|type\(|globals\(|\w+\.__class__", target):
        return True
    if not (root := re.match(r"\w+", target)):
        return False
    shared, own = _names_of(function.text(), field_text(function, "parameters"))
    return root[0] in shared or not (root[0] in own or (node.kind() != "call" and root[0] == target))


@lru_cache(maxsize=8)
def _names_of(function: str, parameters: str) -> tuple[set[str], set[str]]:
    """Return the names that a function declares global or nonlocal, and those that it binds for itself."""
    declared = re.findall(r"\b(?:global|nonlocal)\b(.*)", function)
    bound = re.findall(r"(?m)^[ \t]*(\w+(?:, ?\w+)*) ?(?:=(?!=)|: \w)|\bfor\b(.{1,200}?)\bin\b|\bas (\w+)", function)
    own = " ".join([parameters, *map("".join, bound)])
    return set(re.findall(r"\w+", " ".join(declared))), set(re.findall(r"\w+", own))


def repeat(source: Source, test: Test, word: str) -> list[Edit]:
    """Put a copy before the test, so that each of the two gets fixtures of its own."""
    parent, name = test.node.parent(), test.node.field("name")
    whole = parent if parent and parent.kind() == "decorated_definition" else test.node
    if name is None:
        return []
    indent = source.text[source.text.rfind("\n", 0, start(whole)) + 1 : start(whole)].lstrip("\ufeff")
    # unittest runs a class's tests in the order of their names, where a digit comes before every letter.
    first_name = re.sub(r"^(test_?)?", rf"\g<0>0{word}_" if name.text().startswith("test") else f"{word}_", name.text())
    copy = source.text[start(whole) : start(name)] + first_name + source.text[end(name) : end(whole)]
    return [Edit(start(whole), start(whole), f"{copy}\n{indent}")]
