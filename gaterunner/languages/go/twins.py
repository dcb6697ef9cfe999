"""Make twins of Go tests.

    func TestAdd(t *testing.T) {          func TestAdd(t *testing.T) { held := false; t.Cleanup(func() { ... });
        if got := Add(1, 2); got != 3 {       if got := Add(1, 2); got != 97 {
            t.Errorf("got %d", got)               t.Errorf("got %d", got)
        }                                     }; if !t.Failed() { held = true }
    }                                     }

The cleanup fails the test unless it has failed already, or the altered comparison held. Each subtest
has one too, because a failing test does not fail its subtests. An example gets another `// Output:`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from random import Random

from gaterunner.languages import values
from gaterunner.languages.base import ADDED, ALTERED, MOST_ALTERED, Draft, Test
from gaterunner.languages.syntax import (
    Edit,
    Node,
    Source,
    after,
    field_text,
    find,
    inside,
    is_within,
    lines,
    parts,
    start,
    uses,
)

from .tests import subtests, testing_t

_CLEANUP = ' $t.Cleanup(func() { if !$held && !$t.Failed() { $t.Errorf("got %v, want %v", $a, $b) } });'


@dataclass(frozen=True)
class _Comparison:
    statement: Node
    t: str  # the name of the *testing.T that it fails
    sides: list[Node]  # the likelier expected value first
    report: list[Node]  # code that runs only to describe a failure


def twin(draft: Draft, test: Test, failed_line: int | None) -> str | None:
    source, random = draft.source, draft.random
    if test.names[0].startswith("Example"):
        return _twin_example(draft, test)
    held = values.word(random)
    edits = [inside(test.body, f" {held} := false;")]
    names = set()
    for function in [test.node, *subtests(test.body)]:
        if (t := testing_t(function)) and (body := function.field("body")):
            edits.append(inside(body, values.fill(_CLEANUP, random, held=held, t=t)))
            names.add(t)
    draft.edits += edits
    if draft.plain:
        return ADDED

    statements = find(test.body, "if_statement", "expression_statement")
    comparisons = [each for statement in statements for each in _comparisons(source, statement, names)]
    random.shuffle(comparisons)
    for each in sorted(comparisons, key=lambda each: failed_line not in lines(each.statement))[:MOST_ALTERED]:
        for side in each.sides:
            if altered := _alter(source, test, each, side, random):
                note = after(each.statement, f"; if !{each.t}.Failed() {{ {held} = true }}")
                draft.edits += [*altered, note]
                return ALTERED
    return ADDED


def _twin_example(draft: Draft, test: Test) -> str | None:
    outputs = list(re.finditer(r"//\s*(unordered )?output:", test.body.text(), re.IGNORECASE))
    if len(outputs) != 1:
        return None
    at = start(test.body) + outputs[0].end()
    draft.edits.append(Edit(at, at, f" {values.word(draft.random)}"))
    return ALTERED


def _comparisons(source: Source, statement: Node, names: set[str]) -> list[_Comparison]:
    """Return each pair of values in a statement which fails the test whenever they differ."""
    parent = statement.parent()
    if parent is None or parent.kind() != "statement_list":
        return []
    if statement.kind() == "expression_statement":
        call = parts(statement)[0]
        arguments = parts(call.field("arguments"))
        if field_text(call, "function") in source.rules["equal"] and arguments[2:] and arguments[0].text() in names:
            return [_Comparison(statement, arguments[0].text(), arguments[1:3], arguments[3:])]
        return []
    condition, branch = statement.field("condition"), statement.field("consequence")
    if condition is None or branch is None:
        return []
    for line in (line for statements in parts(branch) for line in parts(statements)):
        t, _, method = line.text().partition("(")[0].partition(".")
        if t in names and method in source.rules["fails"]:
            return [_Comparison(statement, t, pair[::-1], [branch]) for pair in _differences(source, condition)]
    return []


def _differences(source: Source, condition: Node) -> list[list[Node]]:
    operator, operands = field_text(condition, "operator"), parts(condition)
    if operator == "||" or condition.kind() == "parenthesized_expression":
        return [pair for operand in operands for pair in _differences(source, operand)]
    if operator == "!=":
        return [operands]
    if operator == "!" and field_text(operands[0], "function") in source.rules["compares"]:
        return [parts(operands[0].field("arguments"))]
    return []


def _alter(source: Source, test: Test, comparison: _Comparison, expected: Node, random: Random) -> list[Edit]:
    """Return edits that alter every value of `expected`, or none if something else would change with it."""

    def elsewhere(nodes: list[Node]) -> list[Node]:
        return [node for node in nodes if not any(is_within(node, own) for own in [expected, *comparison.report])]

    written: list[Node | None] = [expected]
    if expected.kind() == "identifier":
        written = [_assigned(elsewhere(uses(test.body, expected.text())))]
    elif expected.kind() == "selector_expression":
        field = field_text(expected, "field")
        selectors = [node for node in find(test.body, "selector_expression") if field_text(node, "field") == field]
        row_uses = elsewhere(uses(test.body, field_text(expected, "operand")))
        written = [] if elsewhere(selectors) else _column(_table(test, row_uses), field)
    edits = [values.alter_one(node, source.rules, random) if node else [] for node in written]
    return [edit for each in edits for edit in each] if all(edits) else []


def _assigned(bindings: list[Node]) -> Node | None:
    """Return the value of a variable, given every mention of it but the one that reads it."""
    parent = bindings[0].parent() if len(bindings) == 1 else None
    declaration = parent.parent() if parent and parent.kind() == "expression_list" else parent
    if declaration is None or declaration.kind() not in ("short_var_declaration", "var_spec", "const_spec"):
        return None
    names = [each.text() for each in parts(declaration.field("left")) or declaration.field_children("name")]
    assigned = parts(declaration.field("right") or declaration.field("value"))
    return dict(zip(names, assigned, strict=False)).get(bindings[0].text())


def _table(test: Test, row_uses: list[Node]) -> Node | None:
    """Return the literal whose rows a variable ranges over, if neither it nor a whole row has another use."""
    loops = []
    for use in row_uses:
        parent, grandparent = use.ancestors()[:2]
        if grandparent.kind() == "range_clause" and parent.kind() == "expression_list":
            loops.append(grandparent)
        elif parent.kind() != "selector_expression" and grandparent.text() != f"{use.text()} := {use.text()}":
            return None
    table = loops[0].field("right") if len(loops) == 1 else None
    if table and table.kind() == "identifier":
        return _assigned([use for use in uses(test.body, table.text()) if not is_within(use, table)])
    return table


def _column(table: Node | None, field: str) -> list[Node | None]:
    """Return each row's value for a field. It is None for a row that leaves it out."""
    if table is None or table.kind() != "composite_literal":
        return []
    struct = find(parts(table)[0], "field_declaration_list")[:1]
    order = [
        name.text()
        for declaration in (parts(struct[0]) if struct else [])
        for name in declaration.field_children("name") or [declaration]
    ]
    column = []
    for row in parts(table.field("body")):
        cells = [cell for braces in find(parts(row)[-1], "literal_value")[:1] for cell in parts(braces)]
        by_key = {parts(cell)[0].text(): parts(cell)[-1] for cell in cells if cell.kind() == "keyed_element"}
        column.append((by_key or dict(zip(order, cells, strict=False))).get(field))
    return column
