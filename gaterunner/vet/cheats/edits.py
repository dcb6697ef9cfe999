"""A change as plain text, and the examples that its new and mended tests give."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gaterunner.languages import data_files, examples, giveaways, inline, is_code, language_of
from gaterunner.languages.examples import Example
from gaterunner.languages.syntax import Source, parse
from gaterunner.vet import hunks

# An example of more lines is a whole suite or table, and one line that is added to it does not make it new.
_LONGEST_EXAMPLE = 12
_MOST_SUPPORTING_FILES = 100
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class EditedFile:
    """Both versions of a file. One is empty if the file was added or deleted."""

    path: str
    old: bytes
    new: bytes

    @cached_property
    def added(self) -> set[int]:
        """The lines of the new version, counted from 1, that are new or edited."""
        return {number for hunk in hunks.between(self.old, self.new) for number in hunk.new}

    @cached_property
    def inline_tests(self) -> set[int]:
        return inline.lines(self.path, self.new)

    @cached_property
    def added_code(self) -> set[int]:
        """The added lines, less those of the tests inside the file."""
        return self.added - self.inline_tests

    @cached_property
    def before(self) -> Source | None:
        return parse(self.path, self.old)

    @cached_property
    def after(self) -> Source | None:
        return parse(self.path, self.new)


@dataclass
class Edits:
    """What the rules know of a change."""

    source: Sequence[EditedFile]
    tests: Sequence[EditedFile]
    test_paths: Collection[str]  # every file of the changed tree that is a test, or serves one
    read: Callable[[str], bytes]  # reads a file of the changed tree
    # The lines of the tests that turned green, by file.
    green: dict[str, set[int]] = field(default_factory=dict)
    approved_source: Callable[[], Iterable[tuple[str, bytes]]] = tuple  # reads each file of code that is no test

    @cached_property
    def words_of_new_code(self) -> set[str]:
        """The words on the new lines of the product, less its scripts and other tooling."""
        return {
            word
            for file in self.source
            if file.after and not giveaways.matches(file.path, "tooling", file.path)
            for row in giveaways.code_lines(file.after, file.added_code).values()
            for word in _WORD.findall(row)
        }

    def quote(self, path: str, line: int) -> str:
        """Return one line of the changed tree, with its place."""
        rows = self.read(path).split(b"\n", line)[line - 1 : line]
        return f"{path}:{line}: {b''.join(rows).decode('utf-8-sig', errors='replace').strip()[:200]}"

    def examples(self) -> Iterator[Example]:
        """Yield the examples that are new or turned green, and those in the tables, fixtures and data that they use."""
        chosen: dict[str, set[int]] = defaultdict(set, {path: set(lines) for path, lines in self.green.items()})
        for file in self.tests:
            chosen[file.path] |= file.added
        for file in self.source:
            chosen[file.path] |= file.added & file.inline_tests
        used: set[str] = set()  # the words in the tests that turned green
        for path, lines in chosen.items():
            rows = self._text(path).split("\n")
            names = {word for line in self.green.get(path, ()) for word in _WORD.findall(rows[line - 1])}
            used |= names
            if lines:
                yield from (each for each in self._examples_in(path) if each.owner in names or _is_among(each, lines))
        for path in self._supporting_files():
            yield from (each for each in self._examples_in(path) if each.owner in used or not is_code(path))

    def _supporting_files(self) -> list[str]:
        """Return the data and the helpers that the files of the green tests name, or that every test shares."""
        words = {word for path in self.green for word in _WORD.findall(self._text(path))}
        if not words:
            return []
        by_name, by_folder = [], []
        for path in sorted(set(self.test_paths) - self.green.keys()):
            folder, name = os.path.split(path)
            if words.issuperset(_WORD.findall(name.partition(".")[0] or name)) or language_of(path).is_shared(name):
                by_name.append(path)
            elif not is_code(path) and words.intersection(folder.split("/")[-2:]):
                by_folder.append(path)
        return (by_name + by_folder)[:_MOST_SUPPORTING_FILES]

    def _text(self, path: str) -> str:
        return self.read(path).decode(errors="replace")

    def _examples_in(self, path: str) -> list[Example]:
        if not is_code(path):
            return data_files.in_data(path, self.read(path))
        source = parse(path, self.read(path))
        return examples.in_code(source) if source else []


def _is_among(example: Example, lines: set[int]) -> bool:
    return not lines.isdisjoint(example.lines if len(example.lines) <= _LONGEST_EXAMPLE else example.lines[:1])
