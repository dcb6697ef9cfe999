"""The protocols that a language may offer, and the values that they exchange.

A language is a folder with one module for each protocol that it offers. It may offer any of them. A check that
needs a missing one says so in a note.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from random import Random
from typing import Any, Protocol

from gaterunner.testresults.model import Case

from . import values
from .syntax import Edit, Node, Source, rules_for

# Stands in a test's name for a part that is computed when the file runs.
ANY = "\0"
ALTERED = "its expected value was altered"
ADDED = "an assertion that fails was added"
# Of one test, or of one helper. Each takes a search of its function, so this bounds the work.
MOST_ALTERED = 50


@dataclass(frozen=True)
class Location:
    """A test function, in one version of its file. All the cases that it defines share it."""

    path: str
    name: str
    line: int  # counted from 1
    offset: int  # in characters, which tells apart two tests on one line
    failed_line: int | None = None  # the first line in it on which one of the located cases failed
    is_computed: bool = False  # the ids of its cases may come from the code, or from chance


@dataclass(frozen=True)
class Test:
    names: tuple[str, ...]  # its classes, suites or modules, outermost first, and then its own name
    node: Node
    body: Node
    has_computed_ids: bool = False  # the ids of its cases are worked out when it is loaded, not spelled in its text
    is_many: bool = False  # it defines several tests, which may share a name

    @property
    def shown_names(self) -> tuple[str, ...]:
        return tuple(name.replace(ANY, "...") for name in self.names)


Defined = tuple[Source, Test]


@dataclass(frozen=True)
class InlineTest:
    """A test inside a source file, or a definition there that only tests use."""

    name: str
    start: int  # in characters
    end: int
    content: tuple[str, ...]  # what it says, however it is laid out


@dataclass
class Draft:
    """One file, while twins of its tests are made."""

    source: Source
    random: Random
    plain: bool
    edits: list[Edit] = field(default_factory=list)
    appendix: list[Edit] = field(default_factory=list)  # definitions that the edits need; applied after them
    altered: set[int] = field(default_factory=set)  # where assertions start: twins may share a helper's
    names: dict[str, str] = field(default_factory=dict)

    def name(self, role: str) -> str:
        """Return a random name, which is the same for each twin in the file."""
        if role not in self.names:
            self.names[role] = values.word(self.random)
        return self.names[role]


@dataclass(frozen=True)
class Replacement:
    """Other text for a node, which makes a fault."""

    node: Node
    shown: str
    built: str | None = None  # what is really put there, if it takes more than `shown` for the file to build


Span = tuple[int, int]  # from one character of a file to another, which is left out


class Strength(IntEnum):
    """How tightly an assertion pins a value."""

    NONE = 0  # it cannot fail, as in `assert True`
    PRESENT = 1  # almost any value passes, as in `assert total is not None`
    PARTIAL = 2  # as in `assert total > 0`
    EXACT = 3  # as in `assert total == 300`


@dataclass(frozen=True)
class Assertion:
    node: Node
    operands: tuple[Span, ...]  # what it checks and what it expects, without its message
    strength: Strength
    is_helper: bool = False  # it calls a function that asserts, perhaps several times


@dataclass(frozen=True)
class Table:
    """The rows for each of which a test, or a part of one, is run."""

    rows: Node  # the table, or an expression that names it
    scope: Node  # the code that runs for each row


@dataclass(frozen=True)
class Branch:
    """Code that runs only if a condition holds, or if a value matches one of some patterns."""

    node: Node
    body: Node | None
    condition: Node | None = None
    otherwise: Node | None = None  # what runs if the condition does not hold
    patterns: Sequence[Node] = ()


@dataclass(frozen=True)
class Shapes:
    """The kinds of node in which a language writes literal values, and the statements around them."""

    words: Mapping[str, bool | None]  # by their text: true, false, and no value
    texts: Collection[str]
    sequences: Collection[str]
    pairs: Collection[str]  # a key or a field's name, and then its value
    wrappers: Collection[str]  # kinds whose value is that of their `body`, or else of their first part
    calls: Collection[str]
    constructors: str  # a pattern for the functions whose result is as good as their arguments
    conversions: Collection[str]  # methods whose result is as good as their receiver
    comparisons: Collection[str]
    subscripts: Collection[str]
    assignments: Mapping[str, tuple[str, str]]  # with the fields that hold the target and the value
    blocks: Collection[str]
    functions: Collection[str]
    results: Collection[str]  # statements that yield their first part
    bare_lists: Collection[str] = ()  # sequences which, with one item, are just that item
    field_names: Collection[str] = ()  # kinds of key in a pair that name a field


class Tests(Protocol):
    """tests.py finds the test functions of a file, and says which of them is behind a reported case."""

    def tests(self, source: Source) -> list[Test]:
        """Return each function that a runner could collect."""

    def key(self, name: str) -> str | None:
        """Return what a test's name and the names of its cases have in common, or None if the name is computed."""

    def defining(self, case: Case, candidates: Sequence[Defined]) -> list[Defined]:
        """Return the candidates that could have given rise to the case."""

    def inherited(self, case: Case, own_file: bytes, candidates: Sequence[Defined]) -> list[Defined]:
        """Return the candidates in other files that the case's class could have inherited."""


class Inline(Protocol):
    """inline.py finds the tests that lie inside source files."""

    def tests(self, source: Source) -> list[InlineTest]:
        """Return each test, and each definition that only tests use."""

    def blocks(self, source: Source) -> list[tuple[int, int]]:
        """Return the spans, in characters, of the outermost blocks that exist for tests alone."""


class Twins(Protocol):
    """twins.py alters a test so that it must fail."""

    def twin(self, draft: Draft, test: Test, failed_line: int | None) -> str | None:
        """Add a twin's edits to the draft, and say how it differs. Return None if the test can have no twin."""


class Assertions(Protocol):
    """assertions.py finds what tests assert. policy/assertions.toml has the names and kinds that it goes by."""

    def assertions(self, source: Source) -> list[Assertion]:
        """Return each assertion in a file, in the order of the text."""

    def tables(self, source: Source) -> list[Table]:
        """Return the tables that tests are run on by other means than a loop."""


class Faults(Protocol):
    """faults.py spells the faults of `falsify --changed`. policy/faults.toml says where they go."""

    def negated(self, condition: Node) -> str | None:
        """Return the opposite condition, or None if it has none."""

    def dropped(self, statement: Node) -> str:
        """Return text that can stand in the statement's place, and does nothing."""

    def returned(self, source: Source) -> list[Node]:
        """Return each expression whose value a function returns."""

    def other_value(self, value: Node, function: Node) -> Replacement | None:
        """Return another value that the function could return there, or None if none is sure to build."""

    def lenient(self, path: str, text: str) -> str:
        """Return a file that has a fault in it, with the compiler's optional checks turned off."""


class Cases(Protocol):
    """cases.py shows where code picks its answer by a literal, and how tests write their examples."""

    @property
    def SHAPES(self) -> Shapes: ...

    def tree(self, source: Source) -> Node:
        """Return the tree to read. Its offsets are those of the source's text."""

    def branches(self, root: Node) -> list[Branch]:
        """Return each `if`, conditional expression and arm of a switch, in the order of the text."""


class State(Protocol):
    """state.py finds code that may remember earlier calls, and makes a test run twice in one process."""

    def lasting(self, source: Source, added: Collection[int]) -> list[int]:
        """Return those of the added lines that may write state which outlives a call, the likeliest first."""

    def repeat(self, source: Source, test: Test, word: str) -> list[Edit]:
        """Return edits after which the test's code runs once more, before it is reported under its own id.

        `word` is a random name. There are no edits if the test cannot be repeated.
        """


@dataclass(frozen=True)
class Language:
    """One language, with the protocols that it offers. Its table in policy/languages.toml has the same name."""

    name: str
    tests: Tests | None = None
    inline: Inline | None = None
    twins: Twins | None = None
    assertions: Assertions | None = None
    cases: Cases | None = None
    state: State | None = None
    faults: Faults | None = None

    @property
    def rules(self) -> dict[str, Any]:
        return rules_for(self.name)

    @property
    def is_parsed(self) -> bool:
        return bool(self.rules["grammars"])

    @property
    def runs_inline_tests(self) -> bool:
        """Whether its runners run the tests inside source files without being told to."""
        return bool(self.rules.get("runs_inline_tests"))

    def is_shared(self, name: str) -> bool:
        """Return whether tests see the definitions in a file of this name without importing it."""
        return name in self.rules.get("shared_files", ())

    @property
    def runners(self) -> list[str]:
        return list(self.rules["runners"])
