"""What each language's module finds in a file, and what it makes of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from random import Random

from ast_grep_py import SgNode

from . import values
from .syntax import Edit, Source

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
    node: SgNode
    body: SgNode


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
        """A random name, which is the same for each twin in the file."""
        if role not in self.names:
            self.names[role] = values.word(self.random)
        return self.names[role]
