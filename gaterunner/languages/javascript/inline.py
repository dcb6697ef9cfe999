"""Find vitest's tests inside source files, under `if (import.meta.vitest)`."""

from __future__ import annotations

from gaterunner.languages.base import InlineTest
from gaterunner.languages.syntax import Source, end, field_text, find, start, tokens

from .tests import tests as all_tests


def blocks(source: Source) -> list[tuple[int, int]]:
    conditions = find(source.root, "if_statement")
    return [(start(node), end(node)) for node in conditions if "meta.vitest" in field_text(node, "condition")]


def tests(source: Source) -> list[InlineTest]:
    found, done = [], 0
    for test in all_tests(source) if blocks(source) else ():
        if start(test.node) < done:
            continue  # It is part of the test around it.
        done = end(test.node)
        # What encloses a test can turn it off: `describe.skip`, or another condition.
        around = [node.field("function") or node.field("condition") for node in test.node.ancestors()]
        switches = ["".join(node.text()[:200].split()) for node in around if node]
        if any("meta.vitest" in switch for switch in switches):
            name = " > ".join(test.shown_names)
            found.append(InlineTest(name, start(test.node), done, (*switches, *tokens(test.node))))
    return found
