"""Twins of node:test, jest and vitest tests, in JavaScript and TypeScript.

    test("add", () => {                 test("add", () => { let held = false;
      assert.equal(add(1, 2), 3);         { try { assert.equal(add(1, 2), 518345); held = true } catch {} }
      assert.ok(add(0, 1));               assert.ok(add(0, 1));
    });                                 ; finish(); function finish() { ... } });

`finish` tries each kind of assertion that the test uses on values that must fail it, and then fails unless
something held. Everything added has a random name, and shares a line with what was there.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from ast_grep_py import SgNode

from gaterunner.testresults.model import Case

from . import values
from .model import ADDED, ALTERED, Test, Twin
from .syntax import Edit, Source, after, before, end, field_text, find, inside, is_within, lines, parts, start, walk

# Stands in a test's name for a part that is computed when the file runs.
ANY = "\0"
_ALTER = (
    "function $alter(v$any)$any {"
    ' if (typeof v === "number" && Math.abs(v) < $large) return Math.abs(v) * 3 + $a;'
    ' if (typeof v === "string") return "$word" + v;'
    " if (Array.isArray(v)) return [...v.slice(0, -1), $alter(v[v.length - 1])];"
    " if (!v || Object.getPrototypeOf(v) !== Object.prototype) return $b;"
    ' const key = Object.keys(v)[0] || "$word"; return { ...v, [key]: $alter(v[key]) } } '
)


@dataclass(frozen=True)
class _Assertion:
    node: SgNode  # the statement, or the body of an arrow function, if `expected` is set
    failing: str  # the same assertion, as a template of a use that fails
    expected: SgNode | None = None  # set if the assertion must fail when this is altered


def tests(source: Source) -> list[Test]:
    found = []
    around: list[tuple[int, str]] = []  # the end and the name of each suite or test that is still open
    for call in find(source.root, "call_expression"):
        callee, arguments = _callee(call), parts(call.field("arguments"))
        is_test = callee[0] in source.rules["tests"] or callee[1:] == ["test"]
        if not is_test and callee[0] not in source.rules["suites"]:
            continue
        bodies = [each.field("body") for each in arguments[1:] if each.kind() in source.rules["functions"]]
        if len(arguments) < 2 or ("each" in callee[-1:] and not _is_call(call.field("function"))):
            continue
        around = [(until, name) for until, name in around if start(call) < until]
        around.append((end(call), _name(arguments[0], is_format=bool({"each", "for"} & set(callee)))))
        if is_test and not set(callee) & set(source.rules["suites"]):
            # A test whose function is defined elsewhere has no twin, but its name is still taken.
            found.append(Test(tuple(name for _, name in around), call, (bodies and bodies[0]) or call))
    return found


def _is_call(node: SgNode | None) -> bool:
    return node is not None and node.kind() == "call_expression"


def _callee(call: SgNode) -> list[str]:
    """The names in what is called: `test.only.each(table)(...)` gives test, only and each."""
    names: list[str] = []
    node = call.field("function")
    while node and node.kind() in ("call_expression", "member_expression") and len(names) < 8:
        if node.kind() == "member_expression":
            names.append(field_text(node, "property"))
        node = node.field("function") or node.field("object")
    return [node.text() if node and node.kind() == "identifier" else "", *reversed(names)]


def _name(node: SgNode, is_format: bool) -> str:
    if node.kind() == "binary_expression" and field_text(node, "operator") == "+":
        return "".join(_name(part, is_format) for part in parts(node))
    if node.kind() not in ("string", "template_string"):
        return ANY
    name = "".join(_piece(part) for part in parts(node))
    return re.sub(r"%[a-z#$%]|\$[\w.#]+", ANY, name) if is_format else name


def _piece(node: SgNode) -> str:
    if node.kind() == "string_fragment":
        return node.text()
    return node.text()[1] if re.fullmatch(r"""\\['"`\\]""", node.text()) else ANY


def key(name: str) -> str | None:
    return None if ANY in name else name.strip()


def defining(case: Case, candidates: Sequence[tuple[Source, Test]]) -> list[tuple[Source, Test]]:
    found = [
        (source, test)
        for source, test in candidates
        if len(test.names) == len(case.names) and all(map(_could_be, test.names, case.names))
    ]
    # A test that spells the name out does exist, whatever the others might be called.
    return [(source, test) for source, test in found if ANY not in "".join(test.names)] or found


def _could_be(pattern: str, name: str) -> bool:
    """Whether `name` is `pattern` with any text for each ANY. A regular expression could take very long to say."""
    first, *rest = pattern.strip().split(ANY)
    name = name.strip()
    if not rest or not name.startswith(first):
        return not rest and name == first
    at = len(first)
    for piece in rest[:-1]:
        at = name.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return name[at:].endswith(rest[-1])


def twin(source: Source, test: Test, failed_line: int | None, random: Random, plain: bool) -> Twin | None:
    body = test.body
    if body is test.node or _expects_failure(source, test):
        return None
    subtests = [call for call in find(body, "call_expression") if _is_subtest(source, call)]
    calls = [call for call in find(body, "call_expression") if not any(is_within(call, each) for each in subtests)]
    assertions = [assertion for call in calls if (assertion := _assertion(source, call))]
    alterable = [] if plain else [each for each in assertions if each.expected]
    is_block = body.kind() == "statement_block"
    own = walk(body, skip=source.rules["functions"]) if is_block else []
    returns = [node for node in own if node.kind() == "return_statement"]
    alter = values.fill(
        _ALTER,
        random,
        alter=values.word(random),
        word=values.word(random),
        large=str(values.LARGE),
        any=": any" if source.language == "typescript" else "",
    )

    # Where nothing could hide behind one assertion, and it is sure to be reached, alter it and add nothing.
    if alterable and not returns and (last := alterable[-1]) is assertions[-1]:
        is_the_one = len(assertions) == 1 or failed_line in lines(last.node)
        if is_the_one and any(each.range() == last.node.range() for each in (parts(body) if is_block else [body])):
            return Twin(_alter(source, last, alter, random), ALTERED)

    held, finish = values.word(random), values.word(random)
    failing = [values.fill(each, random) for each in values.distinct(each.failing for each in assertions)]
    tries = "".join(f"try {{ {each}; {held} = true }} catch {{}} " for each in failing)
    last_word = failing[0] if failing else f'throw new Error("{values.number(random)}")'
    definition = f"function {finish}() {{ {tries}if (!{held}) {last_word} }} "

    # At one place, edits apply in the order given: so first what opens, then the assertions, then what closes.
    results = [parts(node)[0] for node in returns if parts(node)] if is_block else [body]
    opening = f" let {held} = false; "
    edits = [inside(body, opening) if is_block else before(body, f"{{{opening}return ")]
    edits += [before(result, "Promise.resolve(") for result in results]
    for each in alterable:
        edits += [before(each.node, "{ try { "), *_alter(source, each, alter, random)]
        edits.append(after(each.node, f"; {held} = true }} catch {{}} }}"))
    edits += [after(result, f").then({finish})") for result in results]
    for node in returns:
        if not parts(node):
            edits.append(Edit(start(node), start(node) + len("return"), f"return {finish}()"))
    if is_block:
        edits.append(Edit(end(body) - 1, end(body) - 1, f"; {finish}(); {definition}"))
    else:
        edits.append(after(body, f"; {definition}}}"))
    return Twin(edits, ALTERED if alterable else ADDED)


def _is_subtest(source: Source, call: SgNode) -> bool:
    callee = _callee(call)
    return (callee[0] in source.rules["tests"] or callee[1:] == ["test"]) and len(parts(call.field("arguments"))) > 1


def _expects_failure(source: Source, test: Test) -> bool:
    options = [each.text() for each in parts(test.node.field("arguments")) if each.kind() == "object"]
    marks = " ".join([*_callee(test.node), *options])
    return bool(re.search(source.rules["expects_failure"], marks)) or ".todo(" in test.body.text()


def _assertion(source: Source, call: SgNode) -> _Assertion | None:
    callee, arguments = _callee(call), parts(call.field("arguments"))
    if callee[0] == "expect":
        modifiers = {"not", "resolves", "rejects"} & set(callee)
        kind = "".join(f".{name}" for name in callee[1:] if name not in modifiers)
        subject = next(each for each in reversed(find(call, "call_expression")) if start(each) == start(call))
        sides = [*parts(subject.field("arguments"))[:1], *arguments[:1]]
    elif "assert" in callee[:2] or (len(callee) == 1 and _is_from_assert(source, callee[0])):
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


def _is_from_assert(source: Source, name: str) -> bool:
    """Whether a bare name such as `equal` is node:assert's, and not a function that is being tested."""
    if name not in source.rules["failing"]:
        return False
    imports = re.findall(r"""\{([\w\s,]{1,500})\}\s*(?:from|= require\()\s*['"](?:node:)?assert""", source.text)
    return any(name in map(str.strip, names.split(",")) for names in imports)


def _alter(source: Source, assertion: _Assertion, alter: str, random: Random) -> list[Edit]:
    expected = assertion.expected
    assert expected is not None
    return values.alter_one(expected, source.rules, random) or [before(expected, f"({alter})("), after(expected, ")")]
