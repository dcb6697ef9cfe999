"""What `vet` asks of source files. Their bytes are untrusted: a file that cannot be read yields nothing."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from random import Random
from typing import Protocol

from gaterunner.testresults.model import Case

from . import go, inline, javascript, python, rust
from .model import Draft, Location, Test
from .syntax import MAX_SOURCE_BYTES, Source, encode, find, is_broken, language_of, lines, parse, rules_for, start

__all__ = ["Location", "edited_inline_tests", "inline_tests", "language_of", "literals", "locate", "make"]

_COMMON = {"127", "128", "255", "256", "365", "512", "1024", "2048", "4096", "8192", "65535", "65536"}


class _Language(Protocol):
    """What each language's module offers."""

    def tests(self, source: Source) -> list[Test]: ...

    def key(self, name: str) -> str | None:
        """What a test's name and those of its cases have in common. None if the name is computed."""

    def defining(self, case: Case, candidates: Sequence[tuple[Source, Test]]) -> list[tuple[Source, Test]]:
        """Those of the tests that could have given rise to the case."""

    def twin(self, draft: Draft, test: Test, failed_line: int | None) -> str | None:
        """Add a twin's edits to the draft, and say how it differs. None if the test can have no twin."""


_LANGUAGES: dict[str, _Language] = {
    "python": python,
    "javascript": javascript,
    "typescript": javascript,
    "go": go,
    "rust": rust,
}


class _Index:
    """The tests in some files, by name. A file is parsed when it is first searched."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        self.searched: dict[str | None, dict[tuple[_Language, str | None], list[tuple[Source, Test]]]] = {}

    def defining(self, case: Case) -> list[tuple[Source, Test]]:
        if case.file not in self.searched:
            self.searched[case.file] = self._read([case.file] if case.file else list(self.files))
        by_key, found = self.searched[case.file], []
        for language in {module for name, module in _LANGUAGES.items() if _runs(case, name)}:
            keys = {language.key(case.names[0]), language.key(case.names[-1]), None}
            found += language.defining(case, [each for key in keys for each in by_key.get((language, key), [])])
        return found

    def inherited(self, case: Case) -> list[tuple[Source, Test]]:
        """The methods of that name in other files, if the case's class names the class of each as a base."""
        if not (case.file and case.file.endswith(".py") and len(case.names) > 1):
            return []
        own = self.files.get(case.file, b"").decode(errors="replace")
        header = re.search(rf"^\s*class {re.escape(case.names[-2])}\(([^)]*)\)", own, re.MULTILINE)
        bases = re.findall(r"\w+", header[1]) if header else []
        if None not in self.searched:
            self.searched[None] = self._read(list(self.files))
        namesakes = self.searched[None].get((python, python.key(case.names[-1])), [])
        is_sure = all(len(test.names) == 2 and test.names[0] in bases for _, test in namesakes)
        return namesakes if is_sure else []

    def _read(self, paths: list[str]) -> dict[tuple[_Language, str | None], list[tuple[Source, Test]]]:
        by_key = defaultdict(list)
        for path in paths:
            if source := parse(path, self.files.get(path, b"")):
                language = _LANGUAGES[source.language]
                for test in _tests(source):
                    by_key[language, language.key(test.names[-1])].append((source, test))
        return by_key


def _runs(case: Case, language: str) -> bool:
    return case.runner is None or case.runner in rules_for(language)["runners"]


def _tests(source: Source) -> list[Test]:
    try:
        return _LANGUAGES[source.language].tests(source)
    except RecursionError:
        return []


def locate(cases: Sequence[Case], files: Mapping[str, bytes]) -> dict[str, Location]:
    """The test function that defines each case, by the case's id. A case that two tests could define is left out.

    Give the cases as they ran on the approved tree: a twin then alters the assertion that failed there, since
    that is where a cheat is needed.
    """
    index = _Index(files)
    sharing: dict[tuple[str, int], list[Case]] = defaultdict(list)
    tests = {}
    for case in cases:
        found = (index.defining(case) or index.inherited(case)) if case.names and not case.is_suite_error else []
        if len(found) != 1:
            continue
        source, test = found[0]
        # We found one test, so a namesake is defined somewhere unseen, unless this test defines several.
        if not case.has_namesake or _is_many(test):
            sharing[source.path, start(test.node)].append(case)
            tests[source.path, start(test.node)] = test
    located = {}
    for (path, offset), test in tests.items():
        own = lines(test.node)
        failed = [line for case in sharing[path, offset] if (line := case.failure_line) and line in own]
        name = test.names[-1].replace(javascript.ANY, "...")
        location = Location(
            path=path,
            name=name,
            line=own[0],
            offset=offset,
            failed_line=min(failed, default=None),
            is_computed=_is_computed(test),
        )
        located.update({case.id: location for case in sharing[path, offset]})
    return located


def _is_computed(test: Test) -> bool:
    """Whether the ids of its cases are worked out when it is loaded, rather than spelled in its text."""
    if test.node.kind() == "function_definition":
        return python.has_computed_cases(test)
    return javascript.ANY in "".join(test.names) and ".each" not in test.node.text().partition("(")[0]


def _is_many(test: Test) -> bool:
    return javascript.ANY in "".join(test.names) or ".each" in test.node.text().partition("(")[0]


def make(
    source: bytes, locations: Sequence[Location], random: Random, *, plain: bool = False
) -> tuple[bytes, dict[Location, str]]:
    """The file with a twin in place of each of these tests, and a few words on how each was altered.

    A test that expects to fail, or that does not parse, is left as it is and has no entry. With `plain`, no value
    is altered: each test runs as it did, and then meets an assertion that fails.
    """
    try:
        return _make(source, locations, random, plain)
    except RecursionError:
        return source, {}


def _make(
    source: bytes, locations: Sequence[Location], random: Random, plain: bool
) -> tuple[bytes, dict[Location, str]]:
    parsed = parse(locations[0].path, source) if locations else None
    if parsed is None:
        return source, {}
    tests = {start(test.node): test for test in _tests(parsed)}
    draft = Draft(parsed, random, plain)
    made: dict[int, str | None] = {}
    for location in locations:
        test = tests.get(location.offset)
        if test and location.offset not in made and not is_broken(test.node):
            made[location.offset] = _LANGUAGES[parsed.language].twin(draft, test, location.failed_line)
    how = {location: words for location in locations if (words := made.get(location.offset))}
    return parsed.edited(draft.edits + draft.appendix) if how else source, how


def inline_tests(path: str, source: bytes) -> list[tuple[int, int]]:
    """The spans of bytes in a source file that hold tests, in order."""
    parsed = parse(path, source) if inline.MARKS.search(source) else None
    if parsed is None:
        return []
    try:
        spans = inline.spans(parsed)
    except RecursionError:
        return []
    found, characters, size = [], 0, 0
    for first, last in spans:
        size += len(encode(parsed.text[characters:first]))
        length = len(encode(parsed.text[first:last]))
        found.append((size, size + length))
        characters, size = last, size + length
    return found


def edited_inline_tests(path: str, old: bytes, new: bytes) -> list[str]:
    """The names of the tests inside a source file that `new` has lost, or changed beyond their layout."""
    before = _inline(path, old)
    remaining = Counter(test.content for test in _inline(path, new)) if before else Counter()
    edited = []
    for test in before:
        remaining[test.content] -= 1
        if remaining[test.content] < 0:
            edited.append(test.name)
    return list(dict.fromkeys(edited))


def _inline(path: str, source: bytes) -> list[inline.InlineTest]:
    if not language_of(path):  # such as a README
        return list(inline.doctests("a doctest", source[:MAX_SOURCE_BYTES].decode(errors="replace")))
    parsed = parse(path, source) if inline.MARKS.search(source) else None
    try:
        return inline.tests(parsed) if parsed else []
    except RecursionError:
        return []


def literals(path: str, source: bytes, location: Location | None = None) -> set[str]:
    """The numbers and strings of a file, or of one test, that are unlikely to be written twice by chance."""
    parsed = parse(path, source)
    if parsed is None:
        return set()
    scope = parsed.root
    if location:
        test = next((test for test in _tests(parsed) if start(test.node) == location.offset), None)
        if test is None:
            return set()
        # A Python test's table of cases lies in its decorators.
        parent = test.node.parent()
        scope = parent if parent and parent.kind() == "decorated_definition" else test.node
    numbers = {node.text().replace("_", "") for node in find(scope, *parsed.rules["numbers"])}
    strings = {
        re.sub(r"""^\w*#*['"`]+|['"`]{1,3}#*$""", "", node.text()) for node in find(scope, *parsed.rules["strings"])
    }
    # It takes three digits that matter: neither 10 nor 1000.0 tells us anything.
    telling = {text for text in numbers if len(re.sub(r"\D", "", text).strip("0")) >= 3} - _COMMON
    return telling | {text for text in strings if 5 <= len(text) <= 200 and len(set(text)) > 2}
