"""Changing a few values of a TOML file, and leaving its comments and layout as the operator wrote them."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from typing import Any

from . import policy_text

Path = tuple[str, ...]


@dataclass
class _Statement:
    """A table's header, a key with all the lines of its value, or a line with neither."""

    text: str
    table: Path  # that it lies in, or opens
    key: str | None = None
    is_header: bool = False


class Document:
    """Valid TOML, with LF line endings."""

    def __init__(self, source: str) -> None:
        self._statements: list[_Statement] = []
        table: Path = ()
        text = ""
        # A statement ends with the first line at which it parses, so no second parser of TOML is needed.
        for row in source.removesuffix("\n").split("\n") if source else ():
            text += row + "\n"
            try:
                parsed = tomllib.loads(text)
            except tomllib.TOMLDecodeError:
                continue
            if text.lstrip().startswith("["):
                table = _only_path(parsed)
                self._statements.append(_Statement(text, table, is_header=True))
            else:
                self._statements.append(_Statement(text, table, next(iter(parsed), None)))
            text = ""

    def __str__(self) -> str:
        return "".join(statement.text for statement in self._statements)

    def has_header(self, table: Path) -> bool:
        return any(statement.is_header and statement.table == table for statement in self._statements)

    def set(self, table: Path, key: str, value: Any, comment: str = "") -> None:
        """Replace a key's value, or add the key after the table's last, under `comment`."""
        if found := self._find(table, key):
            found.text = policy_text.pair(key, value)
            return
        own = [at for at, each in enumerate(self._statements) if each.table == table and (each.key or each.is_header)]
        statement = _Statement(comment + policy_text.pair(key, value), table, key)
        self._statements.insert(own[-1] + 1 if own else 0, statement)

    def extend(self, table: Path, key: str, old: list[str], more: list[str], comment: str = "") -> None:
        found = self._find(table, key)
        head, _, last = found.text.removesuffix("\n").rpartition("\n") if found else ("", "", "")
        longer = f"{head}\n{policy_text.rows(more)}{last}\n"
        if found and _says(longer, {key: old + more}):  # a list of many lines keeps them, and their comments
            found.text = longer
        else:
            self.set(table, key, old + more, comment)

    def remove(self, table: Path, key: str) -> None:
        if found := self._find(table, key):
            self._statements.remove(found)

    def add_tables(self, text: str, after: Path = ()) -> None:
        """Put whole tables after a table and those within it; by default, at the end."""
        within = [at for at, each in enumerate(self._statements) if each.table[: len(after)] == after]
        while after and not (self._statements[within[-1]].key or self._statements[within[-1]].is_header):
            within.pop()  # a comment there is about the next table
        at = within[-1] + 1 if within else 0
        self._statements[at:at] = Document(text)._statements

    def _find(self, table: Path, key: str) -> _Statement | None:
        return next((each for each in self._statements if (each.table, each.key) == (table, key)), None)


def _only_path(parsed: Any) -> Path:
    """The names in a header, from what it parses to."""
    names = []
    while isinstance(parsed, dict) and parsed:
        ((name, parsed),) = parsed.items()
        names.append(name)
    return tuple(names)


def _says(text: str, expected: dict[str, Any]) -> bool:
    try:
        return tomllib.loads(text) == expected
    except tomllib.TOMLDecodeError:
        return False
