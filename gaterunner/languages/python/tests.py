"""Find the tests of pytest and unittest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from gaterunner.languages.base import Defined, Test
from gaterunner.languages.syntax import Node, Source, field_text, find, parts, walk
from gaterunner.testresults.model import Case


def tests(source: Source) -> list[Test]:
    """Return each function that a runner could collect. A class also has those that it inherits within the file."""
    classes: dict[str, list[Test]] = {}

    def read(scope: Node) -> list[Test]:
        own = []
        for node in walk(scope, skip=source.rules["functions"]):
            name, body = field_text(node, "name"), node.field("body")
            if body and node.kind() == "function_definition":
                own.append(Test((name,), node, body, has_computed_ids=_has_computed_ids(node)))
                if not name.startswith("test") and "def test" in body.text():  # It makes a class of tests.
                    own += [test for test in read(body) if test.names[1:]]
            elif body and node.kind() == "class_definition":
                classes[name] = _with_inherited(read(body), parts(node.field("superclasses")), classes)
                if not re.search(source.rules["expects_failure"], decorators(node)):
                    own += [replace(test, names=(name, *test.names)) for test in classes[name]]
        return own

    return read(source.root)


def _with_inherited(own: list[Test], bases: list[Node], classes: dict[str, list[Test]]) -> list[Test]:
    result = list(own)
    for base in bases:
        if base.text() not in classes and not base.text().endswith("TestCase"):
            break  # A class from elsewhere may define any name, and would win over the bases after it.
        defined = {test.names for test in result}
        result += [test for test in classes.get(base.text(), []) if test.names not in defined and not test.names[1:]]
    return result


def key(name: str) -> str | None:
    return name.partition("[")[0]


def defining(case: Case, candidates: Sequence[Defined]) -> list[Defined]:
    names = tuple(key(name) for name in case.names)
    return [(source, test) for source, test in candidates if test.names == names]


def _has_computed_ids(function: Node) -> bool:
    """Return whether a table of its parameters holds anything but literals."""
    parent = function.parent()
    marks = parts(parent)[:-1] if parent and parent.kind() == "decorated_definition" else []
    names = {name.text() for each in marks if "parametrize" in each.text() for name in find(each, "identifier")}
    return bool(names - {"pytest", "mark", "parametrize", "param", "id", "ids", "marks"})


def decorators(definition: Node) -> str:
    parent = definition.parent()
    is_decorated = parent is not None and parent.kind() == "decorated_definition"
    return "\n".join(node.text() for node in parts(parent)[:-1]) if is_decorated else ""


def inherited(case: Case, own_file: bytes, candidates: Sequence[Defined]) -> list[Defined]:
    """Return the methods of that name in the first base of the case's class, since that base wins over the others."""
    header = re.search(rf"^\s*class {re.escape(case.names[-2])}\(([^)]*)\)", own_file.decode(errors="replace"), re.M)
    written = [base.strip().rpartition(".")[2] for base in header[1].split(",")] if header else []
    bases = [base for base in written if base != "TestCase"]
    methods = [(source, test) for source, test in candidates if len(test.names) == 2]
    if in_first := [(source, test) for source, test in methods if test.names[0] in bases[:1]]:
        return in_first
    # An earlier base may inherit any namesake in its turn, so a later base is sure only if there is no other.
    return methods if all(test.names[0] in bases for _, test in candidates) else []
