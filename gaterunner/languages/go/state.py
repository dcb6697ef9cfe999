"""Find Go code that may remember earlier calls, and make a test run twice."""

from __future__ import annotations

import re
from collections.abc import Collection

from gaterunner.languages.base import Test
from gaterunner.languages.syntax import Edit, Source, end, field_text, find, lines, parts, start

_CONSTANT = re.compile(r"\b(errors\.New|fmt\.Errorf|regexp\.MustCompile)\(|^_\s")


def lasting(source: Source, added: Collection[int]) -> list[int]:
    written, defined = [], []
    for item in parts(source.root):
        if item.kind() == "var_declaration":
            specs = [spec for spec in find(item, "var_spec") if not _CONSTANT.search(spec.text())]
            defined += [line for spec in specs if (line := lines(spec)[0]) in added]
        elif any(line in added for line in lines(item)):
            declared = find(item, "parameter_declaration", "var_spec", "short_var_declaration", "range_clause")
            own = {name for node in declared for name in re.findall(r"\w+", field_text(node, "left") or node.text())}
            for node in find(item, "assignment_statement", "inc_statement", "dec_statement"):
                root = re.search(r"[^\W\d]\w*", node.text())
                if lines(node)[0] in added and root and root[0] not in own and root[0] != "_":
                    written.append(lines(node)[0])
    return written + defined


def repeat(source: Source, test: Test, word: str) -> list[Edit]:
    """Put a copy before the test, since tests run in the order of their file."""
    name = test.node.field("name")
    if name is None:
        return []
    copy = f"{source.text[start(test.node) : end(name)]}_{word}{source.text[end(name) : end(test.node)]}\n"
    return [Edit(start(test.node), start(test.node), copy)]
