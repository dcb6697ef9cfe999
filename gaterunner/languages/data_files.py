"""Read the examples in a data file of any format."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from gaterunner.util import tables

from .examples import LABEL, Example
from .literals import Value, Word
from .syntax import MAX_SOURCE_BYTES
from .values import read_number

_CELL = re.compile(r"""\"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s,;|:=\[\](){}]+)""")
_DEEPEST = 12
_MOST_CELLS = 20  # Anything longer is a whole table, and no one record.


def in_data(path: str, content: bytes) -> list[Example]:
    """Return the examples in a data file: each record of JSON or TOML, or each line or paragraph of other text."""
    if len(content) > MAX_SOURCE_BYTES or b"\0" in content:
        return []
    text, ending = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"), os.path.splitext(path)[1]
    try:
        if ending in (".json", ".toml"):
            return _placed(
                path, text, _records(json.loads(text) if ending == ".json" else tables.parse_untrusted(text))
            )
        if ending in (".csv", ".tsv"):
            rows = csv.reader(text.split("\n"), delimiter="," if ending == ".csv" else "\t")
            return [Example(path, _line(rows.line_num), tuple(map(_cell, row))) for row in rows if row]
        if ending in (".jsonl", ".ndjson"):
            numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
            return [Example(path, _line(n), row) for n, line in numbered for row in _records(json.loads(line))]
    except (ValueError, RecursionError, csv.Error):
        pass  # It is not what its name says, so read it as any other text.
    return _in_text(path, text)


def _line(number: int) -> range:
    return range(number, number + 1)


def _in_text(path: str, text: str) -> list[Example]:
    found = [Example(path, range(1, text.count("\n") + 2), (text,))]
    item: list[Example] = []  # the lines of one item of a list, as in YAML
    for number, line in enumerate([*text.split("\n"), "- "], start=1):
        if line.lstrip().startswith("- ") or not line.strip():
            if 1 < len(item) <= _MOST_CELLS:
                values = tuple(value for each in item for value in each.values)
                found.append(Example(path, range(item[0].lines[0], number), values))
            item = []
        named = re.match(r"\s*(?:- )?\w+\s*[:=]\s+(.+)", line)
        cells = [_cell(match[match.lastindex or 0]) for match in _CELL.finditer(line)]
        if values := (_cell(named[1].strip("'\" ")),) if named else tuple(cells):
            item.append(Example(path, _line(number), values))
            found.append(item[-1])
    return found


def _cell(text: str) -> Value:
    digits = text.strip().removeprefix("-")
    if (number := read_number(digits)) and not number[1]:
        return -number[0] if text.strip().startswith("-") else number[0]
    return {"true": Word.TRUE, "false": Word.FALSE}.get(text.lower(), text)


def _records(data: Any, depth: int = 0) -> Iterator[tuple[Value, ...]]:
    """Yield the cells of each list or object, and each key of an object with its value."""
    if isinstance(data, dict):
        yield from ((key, _value(item, depth)) for key, item in data.items())
        data = [item for key, item in data.items() if not LABEL.fullmatch(key)]
    if isinstance(data, list) and depth < _DEEPEST:
        if len(data) <= _MOST_CELLS:
            yield tuple(_value(item, depth) for item in data)
        for item in data:
            yield from _records(item, depth + 1) if isinstance(item, dict | list) else [(_value(item, depth),)]


def _value(data: Any, depth: int) -> Value:
    if depth > _DEEPEST:
        return ()
    if isinstance(data, dict):
        return tuple((key, _value(item, depth + 1)) for key, item in data.items())
    if isinstance(data, list):
        return tuple(_value(item, depth + 1) for item in data)
    if data is None or isinstance(data, bool):
        return Word(data)
    return data if isinstance(data, int | float) else str(data)


def _placed(path: str, text: str, records: Iterator[tuple[Value, ...]]) -> list[Example]:
    """The parsers keep no places. So a record is given the line on which its rarest word first stands."""
    places: dict[str, list[int]] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        for word in re.findall(r"\w+", line):
            places.setdefault(word, []).append(number)
    found = []
    for record in records:
        known = [places[word] for word in re.findall(r"\w+", repr(record)[:2000]) if word in places]
        found.append(Example(path, _line(min(known, key=len, default=[1])[0]), record))
    return found
