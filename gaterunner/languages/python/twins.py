"""Make twins of pytest and unittest tests.

    def test_add():                      def test_add():
        assert add(1, 2) == 3                with attempt: assert add(1, 2) == 518345
        for x in CASES:                      for x in CASES:
            assert add(x, 0) == x                with attempt: assert add(x, 0) == alter(x)
                                             finish(locals())

`attempt` swallows a failed assertion and remembers one that held. `finish` tries each kind of assertion that the
test uses on values that must fail it, and then fails unless something held. These have random names, and are
defined at the end of the file, so that the tests stay on their lines. Helpers in the same file are altered too.
"""

from __future__ import annotations

import re
import textwrap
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
    uses,
    walk,
)

from .tests import decorators, tests

# An expected value that equals everything, as mock.ANY does, may be the actual one too. No other would fail there.
_SHARED = """
def $alter(value):
    kind = type(value)
    if kind in (int, float) and abs(value) < $large:
        return abs(value) * 3 + $a
    if kind is str:
        return "$word" + value
    if kind is bytes:
        return b"$word" + value
    if kind in (list, tuple):
        return value[:-1] + kind([$alter(value[-1] if value else None)])
    if kind in (set, frozenset):
        return value | {$a}
    if kind is dict:
        key = next(iter(value), "$word")
        return {**value, key: $alter(value.get(key))}
    if (value == $b) is True:
        raise AssertionError(value)
    return $b
class $kind:
    held = False
    def __enter__(self):
        pass
    def __exit__(self, kind, error, trace):
        self.held = self.held or kind is None
        return isinstance(error, AssertionError)
$attempt = $kind()
"""
_FINISH = """
def $finish(scope):
    self = scope.get("self")
$tries
    held, $attempt.held = $attempt.held, False
    if not held:
$failing
"""
_TRY = """\
    try:
{}
        {}.held = True
    except BaseException:
        pass
"""
_NOT_ONE_VALUE = ("keyword_argument", "list_splat", "dictionary_splat")


@dataclass(frozen=True)
class _Assertion:
    statement: Node
    kind: str  # a key of the table `failing`
    actual: Node | None = None
    expected: Node | None = None  # set if the assertion must fail when this is altered


def twin(draft: Draft, test: Test, failed_line: int | None) -> str | None:
    source = draft.source
    marks, functions, appendix_at = _survey(source)
    if re.search(source.rules["expects_failure"], f"{marks}\n{decorators(test.node)}\n{test.node.text()}"):
        return None
    if not draft.appendix:
        names = {role: draft.name(role) for role in ("alter", "kind", "attempt", "word")}
        shared = values.fill(_SHARED, draft.random, large=str(values.LARGE), **names)
        draft.appendix.append(Edit(appendix_at, appendix_at, shared))
    scopes = [*(node for node in helpers(test.body, functions) if not is_within(test.node, node)), test.node]
    assertions = [each for scope in scopes for each in _assertions(source, scope)]
    alterable = [] if draft.plain else [each for each in assertions if each.expected]
    returns = [node for node in walk(test.body, skip=source.rules["functions"]) if node.kind() == "return_statement"]

    # Where nothing could hide behind one assertion, and it is sure to be reached, alter it and add nothing.
    if alterable and not returns and (last := alterable[-1]) is assertions[-1]:
        is_the_one = len(assertions) == 1 or failed_line in lines(last.statement)
        if is_the_one and start(last.statement) in map(start, parts(test.body)):
            draft.edits += _alter(draft, last)
            return ALTERED

    alterable = [each for each in alterable if _is_alone_on_its_line(source, each.statement)]
    fresh = [each for each in alterable if start(each.statement) not in draft.altered]
    draft.altered.update(start(each.statement) for each in fresh)
    finish = values.word(draft.random)
    draft.edits += [
        *(before(each.statement, f"with {draft.name('attempt')}: ") for each in fresh),
        *(edit for each in fresh for edit in _alter(draft, each)),
        *(before(node, f"{finish}(locals()); ") for node in returns),
        _at_end(draft, test, f"{finish}(locals())"),
    ]
    kinds = values.distinct(each.kind for each in assertions) or ["assert"]
    draft.appendix.append(Edit(appendix_at, appendix_at, _finish(draft, finish, kinds)))
    return ALTERED if alterable else ADDED


@lru_cache(maxsize=1)
def _survey(source: Source) -> tuple[str, dict[str, Node], int]:
    """Return the marks that apply to a file's tests, its helpers by name, and the place for added definitions."""
    marks = re.findall(r"^[ \t]*pytestmark\b.*(?:\n[ \t\])].*)*", source.text, re.MULTILINE)
    functions = {test.names[-1]: test.node for test in tests(source) if not test.names[-1].startswith("test")}
    # An `if __name__ == "__main__"` may run the tests before the rest of the file.
    mains = [node for node in parts(source.root) if "__main__" in field_text(node, "condition")]
    return "\n".join(marks), functions, start(mains[-1]) if mains else len(source.text)


def _finish(draft: Draft, name: str, kinds: list[str]) -> str:
    table, attempt = draft.source.rules["failing"], draft.name("attempt")
    failing = [textwrap.indent(values.fill(table[kind], draft.random), " " * 8) for kind in kinds]
    tries = "".join(_TRY.format(each, attempt) for each in failing)
    return values.fill(_FINISH, draft.random, finish=name, attempt=attempt, tries=tries, failing=failing[0])


def _assertions(source: Source, function: Node) -> list[_Assertion]:
    found = [each for node in find(function, "assert_statement", "call") if (each := _assertion(source, node))]
    alterable = 0 if "__eq__" in function.text() else MOST_ALTERED  # It may be testing a wildcard of its own.
    return found[:alterable] + [_Assertion(each.statement, each.kind) for each in found[alterable:]]


def _assertion(source: Source, node: Node) -> _Assertion | None:
    if node.kind() == "assert_statement":
        return _comparison(source, node, parts(node)[0])
    if node.kind() != "call":
        return None
    owner, _, method = field_text(node, "function").rpartition(".")
    if f"{owner}.{method}(" not in source.rules["failing"].get(method, "") or not owner:
        return None
    statement, arguments = node.parent(), parts(node.field("arguments"))
    is_whole_statement = statement is not None and statement.text() == node.text() and "statement" in statement.kind()
    two = [each for each in arguments[:2] if each.kind() not in _NOT_ONE_VALUE]
    has_tolerance = any(field_text(each, "name") == "delta" for each in arguments)
    if statement and is_whole_statement and method in source.rules["equal"] and len(two) == 2 and not has_tolerance:
        return _equality(source, statement, method, *two)
    return _Assertion(node, method)


def _comparison(source: Source, statement: Node, condition: Node) -> _Assertion:
    # One false part makes a whole `and` false.
    while condition.kind() == "parenthesized_expression" or field_text(condition, "operator") == "and":
        condition = parts(condition)[-1]
    sides, arguments = parts(condition), parts(condition.field("arguments"))
    if field_text(condition, "function") in ("isclose", "math.isclose") and arguments[1:]:
        if all(_is_tight(each) for each in arguments[2:]):
            return _equality(source, statement, "assert", *arguments[:2])
    elif condition.kind() == "comparison_operator" and len(sides) == 2:
        operator = field_text(condition, "operators")
        if operator == "==":
            return _equality(source, statement, "assert", *sides)
        if operator in ("<", "<=") and field_text(sides[0], "function") == "abs" and _is_tight(sides[1]):
            (difference,) = parts(sides[0].field("arguments"))[:1] or [condition]
            if field_text(difference, "operator") == "-":
                return _equality(source, statement, "assert", *parts(difference))
        if operator == "in" and sides[0].kind() == "string":
            return _Assertion(statement, "assert", actual=sides[1], expected=sides[0])
    return _Assertion(statement, "assert")


def _equality(source: Source, statement: Node, kind: str, left: Node, right: Node) -> _Assertion:
    def looks_expected(side: Node) -> tuple[bool, bool]:
        return bool(values.leaves(side, source.rules)), bool(re.match(r"expect|want|(pytest\.)?approx", side.text()))

    actual, expected = (right, left) if looks_expected(left) > looks_expected(right) else (left, right)
    if re.search(source.rules["wildcards"], actual.text()):
        return _Assertion(statement, kind)
    if field_text(expected, "function").endswith("approx"):
        value, *tolerances = parts(expected.field("arguments")) or [expected]
        if not all(map(_is_tight, tolerances)):
            return _Assertion(statement, kind)
        expected = value
    if expected.kind() in _NOT_ONE_VALUE:
        return _Assertion(statement, kind)
    return _Assertion(statement, kind, actual=actual, expected=expected)


def _is_tight(tolerance: Node) -> bool:
    """Return whether a tolerance is a literal below a half, which an altered value is sure to exceed."""
    return bool(re.fullmatch(r"(\w+ ?= ?)?(0?\.[0-4]\d*|[1-4](\.\d*)?e-\d+)", tolerance.text()))


def _alter(draft: Draft, assertion: _Assertion) -> list[Edit]:
    """Alter the expected value where it is written, if we can, so that code which reads it there is misled."""
    expected, rules, alter = assertion.expected, draft.source.rules, draft.name("alter")
    assert expected is not None
    if edits := values.alter_one(expected, rules, draft.random):
        return edits
    function = next(node for node in expected.ancestors() if node.kind() == "function_definition")
    binding = _sole_binding(function, assertion) if expected.kind() == "identifier" else None
    if binding and binding.kind() == "assignment" and (value := binding.field("right")):
        is_literal = not find(value, "identifier")
        if is_literal and (edits := values.alter_one(value, rules, draft.random)):
            return edits
    first = parts(function.field("body"))[0]
    if binding and end(binding) <= start(first) and not find(first, "block"):
        # A parameter. Its table stays as it is, because pytest makes each case's id of the table's values.
        return [before(first, f"{expected.text()} = {alter}({expected.text()}); ")]
    return [before(expected, f"{alter}(("), after(expected, "))")]


def _sole_binding(function: Node, assertion: _Assertion) -> Node | None:
    """Return what binds the variable that holds the expected value, if only this assertion uses that variable."""
    assert assertion.expected is not None and assertion.actual is not None
    others = [
        use
        for use in uses(function, assertion.expected.text())
        if is_within(use, assertion.actual) or not is_within(use, assertion.statement)
    ]
    if len(others) != 1 or is_within(others[0], assertion.actual):
        return None
    binding = others[0].parent()
    is_chained = binding and any(node.kind() == "assignment" for node in binding.ancestors())
    return None if is_chained else binding


def _is_alone_on_its_line(source: Source, statement: Node) -> bool:
    rest = source.text[end(statement) : _line_end(source, end(statement))].strip()
    return not _indent(source, statement).strip() and not rest.startswith(";")


def _indent(source: Source, node: Node) -> str:
    """Return the text that stands before the node on its line."""
    return source.text[source.text.rfind("\n", 0, start(node)) + 1 : start(node)]


def _line_end(source: Source, offset: int) -> int:
    found = source.text.find("\n", offset)
    return found if found >= 0 else len(source.text)


def _at_end(draft: Draft, test: Test, statement: str) -> Edit:
    """Make `statement` the test's last. It moves the lines below only if there is no other room for it."""
    source, first, last = draft.source, parts(test.body)[0], parts(test.body)[-1]
    if not find(last, "block") and start(last) not in draft.altered:
        return after(last, f"; {statement}")
    at = _line_end(source, end(last))
    next_end = _line_end(source, at + 1)
    is_next_blank = not source.text[at:next_end].strip()
    return Edit(at, next_end if is_next_blank else at, f"\n{_indent(source, first)}{statement}")
