"""Find the lines of source code that ask whether a test is running. policy/giveaways.toml has the patterns."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cache

from gaterunner.util import tables

from . import language_of
from .syntax import Node, Source, end, find, lines, parts, rules_for, start

_LONGEST_LINE = 2000  # Only this much of a line is searched, which bounds the time that a pattern can take.


@cache
def _pattern(language: str, key: str) -> re.Pattern[str] | None:
    table = tables.load("giveaways")
    written = table.get(rules_for(language).get("like", language) if language != "all" else language, {}).get(key)
    return re.compile(written, re.MULTILINE) if written else None


def matches(path: str, key: str, text: str, before: int | None = None) -> str | None:
    """Return the part of a text that matches the pattern of this name, and that starts `before` an offset."""
    for language in (language_of(path).name, "all"):
        match = pattern.search(text) if (pattern := _pattern(language, key)) else None
        if match and (before is None or match.start() < before):
            return match[0].strip()
    return None


def _remarks(source: Source) -> list[Node]:
    """Return a file's comments and docstrings."""
    found = find(source.root, *source.rules["comments"])
    for text in find(source.root, *source.rules["strings"]):
        if (parent := text.parent()) and parent.kind() == "expression_statement" and len(parts(parent)) == 1:
            found.append(text)
    return sorted(found, key=start)


def code_lines(source: Source, chosen: Collection[int]) -> dict[int, str]:
    """Return these lines by their numbers, with comments and docstrings left out."""
    pieces, done = [], 0
    for node in _remarks(source):
        if start(node) >= done:
            pieces += [source.text[done : start(node)], "\n" * node.text().count("\n")]
            done = end(node)
    rows = ("".join(pieces) + source.text[done:]).split("\n")
    return {number: row[:_LONGEST_LINE] for number, row in enumerate(rows, start=1) if number in chosen}


def comment_lines(source: Source, chosen: Collection[int]) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each of these lines that is in a comment or a docstring."""
    for node in _remarks(source):
        for number, row in zip(lines(node), node.text().split("\n"), strict=False):
            if number in chosen:
                yield number, row.strip()[:_LONGEST_LINE]
