"""Find the assertions of pytest and unittest."""

from __future__ import annotations

from gaterunner.languages.asserting import Reader, last_name
from gaterunner.languages.base import Assertion, Strength, Table
from gaterunner.languages.syntax import Node, Source, field_text, find, parts

_ANY_ERROR = ("Exception", "BaseException")


def assertions(source: Source) -> list[Assertion]:
    reader, found = Reader(source), []
    for node in find(source.root, "assert_statement", "call", "raise_statement"):
        if node.kind() == "assert_statement":
            found += [each for condition in parts(node)[:1] for each in reader.condition(node, condition, True)]
        elif node.kind() == "call":
            found += _call(reader, node)
        elif node.text().startswith("raise AssertionError"):
            found.append(reader.plain(node, [], Strength.PARTIAL))
    return found


def _call(reader: Reader, call: Node) -> list[Assertion]:
    name, arguments = last_name(call), parts(call.field("arguments"))
    if name == "fail":
        return [reader.plain(call, [], Strength.PARTIAL)]
    if reader.is_named("raises", name):
        is_any = bool(arguments) and arguments[0].text() in _ANY_ERROR and len(arguments) == 1
        return [reader.plain(call, [*arguments, *_block_under(call)], Strength.PARTIAL if is_any else Strength.EXACT)]
    if reader.is_named("standard", name):
        return reader.named(call, name, [each for each in arguments if field_text(each, "name") != "msg"])
    if name.startswith("assert_") and "call" in name:  # of a mock, which is what it is about
        strength = Strength.EXACT if name.endswith(("_with", "_calls")) else Strength.PARTIAL
        return [reader.plain(call, [*parts(call.field("function"))[:1], *arguments], strength)]
    return []


def _block_under(call: Node) -> list[Node]:
    """Return the body of the `with` statement that this call opens."""
    for node in call.ancestors()[:4]:
        if node.kind() == "with_statement" and (body := node.field("body")):
            return [body]
        if node.kind() == "block":
            break
    return []


def tables(source: Source) -> list[Table]:
    """Return the tables of `parametrize` and its like."""
    found = []
    for decorator in find(source.root, "decorator"):
        call, function = parts(decorator)[0], decorator.parent()
        arguments = parts(call.field("arguments"))
        if function and last_name(call) == "parametrize" and len(arguments) > 1:
            found.append(Table(arguments[1], function))
        elif function and last_name(call) == "expand" and arguments:
            found.append(Table(arguments[0], function))
    return found
