"""What each language's module finds in a file, and what it makes of it."""

from __future__ import annotations

from dataclasses import dataclass

from ast_grep_py import SgNode

from .syntax import Edit

ALTERED = "its expected value was altered"
ADDED = "an assertion that fails was added"


@dataclass(frozen=True)
class Location:
    """A test function, in one version of its file. All the cases that it defines share it."""

    path: str
    name: str
    line: int  # counted from 1
    offset: int  # in characters, which tells apart two tests on one line
    failed_line: int | None = None  # the first line in it on which one of the located cases failed


@dataclass(frozen=True)
class Test:
    names: tuple[str, ...]  # its classes, suites or modules, outermost first, and then its own name
    node: SgNode
    body: SgNode


@dataclass(frozen=True)
class Twin:
    edits: list[Edit]
    how: str
    appendix: str = ""  # definitions that the edits need, for the end of the file
