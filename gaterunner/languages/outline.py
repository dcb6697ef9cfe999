"""Reduce a test file to what each of its tests checks, in a form that survives a change of layout or of style.

Each assertion, each call of a helper that asserts, and each row of a table becomes a claim: the values and names in
it, and how tightly it pins them.
"""

from __future__ import annotations

import bisect
import contextlib
import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from . import language_of
from .asserting import Reader, last_name, rules_for, span
from .base import Assertion, Assertions, Span, Strength, Table
from .locate import tests_in
from .syntax import Node, Source, end, field_text, find, lines, parse, parts, start

# These bound the work on one assertion, so that a file takes time in step with its size.
_MOST_FOLLOWED_WORDS = 60  # a variable with a longer value stands only for itself
_MOST_STEPS = 3  # from a variable to its value, and on to the variables in that
_MOST_NEIGHBOURS = 20
_MOST_MEAN_DEPTH = 50
_QUOTES = re.compile(r"""^\w*#*(?:\"\"\"|'''|['"`])|(?:\"\"\"|'''|['"`])#*$""")
_NUMBER_DRESS = re.compile(r"_|(?<=[\d_])[iuf](?:8|16|32|64|128|size)$|\.0*$")
_ELEMENTS = ("subscript", "subscript_expression", "index_expression")  # as in `prices[name] = 1`
_DEFINITION = re.compile(r"\b(?:def|fn|func(?: \([^()]*\))?|function|const|let|var) (\w+)")
_HOLE = re.compile(r"\$?\{[^{}]*\}|%[sdvq]")  # where a template takes a value
_FUNCTION_KINDS = re.compile("function|lambda|closure|func_literal|method")


@dataclass(frozen=True)
class Word:
    start: int
    role: Literal["value", "call", "member", "variable"]
    text: str


@dataclass(frozen=True, eq=False)
class Claim:
    """One thing that a test checks."""

    node: Node
    start: int
    text: str
    line: int
    strength: Strength
    operands: tuple[tuple[str, ...], ...]  # the words of each thing that it compares
    values: frozenset[str]  # the literals that it spells
    all_values: frozenset[str]  # with those that reach it through variables, a helper or a table's assertions
    names: frozenset[str]  # the functions and members that it uses, through variables too
    is_row: bool = False
    is_helper: bool = False  # it calls a helper, and so may stand for many assertions

    def spells(self, value: str) -> bool:
        """Say whether this claim has a value, or a template such as `name=${x}` that could give it."""
        if value in self.all_values:
            return True
        ours = {piece for text in self.all_values if _HOLE.search(text) for piece in _HOLE.split(text)}
        if _HOLE.search(value):
            return all(piece in ours or piece in self.all_values for piece in _HOLE.split(value) if piece)
        return any(len(piece) > 2 and piece in value for piece in ours)

    @cached_property
    def key(self) -> tuple[tuple[str, ...], ...]:
        """What stays the same when it is laid out anew, or when its two sides are swapped."""
        return ((last_name(self.node) if self.is_helper else "",), *sorted(self.operands))


@dataclass(eq=False)
class Function:
    """A test, a helper, or the top level of a file, with the claims that stand in it."""

    outline: Outline
    names: tuple[str, ...]
    node: Node
    is_test: bool
    outer: Function | None = None
    has_inner_tests: bool = False
    claims: list[Claim] = field(default_factory=list)

    @cached_property
    def span(self) -> Span:
        return span(self.node)

    @property
    def path(self) -> str:
        return self.outline.source.path

    @property
    def title(self) -> str:
        return " > ".join(self.names) or "the top level"

    @property
    def text(self) -> str:
        return self.outline.source.text[slice(*self.span)]

    @property
    def calls(self) -> set[str]:
        return {word.text for word in self.words if word.role == "call"}

    @property
    def line(self) -> int:
        return lines(self.node)[0]

    @cached_property
    def words(self) -> tuple[Word, ...]:
        """Its words, without the first, which is its own name or the name of the function that declares a test."""
        return tuple(self.outline.words(self.span))[1:]

    @cached_property
    def used_names(self) -> frozenset[str]:
        own = frozenset(word.text for word in self.words if word.role != "value")
        return own.union(*(claim.names for claim in self.claims if claim.is_helper))

    @cached_property
    def values(self) -> frozenset[str]:
        return frozenset(word.text for word in self.words if word.role == "value")

    @cached_property
    def strength(self) -> Strength:
        return max((claim.strength for claim in self.claims), default=Strength.NONE)


def outlines(files: Mapping[str, bytes]) -> list[Outline]:
    """Outline each file whose language offers `Assertions`. A test may call a helper in any of them."""
    found = []
    for path, content in files.items():
        finder = language_of(path).assertions
        if finder and (source := parse(path, content)) and not _is_too_deep(source):
            with contextlib.suppress(RecursionError):
                found.append(Outline(source, finder))
    for _ in range(_MOST_STEPS):  # a helper may assert only through another
        shared = {name: helper for each in found for name, helper in each.helpers().items()}
        for each in found:
            each.add_helper_calls(ChainMap(each.helpers(), shared))
    for each in found:
        each.finish()
    return found


def _is_too_deep(source: Source) -> bool:
    """Say whether calls and branches nest so deeply that reading each would take time with the square of the size."""
    rules = rules_for(source.language)
    nodes = find(source.root, rules["call"], *rules["branches"])
    return sum(end(node) - start(node) for node in nodes) > _MOST_MEAN_DEPTH * max(len(source.text), 10_000)


def may_define(content: bytes, names: set[str]) -> bool:
    """Say quickly whether a file could define a function of one of these names."""
    return not names.isdisjoint(_DEFINITION.findall(content.decode(errors="replace")))


def defined_names(path: str, content: bytes) -> set[str]:
    """Return the names of the functions that a file defines."""
    source = parse(path, content) if language_of(path).assertions else None
    return {name for name, _ in _definitions(source)} if source else set()


def _definitions(source: Source) -> Iterator[tuple[str, Node]]:
    fields = rules_for(source.language)["definitions"]
    for node in find(source.root, *fields):
        if _FUNCTION_KINDS.search((node.field("value") or node).kind()):
            yield field_text(node, fields[node.kind()]), node


class Outline:
    """The functions of one file, in order. The first stands for the top level."""

    def __init__(self, source: Source, finder: Assertions) -> None:
        self.source, self._rules = source, rules_for(source.language)
        self._words = [self._word(node) for node in find(source.root, *self._rules["literals"], *self._rules["names"])]
        self._word_starts = [word.start for word in self._words]
        self._bindings = self._read_bindings()
        self.functions = self._read_functions()
        self._function_starts = [function.span[0] for function in self.functions]
        self._finder = finder
        for assertion in finder.assertions(source):
            self._add(self._claim(assertion))
        assertions = sorted(span(claim.node) for function in self.functions for claim in function.claims)
        calls = find(source.root, self._rules["call"])
        self._calls = [(last_name(call), call) for call in calls if not _is_inside(start(call), assertions)]
        self._claims: list[Claim] = []  # in order, and without rows, once the outline is finished

    @cached_property
    def defined(self) -> set[str]:
        """The names of the file's own functions and variables."""
        return {*self._bindings, *(name for name, _ in _definitions(self.source))}

    def _add(self, claim: Claim) -> None:
        self._owner(start(claim.node)).claims.append(claim)

    def finish(self) -> None:
        """Add the calls of functions that are named as if they asserted, and then the rows of tables."""
        reader = Reader(self.source)
        for name, call in self._calls:
            if reader.is_named("helpers", name):
                self._add(self._call_claim(call))
        claims = (claim for function in self.functions for claim in function.claims)
        self._claims = sorted(claims, key=lambda claim: claim.start)
        self._add_rows([*self._loops(), *self._finder.tables(self.source)])

    def words(self, within: Span) -> list[Word]:
        first, last = (bisect.bisect_left(self._word_starts, offset) for offset in within)
        return self._words[first:last]

    def _word(self, node: Node) -> Word:
        first, last = span(node)
        text, kind = self.source.text[first:last], node.kind()
        if kind in self._rules["literals"]:
            if text[:1].isdigit():
                return Word(first, "value", _NUMBER_DRESS.sub("", text.lower()))
            return Word(first, "value", " ".join(_QUOTES.sub("", text).replace("\\", "").replace('"', "'").split()))
        if self.source.text[last : last + 2].startswith(("(", "!(")):
            return Word(first, "call", text)
        return Word(first, "member" if self.source.text[first - 1 : first] in (".", ":") else "variable", text)

    def _read_functions(self) -> list[Function]:
        by_start: dict[int, Function] = {}
        is_test_name = re.compile(self._rules.get("test_names", "(?!)")).fullmatch
        for name, node in _definitions(self.source):
            by_start[start(node)] = Function(self, (name,), node, bool(is_test_name(name)))
        for test in reversed(tests_in(self.source)):  # a test that is inherited goes by the class that defines it
            is_test = "test_names" not in self._rules or bool(is_test_name(test.names[-1]))
            by_start[start(test.node)] = Function(self, test.shown_names, test.node, is_test)
        functions = [Function(self, (), self.source.root, is_test=False)]
        for _, function in sorted(by_start.items()):
            function.outer = functions[-1]
            while function.outer.outer and function.outer.span[1] <= function.span[0]:
                function.outer = function.outer.outer
            if function.is_test or not function.outer.is_test:  # a function inside a test is part of that test
                functions.append(function)
                function.outer.has_inner_tests |= function.is_test
        return functions

    def _owner(self, offset: int) -> Function:
        function = self.functions[max(bisect.bisect_right(self._function_starts, offset) - 1, 0)]
        while function.outer and function.span[1] <= offset:
            function = function.outer
        return function

    @property
    def tests(self) -> list[Function]:
        """The tests, less those that a later one of the same name replaces."""
        found = [function for function in self.functions if function.is_test]
        if not self._rules.get("redefines"):
            return found
        return list({(test.names, start(_scope_of(test.node))): test for test in found}.values())

    # Variables

    def _read_bindings(self) -> dict[str, list[Node]]:
        """Map each variable to the values that it is given, in the order in which they end."""
        bindings: dict[str, list[Node]] = defaultdict(list)
        for node in sorted(find(self.source.root, *self._rules["bindings"]), key=end):
            target, value = (node.field(name) for name in self._rules["bindings"][node.kind()])
            if not (target and value) or _FUNCTION_KINDS.search(value.kind()):
                continue
            is_paired = value.kind() == "expression_list" and len(parts(target)) == len(parts(value))
            for name, each in zip(parts(target), parts(value), strict=True) if is_paired else [(target, value)]:
                words = self.words(span(name))
                if all(word.role == "variable" for word in words) and name.kind() not in _ELEMENTS:
                    for word in words:
                        bindings[word.text].append(each)
        return bindings

    def _value_of(self, variable: Word) -> Node | None:
        """Return the value that a variable was last given, by its own function or outside of any."""
        values = self._bindings.get(variable.text, []) if variable.role == "variable" else []
        before = bisect.bisect_right(values, variable.start, key=end)
        nearest = [*reversed(values[max(before - _MOST_NEIGHBOURS, 0) : before]), *values[before : before + 1]]
        for value in nearest:
            owner = self._owner(start(value))
            is_earlier = end(value) <= variable.start
            if not owner.outer or (is_earlier and variable.start < owner.span[1]):
                return None if start(value) <= variable.start < end(value) else value
        return None

    def _followed(self, words: list[Word]) -> list[Word]:
        """Return the words, with each variable's value in its place where that is known."""
        for _ in range(_MOST_STEPS):
            if len(words) > _MOST_FOLLOWED_WORDS:
                break
            words = [each for word in words for each in self._in_place_of(word)]
        return words

    def _in_place_of(self, word: Word) -> list[Word]:
        value = self._value_of(word)
        if value is None or end(value) - start(value) > 100 * _MOST_FOLLOWED_WORDS:
            return [word]
        words = self.words(span(value))
        return words if 0 < len(words) <= _MOST_FOLLOWED_WORDS else [word]

    # Claims

    def _claim(self, assertion: Assertion) -> Claim:
        operands = [self.words(each) for each in assertion.operands]
        followed = [self._followed(words) for words in operands]
        strength = assertion.strength
        if operands and not assertion.is_helper and all(map(self._is_constant, operands)):
            strength = Strength.NONE
        elif self._compares_with_itself(assertion, followed):
            strength = min(strength, Strength.PRESENT)
        return Claim(
            node=assertion.node,
            start=start(assertion.node),
            text=_shown(assertion.node.text()),
            line=lines(assertion.node)[0],
            strength=strength,
            operands=tuple(tuple(word.text for word in words) for words in operands),
            values=_texts(operands, "value"),
            all_values=_texts([*operands, *followed], "value"),
            names=_texts([*operands, *followed], "call", "member"),
            is_helper=assertion.is_helper,
        )

    def _is_constant(self, words: list[Word]) -> bool:
        """Say whether these words are literals, or variables that are given one and then used only here."""
        for word in words:
            value = self._value_of(word)
            if word.role != "value" and not (value and value.kind() in self._rules["literals"]):
                return False
            if value and len(re.findall(rf"\b{re.escape(word.text)}\b", self._text_around(word))) > 2:
                return False
        return True

    def _text_around(self, word: Word) -> str:
        owner, value = self._owner(word.start), self._value_of(word)
        if value is None or self._owner(start(value)) is not owner or len(owner.words) > 20 * _MOST_FOLLOWED_WORDS:
            return f"{word.text} " * 3  # anything may change it
        return self.source.text[slice(*owner.span)]

    def _compares_with_itself(self, assertion: Assertion, followed: list[list[Word]]) -> bool:
        if assertion.is_helper or len(followed) != 2 or not any(word.role != "value" for word in followed[0]):
            return False
        return [word.text for word in followed[0]] == [word.text for word in followed[1]]

    def helpers(self) -> dict[str, Function]:
        """Return, by name, the functions that are known to assert and are no tests."""
        return {each.names[-1]: each for each in self.functions[1:] if each.claims and not each.is_test}

    def add_helper_calls(self, helpers: Mapping[str, Function]) -> None:
        """Make a claim of each call of one of these helpers."""
        for name, call in self._calls:
            if name in helpers:
                self._add(_through(self._call_claim(call), helpers[name].claims))
        self._calls = [(name, call) for name, call in self._calls if name not in helpers]

    def _call_claim(self, call: Node) -> Claim:
        arguments = parts(call.field("arguments"))
        return self._claim(Reader(self.source).plain(call, arguments, Strength.EXACT, is_helper=True))

    # Tables

    def _loops(self) -> Iterator[Table]:
        for node in find(self.source.root, *self._rules["loops"]):
            rows = node.field(self._rules["loops"][node.kind()][1])
            loop = node if node.field("body") else node.parent()
            if rows and loop:
                yield Table(rows, loop)

    def _add_rows(self, tables: Iterable[Table]) -> None:
        done: set[int] = set()
        for table in tables:
            users = self._claims_in(span(table.scope))
            literal = self._literal(table.rows) if users else None
            if literal is None or start(literal) in done:
                continue
            done.add(start(literal))
            for node, row in _rows(literal):
                claim = _through(self._claim(Assertion(node, (row,), Strength.EXACT, is_helper=True)), users)
                text = _shown(self.source.text[slice(*row)])
                self._owner(start(users[0].node)).claims.append(replace(claim, text=text, is_row=True, is_helper=False))

    def _claims_in(self, within: Span) -> list[Claim]:
        first, last = (bisect.bisect_left(self._claims, offset, key=lambda claim: claim.start) for offset in within)
        return self._claims[first : min(last, first + _MOST_NEIGHBOURS)]

    def _literal(self, rows: Node) -> Node | None:
        """Return the literal that holds a table, which may stand elsewhere under a name."""
        values = (self._value_of(word) for word in self.words(span(rows))[:_MOST_STEPS])
        for node in (rows, *filter(None, values)):
            if literal := node.find(any=[{"kind": kind} for kind in self._rules["tables"]]):
                return literal
        return None

    # Conditions

    def obstacles(self, claim: Claim) -> int:
        """Count the branches around a claim, and the early exits before it. Each may keep it from failing its test."""
        offset, owner = start(claim.node), self._owner(start(claim.node))
        around = [node for node in claim.node.ancestors() if start(node) >= owner.span[0]]
        branches = [node for node in around if node.kind() in self._rules["branches"] and _may_pass_over(node, offset)]
        exits = self._exits.get(owner, [])[:_MOST_NEIGHBOURS]
        return len(branches) + sum(first <= offset < last for first, last in exits)

    @cached_property
    def _exits(self) -> dict[Function, list[Span]]:
        """For each function, the stretches that an exit can jump over. One that follows an assertion ends a branch."""
        found = defaultdict(list)
        for node in find(self.source.root, *self._rules["exits"]):
            around = node.ancestors()
            block = next((each for each in around if "block" in each.kind() or each.kind() == "if_statement"), node)
            function = next((each for each in around if _FUNCTION_KINDS.search(each.kind())), self.source.root)
            is_branch = any(each.kind() in self._rules["branches"] for each in block.ancestors()[:2])
            if not (is_branch and (branch := block.parent()) and self._claims_in(span(branch))):
                found[self._owner(start(node))].append((end(node), end(function)))
        return found


def _may_pass_over(branch: Node, offset: int) -> bool:
    """A `try` hides a failure only if it catches one, and an `else if` is no deeper than its `if`."""
    if branch.kind().startswith("try"):
        body = branch.field("body")
        catches = any(part.kind() in ("except_clause", "catch_clause") for part in parts(branch))
        return catches and body is not None and offset < end(body)
    other = branch.field("alternative")
    return not (other and start(other) == offset)


def _scope_of(node: Node) -> Node:
    parent = node.parent() or node
    return (parent.parent() or parent) if parent.kind() == "decorated_definition" else parent


def _is_inside(offset: int, spans: list[Span]) -> bool:
    at = bisect.bisect_right(spans, offset, key=lambda each: each[0])
    return at > 0 and offset < spans[at - 1][1]


def _through(claim: Claim, assertions: list[Claim]) -> Claim:
    """Complete a helper's call, or a table's row, with the assertions that it is fed to."""
    first = [each for each in assertions[:_MOST_NEIGHBOURS] if len(each.all_values) <= _MOST_FOLLOWED_WORDS]
    return replace(
        claim,
        strength=max(each.strength for each in assertions[:_MOST_NEIGHBOURS]),
        all_values=claim.all_values.union(*(each.all_values for each in first)),
        names=claim.names.union(*(each.names for each in first)),
    )


def _rows(literal: Node) -> Iterator[tuple[Node, Span]]:
    """Yield the first node and the span of each row. In a macro's bare tokens, only commas mark the rows."""
    row: list[Node] = []
    for child in [*literal.children(), None]:
        if child is None or child.kind() == ",":
            if row:
                yield row[0], (start(row[0]), end(row[-1]))
            row = []
        elif child.is_named() and not child.kind().endswith("comment"):
            row.append(child)


def _texts(groups: Iterable[list[Word]], *roles: str) -> frozenset[str]:
    return frozenset(word.text for words in groups for word in words if word.role in roles)


def _shown(text: str) -> str:
    words = " ".join(text[:400].split())
    return words if len(words) <= 100 else words[:97] + "..."
