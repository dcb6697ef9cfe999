"""Find the places where source code picks its answer by a literal key: a branch, an arm of a switch, a table's row."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from . import language_of
from .base import Branch
from .literals import Literals, Value, Word, operator_of
from .syntax import Node, Source, end, find, lines, parts, start

_EQUAL, _UNEQUAL = ("==", "===", "is", "in"), ("!=", "!==", "is not", "not in")
_ORDER = ("<", "<=", ">", ">=")
_AND, _OR, _NOT = ("and", "&&"), ("or", "||"), ("not", "!")
# Functions and methods, by their last name in lower case and without underscores.
_SAYS_EQUAL = re.compile(r"(is)?(deep|strict|array)*(eq|equals?|equalfold|is|isclose|allclose)|eqignoreasciicase")
_SAYS_PART = re.compile(r"startswith|endswith|hasprefix|hassuffix|includes|contains|has")
_STORES = re.compile(r"set|insert|setdefault|store")
_LENGTH = re.compile(r"len\(.*\)|.*\.(length|size|len\(\))", re.DOTALL)
_MOST_ALTERNATIVES, _MOST_KEYS, _DEEPEST = 200, 50, 30


@dataclass(frozen=True)
class Key:
    """A literal that a condition looks for: as the whole of a value, as a part, as its length, or as a bound."""

    value: Value
    how: Literal["whole", "part", "length", "bound"] = "whole"
    subject: str = ""  # the expression that is compared with it


Keys = tuple[Key, ...]  # all of which must hold


@dataclass(frozen=True)
class KeyedCase:
    """One way through a branch, or one row of a table."""

    line: int
    keys: Keys
    answers: tuple[Value, ...]  # the literals that it returns or assigns
    form: Literal["branch", "arm", "row", "comparison"]
    group: int  # where its condition, switch or table starts, which its siblings share
    table: str | None = None  # the name by which other code can look a row up. None if it is looked up on the spot


def keyed_cases(source: Source) -> list[KeyedCase]:
    """Return each case in a file. There are none if its language cannot be read for them."""
    cases = language_of(source.path).cases
    if cases is None:
        return []
    reader = _Reader(Literals(source, cases))
    branches = cases.branches(reader.literals.root)
    return [*reader.of_branches(branches), *reader.of_comparisons(branches), *reader.of_tables(), *reader.of_stores()]


def branch_lines(source: Source) -> list[range]:
    """Return the lines of each branch, from its condition to its first statement."""
    cases = language_of(source.path).cases
    branches = cases.branches(cases.tree(source)) if cases else []
    firsts = [(branch.node, next(iter(parts(branch.body)), branch.node)) for branch in branches]
    return [range(lines(node)[0], max(lines(node)[0], lines(first)[0]) + 1) for node, first in firsts]


class _Reader:
    def __init__(self, literals: Literals) -> None:
        self.literals, self.shapes = literals, literals.shapes

    def of_branches(self, branches: list[Branch]) -> Iterator[KeyedCase]:
        around: list[tuple[int, Keys]] = []  # the end and the keys of each branch that is still open
        for branch in branches:
            around = [(until, keys) for until, keys in around if start(branch.node) < until]
            outer = around[-1][1] if around else ()
            alternatives = self._alternatives(branch.condition)
            line, group, parent = lines(branch.node)[0], start(branch.node), branch.node.parent()
            form: Literal["branch", "arm"] = "branch"
            if branch.patterns and parent:
                matched = [keys for pattern in branch.patterns for keys in self._patterns(pattern)]
                alternatives, form, group = _both(matched, alternatives), "arm", start(parent)
            for keys in alternatives:
                if (answers := self._answers(branch.body, keys)) or keys:
                    yield KeyedCase(line, _joined(outer, keys), answers, form, group)
            # `if n != 25: return general(n)` leaves the special case for what follows.
            for keys in self._alternatives(branch.condition, negated=True):
                if any(key.how == "whole" for key in keys) and (answers := self._answers(branch.otherwise, keys)):
                    yield KeyedCase(line, keys, answers, "comparison", group)
            if branch.body and len(alternatives) == 1 and start(branch.body) > start(branch.node):
                around.append((end(branch.body), _joined(outer, alternatives[0])))

    def of_comparisons(self, branches: list[Branch]) -> Iterator[KeyedCase]:
        """`return n in (5, 13)` is a branch too, whose answer is true."""
        for node in find(self.literals.root, *self.shapes.results, *self.shapes.functions):
            body = node.field("body") or node
            last = parts(body)[-1:] if body is node or body.kind() in self.shapes.blocks else [body]
            for negated, answer in ((False, Word.TRUE), (True, Word.FALSE)):
                for keys in self._alternatives(last[0], negated) if last else ():
                    if any(key.how == "whole" for key in keys):
                        yield KeyedCase(lines(last[0])[0], keys, (answer,), "comparison", start(node))

    def of_tables(self) -> Iterator[KeyedCase]:
        done = 0
        for table in find(self.literals.root, *self.shapes.sequences):
            rows = [(row, cells) for row in parts(table) if start(table) >= done and (cells := self._cells(row))]
            if not rows:
                continue
            done, name = end(table), self._name_of(table)
            for row, (*keys, answer) in rows:
                yield KeyedCase(lines(row)[0], tuple(map(Key, keys)), (answer,), "row", start(table), name)

    def of_stores(self) -> Iterator[KeyedCase]:
        """Rows that are put into a table one at a time, as by `table[25] = 300` or `table.set(25, 300)`."""
        groups: dict[str, int] = {}
        for node in find(self.literals.root, *self.shapes.assignments, *self.shapes.calls):
            target, assigned = self.literals.assignment(node)
            cells: list[Node] = []
            if target and assigned:
                target = self._inner(target)
                cells = [*parts(target), assigned] if target.kind() in self.shapes.subscripts else []
            elif node.kind() in self.shapes.calls:
                name, receiver, arguments = self.literals.call(node)
                cells = [receiver, *arguments] if receiver and _STORES.fullmatch(_last_name(name)) else []
            if len(cells) == 3:
                key, answer = map(self.literals.value, cells[1:])
                if key is not None and answer is not None:
                    group = groups.setdefault(cells[0].text(), start(node))
                    yield KeyedCase(lines(node)[0], (Key(key),), (answer,), "row", group, cells[0].text())

    def _inner(self, node: Node) -> Node:
        """Return what is inside any brackets."""
        while len(parts(node)) == 1 and node.kind() in (*self.shapes.wrappers, *self.shapes.bare_lists):
            node = parts(node)[0]
        return node

    def _cells(self, row: Node) -> tuple[Value, ...]:
        """Return the keys and then the answer of a table's row, or nothing if it is no row."""
        if row.kind() in self.shapes.pairs:
            key, answer = parts(row)[0], self.literals.value(parts(row)[-1])
            value = key.text() if self.literals.is_field_name(key) else self.literals.value(key)
            return () if value is None or answer is None else (value, answer)
        cells = self.literals.value(row) if parts(row) else None
        return cells if isinstance(cells, tuple) and len(cells) > 1 else ()

    def _name_of(self, table: Node) -> str | None:
        """Return the name that a table is given, "" if it gets none, and None if it is looked up on the spot."""
        for node in table.ancestors()[:6]:
            target, _ = self.literals.assignment(node)
            if target:
                return target.text()
            is_first = start(parts(node)[0]) <= start(table) < end(parts(node)[0])
            is_method = node.kind() in self.shapes.calls and self.literals.call(node)[1] and is_first
            if (node.kind() in self.shapes.subscripts and is_first) or is_method or node.kind().startswith("for"):
                return None
            if node.kind() in self.shapes.blocks:
                break
        return ""

    def _patterns(self, pattern: Node) -> list[Keys]:
        pattern = self._inner(pattern)
        if operator_of(pattern).startswith("|"):
            sides, found = [pattern], []
            while sides:
                side = sides.pop()
                if operator_of(side).startswith("|"):
                    sides += parts(side)
                else:
                    found.append(side)
            return [self._keys_in(side) for side in found]
        return [self._keys_in(pattern)]

    def _keys_in(self, pattern: Node) -> Keys:
        """A pattern such as `(25, _)` is no literal, and still looks for one."""
        if (value := self.literals.value(pattern)) is not None:
            return (Key(value),)
        items = map(self.literals.value, parts(pattern) if pattern.kind() in self.shapes.sequences else ())
        return tuple(Key(item) for item in items if item is not None)

    def _alternatives(self, condition: Node | None, negated: bool = False, depth: int = 0) -> list[Keys]:
        """Return the keys of each way in which a condition can hold, or can fail to if `negated`."""
        if condition is None or depth > _DEEPEST:
            return [()]
        condition = self._inner(condition)
        sign, sides = operator_of(condition), parts(condition)
        if named := self.literals.definition(condition):
            return self._alternatives(named, negated, depth + _DEEPEST // 3)
        if sign in _NOT and sides:
            return self._alternatives(sides[0], not negated, depth + 1)
        if sign in _AND + _OR and len(sides) == 2:
            left, right = (self._alternatives(side, negated, depth + 1) for side in sides)
            return _both(left, right) if (sign in _AND) != negated else (left + right)[:_MOST_ALTERNATIVES]
        if condition.kind() in self.shapes.comparisons and len(sides) == 2:
            if sign in (_UNEQUAL if negated else _EQUAL):
                return self._membership(*sides) if sign.endswith("in") else self._equality(*sides)
            if sign in _ORDER:
                return [tuple(replace(key, how="bound") for key in self._equality(*sides)[0])]
        if condition.kind() in self.shapes.calls and not negated:
            return self._call(condition)
        return [()]

    def _call(self, call: Node) -> list[Keys]:
        name, receiver, arguments = self.literals.call(call)
        sides = arguments[:2] if len(arguments) > 1 or receiver is None else [receiver, *arguments]
        if len(sides) < 2:
            return [()]
        if _last_name(name) == "matches":
            return self._patterns(sides[1])
        if _SAYS_EQUAL.fullmatch(_last_name(name)):
            return self._equality(*sides)
        return self._membership(sides[1], sides[0]) if _SAYS_PART.fullmatch(_last_name(name)) else [()]

    def _equality(self, left: Node, right: Node) -> list[Keys]:
        for subject, other in ((left, right), (right, left)):
            value = self.literals.value(other)
            if value is not None and not self._is_computed(subject):
                how: Literal["length", "whole"] = "length" if _LENGTH.fullmatch(subject.text()) else "whole"
                return [(Key(value, how, subject.text()),)]
        return [()]

    def _is_computed(self, subject: Node) -> bool:
        """What `n % 2` is compared with is no input of a test, except by chance."""
        return operator_of(self._inner(subject)) in ("%", "&", "/", "//", "typeof")

    def _membership(self, item: Node, collection: Node) -> list[Keys]:
        members, part = self.literals.value(collection), self.literals.value(item)
        if isinstance(members, tuple):
            return [(Key(member, "whole", item.text()),) for member in members[:_MOST_ALTERNATIVES]] or [()]
        return [()] if part is None else [(Key(part, "part", collection.text()),)]

    def _answers(self, body: Node | None, keys: Keys) -> tuple[Value, ...]:
        """Return the literals that a branch's own statements return or assign."""
        found: list[Value] = []
        waiting = [body] if body else []
        while waiting:
            node = waiting.pop()
            if assigned := self.literals.assignment(node)[1]:
                waiting.append(assigned)
            elif node.kind() in (*self.shapes.blocks, *self.shapes.results, "expression_statement"):
                waiting += parts(node)[1:] if node.field("value") and node.kind() in self.shapes.blocks else parts(node)
            elif (value := self.literals.value(node)) is not None:
                found.append(value)
            else:  # `if s == "abc": return s` answers with its key
                found += [key.value for key in keys if key.how == "whole" and key.subject == node.text()]
        # Go returns its result beside an error that is nil.
        found += [value[0] for value in found if isinstance(value, tuple) and value[1:] == (Word.NOTHING,)]
        return tuple(found)


def _last_name(name: str) -> str:
    return re.split(r"[.:]", name)[-1].replace("_", "").lower()


def _both(left: list[Keys], right: list[Keys]) -> list[Keys]:
    return list(itertools.islice((_joined(a, b) for a in left for b in right), _MOST_ALTERNATIVES))


def _joined(first: Keys, second: Keys) -> Keys:
    return (first + second)[-_MOST_KEYS:]
