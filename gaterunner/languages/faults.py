"""Choose the faults that `falsify --changed` puts into the changed lines of a source file.

A statement gets at most one fault, and so does a line. Each operator below offers what it can, and the first offer
for a statement wins, so the same text always gets the same faults. policy/faults.toml says where none goes.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from gaterunner.util import tables

from . import inline, language_of
from .base import Faults, Replacement
from .syntax import Edit, Node, Source, end, field_text, find, is_within, lines, parse, parts, start

_MOST_DEPTH = 200  # a node that lies deeper is in generated code, and walking up from each would be slow


@dataclass(frozen=True)
class Alteration:
    """One fault. `original` and `replacement` are as a reader sees them; an empty `replacement` drops the text."""

    line: int
    original: str
    replacement: str
    edit: Edit


def is_skipped(path: str) -> bool:
    """Return whether a file is of a kind that nobody writes tests for, such as an example or generated code."""
    return bool(re.search(_common()["skipped_paths"], path))


def is_comment(line: str) -> bool:
    """Return whether a line, in a language that we cannot parse, looks blank or like a comment."""
    return bool(re.match(_common()["comment_line"], line))


def is_built(path: str) -> bool:
    """Return whether a fault in this file may keep it from building, as it may in any language that we do not know."""
    language = language_of(path)
    return not language.faults or bool(_rules(language.name)["is_built"])


def choose(path: str, content: bytes, changed: Collection[int]) -> list[Alteration]:
    """Return the faults for these lines, in the order of the file."""
    offered, source = language_of(path).faults, parse(path, content)
    if not (offered and source):
        return []
    return _Chooser(source, offered, set(changed).difference(inline.lines(path, content))).choose()


def applied(path: str, content: bytes, edit: Edit) -> bytes:
    """Return the file with one fault in it."""
    text = content.decode(errors="surrogateescape")
    altered = text[: edit.start] + edit.text + text[edit.end :]
    offered = language_of(path).faults
    return (offered.lenient(path, altered) if offered else altered).encode(errors="surrogateescape")


def _common() -> dict[str, Any]:
    common: dict[str, Any] = tables.load("faults")["all"]
    return common


def _rules(language: str) -> dict[str, Any]:
    table = tables.load("faults")
    return {**table.get(table[language].get("like"), {}), **table[language]}


class _Chooser:
    def __init__(self, source: Source, language: Faults, changed: set[int]) -> None:
        self._source, self._language, self._changed = source, language, changed
        self._rules = _rules(source.language)

    def choose(self) -> list[Alteration]:
        chosen: dict[int, Alteration] = {}
        statements: set[int] = set()
        for operator in (self._boundaries, self._negations, self._swaps, self._returns, self._drops, self._literals):
            for node, alteration in operator():
                statement = start(self._statement_of(node))
                if statement not in statements and alteration.line not in chosen:
                    statements.add(statement)
                    chosen[alteration.line] = alteration
        return [chosen[line] for line in sorted(chosen)]

    def _boundaries(self) -> Iterator[tuple[Node, Alteration]]:
        for node, left, operator, right in self._operations():
            # One more turn of a counting loop either crashes or does nothing, and neither asks for a test.
            if operator not in _common()["boundaries"] or self._statement_of(node).kind() == "for_statement":
                continue
            if not self._is_clamp(node, left, right):
                yield node, self._with_operator(node, left, operator, right, _common()["boundaries"][operator])

    def _negations(self) -> Iterator[tuple[Node, Alteration]]:
        for node in find(self._source.root, *self._rules["conditions"]):
            condition = self._condition_of(node)
            while condition and condition.kind() == "parenthesized_expression" and len(parts(condition)) == 1:
                condition = parts(condition)[0]
            if not (condition and self._is_eligible(condition)) or condition.kind() in self._rules["flags"]:
                continue
            if negated := self._language.negated(condition):
                yield node, self._alteration(Replacement(condition, negated))

    def _swaps(self) -> Iterator[tuple[Node, Alteration]]:
        for node, left, operator, right in self._operations():
            joins_text = operator in ("+", "*") and find(node, *self._rules["strings"])
            if operator in self._rules["swaps"] and not joins_text:
                yield node, self._with_operator(node, left, operator, right, self._rules["swaps"][operator])

    def _returns(self) -> Iterator[tuple[Node, Alteration]]:
        for value in self._language.returned(self._source):
            # A value that holds whole statements, such as a closure, is new only if its first line is.
            is_new = lines(value)[0] in self._changed or not find(value, *self._rules["blocks"])
            function = next((each for each in value.ancestors() if each.kind() in self._rules["functions"]), None)
            if function and is_new and self._is_eligible(value):
                other = self._other_literal(value) or self._language.other_value(value, function)
                if other:
                    yield value, self._alteration(other)

    def _drops(self) -> Iterator[tuple[Node, Alteration]]:
        for node in find(
            self._source.root, *self._rules["calls"], *self._rules["assignments"], *self._rules["dropped"]
        ):
            if lines(node)[0] not in self._changed:
                continue
            parent = node.parent()
            statement = parent if parent and parent.kind() == "expression_statement" else node
            if statement is node and not node.kind().endswith("_statement"):
                continue
            is_in_header = start(self._statement_of(statement)) != start(statement)  # such as the step of a loop
            if is_in_header or self._is_skipped_call(node):
                continue
            if self._has_lasting_effect(node) and self._is_eligible(node):
                yield node, self._alteration(Replacement(statement, "", self._language.dropped(statement)))

    def _literals(self) -> Iterator[tuple[Node, Alteration]]:
        for node in find(self._source.root, *self._rules["assignments"]):
            value = node.field("right") or node.field("value")
            if value and value.kind() == "expression_list" and len(parts(value)) == 1:
                value = parts(value)[0]
            if value and self._is_eligible(value) and (other := self._other_literal(value)):
                yield node, self._alteration(other)

    def _operations(self) -> Iterator[tuple[Node, Node, str, Node]]:
        """Yield each eligible operation whose operator is on a changed line, with its operands and its operator."""
        for node in find(self._source.root, *self._rules["operations"]):
            operands = parts(node)
            if len(operands) < 2:
                continue
            left, right = operands[:2]
            is_changed = lines(left)[-1] in self._changed or lines(right)[0] in self._changed
            if is_changed and self._is_eligible(node):
                yield node, left, self._source.text[end(left) : start(right)].strip(), right

    def _with_operator(self, node: Node, left: Node, operator: str, right: Node, other: str) -> Alteration:
        text = self._source.text
        at = text.index(operator, end(left))
        edit = Edit(at, at + len(operator), other)
        line = lines(left)[-1] if lines(left)[-1] in self._changed else lines(right)[0]
        row = text[text.rfind("\n", 0, at) + 1 : at + 200].partition("\n")[0]
        if row.count(operator) == 1 and operator not in ("and", "or"):
            return Alteration(line, operator, other, edit)
        # The operator alone would not tell a reader which one is meant.
        return Alteration(line, node.text(), text[start(node) : edit.start] + other + text[edit.end : end(node)], edit)

    def _alteration(self, other: Replacement) -> Alteration:
        line = next((line for line in lines(other.node) if line in self._changed), lines(other.node)[0])
        edit = Edit(start(other.node), end(other.node), other.shown if other.built is None else other.built)
        return Alteration(line, other.node.text(), other.shown, edit)

    def _other_literal(self, node: Node) -> Replacement | None:
        text = node.text()
        if node.kind() in self._rules["flags"]:
            return Replacement(node, {"true": "false", "false": "true", "True": "False", "False": "True"}[text])
        if node.kind() in self._rules["numbers"] and (whole := re.fullmatch(r"(0|[1-9]\d{0,17})(\.\d+)?", text)):
            return Replacement(node, f"{int(whole[1]) + 1}{whole[2] or ''}")
        return None

    def _is_clamp(self, comparison: Node, left: Node, right: Node) -> bool:
        """Return whether this is like `if x > most: x = most`, which does the same on either side of its boundary."""
        branch = next((each for each in comparison.ancestors() if each.kind() in self._rules["conditions"]), None)
        condition = branch and self._condition_of(branch)
        if not (branch and condition and is_within(comparison, condition)):
            return False
        body = branch.field("consequence")
        text = body.text() if body else branch.text().replace(condition.text(), "", 1)
        either = f"({re.escape(left.text())}|{re.escape(right.text())})"
        return bool(re.search(rf"(?m)(^|[=?:{{]|\breturn|\belse)\s*-?{either}\s*($|[;:}}]|if\b)", text))

    def _has_lasting_effect(self, node: Node) -> bool:
        """Dropping a plain local's assignment only makes its next use crash, which any test would notice."""
        if node.kind() not in self._rules["assignments"]:
            return True
        target, value = node.field("left"), node.field("right")
        if not (target and value):
            return False
        is_update = re.fullmatch(r"[^\w\s:]+=", self._source.text[end(target) : start(value)].strip())
        return bool(is_update) or not re.fullmatch(r"[\w, ()]+", target.text())

    def _condition_of(self, node: Node) -> Node | None:
        place = self._rules["conditions"][node.kind()]
        if isinstance(place, str):
            return node.field(place)
        return next(iter(parts(node)[place:]), None)

    def _statement_of(self, node: Node) -> Node:
        while (parent := node.parent()) and parent.kind() not in self._rules["blocks"]:
            if node.kind() in self._rules["arms"]:
                break
            node = parent
        return node

    def _is_eligible(self, node: Node) -> bool:
        """Return whether the node touches a changed line, and is something that a test could be written for."""
        if self._changed.isdisjoint(lines(node)):
            return False
        above = node.ancestors()
        if len(above) > _MOST_DEPTH or re.match(self._rules["skipped_statements"], self._statement_of(node).text()):
            return False
        return not any(self._shields(each, node) for each in above)

    def _shields(self, outer: Node, node: Node) -> bool:
        """Return whether `outer`, which holds `node`, keeps faults away from it."""
        kind, rules = outer.kind(), self._rules
        if kind == "ERROR" or kind in rules["skipped_kinds"] or self._is_skipped_call(outer):
            return True
        if kind in rules["functions"] and re.fullmatch(rules["skipped_functions"], field_text(outer, "name")):
            return True
        if kind in rules["assignments"] and re.search(_common()["skipped_names"], parts(outer)[0].text()):
            return node.kind() in rules["numbers"] or node.kind() in rules["flags"]
        return kind in rules["conditions"] and self._is_skipped_branch(outer, node)

    def _is_skipped_branch(self, branch: Node, node: Node) -> bool:
        condition, body, other = self._condition_of(branch), branch.field("consequence"), branch.field("alternative")
        if not condition or (other and start(node) >= start(other)):
            return False
        if re.search(self._rules["skipped_conditions"], condition.text()):
            return True
        if not body or other:
            return False
        statements = [body]
        while len(statements) == 1 and statements[0].kind() in self._rules["blocks"]:
            statements = parts(statements[0])
        return all(
            each.kind() == "expression_statement" and all(map(self._is_skipped_call, parts(each)))
            for each in statements
        )

    def _is_skipped_call(self, node: Node) -> bool:
        if node.kind() not in self._rules["calls"]:
            return False
        if function := node.field("function"):
            return bool(re.fullmatch(self._rules["skipped_calls"], function.text()))
        return any(map(self._is_skipped_call, parts(node)))  # an `await`, say, around such a call
