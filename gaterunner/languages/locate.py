"""Find the test function behind each case that a runner reported. A file that cannot be read yields nothing."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from gaterunner.testresults.model import Case

from . import LANGUAGES, language_of
from .base import Defined, Location, Test, Tests
from .syntax import Source, end, lines, parse, start

_ByKey = dict[tuple[Tests, str | None], list[Defined]]


def tests_in(source: Source) -> list[Test]:
    """Return each function of a file that a runner could collect."""
    finder = language_of(source.path).tests
    try:
        return finder.tests(source) if finder else []
    except RecursionError:
        return []


def extents(source: Source, chosen: Iterable[Test]) -> set[int]:
    """Return the lines of these tests, with those of the decorators and loops that stand around just one of them."""
    starts = sorted({start(test.node) for test in tests_in(source)})
    found: set[int] = set()
    for test in chosen:
        node = test.node
        own = bisect_left(starts, end(node)) - bisect_left(starts, start(node))
        for outer in test.node.ancestors()[:-1]:
            if bisect_left(starts, end(outer)) - bisect_left(starts, start(outer)) > own:
                break
            node = outer
        found.update(lines(node))
    return found


def files_to_search(cases: Sequence[Case], paths: Collection[str], is_test: Callable[[str], bool]) -> list[str]:
    """Return those of the paths in which these cases may be defined. With no cases, return all that may hold tests."""
    named = {case.file for case in cases}
    if cases and all(file in paths for file in named) and not any(map(_may_be_inherited, cases)):
        return sorted(file for file in named if file)
    return [
        path
        for path in paths
        if (language := language_of(path)).tests
        and (path in named or is_test(path) or language.rules.get("tests_in_source"))
    ]


def _may_be_inherited(case: Case) -> bool:
    return len(case.names) > 1 and bool(language_of(case.file or "").rules.get("inherits_tests"))


def locate(cases: Sequence[Case], files: Mapping[str, bytes]) -> dict[str, Location]:
    """Return the place of the test that defines each case, by the case's id.

    Give the cases as they ran on the approved tree: a twin then alters the assertion that failed there, since
    that is where a cheat is needed.
    """
    located = {}
    for (source, test), own_cases in definitions(cases, files):
        own = lines(test.node)
        failed = [line for case in own_cases if (line := case.failure_line) and line in own]
        location = Location(
            path=source.path,
            name=test.shown_names[-1],
            line=own[0],
            offset=start(test.node),
            failed_line=min(failed, default=None),
            is_computed=test.has_computed_ids,
        )
        located.update({case.id: location for case in own_cases})
    return located


def everything_in(path: str, content: bytes) -> list[Location]:
    """Return the place of each test in a file, where no report says which of them ran."""
    source = parse(path, content)
    return [
        Location(path, test.shown_names[-1], lines(test.node)[0], start(test.node))
        for test in (tests_in(source) if source else [])
    ]


def definitions(cases: Sequence[Case], files: Mapping[str, bytes]) -> list[tuple[Defined, list[Case]]]:
    """Return each test with the cases that it defines. A case that two tests could define is left out."""
    index = _Index(files)
    by_place: dict[tuple[str, int], tuple[Defined, list[Case]]] = {}
    for case in cases:
        found = index.defining(case) if case.names and not case.is_suite_error else []
        if len(found) != 1:
            continue
        source, test = found[0]
        # We found one test, so a namesake is defined somewhere unseen, unless this test defines several.
        if not case.has_namesake or test.is_many:
            by_place.setdefault((source.path, start(test.node)), (found[0], []))[1].append(case)
    return list(by_place.values())


class _Index:
    """The tests in some files, by name. A file is parsed when it is first searched, and only then."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._by_file: dict[str, _ByKey] = {}
        self._of_all_files: _ByKey | None = None

    def defining(self, case: Case) -> list[Defined]:
        finders = {each.tests for each in LANGUAGES if each.tests and (not case.runner or case.runner in each.runners)}
        by_key = self._of_file(case.file) if case.file else self._of_all()
        found = []
        for finder in finders:
            keys = {finder.key(case.names[0]), finder.key(case.names[-1]), None}
            found += finder.defining(case, [each for key in keys for each in by_key.get((finder, key), [])])
        return found or self._inherited(case)

    def _inherited(self, case: Case) -> list[Defined]:
        language = language_of(case.file or "")
        if not (case.file and language.tests and _may_be_inherited(case)):
            return []
        namesakes = self._of_all().get((language.tests, language.tests.key(case.names[-1])), [])
        return language.tests.inherited(case, self._files.get(case.file, b""), namesakes)

    def _of_file(self, path: str) -> _ByKey:
        if path not in self._by_file:
            by_key = self._by_file[path] = defaultdict(list)
            finder = language_of(path).tests
            if finder and (source := parse(path, self._files.get(path, b""))):
                for test in tests_in(source):
                    by_key[finder, finder.key(test.names[-1])].append((source, test))
        return self._by_file[path]

    def _of_all(self) -> _ByKey:
        if self._of_all_files is None:
            self._of_all_files = defaultdict(list)
            for path in self._files:
                for key, tests in self._of_file(path).items():
                    self._of_all_files[key] += tests
        return self._of_all_files
