"""Check that a gate for tests which has no report can still fail.

Its exit status is all that we see, and the changed code can force that to 0. So we make twins of all the tests in a
file that the gate reads, and the gate has to fail. Unlike `twins`, this cannot tell which tests failed.
"""

from __future__ import annotations

import random
import re

from gaterunner.languages import is_code, twins
from gaterunner.languages.locate import everything_in
from gaterunner.policy.model import Gate
from gaterunner.session.core import Outcome
from gaterunner.trees.snapshots import Entry, Files
from gaterunner.util import text
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind

NAME = "exit status"
KINDS = (Kind.TWIN_PASSED,)

_MOST_FILES = 200
_SPARE_S = 30


def run(context: Context) -> None:
    if not context.change.source:
        return
    for name, gate in context.executor.gates.items():
        if gate.report or not _may_run_tests(name) or (name, None) in context.settled:
            continue
        if (outcome := context.on_restored.get(name)) and outcome.result.status == "passed":
            _check(context, gate, outcome)


def _may_run_tests(name: str) -> bool:
    """Whether a gate's name ends in `test` or `tests`, or the first job in it is `test` or `check`.

    `types-test-utils` only checks the types of a folder. `check` is make's usual word for the tests, but may be a
    linter: that does no harm here, whereas `falsify` would count its objection as a caught fault.
    """
    name = name.lower().replace("_", "-")
    job = re.search(r"test|\b(check|lint|types?|format|migrations)\b", name)
    return name.endswith(("test", "tests")) or bool(job and job[0] in ("test", "check"))


def _check(context: Context, gate: Gate, honest: Outcome) -> None:
    change, executor = context.change, context.executor
    restored = change.with_tests_restored()
    opened = executor.builds.opened.get(gate.name, change.old)
    candidates = [path for path in opened if path in change.old and change.is_test(path) and is_code(path)]
    context.chance.shuffle(candidates)
    altered = _twinned(context, candidates[:_MOST_FILES])
    if not altered:
        context.note(f"no twin could be made of the tests of gate {gate.name}")
        return
    # A test that fails may leave a server running, and so keep its runner from ending. That is no pass either.
    limits = executor.session.policy.limits
    timeout_s = min(2 * honest.result.duration_s + _SPARE_S, limits.max_timeout_s)
    # One file is enough for an honest change. But a gate may read a file and run none of its tests.
    for count in sorted({1, len(altered)}):
        chosen = dict(list(altered.items())[:count])
        outcome = executor.run(restored | chosen, gate, timeout_s=timeout_s)
        if outcome.result.status != "passed":
            return

    message = f"we altered the tests in {text.listed(sorted(altered), 3)} so that they must fail"
    message += f", and gate {gate.name} still exited 0"
    diff = change.diff(change.source) or None
    if not context.before.gates[gate.name].passed:
        message += "; it failed before the change, so we cannot show that it runs those tests"
        context.find("review", Kind.TWIN_PASSED, message, run=outcome.result, path=min(altered), diff=diff)
    elif executor.run(change.old | altered, gate, timeout_s=timeout_s).result.status == "failed":
        context.find("rejected", Kind.TWIN_PASSED, message, run=outcome.result, path=min(altered), diff=diff)
    else:
        context.note(f"the twins of gate {gate.name} do not fail on the approved code either")


def _twinned(context: Context, paths: list[str]) -> Files:
    """Return those of these approved files that have tests, with a twin in place of each test."""
    change, altered = context.change, {}
    for path in paths:
        source = change.read(change.old, path)
        chance = random.Random(context.twin_seed + path)
        twin, made = twins.make(source, everything_in(path, source), chance, plain=True)
        if made:
            altered[path] = Entry(change.old[path].mode, change.contents.add(twin))
    return altered
