"""Read the examples that tests give: the literals of one assertion, or of one row of a table."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field

from . import language_of
from .literals import Literals, Value
from .syntax import Node, Source, find, lines, parts

# Fields that only label a row, and calls whose arguments only describe a test or pick a part of its result.
LABEL = re.compile(r"(?i)['\"]?(name|desc|description|title|ids?|msg|label|comment|reason)['\"]?")
_DESCRIBES = re.compile(r"(\w+\.)?(Errorf?|Fatalf?|Logf?|Run|get|getattr|hasattr|expect_err|subTest)")
_TITLED = re.compile(r"(test|it|describe|suite|context)\b.*|.*\.(test|parametrize|toHaveProperty|property)", re.DOTALL)
_ASSERTS = re.compile(r"(?i)[\w.\s]{0,20}(assert|expect|require|if\b)")
_MOST_CARRIED = 20  # of the literals that a variable brings into an assertion


@dataclass(frozen=True)
class Example:
    """Some inputs and what is expected of them. Which is which is not known."""

    path: str
    lines: range
    values: tuple[Value, ...]
    owner: str = ""  # the name of the function or the table that holds it


def in_code(source: Source) -> list[Example]:
    """Return the examples in a file of tests. There are none if its language cannot be read for them."""
    cases = language_of(source.path).cases
    if cases is None:
        return []
    reader = _Reader(source.path, Literals(source, cases))
    reader.file()
    return reader.found


_Carried = dict[str, tuple[Value, ...]]  # for each variable, the literals that went into it


@dataclass
class _Contents:
    """What one statement, or one cell of a table, is made of."""

    values: list[Value] = field(default_factory=list)  # its outermost literals, less its tables
    names: list[str] = field(default_factory=list)
    blocks: list[Node] = field(default_factory=list)
    tables: list[Node] = field(default_factory=list)


class _Reader:
    def __init__(self, path: str, literals: Literals) -> None:
        self.path, self.literals, self.shapes = path, literals, literals.shapes
        self.found: list[Example] = []
        self._outermost: _Carried = {}  # the file's own constants, fixtures and helpers

    def file(self) -> None:
        for statement in parts(self.literals.root):
            count, name = len(self.found), self._name_of(statement)
            has_blocks = bool(find(statement, *self.shapes.blocks))
            with suppress(RecursionError):
                self._statement(statement, {} if has_blocks else self._outermost, name)
            if name and has_blocks:
                given = [value for example in self.found[count:] for value in example.values]
                self._outermost[name] = tuple(given[:_MOST_CARRIED])

    def _statement(self, statement: Node, carried: _Carried, owner: str) -> None:
        """`got = total(25, 12)` and then `assert got == 300` make one example, since `got` carries its literals."""
        if statement.kind() in self.shapes.blocks:
            for inner in parts(statement):
                self._statement(inner, carried, owner)
            return
        is_assertion = bool(_ASSERTS.match(statement.text()))
        contents = self._contents(statement, is_assertion)
        own = list(contents.values)
        for table in contents.tables:
            self._rows(table, owner)
            # What looks like a table may be just one input, such as a matrix.
            if not contents.blocks and (value := self.literals.value(table)) is not None:
                own.append(value)
        names = dict.fromkeys(contents.names)
        brought = [value for name in names for value in carried.get(name, self._outermost.get(name, ()))]
        values = (*own, *(value for value in brought[-_MOST_CARRIED:] if value not in own))
        if contents.values or (is_assertion and values):
            last = lines(contents.blocks[0])[0] if contents.blocks else lines(statement)[-1]
            self.found.append(Example(self.path, range(lines(statement)[0], last + 1), values, owner))
        for target in self._targets(statement, contents) if not is_assertion else ():
            carried[target] = values[-_MOST_CARRIED:]
        for block in contents.blocks:
            is_function = (parent := block.parent()) is not None and parent.kind() in self.shapes.functions
            self._statement(block, dict(carried) if is_function else carried, owner)

    def _targets(self, statement: Node, contents: _Contents) -> list[str]:
        """Return the variables that a statement puts its literals into. `cart.add("pear", 3)` fills `cart`."""
        if contents.blocks:
            return []
        is_method_call = re.match(r"(await )?\w+\.", statement.text())
        return re.findall(r"\w+", self._name_of(statement)) or (contents.names[:1] if is_method_call else [])

    def _name_of(self, statement: Node) -> str:
        """Return the name of the function or the variables that a statement defines, or "" if it defines none."""
        node = statement
        for _ in range(3):  # It may be exported, decorated, or wrapped in a declaration.
            named = node.field("name") if node.kind() in self.shapes.functions else self.literals.assignment(node)[0]
            if named or not parts(node):
                return named.text() if named else ""
            node = parts(node)[-1]
        return ""

    def _contents(self, statement: Node, is_assertion: bool) -> _Contents:
        found, waiting = _Contents(), [statement]
        while waiting:
            node = waiting.pop()
            if node.kind() in self.shapes.blocks:
                found.blocks.append(node)
            elif node.kind() == "identifier" and node.text() not in self.shapes.words:
                found.names.append(node.text())
            elif (value := self.literals.value(node)) is not None and (is_assertion or not self._holds_a_table(node)):
                found.values.append(value)
            elif self._is_table(node):
                found.tables.append(node)
            else:
                waiting += reversed(self._meaningful_parts(node))
        return found

    def _holds_a_table(self, node: Node) -> bool:
        return any(map(self._is_table, find(node, *self.shapes.sequences)[:3]))

    def _is_table(self, node: Node) -> bool:
        """A table has rows of several cells, or has a line for each of its items. A record with fields is none."""
        items = (
            parts(node) if node.kind() in self.shapes.sequences and node.kind() not in self.shapes.bare_lists else []
        )
        if not items or (items[0].kind() in self.shapes.pairs and self.literals.is_field_name(parts(items[0])[0])):
            return False
        return len(lines(node)) > max(len(items), 3) or len(self._cells(items[0])) > 1

    def _meaningful_parts(self, node: Node) -> list[Node]:
        """Return the parts of a node, less titles, messages, and the keys by which a test picks from its result."""
        children = parts(node)
        if node.kind() in self.shapes.subscripts or node.kind() == "assert_statement":
            return children[:1]
        if self._is_label(node):
            return []
        if node.kind() in self.shapes.calls:
            name, _, arguments = self.literals.call(node)
            if _DESCRIBES.fullmatch(name) or _TITLED.fullmatch(name):
                return [children[0], *(each for each in arguments if each.kind() not in self.shapes.texts)]
        return children

    def _is_label(self, node: Node) -> bool:
        return node.kind() in self.shapes.pairs and bool(LABEL.fullmatch(parts(node)[0].text()))

    def _cells(self, row: Node) -> list[Node]:
        while row.kind() in self.shapes.wrappers and parts(row):
            row = row.field("body") or parts(row)[0]
        if row.kind() in self.shapes.pairs:
            return [parts(row)[0], *self._cells(parts(row)[-1])]
        if row.kind() in self.shapes.calls and re.fullmatch(self.shapes.constructors, self.literals.call(row)[0]):
            cells = self.literals.call(row)[2]
        else:
            cells = parts(row) if row.kind() in self.shapes.sequences else [row]
        unlabelled = [cell for cell in cells if not self._is_label(cell)]
        return [parts(cell)[-1] if cell.kind() in self.shapes.pairs else cell for cell in unlabelled]

    def _rows(self, table: Node, owner: str) -> None:
        for row in parts(table):
            values: list[Value] = []
            for cell in self._cells(row):
                contents, value = self._contents(cell, is_assertion=False), self.literals.value(cell)
                values += contents.values if value is None else [value]
                for inner in contents.tables if len(lines(cell)) > 1 else ():
                    self._rows(inner, owner)
                for block in contents.blocks:
                    self._statement(block, {}, owner)
            if values:
                self.found.append(Example(self.path, lines(row), tuple(values), owner))
