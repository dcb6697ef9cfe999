"""Parse untrusted source files, walk their trees, and edit their text. No other module imports the parser."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.util import tables, work

try:
    from ast_grep_py import SgNode, SgRoot
except ImportError:
    raise Refusal(
        "INTERPRETER_NOT_FOUND",
        "vet needs the parser ast-grep-py, which is not installed with gaterunner on Python 3.15 or later; "
        "run `pip install ast-grep-py`, which may need Rust, or install gaterunner under Python 3.11 to 3.14",
    ) from None

Node = SgNode

# A larger file is taken to be data: it gets no twins and has no literals.
MAX_SOURCE_BYTES = 1 << 20
_MOST_HELPERS = 20


@dataclass(frozen=True)
class Edit:
    """Put `text` in place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str
    literals: tuple[str, str] | None = None  # if it alters an expected value: that literal, before and after


@dataclass(frozen=True, eq=False)
class Source:
    path: str
    language: str
    grammar: str
    text: str  # encodes back to the file's bytes, valid UTF-8 or not
    root: Node

    @property
    def rules(self) -> dict[str, Any]:
        return rules_for(self.language)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """Return the file with these edits, which must not overlap. Insertions at one place keep their order."""
        parts, done = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            parts += [self.text[done : edit.start], edit.text]
            done = edit.end
        return encode("".join(parts) + self.text[done:])


@cache
def rules_for(language: str) -> dict[str, Any]:
    """Return the language's part of policy/languages.toml."""
    table = tables.load("languages")
    own = table[language]
    return {**table.get(own.get("like"), {}), **own}


def language_name(path: str) -> str | None:
    """Return the name of a file's language, going by its extension, or None if we have no parser for it."""
    ending = os.path.splitext(path)[1]
    return next((language for language, rules in tables.load("languages").items() if ending in rules["grammars"]), None)


def parse(path: str, content: bytes) -> Source | None:
    work.check()
    language = language_name(path)
    if language is None or len(content) > MAX_SOURCE_BYTES:
        return None
    grammar = rules_for(language)["grammars"][os.path.splitext(path)[1]]
    text = content.decode(errors="surrogateescape")
    return Source(path=path, language=language, grammar=grammar, text=text, root=parse_text(text, grammar))


def parse_text(text: str, grammar: str) -> Node:
    # The parser takes only valid text. Each invalid byte becomes one character, so that offsets still fit `text`.
    return SgRoot(re.sub("[\udc80-\udcff]", "_", text), grammar).root()


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def start(node: Node) -> int:
    return node.range().start.index


def end(node: Node) -> int:
    return node.range().end.index


def lines(node: Node) -> range:
    """Return the lines that a node lies on, counted from 1."""
    return range(node.range().start.line + 1, node.range().end.line + 2)


def is_within(node: Node, outer: Node) -> bool:
    return start(outer) <= start(node) and end(node) <= end(outer)


def before(node: Node, text: str) -> Edit:
    return Edit(start(node), start(node), text)


def after(node: Node, text: str) -> Edit:
    return Edit(end(node), end(node), text)


def inside(block: Node, text: str) -> Edit:
    """Insert just after a block's opening brace."""
    return Edit(start(block) + 1, start(block) + 1, text)


def replace(node: Node, text: str) -> Edit:
    return Edit(start(node), end(node), text)


def parts(node: Node | None) -> list[Node]:
    """Return a node's children, without punctuation and comments."""
    if node is None:
        return []
    return [child for child in node.named_children() if not child.kind().endswith("comment")]


def field_text(node: Node, name: str) -> str:
    child = node.field(name)
    return child.text() if child else ""


def find(node: Node, *kinds: str) -> list[Node]:
    """Return the nodes of these kinds, from `node` down, in the order of the text."""
    return node.find_all(any=[{"kind": kind} for kind in kinds])


def walk(node: Node, skip: Collection[str] = ()) -> Iterator[Node]:
    """Return the nodes below `node`, in the order of the text. Those of the kinds in `skip` are not entered."""
    waiting = node.named_children()[::-1]
    while waiting:
        child = waiting.pop()
        yield child
        if child.kind() not in skip:
            waiting += child.named_children()[::-1]


def uses(scope: Node, name: str) -> list[Node]:
    """Return each place in `scope` where a variable of this name is bound or read."""
    return [node for node in find(scope, "identifier") if node.text() == name]


def helpers(body: Node, functions: Mapping[str, Node]) -> list[Node]:
    """Return the functions that a body names, directly or through each other."""
    found: dict[str, Node] = {}
    waiting = [body]
    while waiting and len(found) < _MOST_HELPERS:
        for name in (node.text() for node in find(waiting.pop(), "identifier")):
            if name in functions and name not in found:
                found[name] = functions[name]
                waiting.append(functions[name])
    return list(found.values())[:_MOST_HELPERS]


def is_broken(node: Node) -> bool:
    return node.find(kind="ERROR") is not None


def tokens(*nodes: Node) -> tuple[str, ...]:
    """Return the words of some code, less what a formatter may change: comments, separators and the kind of quote."""
    found, waiting = [], list(reversed(nodes))
    while waiting:
        node = waiting.pop()
        if node.kind().endswith("comment"):
            continue
        if "string" in node.kind():
            found.append(re.sub(r"""\\?['"]""", '"', node.text()))
        elif children := node.children():
            is_lone_parameter = node.kind() == "formal_parameters" and len(parts(node)) == 1
            waiting += reversed(parts(node) if is_lone_parameter else children)
        elif node.text() not in (",", ";"):
            found.append(node.text())
    return tuple(found)
