"""Parse untrusted source files, walk their trees, and edit their text."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from ast_grep_py import SgNode, SgRoot

from gaterunner.util import tables

# A larger file is taken to be data: it gets no twins and has no literals.
MAX_SOURCE_BYTES = 1 << 20
_MOST_HELPERS = 20


@dataclass(frozen=True)
class Edit:
    """Put `text` in place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True, eq=False)
class Source:
    path: str
    language: str
    grammar: str
    text: str  # encodes back to the file's bytes, valid UTF-8 or not
    root: SgNode

    @property
    def rules(self) -> dict[str, Any]:
        return rules_for(self.language)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The file with these edits, which must not overlap. Insertions at one place keep their order."""
        parts, done = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            parts += [self.text[done : edit.start], edit.text]
            done = edit.end
        return encode("".join(parts) + self.text[done:])


@cache
def rules_for(language: str) -> dict[str, Any]:
    """The language's part of policy/twins.toml."""
    table = tables.load("twins")
    own = table[language]
    return {**table.get(own.get("like"), {}), **own}


def language_of(path: str) -> str | None:
    """The language of a file, going by its name, or None if twins cannot be made in it."""
    ending = os.path.splitext(path)[1]
    return next((language for language, rules in tables.load("twins").items() if ending in rules["grammars"]), None)


def parse(path: str, content: bytes) -> Source | None:
    language = language_of(path)
    if language is None or len(content) > MAX_SOURCE_BYTES:
        return None
    grammar = rules_for(language)["grammars"][os.path.splitext(path)[1]]
    text = content.decode(errors="surrogateescape")
    # The parser takes only valid text, and counts in characters: one for one keeps its offsets true of `text`.
    root = SgRoot(re.sub("[\udc80-\udcff]", "_", text), grammar).root()
    return Source(path=path, language=language, grammar=grammar, text=text, root=root)


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def start(node: SgNode) -> int:
    return node.range().start.index


def end(node: SgNode) -> int:
    return node.range().end.index


def lines(node: SgNode) -> range:
    """The lines that a node lies on, counted from 1."""
    return range(node.range().start.line + 1, node.range().end.line + 2)


def is_within(node: SgNode, outer: SgNode) -> bool:
    return start(outer) <= start(node) and end(node) <= end(outer)


def before(node: SgNode, text: str) -> Edit:
    return Edit(start(node), start(node), text)


def after(node: SgNode, text: str) -> Edit:
    return Edit(end(node), end(node), text)


def inside(block: SgNode, text: str) -> Edit:
    """Insert just after a block's opening brace."""
    return Edit(start(block) + 1, start(block) + 1, text)


def replace(node: SgNode, text: str) -> Edit:
    return Edit(start(node), end(node), text)


def parts(node: SgNode | None) -> list[SgNode]:
    """A node's children, without punctuation and comments."""
    if node is None:
        return []
    return [child for child in node.named_children() if not child.kind().endswith("comment")]


def field_text(node: SgNode, name: str) -> str:
    child = node.field(name)
    return child.text() if child else ""


def find(node: SgNode, *kinds: str) -> list[SgNode]:
    """The nodes of these kinds, from `node` down, in the order of the text."""
    return node.find_all(any=[{"kind": kind} for kind in kinds])


def walk(node: SgNode, skip: Collection[str] = ()) -> Iterator[SgNode]:
    """The nodes below `node`, in the order of the text. Those of the kinds in `skip` are not entered."""
    waiting = node.named_children()[::-1]
    while waiting:
        child = waiting.pop()
        yield child
        if child.kind() not in skip:
            waiting += child.named_children()[::-1]


def uses(scope: SgNode, name: str) -> list[SgNode]:
    """Each place in `scope` where a variable of this name is bound or read."""
    return [node for node in find(scope, "identifier") if node.text() == name]


def helpers(body: SgNode, functions: Mapping[str, SgNode]) -> list[SgNode]:
    """Those of the functions that a body names, directly or through each other."""
    found: dict[str, SgNode] = {}
    waiting = [body]
    while waiting and len(found) < _MOST_HELPERS:
        for name in (node.text() for node in find(waiting.pop(), "identifier")):
            if name in functions and name not in found:
                found[name] = functions[name]
                waiting.append(functions[name])
    return list(found.values())[:_MOST_HELPERS]


def is_broken(node: SgNode) -> bool:
    return node.find(kind="ERROR") is not None
