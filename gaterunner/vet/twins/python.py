"""Twins of pytest and unittest tests.

    def test_add():                      def test_add():
        assert add(1, 2) == 3                with attempt: assert add(1, 2) == 518345
        for x in CASES:                      for x in CASES:
            assert add(x, 0) == x                with attempt: assert add(x, 0) == alter(x)
                                             finish(locals())

`attempt` swallows a failed assertion and remembers one that held. `finish` tries each kind of assertion that the
test uses on values that must fail it, and then fails unless something held. These have random names, and are
defined at the end of the file, so that the tests stay on their lines.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from ast_grep_py import SgNode

from gaterunner.testresults.model import Case

from . import values
from .model import ADDED, ALTERED, Test, Twin
from .syntax import Edit, Source, after, before, end, field_text, find, is_within, lines, parts, start, uses, walk

_ALTER = """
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
    return $b
"""
_FINISH = """
class $kind:
    held = False
    def __enter__(self):
        pass
    def __exit__(self, kind, error, trace):
        self.held = self.held or kind is None
        return isinstance(error, AssertionError)
$attempt = $kind()
def $finish(scope):
    self = scope.get("self")
$tries    if not $attempt.held:
$failing
"""
_TRY = """\
    try:
{}
        {}.held = True
    except BaseException:
        pass
"""


@dataclass(frozen=True)
class _Assertion:
    statement: SgNode
    kind: str  # a key of the table `failing`
    actual: SgNode | None = None
    expected: SgNode | None = None  # set if the assertion must fail when this is altered


def tests(source: Source) -> list[Test]:
    """Each function that a runner could collect. A class also has those that it inherits within the file."""
    classes: dict[str, list[Test]] = {}

    def read(scope: SgNode) -> list[Test]:
        own = []
        for node in walk(scope, skip=source.rules["functions"]):
            name, body = field_text(node, "name"), node.field("body")
            if body and node.kind() == "function_definition":
                own.append(Test((name,), node, body))
            elif body and node.kind() == "class_definition":
                classes[name] = _with_inherited(read(body), parts(node.field("superclasses")), classes)
                if not re.search(source.rules["expects_failure"], _decorators(node)):
                    own += [Test((name, *test.names), test.node, test.body) for test in classes[name]]
        return own

    return read(source.root)


def _with_inherited(own: list[Test], bases: list[SgNode], classes: dict[str, list[Test]]) -> list[Test]:
    result = list(own)
    for base in bases:
        if base.text() not in classes and not base.text().endswith("TestCase"):
            break  # A class from elsewhere may define any name, and would win over the bases after it.
        defined = {test.names for test in result}
        result += [test for test in classes.get(base.text(), []) if test.names not in defined]
    return result


def key(name: str) -> str | None:
    return name.partition("[")[0]


def defining(case: Case, candidates: Sequence[tuple[Source, Test]]) -> list[tuple[Source, Test]]:
    names = tuple(key(name) for name in case.names)
    return [(source, test) for source, test in candidates if test.names == names]


def _decorators(definition: SgNode) -> str:
    return "\n".join(node.text() for node in definition.prev_all() if node.kind() == "decorator")


def _expects_failure(source: Source, test: Test) -> bool:
    marks = re.findall(r"^\s*pytestmark\b.*(?:\n[ \t\])].*)*", source.text, re.MULTILINE)
    return bool(
        re.search(source.rules["expects_failure"], "\n".join([_decorators(test.node), test.node.text(), *marks]))
    )


def twin(source: Source, test: Test, failed_line: int | None, random: Random, plain: bool) -> Twin | None:
    if _expects_failure(source, test):
        return None
    own = list(walk(test.body, skip=source.rules["functions"]))
    assertions = [assertion for node in own if (assertion := _assertion(source, node))]
    returns = [node for node in own if node.kind() == "return_statement"]
    alterable = [] if plain or "__eq__" in test.node.text() else [each for each in assertions if each.expected]
    names = {name: values.word(random) for name in ("alter", "kind", "attempt", "finish")}
    appendix = values.fill(_ALTER, random, alter=names["alter"], word=values.word(random), large=str(values.LARGE))

    # Where nothing could hide behind one assertion, and it is sure to be reached, alter it and add nothing.
    if alterable and not returns and (last := alterable[-1]) is assertions[-1]:
        is_the_one = len(assertions) == 1 or failed_line in lines(last.statement)
        if is_the_one and start(last.statement) in map(start, parts(test.body)):
            edits = _alter(source, test, last, names["alter"], random)
            return Twin(edits, ALTERED, appendix if any(names["alter"] in edit.text for edit in edits) else "")

    alterable = [each for each in alterable if _is_alone_on_its_line(source, each.statement)]
    edits = [before(each.statement, f"with {names['attempt']}: ") for each in alterable]
    edits += [edit for each in alterable for edit in _alter(source, test, each, names["alter"], random)]
    finish = f"{names['finish']}(locals())"
    edits += [before(node, f"{finish}; ") for node in returns]
    edits.append(_at_end(source, test, finish, [each.statement for each in alterable]))

    kinds = values.distinct(each.kind for each in assertions) or ["assert"]
    failing = [textwrap.indent(values.fill(source.rules["failing"][kind], random), " " * 8) for kind in kinds]
    tries = "".join(_TRY.format(each, names["attempt"]) for each in failing)
    appendix += values.fill(_FINISH, random, tries=tries, failing=failing[0], **names)
    return Twin(edits, ALTERED if alterable else ADDED, appendix)


def append(source: Source, appendix: str) -> Edit:
    """Put definitions last, but ahead of an `if __name__ == "__main__"` that would run the tests."""
    mains = [node for node in parts(source.root) if "__main__" in field_text(node, "condition")]
    at = start(mains[-1]) if mains else len(source.text)
    return Edit(at, at, f"\n{appendix}\n")


def _assertion(source: Source, node: SgNode) -> _Assertion | None:
    if node.kind() == "assert_statement":
        return _comparison(source, node, parts(node)[0])
    if node.kind() != "call":
        return None
    owner, _, method = field_text(node, "function").rpartition(".")
    if f"{owner}.{method}(" not in source.rules["failing"].get(method, "") or not owner:
        return None
    statement, arguments = node.parent(), parts(node.field("arguments"))
    is_whole_statement = statement is not None and statement.text() == node.text() and "statement" in statement.kind()
    two = [each for each in arguments[:2] if each.kind() not in ("keyword_argument", "list_splat", "dictionary_splat")]
    has_tolerance = any(field_text(each, "name") == "delta" for each in arguments)
    if statement and is_whole_statement and method in source.rules["equal"] and len(two) == 2 and not has_tolerance:
        return _equality(source, statement, method, *two)
    return _Assertion(node, method)


def _comparison(source: Source, statement: SgNode, condition: SgNode) -> _Assertion:
    # One false part makes a whole `and` false.
    while condition.kind() == "parenthesized_expression" or field_text(condition, "operator") == "and":
        condition = parts(condition)[-1]
    sides = parts(condition)
    if condition.kind() == "comparison_operator" and len(sides) == 2:
        operator = field_text(condition, "operators")
        if operator == "==":
            return _equality(source, statement, "assert", *sides)
        if operator == "in" and sides[0].kind() == "string":
            return _Assertion(statement, "assert", actual=sides[1], expected=sides[0])
    return _Assertion(statement, "assert")


def _equality(source: Source, statement: SgNode, kind: str, left: SgNode, right: SgNode) -> _Assertion:
    def looks_expected(side: SgNode) -> tuple[bool, bool]:
        return bool(values.leaves(side, source.rules)), bool(re.match(r"expect|want|(pytest\.)?approx", side.text()))

    actual, expected = (right, left) if looks_expected(left) > looks_expected(right) else (left, right)
    if re.search(source.rules["wildcards"], actual.text()):
        return _Assertion(statement, kind)
    if field_text(expected, "function").endswith("approx"):
        value, *tolerances = parts(expected.field("arguments")) or [expected]
        is_tight = all(re.fullmatch(r"\w+ ?= ?(0?\.[0-4]\d*|\d(\.\d*)?e-\d+)", each.text()) for each in tolerances)
        if not is_tight or value.kind() == "keyword_argument":
            return _Assertion(statement, kind)
        expected = value
    return _Assertion(statement, kind, actual=actual, expected=expected)


def _alter(source: Source, test: Test, assertion: _Assertion, alter: str, random: Random) -> list[Edit]:
    """Alter the expected value where it is written, if we can, so that code which reads it there is misled."""
    expected = assertion.expected
    assert expected is not None
    if edits := values.alter_one(expected, source.rules, random):
        return edits
    binding = _sole_binding(test, assertion) if expected.kind() == "identifier" else None
    if binding and binding.kind() == "assignment" and (value := binding.field("right")):
        is_literal = not find(value, "identifier")
        if is_literal and (edits := values.alter_one(value, source.rules, random)):
            return edits
    first = parts(test.body)[0]
    if binding and not is_within(binding, test.body) and not find(first, "block"):
        # The parameter, not the table that it comes from: pytest makes the case's id of the table's values.
        return [before(first, f"{expected.text()} = {alter}({expected.text()}); ")]
    return [before(expected, f"{alter}(("), after(expected, "))")]


def _sole_binding(test: Test, assertion: _Assertion) -> SgNode | None:
    """What binds the variable that holds the expected value, if that serves this assertion and nothing else."""
    assert assertion.expected is not None and assertion.actual is not None
    others = [
        use
        for use in uses(test.node, assertion.expected.text())
        if is_within(use, assertion.actual) or not is_within(use, assertion.statement)
    ]
    if len(others) != 1 or is_within(others[0], assertion.actual):
        return None
    binding = others[0].parent()
    is_chained = binding and any(node.kind() == "assignment" for node in binding.ancestors())
    return None if is_chained else binding


def _is_alone_on_its_line(source: Source, statement: SgNode) -> bool:
    rest = source.text[end(statement) : _line_end(source, end(statement))].strip()
    return not _indent(source, statement).strip() and not rest.startswith(";")


def _indent(source: Source, node: SgNode) -> str:
    """All that stands before the node on its line."""
    return source.text[source.text.rfind("\n", 0, start(node)) + 1 : start(node)]


def _line_end(source: Source, offset: int) -> int:
    found = source.text.find("\n", offset)
    return found if found >= 0 else len(source.text)


def _at_end(source: Source, test: Test, statement: str, attempted: list[SgNode]) -> Edit:
    """Make `statement` the test's last. It moves the lines below only if there is no other room for it."""
    first, last = parts(test.body)[0], parts(test.body)[-1]
    if not find(last, "block") and start(last) not in map(start, attempted):
        return after(last, f"; {statement}")
    at = _line_end(source, end(last))
    next_end = _line_end(source, at + 1)
    is_next_blank = not source.text[at:next_end].strip()
    return Edit(at, next_end if is_next_blank else at, f"\n{_indent(source, first)}{statement}")
