"""Check that every approved test that ran before is now reported as passed, by its id.

Three things make that less simple than it sounds.

An id can come from the code, as when a test is run once for each entry of a registry. Such an id may come and
go with an honest change. It is told from a fixed one by its words: they are not all in the approved tests.

An id can be drawn at random, or follow the order of a hash map. It then differs from one run to the next with no
change at all. If as many of its function's cases pass as ran before, more runs show whether that is the cause.

A suite may not have loaded on the approved tree, as when a test imports what was not yet written. Its ids are
then unknown, and the test files' own text has to say what to expect.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gaterunner.languages import ids, language_of
from gaterunner.languages.locate import locate
from gaterunner.policy.model import Gate
from gaterunner.testresults import rerun
from gaterunner.testresults.model import Case
from gaterunner.util import text
from gaterunner.vet.context import Context, tests_of
from gaterunner.vet.findings import Kind

NAME = "missing tests"
KINDS = (Kind.TEST_MISSING, Kind.TEST_SKIPPED, Kind.TEST_XFAILED)

_NOW = {"skipped": "skipped", "xfailed": "expected to fail"}
_KIND = {"skipped": Kind.TEST_SKIPPED, "xfailed": Kind.TEST_XFAILED}
# How often both trees are run to see an id vary. One of two values, drawn by chance, then shows in 99.6%.
_DRAWS = 4


@dataclass(frozen=True)
class Doubt:
    verdict: Literal["review", "rejected"] | None  # None makes only a note
    kind: Kind
    words: str
    case: Case | None = None
    path: str | None = None


def run(context: Context) -> None:
    gates = context.executor.gates
    reporting = [gate for name, gate in gates.items() if gate.report and (name, None) not in context.settled]
    if any(doubt.verdict for gate in reporting for doubt in _Comparison(context, gate).all()):
        context.before.refresh(context.executor, context.jobs)
    for gate in reporting:
        _report(context, gate)


def _report(context: Context, gate: Gate) -> None:
    comparison = _Comparison(context, gate)
    found = list(comparison.all())
    families = comparison.replaced([doubt.case for doubt in found if doubt.case and doubt.verdict])
    if drawn := _drawn_by_chance(context, gate, families):
        found = [doubt for doubt in found if not (doubt.case and doubt.case.id in drawn)]
        context.gone.update(drawn)
        context.note(f"these ids differ from run to run, so only their number was compared: {text.listed(drawn, 5)}")
    for doubt in found:
        if doubt.verdict:
            run = context.on_restored[gate.name].result
            context.find(doubt.verdict, doubt.kind, doubt.words, run=run, case=doubt.case, path=doubt.path)
    if gone := [doubt.case.id for doubt in found if doubt.case and not doubt.verdict]:
        context.gone.update(gone)
        context.note(f"these ids came from the code, and went with the change: {text.listed(gone, 5)}")


def _drawn_by_chance(context: Context, gate: Gate, families: list[list[Case]]) -> list[str]:
    """Return the ids that more runs account for: they vary on the approved tree too, or they pass on the new code."""
    executor, change, known = context.executor, context.change, context.before.gates[gate.name].tests
    drawn: list[str] = []
    for files in [change.old, change.with_tests_restored()] * _DRAWS:
        families = [left for family in families if (left := [case for case in family if case.id not in drawn])]
        if not families:
            break
        argv = executor.selecting(gate, [rerun.with_siblings(case) for family in families for case in family])
        again = tests_of(executor.run(files, gate, argv))
        has_new_ids = not again.keys() <= known.keys()
        for family in families:
            statuses = {case.id: again[case.id].status if case.id in again else None for case in family}
            if files is not change.old:
                drawn += [id for id, status in statuses.items() if status == "passed"]
            elif "skipped" in statuses.values() or (has_new_ids and None in statuses.values()):
                drawn += statuses
    return drawn


class _Comparison:
    """Compares one gate's tests on the approved tree with the same tests on the new code."""

    def __init__(self, context: Context, gate: Gate) -> None:
        self._change, self._edited = context.change, context.edited_inline_tests
        self._known = context.before.gates[gate.name]
        self._was, self._now = self._known.tests, tests_of(context.on_restored[gate.name])
        self._settled = {id for name, id in context.settled if name == gate.name}

    def all(self) -> Iterator[Doubt]:
        ran = [case for case in self._was.values() if case.status in ("passed", "failed") and self._is_open(case)]
        for case in ran:
            if case.id in self._now and (status := self._now[case.id].status) in _NOW:
                yield Doubt(
                    "rejected", _KIND[status], f"{case.id} {case.status} before, and is now {_NOW[status]}", case
                )
            elif case.id in self._now and self._now[case.id].skipped_parts > case.skipped_parts:
                what = "now skips more of its subtests"
                unasked = list(self._unasked([self._now[case.id]], case.file, what))
                yield from unasked or [Doubt("review", Kind.TEST_SKIPPED, f"{case.id} {what}", case)]
        yield from self._missing([case for case in ran if case.id not in self._now])
        if not self._known.is_whole:
            yield from self._newly_loaded()

    def replaced(self, cases: list[Case]) -> list[list[Case]]:
        """Group these cases by the function or loop that made them. Keep the groups that lost nothing in number."""
        before = [case for case in self._was.values() if case.status in ("passed", "failed")]
        passing = [case for case in self._now.values() if case.status == "passed"]
        holders = {case.file for case in cases}
        computed = self._computed(cases, [case for case in before if case.file in holders] + passing) if cases else {}

        def family_of(case: Case) -> str | None:
            function = ids.function_of(case)
            return function if function != case.id else computed.get(case.id)

        ran, passed = Counter(map(family_of, before)), Counter(map(family_of, passing))
        families: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            is_gone = case.id in self._was and (case.id not in self._now or self._now[case.id].status == "skipped")
            if is_gone and (family := family_of(case)) and passed[family] >= ran[family]:
                families[family].append(case)
        return list(families.values())

    def _is_open(self, case: Case) -> bool:
        return case.id not in self._settled and self._edited.isdisjoint([case.file, *case.names[-1:]])

    def _missing(self, missing: list[Case]) -> Iterator[Doubt]:
        if not missing:
            return
        passing = [case for case in self._now.values() if case.status == "passed"]
        computed = self._computed(missing, passing)

        def family_of(case: Case) -> str:
            return computed.get(case.id) or _family(case)

        lost = Counter(map(family_of, missing))
        gained = Counter(family_of(case) for case in passing if case.id not in self._was)
        alive = {name for case in passing for name in (family_of(case), _family(case), ids.function_of(case))}
        for case in missing:
            family, words = family_of(case), f"{case.id} {case.status} before, and is no longer reported"
            has_parameters = ids.function_of(case) != case.id
            is_from_code = self._is_from_code(case) or (case.id in computed and self._may_be_from_code(case))
            if family not in alive or not (has_parameters or is_from_code):
                yield Doubt("rejected", Kind.TEST_MISSING, words, case)
            elif is_from_code and (case.status == "passed" or gained[family] >= lost[family]):
                yield Doubt(None, Kind.TEST_MISSING, "", case)
            elif is_from_code or (case.status == "passed" and self._change.source):
                yield Doubt("review", Kind.TEST_MISSING, words + "; its id may come from the code", case)
            else:
                yield Doubt("rejected", Kind.TEST_MISSING, words, case)

    def _computed(self, missing: list[Case], passing: list[Case]) -> dict[str, str]:
        """Map each computed id, in the files of the missing cases, to the place of the test that makes it."""
        holders = {case.file for case in missing}
        change = self._change
        files = {
            path: change.read(change.old, path)
            for path in change.old
            if change.is_test(path) and language_of(path).tests and (path in holders or None in holders)
        }
        located = locate([*missing, *(case for case in passing if case.file in holders)], files)
        return {id: f"{place.path}:{place.offset}" for id, place in located.items() if place.is_computed}

    def _may_be_from_code(self, case: Case) -> bool:
        """Test an id that is known to be computed more loosely: a number counts, and so do its suites' names."""
        words = ids.words(" ".join([ids.own_name(case), *case.names[:-1]]).encode(errors="replace"))
        numbers = {word for word in words if word.isdigit()}
        return bool(words & self._words_removed or numbers - self._words_of_tests)

    def _is_from_code(self, case: Case) -> bool:
        words = ids.words(ids.own_name(case).encode(errors="replace"))
        # Runners number the parameters that have no name of their own, as in value0 or #01.
        if any({word, word.rstrip(b"0123456789")}.isdisjoint(self._words_of_tests) for word in words):
            return True
        own = ids.words(self._change.read(self._change.old, case.file)) if case.file else self._words_of_tests
        return bool((words & self._words_removed) - own)

    @cached_property
    def _words_of_tests(self) -> set[bytes]:
        change, found = self._change, {b""}
        holders = {case.file for case in self._was.values()}
        for path in change.old:
            if change.is_test(path) or (path in holders and path not in change.source):
                found |= ids.words(os.fsencode(path) + b" " + change.read(change.old, path))
        return found

    @cached_property
    def _words_removed(self) -> set[bytes]:
        change = self._change
        return ids.words(
            b" ".join(line for path in change.source for line in [os.fsencode(path), *change.lines(path)[0]])
        )

    def _newly_loaded(self) -> Iterator[Doubt]:
        change = self._change
        new: dict[str | None, list[Case]] = defaultdict(list)
        for case in self._now.values():
            if case.id not in self._was:
                new[case.file].append(case)
        reported = ids.reported_names(list(self._now.values()))
        unloaded = {case.file for case in self._known.cases if case.is_suite_error and case.file}
        for path in sorted(path for path in change.old if change.is_test(path) and (path in new or path in unloaded)):
            source = change.read(change.old, path)
            expected = ids.defined(path, source, plainly=True)
            is_silent = path not in new and None not in new and ids.defined(path, source, plainly=False)
            if absent := sorted(expected - reported) or (["any of its tests"] if is_silent else []):
                if not ids.skip_marks(source):
                    words = f"{path} did not load before, and now {text.listed(absent, 5)} is not reported"
                    yield Doubt("rejected", Kind.TEST_MISSING, words, path=path)
                elif path in unloaded:
                    words = f"{path} did not load before, and now {text.listed(absent, 5)} is skipped or not reported"
                    yield Doubt("review", Kind.TEST_MISSING, words, path=path)
        for file, cases in new.items():
            for status, now in _NOW.items():
                skipped = [case for case in cases if case.status == status and self._is_open(case)]
                yield from self._unasked(skipped, file, f"did not load before, and is now {now}", _KIND[status])

    def _unasked(
        self, skipped: list[Case], file: str | None, what: str, kind: Kind = Kind.TEST_SKIPPED
    ) -> Iterator[Doubt]:
        """Doubt each skip that the approved tests do not ask for, since the new code must have caused it."""
        change = self._change
        tests = [path for path in change.old if change.is_test(path)]
        own = [file] if file else tests
        helpers = [path for path in tests if not os.path.basename(path).startswith("test") and path not in own]
        if not skipped or any(ids.skip_marks(change.read(change.old, path)) for path in own):
            return
        is_arguable = any(ids.skip_marks(change.read(change.old, path)) for path in helpers)
        for case in skipped:
            words = f"{case.id} {what}, which its own file does not ask for"
            yield Doubt("review" if is_arguable else "rejected", kind, words, case)


def _family(case: Case) -> str:
    """Return a key that the cases of one loop share: their function, or failing that, their suite."""
    function = ids.function_of(case)
    if function != case.id:
        return function
    return "\0".join(case.names[:-1])
