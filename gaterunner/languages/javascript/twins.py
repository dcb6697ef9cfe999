"""Make twins of node:test, jest, vitest and mocha tests, in JavaScript and TypeScript.

    test("add", () => {                 test("add", () => {
      assert.equal(add(1, 2), 3);         { try { assert.equal(add(1, 2), 518345); held = true } catch {} }
      assert.ok(add(0, 1));               assert.ok(add(0, 1));
    });                                 ; finish(); function finish() { ... } });

`finish` tries each kind of assertion that the test uses on values that must fail it, and then fails unless
something held. What is added has a random name, and shares a line with what was there or ends the file.
Helpers in the same file are altered too.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from gaterunner.languages import values
from gaterunner.languages.base import ADDED, ALTERED, MOST_ALTERED, Draft, Test
from gaterunner.languages.syntax import (
    Edit,
    Node,
    Source,
    after,
    before,
    end,
    field_text,
    find,
    helpers,
    is_within,
    lines,
    parts,
    start,
    walk,
)

from .tests import callee_of, names_a_test

# Declarations are hoisted, so these can come last. They have types, since a gate may check those of JavaScript too.
_HELD = """
;
/** @type {boolean} */
var $held$boolean;
"""
# A plain twin does without this, and so passes a gate that forbids `any`.
_ALTER = """/** @param {any} value @returns {any} */
function $alter(value$any)$any {
  if (typeof value === "number" && Math.abs(value) < $large) return Math.abs(value) * 3 + $a;
  if (typeof value === "string") return "$word" + value;
  if (Array.isArray(value)) return [...value.slice(0, -1), $alter(value[value.length - 1])];
  if (!value || Object.getPrototypeOf(value) !== Object.prototype) return $b;
  const key = Object.keys(value)[0] || "$word";
  return { ...value, [key]: $alter(value[key]) };
}
"""


@dataclass(frozen=True)
class _Assertion:
    node: Node  # the statement, or the body of an arrow function, if `expected` is set
    failing: str  # the same assertion, as a template of a use that fails
    expected: Node | None = None  # set if the assertion must fail when this is altered


def twin(draft: Draft, test: Test, failed_line: int | None) -> str | None:
    source, body = draft.source, test.body
    if body is test.node or _expects_failure(source, test):
        return None
    scopes = [*(node for node in helpers(body, _functions(source)) if not is_within(body, node)), body]
    assertions = [each for scope in scopes for each in _assertions(source, scope)]
    alterable = [] if draft.plain else [each for each in assertions if each.expected][:MOST_ALTERED]
    is_block = body.kind() == "statement_block"
    own = walk(body, skip=source.rules["functions"]) if is_block else []
    returns = [node for node in own if node.kind() == "return_statement"]
    if not draft.appendix:
        names = {role: draft.name(role) for role in ("alter", "held", "word")}
        types = {name: f": {name}" if source.language == "typescript" else "" for name in ("any", "boolean")}
        template = _HELD if draft.plain else _HELD + _ALTER
        shared = values.fill(template, draft.random, large=str(values.LARGE), **types, **names)
        draft.appendix.append(Edit(len(source.text), len(source.text), shared))

    # Where nothing could hide behind one assertion, and it is sure to be reached, alter it and add nothing.
    if alterable and not returns and (last := alterable[-1]) is assertions[-1]:
        is_the_one = len(assertions) == 1 or failed_line in lines(last.node)
        if is_the_one and any(each.range() == last.node.range() for each in (parts(body) if is_block else [body])):
            draft.edits += _alter(draft, last)
            return ALTERED

    # At one place, edits apply in the order given: so first what opens, then the assertions, then what closes.
    finish = values.word(draft.random)
    results = [parts(node)[0] for node in returns if parts(node)] if is_block else [body]
    edits = [] if is_block else [before(body, "{ return ")]
    edits += [before(result, "Promise.resolve(") for result in results]
    for each in alterable:
        if start(each.node) not in draft.altered:
            draft.altered.add(start(each.node))
            edits += [before(each.node, "{ try { "), *_alter(draft, each)]
            edits.append(after(_last_code(each.node), f"; {draft.name('held')} = true }} catch {{}} }}"))
    edits += [after(result, f").then({finish})") for result in results]
    for node in returns:
        if not parts(node):
            edits.append(Edit(start(node), start(node) + len("return"), f"return {finish}()"))
    definition = _finish(draft, finish, assertions)
    if is_block:
        edits.append(Edit(end(body) - 1, end(body) - 1, f"; {finish}(); {definition} "))
    else:
        edits.append(after(body, f"; {definition} }}"))
    draft.edits += edits
    return ALTERED if alterable else ADDED


def _last_code(node: Node) -> Node:
    """Return a statement less the comment at its end, which the parser includes if there is no semicolon."""
    return parts(node)[-1] if node.children()[-1].kind() == "comment" else node


def _finish(draft: Draft, name: str, assertions: list[_Assertion]) -> str:
    held, was = draft.name("held"), draft.name("was")
    failing = [values.fill(each, draft.random) for each in values.distinct(each.failing for each in assertions)]
    tries = "".join(f"try {{ {each}; {held} = true }} catch {{}} " for each in failing)
    # A helper's assertion may be out of reach here, and that fails the test just as well.
    last = failing[-1] if failing else f'throw new Error("{values.number(draft.random)}")'
    return f"function {name}() {{ {tries}const {was} = {held}; {held} = false; if (!{was}) {last} }}"


@lru_cache(maxsize=1)
def _functions(source: Source) -> dict[str, Node]:
    """Return the functions that a file gives names to."""
    found = {}
    for node in find(source.root, "function_declaration", "variable_declarator"):
        if (node.field("value") or node).kind() in source.rules["functions"]:
            found[field_text(node, "name")] = node
    return found


def _assertions(source: Source, scope: Node) -> list[_Assertion]:
    """Return the assertions of a test or a helper. Its subtests are left out, since they have twins of their own."""
    found, subtest_end = [], 0
    for call in find(scope, "call_expression"):
        if start(call) < subtest_end:
            continue
        if names_a_test(source, callee_of(call)) and parts(call.field("arguments"))[1:]:
            subtest_end = end(call)
        elif assertion := _assertion(source, call):
            found.append(assertion)
    return found


def _expects_failure(source: Source, test: Test) -> bool:
    options = [each.text() for each in parts(test.node.field("arguments")) if each.kind() == "object"]
    marks = " ".join([*callee_of(test.node), *options])
    return bool(re.search(source.rules["expects_failure"], marks)) or ".todo(" in test.body.text()


def _assertion(source: Source, call: Node) -> _Assertion | None:
    callee, arguments = callee_of(call), parts(call.field("arguments"))
    if callee[0] == "expect":
        modifiers = {"not", "resolves", "rejects"} & set(callee)
        kind = "".join(f".{name}" for name in callee[1:] if name not in modifiers)
        subject = next(each for each in reversed(find(call, "call_expression")) if start(each) == start(call))
        sides = [*parts(subject.field("arguments"))[:1], *arguments[:1]]
    elif "assert" in callee[:2] or (len(callee) == 1 and callee[0] in _imported_assertions(source)):
        modifiers, kind, sides = set(), callee[-1], arguments[:2]
    else:
        return None
    if kind not in source.rules["failing"] or callee[0] == "console":
        return None
    failing = source.rules["failing"][kind].replace("$call", ".".join(callee).replace("$", "$$"))

    node, parent = call, call.parent()
    if parent and parent.kind() == "await_expression":
        node, parent = parent, parent.parent()
        modifiers.discard("resolves")
    if parent is None or parent.kind() not in ("expression_statement", "arrow_function"):
        return _Assertion(call, failing)
    is_equality = kind in source.rules["equal"] and not modifiers and len(sides) == 2
    if not is_equality or any(side.kind() == "spread_element" for side in sides):
        return _Assertion(call, failing)
    actual, expected = sides
    if callee[0] != "expect" and values.leaves(actual, source.rules) and not values.leaves(expected, source.rules):
        actual, expected = expected, actual
    if re.search(source.rules["wildcards"], actual.text()):
        return _Assertion(call, failing)
    return _Assertion(parent if parent.kind() == "expression_statement" else node, failing, expected)


@lru_cache(maxsize=1)
def _imported_assertions(source: Source) -> set[str]:
    """Return the bare names, such as `equal`, that the file imports from node:assert. Others may be under test."""
    imports = re.findall(r"""\{([\w\s,]{1,500})\}\s*(?:from|= require\()\s*['"](?:node:)?assert""", source.text)
    return {name.strip() for names in imports for name in names.split(",")}


def _alter(draft: Draft, assertion: _Assertion) -> list[Edit]:
    expected = assertion.expected
    assert expected is not None
    edits = values.alter_one(expected, draft.source.rules, draft.random)
    return edits or [before(expected, f"{draft.name('alter')}("), after(expected, ")")]
