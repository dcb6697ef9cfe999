"""Find the tests and examples of `go test`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from gaterunner.languages.base import Defined, Test
from gaterunner.languages.syntax import Node, Source, field_text, find, parts, uses
from gaterunner.testresults.model import Case


def tests(source: Source) -> list[Test]:
    return [
        Test((name,), node, body)
        for node in parts(source.root)
        if node.kind() == "function_declaration"
        and (name := field_text(node, "name")).startswith("Test" if testing_t(node) else "Example")
        and (body := node.field("body"))
    ]


def testing_t(function: Node) -> str | None:
    """Return the name of a function's one parameter, if that is a *testing.T."""
    match = re.fullmatch(r"\(\s*(\w+)\s+\*testing\.T,?\s*\)", field_text(function, "parameters"))
    return match[1] if match and match[1] != "_" else None


def key(name: str) -> str | None:
    return name.partition("/")[0]


def defining(case: Case, candidates: Sequence[Defined]) -> list[Defined]:
    name, *below = "/".join(case.names).split("/")
    found = [(source, test) for source, test in candidates if test.names == (name,)]
    if len(found) > 1:
        # The id starts with the package's import path, which ends with its folder.
        package = "/" + case.id.partition(name)[0].rstrip(".:/ ")
        folders = {os.path.dirname(source.path) for source, _ in found}
        folder = max((each for each in folders if not each or package.endswith(f"/{each}")), key=len, default=None)
        found = [(source, test) for source, test in found if os.path.dirname(source.path) == folder]
    if below and not all(_defines_its_subtests(source, test) for source, test in found):
        return []
    return found


def subtests(scope: Node) -> list[Node]:
    """Return the functions that are given to `t.Run`."""
    calls = [call for call in find(scope, "call_expression") if field_text(call, "function").endswith(".Run")]
    return [arguments[1] for call in calls if len(arguments := parts(call.field("arguments"))) == 2]


def _defines_its_subtests(source: Source, test: Test) -> bool:
    """Return whether each subtest is a function written inside the test, so that the twin reaches it."""
    runs = subtests(test.body)
    helpers = [field_text(node, "name") for node in parts(source.root) if ".Run(" in node.text()]
    calls_helper = any(uses(test.body, name) for name in helpers if name and not name.startswith("Test"))
    return bool(runs) and all(map(testing_t, runs)) and not calls_helper


def inherited(case: Case, own_file: bytes, candidates: Sequence[Defined]) -> list[Defined]:
    return []
