"""Work out the values that a file spells as literals, in a form that is the same for each language."""

from __future__ import annotations

import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from typing import TypeAlias

from .base import Cases
from .syntax import Node, Source, find, parts
from .values import read_number


class Word(Enum):
    """Python's own True would equal the number 1, and its None stands here for an expression that is no literal."""

    TRUE = True
    FALSE = False
    NOTHING = None


# A list, a set or a record is a tuple of its items. A mapping is a tuple of pairs.
Value: TypeAlias = "int | float | str | Word | tuple[Value, ...]"

_QUOTED = re.compile(r"""(\w*)#*('''|\"\"\"|['"`])(.*)\2#*""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]{1,5})\}|(.))")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0"}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
# These bound the work that a file can ask for, by nesting values or by doubling one again and again.
_DEEPEST, _LARGEST_NUMBER, _LONGEST_TEXT, _MOST_NAMED_ITEMS = 25, 10**40, 10_000, 1000


def atoms(value: Value) -> Iterator[Value]:
    """Yield the numbers, texts and words that a value is made of."""
    if isinstance(value, tuple):
        for item in value:
            yield from atoms(item)
    else:
        yield value


def operator_of(node: Node) -> str:
    """Return the operator of an expression, such as `==` or `not in`."""
    return " ".join(child.text() for child in node.children() if not child.is_named())


class Literals:
    """The literal values in one file. A name that is assigned only once stands for its value."""

    def __init__(self, source: Source, cases: Cases) -> None:
        self.shapes = cases.SHAPES
        self.root = cases.tree(source)
        self._numbers = source.rules["numbers"]
        self._assigned: dict[str, list[Node]] = defaultdict(list)
        self._named: dict[str, Value | None] = {}
        for node in find(self.root, *self.shapes.assignments):
            target, value = self.assignment(node)
            if target and value:
                self._assigned[target.text()].append(value)

    def assignment(self, node: Node) -> tuple[Node | None, Node | None]:
        """Return the target and the value of an assignment, or two Nones if the node is something else."""
        if node.kind() not in self.shapes.assignments:
            return None, None
        target, value = self.shapes.assignments[node.kind()]
        return node.field(target), node.field(value)

    def definition(self, node: Node) -> Node | None:
        """Return the expression that a name stands for, if the file assigns it just once."""
        if node.kind() != "identifier":
            return None
        found = self._assigned.get(node.text(), [])
        return found[0] if len(found) == 1 else None

    def call(self, node: Node) -> tuple[str, Node | None, list[Node]]:
        """Return what a call names, as it is written, its receiver if it has one, and its arguments."""
        function, *rest = parts(node)
        receiver = parts(function)[0] if len(parts(function)) > 1 else None
        arguments = parts(node.field("arguments")) if node.field("arguments") else rest
        return function.text() if len(function.text()) < 200 else "", receiver, arguments

    def value(self, node: Node | None, depth: int = 0) -> Value | None:
        """Return the value of an expression, or None if anything but literals goes into it."""
        if node is None or depth > _DEEPEST:
            return None
        kind, shapes = node.kind(), self.shapes
        if kind in shapes.texts:
            return _text(node)
        if kind in self._numbers:
            number = read_number(node.text())
            return number[0] if number else None
        children = parts(node)
        if kind in shapes.sequences:
            items = children[1:] if node.field("type") else children  # as in the pattern `Some(3)`
            return self._sequence(items, depth, is_bare=kind in shapes.bare_lists)
        if not children:
            return Word(shapes.words[node.text()]) if node.text() in shapes.words else self._value_of_name(node, depth)
        if kind in shapes.wrappers:
            return self.value(node.field("body") or node.field("value") or children[0], depth + 1)
        if kind in shapes.pairs:
            is_field = self.is_field_name(children[0])
            return self.value(children[-1], depth + 1) if is_field else self._sequence(children, depth)
        if kind in shapes.calls:
            return self._value_of_call(node, depth)
        return self._arithmetic(node, children, depth)

    def is_field_name(self, key: Node) -> bool:
        inner = parts(key)[0] if key.kind() in self.shapes.wrappers and parts(key) else key
        return inner.kind() in self.shapes.field_names and self.definition(inner) is None

    def _sequence(self, children: list[Node], depth: int, *, is_bare: bool = False) -> Value | None:
        items = []
        for child in children:
            if (item := self.value(child, depth + 1)) is None:
                return None
            items.append(item)
        return items[0] if is_bare and len(items) == 1 else tuple(items)

    def _value_of_name(self, node: Node, depth: int) -> Value | None:
        definition, name = self.definition(node), node.text()
        if definition is None:
            return None
        if name not in self._named:
            self._named[name] = None  # in case it is defined by itself
            value = self.value(definition, depth + 1)
            # An empty or zero variable is usually about to be filled, in a way that is no assignment.
            if value not in (None, (), 0, "") and _is_small(value):
                self._named[name] = value
        return self._named[name]

    def _value_of_call(self, node: Node, depth: int) -> Value | None:
        name, receiver, arguments = self.call(node)
        if receiver and name.rpartition(".")[2] in self.shapes.conversions:
            return self.value(receiver, depth + 1)
        if arguments and re.fullmatch(self.shapes.constructors, name):
            return self._sequence(arguments, depth, is_bare=True)
        return None

    def _arithmetic(self, node: Node, children: list[Node], depth: int) -> Value | None:
        """Work out a sign, a sum or a product, so that `25 * 12` hides no 300."""
        sign = operator_of(node)
        if (
            len(children) > 2
            or sign not in (*_ARITHMETIC, "&")
            or (right := self.value(children[-1], depth + 1)) is None
        ):
            return None
        if len(children) == 1:
            return -right if sign == "-" and isinstance(right, int | float) else right
        left = self.value(children[0], depth + 1)
        if isinstance(left, str) and isinstance(right, str) and sign == "+":
            return (left + right)[:_LONGEST_TEXT]
        if isinstance(left, int | float) and isinstance(right, int | float) and sign in _ARITHMETIC:
            return _ARITHMETIC[sign](left, right) if max(abs(left), abs(right)) < _LARGEST_NUMBER else None
        return None


def _is_small(value: Value | None) -> bool:
    return value is not None and all(count < _MOST_NAMED_ITEMS for count, _ in enumerate(atoms(value)))


def _text(node: Node) -> str | None:
    quoted = _QUOTED.fullmatch(node.text())
    if not quoted or any(part.kind() in ("interpolation", "template_substitution") for part in parts(node)):
        return None
    if "r" in quoted[1].lower() or node.kind().startswith("raw"):
        return quoted[3]
    return _ESCAPE.sub(_unescaped, quoted[3])


def _unescaped(escape: re.Match[str]) -> str:
    if digits := escape[1] or escape[2] or escape[3]:
        return chr(int(digits, 16))
    return _ESCAPES.get(escape[4], escape[4])
