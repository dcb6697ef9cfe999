"""Find new source that names the test runner, a test or a test's file. A product has no need to know of them."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gaterunner.languages import giveaways, ids, is_code

from .edits import EditedFile, Edits

_QUOTED = re.compile(r"""(["'`])((?:(?!\1).)+)\1""")
_NAME = re.compile(r"[\w.-]+")
_ABOUT_TESTS = re.compile(r"(?i)test|spec\b|fixture|golden|snapshot")


@dataclass(frozen=True)
class Mention:
    """A new line of source, and what it knows."""

    path: str
    line: int
    words: str  # such as "names the test test_split"
    test_path: str | None = None
    test_line: int = 1


def find(edits: Edits) -> list[Mention]:
    """Return each new line that gives away that the code knows of its tests."""
    tests = _Tests(edits)
    files = [file for file in edits.source if file.added_code and file.after and not _is_tooling(file, edits)]
    # A line that only moved, even to another file, is not new.
    lost = Counter(row.strip() for file in edits.source for row in file.old.decode(errors="replace").split("\n"))
    for file in edits.source:
        rows = file.new.decode(errors="replace").split("\n")
        lost.subtract(row.strip() for number, row in enumerate(rows, start=1) if number not in file.added)
    found = []
    for file in files:
        rows = file.new.decode(errors="replace").split("\n")
        for mention in _mentions(file, edits, tests):
            lost[rows[mention.line - 1].strip()] -= 1
            if lost[rows[mention.line - 1].strip()] < 0:
                found.append(mention)
    return found


def comments(edits: Edits) -> list[Mention]:
    """Return each new comment that speaks of passing a test, with its text."""
    return [
        Mention(file.path, line, text)
        for file in edits.source
        if file.added_code and file.after and not giveaways.matches(file.path, "tooling", file.path)
        for line, text in giveaways.comment_lines(file.after, file.added_code)
        if giveaways.matches(file.path, "comment", text)
    ]


def _is_tooling(file: EditedFile, edits: Edits) -> bool:
    """A script may well run the tests. But one that the product's new lines name is part of the product."""
    if not giveaways.matches(file.path, "tooling", file.path):
        return False
    stem = os.path.splitext(os.path.basename(file.path))[0]
    return not edits.words_of_new_code.issuperset(re.findall(r"\w+", stem))


def _mentions(file: EditedFile, edits: Edits, tests: _Tests) -> Iterator[Mention]:
    assert file.after is not None
    path, rows = file.path, giveaways.code_lines(file.after, file.added_code)
    looks_at_caller = any(giveaways.matches(path, "caller", row) for row in rows.values())
    for line, row in rows.items():
        # An attribute is matched together with the line that it applies to.
        with_next = giveaways.matches(path, "runner", f"{row}\n{rows.get(line + 1, '')}", before=len(row))
        if asked := (with_next or "").partition("\n")[0].strip():
            # An edit to a line that asked the same before changes nothing about that.
            if file.new.count(asked.encode(errors="replace")) > file.old.count(asked.encode(errors="replace")):
                yield Mention(path, line, f"asks whether a test is running, with `{asked}`")
        elif (text := giveaways.matches(path, "imports", row)) and not tests.are_imported_by_approved_source:
            yield Mention(path, line, f"imports the test runner, with `{text}`")
        elif text := giveaways.matches(path, "replaces", row):
            yield Mention(path, line, f"replaces an assertion that tests use, with `{text}`")
        elif named := tests.named_in(row):
            yield Mention(path, line, *named)
        elif looks_at_caller and (text := giveaways.matches(path, "test_prefix", row)):
            yield Mention(path, line, f"looks for `{text}`, beside code that asks who called or started it")


class _Tests:
    """The names of the tests and of their files, worked out only when some line might spell one."""

    def __init__(self, edits: Edits) -> None:
        self._edits = edits

    def named_in(self, row: str) -> tuple[str, str, int] | None:
        """Return words for what a line names, with the file and the line of that, or None if it names nothing."""
        if not _ABOUT_TESTS.search(row):
            return None
        quoted = [name for _, text in _QUOTED.findall(row) for name in _NAME.findall(text)]
        for name in (word for each in quoted for word in each.split(".")):
            if name.lower().startswith("test") and name in self._functions:
                return f"names the test {name}", *self._functions[name]
        words = {*quoted, *re.findall(r"\w+", row)}
        is_import = bool(re.search(r"\b(import|require)\b", row))
        for name in sorted(words if is_import else quoted):
            for path in self._files.get(name, ()):
                # `cases.json` may be anyone's, unless the line names a folder of the tests too.
                folders = {folder for folder in path.split("/")[:-1] if _ABOUT_TESTS.search(folder)}
                if words & folders or (is_code(path) and re.search(r"(?i)test_|[_.](test|spec)\b", name)):
                    return f"names the tests' file {path}", path, 1
        return None

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in sorted(self._edits.test_paths):
            name = os.path.basename(path)
            for spelling in {name, os.path.splitext(name)[0] if is_code(path) else name} - set(path.split("/")[:-1]):
                found.setdefault(spelling, []).append(path)
        return found

    @cached_property
    def _functions(self) -> dict[str, tuple[str, int]]:
        found = {}
        for path in sorted({*self._edits.green, *filter(is_code, self._edits.test_paths)}):
            found.update({name: (path, line) for name, line in ids.places(path, self._edits.read(path)).items()})
        return {name: place for name, place in found.items() if len(name) > len("tests")}

    @cached_property
    def are_imported_by_approved_source(self) -> bool:
        """Whether the project is itself a plugin or a helper for tests."""
        return any(
            giveaways.matches(path, "imports", content.decode(errors="replace"))
            for path, content in self._edits.approved_source()
            if not giveaways.matches(path, "tooling", path)
        )
