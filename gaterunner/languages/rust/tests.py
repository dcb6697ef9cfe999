"""Find the tests of `cargo test`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gaterunner.languages.base import Defined, Test
from gaterunner.languages.syntax import Node, Source, field_text, parts
from gaterunner.testresults.model import Case

_TEST = re.compile(r"#\[\s*(\w+::)*test\b")


def attributes(item: Node) -> list[Node]:
    """Return the attributes that stand before an item, in order."""
    found, node = [], item.prev()
    while node and (node.kind() == "attribute_item" or node.kind().endswith("comment")):
        if node.kind() == "attribute_item":
            found.append(node)
        node = node.prev()
    return found[::-1]


def is_test(item: Node) -> bool:
    return item.kind() == "function_item" and any(_TEST.match(each.text()) for each in attributes(item))


def tests(source: Source) -> list[Test]:
    return list(_tests_in(source.root, ()))


def _tests_in(scope: Node, modules: tuple[str, ...]) -> Iterator[Test]:
    for node in parts(scope):
        names, body = (*modules, field_text(node, "name")), node.field("body")
        if body and node.kind() == "mod_item":
            yield from _tests_in(body, names)
        elif body and is_test(node):
            yield Test(names, node, body)


def key(name: str) -> str | None:
    return name.rpartition("::")[2]


def defining(case: Case, candidates: Sequence[Defined]) -> list[Defined]:
    """Match a case by its modules, as cargo names it. The outer modules are folders and files."""
    names = tuple("::".join(case.names).split("::"))
    found = []
    for source, test in candidates:
        outer = names[: -len(test.names)]
        path = tuple(source.path.removesuffix(".rs").removesuffix("/mod").split("/"))
        is_crate_root = path[-1] in ("lib", "main") or path[-2:-1] in (("tests",), ("bin",))
        if names[len(outer) :] == test.names and (path[-len(outer) :] == outer if outer else is_crate_root):
            found.append((source, test))
    return found


def inherited(case: Case, own_file: bytes, candidates: Sequence[Defined]) -> list[Defined]:
    return []
