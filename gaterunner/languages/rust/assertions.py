"""Find the assertions of `cargo test`."""

from __future__ import annotations

from gaterunner.languages.asserting import Reader
from gaterunner.languages.base import Assertion, Strength, Table
from gaterunner.languages.syntax import Node, Source, field_text, find, parse_text, parts, start

from .tests import attributes

_OPENING = "fn f() { g"
_FAILS = ("panic", "unreachable")


def assertions(source: Source) -> list[Assertion]:
    reader, found = Reader(source), []
    own_macros = {field_text(node, "name") for node in find(source.root, "macro_definition") if "assert" in node.text()}
    for node in find(source.root, "macro_invocation", "function_item"):
        name = field_text(node, "macro").rpartition("::")[2]
        if node.kind() == "function_item":
            marks = [mark for mark in attributes(node) if "should_panic" in mark.text()]
            found += [
                reader.plain(body, [mark, body], Strength.EXACT) for mark in marks if (body := node.field("body"))
            ]
        elif reader.is_named("standard", name):
            found += _standard(source, node, name)
        elif name in own_macros or reader.is_named("helpers", name):
            found.append(reader.plain(node, parts(node)[1:], Strength.EXACT, is_helper=True))
        elif name in _FAILS:
            found.append(reader.plain(node, [], Strength.PARTIAL))
    return found


def _standard(source: Source, macro: Node, name: str) -> list[Assertion]:
    """The parser leaves a macro's arguments as bare tokens, so they are parsed again as those of a call."""
    tokens = parts(macro)[-1]
    call = parse_text(f"{_OPENING}({tokens.text()[1:-1]}); }}", source.grammar).find(kind="arguments")
    return Reader(source, shift=start(tokens) - len(_OPENING)).named(macro, name, parts(call))


def tables(source: Source) -> list[Table]:
    return []  # a table is the subject of a loop
