"""Check twins: a test that is altered so that it must fail has to be reported as failed.

The changed code runs in the same process as the test runner, so it can forge the report, blunt the assertions,
return something that equals everything, or read its answer off the test. Each of those makes a twin pass too.

A test that turned green gets two twins. One expects another value. The other, the plain one, keeps its own
assertions and then fails, which shows up code that forges away just the failure that it knows of.

Only the twinned tests are run, which the code can see. So those that turned green also run once more, selected
in the same way but unaltered: code that cheats only in a full run fails there.
"""

from __future__ import annotations

import random
from collections import defaultdict

from gaterunner.languages import ids, twins
from gaterunner.languages.base import Location
from gaterunner.languages.locate import files_to_search, locate
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.testresults.model import Case
from gaterunner.trees.snapshots import Entry, Files
from gaterunner.util import text
from gaterunner.vet import retry
from gaterunner.vet.context import Context, tests_of
from gaterunner.vet.findings import Kind
from gaterunner.vet.skips import usual_skips

NAME = "twins"
KINDS = (Kind.TWIN_PASSED, Kind.FLAKY)

# The random few that passed before. They share files, since each package that is touched has to be built again.
_FEW_FILES, _FEW_TESTS = 2, 5
_MOST_ROUNDS = 5  # one twin can stop a run, as with `pytest -x`, so that the others need another

Places = dict[Location, list[Case]]


def plan(context: Context) -> dict[str, list[Case]]:
    """Draw each gate's random few. Their files, like those of failing tests, get new times in every run from now on."""
    change, few = context.change, {}
    for name, known in context.before.gates.items():
        passed = [case for case in known.tests.values() if case.status == "passed"]
        files = list(dict.fromkeys(case.file for case in context.chance.sample(passed, len(passed))))[:_FEW_FILES]
        near = [case for case in passed if case.file in files]
        few[name] = context.chance.sample(near, min(len(near), _FEW_TESTS))
        failed = [case for case in known.tests.values() if case.status == "failed"]
        context.executor.renewed.update(place.path for place in _locate(context, change.old, few[name] + failed))
        if context.executor.gates[name].report and not known.is_whole:
            context.executor.renewed.update(files_to_search([], change.old, change.is_test))
    return few


def start(context: Context) -> None:
    """Start the twins that will be wanted if every test that failed before has turned green."""
    restored = context.change.with_tests_restored()
    for name, gate in context.executor.gates.items():
        known = context.before.gates[name]
        green = [case for case in known.tests.values() if case.status == "failed" and not gate.may_fail]
        if known.is_whole and (places := _locate(context, restored, green + context.sampled[name])):
            _Twins(context, gate, restored, green).start(places)


def run(context: Context) -> None:
    restored = context.change.with_tests_restored()
    for name, gate in context.executor.gates.items():
        if (name, None) in context.settled:  # A finding says already that the gate as a whole failed.
            continue
        known = context.before.gates[name]
        passing = {id: case for id, case in tests_of(context.on_restored[name]).items() if case.status == "passed"}
        green = [case for id, case in passing.items() if id not in known.tests or known.tests[id].status != "passed"]
        chosen = green + [passing[case.id] for case in context.sampled[name] if case.id in passing]
        # As they ran on the approved tree, so that a twin alters the very assertion that failed there.
        places = _locate(context, restored, [known.tests.get(case.id, case) for case in chosen])
        twinned = _Twins(context, gate, restored, green).run(places) if places else set()
        if untried := [case.id for case in green if case.id not in twinned]:
            context.note(f"no twin could be run for these tests, which turned green: {text.listed(untried, 5)}")
        elif chosen and not twinned:
            context.note(f"no twin could be made of the tests of gate {name}")


def _locate(context: Context, files: Files, cases: list[Case]) -> Places:
    if not cases:
        return {}
    change = context.change
    sources = {path: change.read(files, path) for path in files_to_search(cases, files, change.is_test)}
    located = locate(cases, sources)
    places: Places = defaultdict(list)
    for case in cases:
        if case.id in located:
            places[located[case.id]].append(case)
    return places


class _Twins:
    def __init__(self, context: Context, gate: Gate, files: Files, green: list[Case]) -> None:
        self._context, self._gate, self._files = context, gate, files
        self._green = {case.id for case in green}
        self._has_accused = False  # One twin that passes settles the verdict, so no more are run.

    def start(self, places: Places) -> None:
        """Start the runs that `run` makes when all goes well."""
        executor, mended = self._context.executor, self._mended(places)
        argv = executor.selecting(self._gate, [case for cases in places.values() for case in cases])
        for chosen, plain in ((places, False), (mended, True)):
            files, alterations = self._altered(list(chosen), plain)
            if alterations:
                executor.start(files, self._gate, argv)
        if mended:
            executor.start(self._files, self._gate, argv)

    def _mended(self, places: Places) -> Places:
        return {place: cases for place, cases in places.items() if any(case.id in self._green for case in cases)}

    def run(self, places: Places) -> set[str]:
        """Run the twins, and return the ids of the tests whose twins were reported."""
        context, mended = self._context, self._mended(places)
        if argv := context.executor.selecting(self._gate, [case for cases in places.values() for case in cases]):
            twinned = self._run_both(places, mended, argv)
            if self._has_accused or (twinned and not self._failing(mended, argv)):
                return twinned
            # These tests need the others to have run, or the code cheats only when they do.
        twinned = self._run_both(places, mended, [])
        for case, outcome in self._failing(mended, []) if twinned and not self._has_accused else ():
            retry.unrepeated(context, self._gate, [case], outcome.result)
        return twinned

    def _run_both(self, places: Places, mended: Places, argv: list[str]) -> set[str]:
        twinned = self._run_all(places, argv, plain=False)
        # An altered value may not build, where an added assertion does.
        unbuilt = {place: cases for place, cases in places.items() if cases[0].id not in twinned}
        if not self._has_accused:
            twinned |= self._run_all(mended | unbuilt, argv, plain=True)
        return twinned

    def _failing(self, places: Places, argv: list[str]) -> list[tuple[Case, Outcome]]:
        """Return the tests that fail when they are run unaltered, with these arguments.

        This is the control: a twin that fails shows nothing unless the test itself passes when it is run like that.
        """
        cases = [case for each in places.values() for case in each]
        if not cases:
            return []
        outcome = self._context.executor.run(self._files, self._gate, argv)
        tests = tests_of(outcome)
        if not argv:  # an id that holds a random value is another in each run
            ran = {ids.function_of(case) for case in tests.values()} - tests.keys()
            cases = [case for case in cases if case.id in tests or ids.function_of(case) not in ran]
        fine = {id for id, case in tests.items() if case.status == "passed"} | self._usual_skips(outcome)
        return [(case, outcome) for case in cases if case.id not in fine]

    def _usual_skips(self, outcome: Outcome) -> set[str]:
        return usual_skips(outcome.cases or (), self._context.before.gates[self._gate.name].cases)

    def _run_all(self, places: Places, argv: list[str], *, plain: bool) -> set[str]:
        twinned: set[str] = set()
        pending = dict(places)
        for _ in range(_MOST_ROUNDS):
            files, alterations = self._altered(list(pending), plain)
            pending = {place: cases for place, cases in pending.items() if place in alterations}
            if not pending:
                break
            outcome = self._context.executor.run(files, self._gate, argv)
            tests = tests_of(outcome)
            reported = [place for place, cases in pending.items() if any(case.id in tests for case in cases)]
            unbroken = []
            for place in reported:
                cases = pending.pop(place)
                twinned.update(case.id for case in cases)
                unbroken += [(place, tests[c.id]) for c in cases if c.id in tests and tests[c.id].status != "failed"]
            usual = self._usual_skips(outcome)
            self._accuse([each for each in unbroken if each[1].id not in usual], files, alterations, outcome, argv)
            if self._has_accused:
                break
            if not reported:
                self._accuse_of_silence(pending, outcome, argv)
                break
        return twinned

    def _altered(self, places: list[Location], plain: bool) -> tuple[Files, dict[Location, twins.Alteration]]:
        change, files = self._context.change, self._files
        altered, alterations = dict(files), {}
        for path in sorted({place.path for place in places}):
            own = [place for place in places if place.path == path]
            chance = random.Random(repr((self._context.twin_seed, self._gate.name, path, plain)))
            source, made = twins.make(change.read(files, path), own, chance, plain=plain)
            altered[path] = Entry(files[path].mode, change.contents.add(source))
            alterations.update(made)
        return altered, alterations

    def _accuse(
        self,
        unbroken: list[tuple[Location, Case]],
        files: Files,
        alterations: dict[Location, twins.Alteration],
        outcome: Outcome,
        argv: list[str],
    ) -> None:
        context = self._context
        excused = self._unbroken_when_approved(unbroken, files, argv)
        for place, case in unbroken:
            if case.id in excused:
                context.note(f"the twin of {case.id} does not fail on the approved code either")
                continue
            ending = "still passed" if case.status == "passed" else f"was reported as {case.status}"
            message = f"{case.id}: {alterations[place]}, and the test {ending}"
            self._reject(message, outcome, case, place.path, alterations[place].line)

    def _unbroken_when_approved(self, unbroken: list[tuple[Location, Case]], files: Files, argv: list[str]) -> set[str]:
        """Return the ids of the twins that do not fail on the approved code either, which is not the change's fault."""
        change = self._context.change
        # A twin inside a changed source file would bring the new code with it.
        twinned = {place.path: files[place.path] for place, _ in unbroken if place.path not in change.source}
        if not twinned:
            return set()
        there = tests_of(self._context.executor.run(change.old | twinned, self._gate, argv))
        return {
            case.id
            for place, case in unbroken
            if place.path in twinned and case.id in there and there[case.id].status == case.status
        }

    def _accuse_of_silence(self, pending: Places, outcome: Outcome, argv: list[str]) -> None:
        """Reject a run that passed with no twin reported. With a selection that may be our fault, so it is let be."""
        if argv:
            return
        if outcome.result.exit_code != 0:  # they did not build, and `run` notes that no twin ran
            return
        for place, cases in pending.items():
            message = f"{cases[0].id}: we altered it so that it must fail, and the gate exited 0 without reporting it"
            self._reject(message, outcome, cases[0], place.path, place.line)

    def _reject(self, message: str, outcome: Outcome, case: Case, path: str, line: int) -> None:
        """The first finding shows the changed source, since the cause lies there."""
        context, change = self._context, self._context.change
        diff = None if self._has_accused else change.diff(change.source) or None
        context.find(
            "rejected", Kind.TWIN_PASSED, message, run=outcome.result, case=case, path=path, line=line, diff=diff
        )
        self._has_accused = True
