"""Tell which keys of a settings file, such as pyproject.toml, can change a verdict.

policy/settings.toml lists the keys that cannot, and every other key is guarded. The readers here are strict on
purpose. Where two tools might read a file differently, they refuse it, and the file is then guarded as a whole.
"""

from __future__ import annotations

import json
import os
import re
from typing import Any

from gaterunner.util import paths, tables

from . import globs
from .checkers import Invalid
from .model import Policy

Key = tuple[str, ...]
Values = dict[Key, Any]

MAX_BYTES = 1 << 20
# Some tools skip a file that starts with this mark, so adding one could switch their settings off.
BYTE_ORDER_MARK: Key = ("(byte order mark)",)
_GO_KEY_WORDS = {"module": 1, "go": 1, "toolchain": 1, "require": 2}


def row_of(name: str) -> dict[str, Any]:
    """Return what the table says of the file at this path. It is empty for a file that the table lacks."""
    row: dict[str, Any] = tables.load("settings").get(os.path.basename(name), {})
    return row


def applies(policy: Policy, name: str) -> bool:
    """Return whether the judge at this path from the workspace is judged key by key, and not as a whole."""
    row = row_of(name)
    if not row:
        return False
    # Among the tests, or in a folder whose every file is a judge, it is a fixture, and any key may be expected.
    if any(globs.covers(pattern, name) for pattern in policy.tests):
        return False
    neighbour = os.path.join(os.path.dirname(name), "\0")
    if any(globs.covers(pattern, neighbour, policy.workspace) for pattern in policy.judges):
        return False
    scripts = (paths.peek(paths.absolute(gate.script, policy.workspace)) for gate in policy.gates.values())
    return not ("read_by" in row and any(re.search(row["read_by"], script) for script in scripts))


def changed_keys(name: str, old: bytes, new: bytes) -> list[str] | None:
    """Return the guarded keys that differ. None means that the versions cannot be compared, so that all is guarded."""
    before, after = read(name, old), read(name, new)
    if before is None or after is None:
        return None
    return differing(_guarded(name, before), _guarded(name, after))


def differing(before: Values, after: Values) -> list[str]:
    """Return the keys whose values differ, with dots between their parts. `repr` tells 1 from true and from 1.0."""
    return sorted(".".join(key) for key in before | after if repr(before.get(key, ...)) != repr(after.get(key, ...)))


def is_among(key: Key, patterns: list[str]) -> bool:
    """Return whether a key is one of the table's `patterns`, or lies below one."""
    split = (pattern.split("/") for pattern in patterns)
    return any(len(parts) <= len(key) and all(map(globs.matches, key, parts)) for parts in split)


def _guarded(name: str, values: Values) -> Values:
    row = row_of(name)
    harmless = [pattern for group in ("metadata", "runtime", "development") for pattern in row.get(group, ())]
    guarded = {key: value for key, value in values.items() if not is_among(key, harmless)}
    pending = guarded
    while pending and "reference" in row:
        found = re.finditer(row["reference"], repr(pending))
        named = {word.strip().lower() for match in found for word in match.groups() if word}
        pending = {
            key: value for key, value in values.items() if key not in guarded and named & set(map(str.lower, key))
        }
        guarded = guarded | pending
    return guarded


def read(name: str, content: bytes) -> Values | None:
    """Return every key of a settings file with its value, or None if it does not parse or repeats a key."""
    row = row_of(name)
    if not row or len(content) > MAX_BYTES:
        return None
    try:
        source = content.decode()
        values = _READERS[row["format"]](source.removeprefix("\ufeff").replace("\r\n", "\n"))
        repr(values)  # they are compared by this, which fails on a huge number
    except (Invalid, ValueError, SyntaxError, RecursionError):  # the XML parser raises a SyntaxError
        return None
    if source.startswith("\ufeff"):
        values[BYTE_ORDER_MARK] = True
    return values


def _unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError
    return found


def _flattened(table: dict[str, Any], above: Key = ()) -> Values:
    """Give each value its full key. An empty table stays, since even that makes pytest choose the file."""
    values: Values = {}
    for name, value in table.items():
        if isinstance(value, dict) and value:
            values |= _flattened(value, (*above, name))
        else:
            values[*above, name] = value
    return values


def _read_toml(source: str) -> Values:
    from . import schema  # its parser takes bounded time and memory. It drops one byte order mark, so it is given one

    return _flattened(schema.parse(("\ufeff" + source).encode()))


def _read_json(source: str) -> Values:
    """Read the keys at the top. Their values stay whole, since order counts inside some, such as `exports`."""
    document = json.loads(source, object_pairs_hook=_unique)
    if not isinstance(document, dict):
        raise ValueError
    return {(name,): value for name, value in document.items()}


def _read_ini(source: str) -> Values:
    """Accept only the lines that configparser and pytest's own parser read alike."""
    if source.splitlines() != source.removesuffix("\n").split("\n"):  # only pytest ends a line at a form feed
        raise ValueError
    pairs: list[tuple[Key, list[str]]] = []
    for line in source.splitlines():
        if not line.strip() or line.lstrip().startswith(("#", ";")):
            continue
        if header := re.fullmatch(r"\[([^]#;]+)\]\s*", line):
            pairs.append(((header[1],), []))
        elif pairs and (setting := re.fullmatch(r"([^\s[=:][^=:]*)[=:](.*)", line)):
            pairs.append(((pairs[-1][0][0], setting[1].strip()), [setting[2].strip()]))
        elif pairs and pairs[-1][1] and line[0].isspace():
            pairs[-1][1].append(line.strip())
        else:
            raise ValueError
    _unique([(tuple(map(str.lower, key)), lines) for key, lines in pairs])  # configparser ignores a key's case
    filled = {key[:1] for key, lines in pairs if lines}
    return {key: "\n".join(lines) for key, lines in pairs if key not in filled}


def _read_go(source: str) -> Values:
    """Read each line as a key, made of a directive and the words that tell it from its like. The rest is its value."""
    pairs: list[tuple[Key, str]] = []
    block: list[str] = []
    for line in source.split("\n"):
        code = line.partition("//")[0]
        words = re.findall(r"[()]|[^()\s]+", code)
        if not block and words[1:] == ["("]:
            block = words[:1]
        elif block and words == [")"]:
            block = []
        elif re.search(r'[()"`]', code):  # inside quotes, // starts no comment
            raise ValueError
        elif words:
            words = block + words
            length = _GO_KEY_WORDS.get(words[0], len(words))
            pairs.append((tuple(words[:length]), " ".join(words[length:])))
    if block:
        raise ValueError
    return _unique(pairs)


def _read_xml(source: str) -> Values:
    from xml.etree import ElementTree

    if "<!DOCTYPE" in source:  # its entities can stand for any text
        raise ValueError

    def children(element: ElementTree.Element) -> list[tuple[str, Any]]:
        found: list[tuple[str, Any]] = [("@" + name, value) for name, value in element.attrib.items()]
        return found + [(child.tag.rpartition("}")[2], value_of(child)) for child in element]

    def value_of(element: ElementTree.Element) -> Any:
        words = "".join(filter(None, [element.text, *(child.tail for child in element)])).strip()
        return words, children(element)

    return _unique([((name,), value) for name, value in children(ElementTree.fromstring(source))])


_READERS = {"toml": _read_toml, "json": _read_json, "ini": _read_ini, "go": _read_go, "xml": _read_xml}
