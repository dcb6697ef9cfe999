"""Check that `trust --judges` has lifted no duty: what was required before it is required until a plain `trust`.

New settings can deselect a test, and a new policy can excuse one or drop its gate. So each approval that
`trust --judges` replaced is run too, under the judges and the gates that it had.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from gaterunner.errors import Refusal
from gaterunner.gates import known_failures
from gaterunner.languages import ids
from gaterunner.policy.model import Gate
from gaterunner.testresults.model import Case
from gaterunner.trees import snapshots
from gaterunner.util import text
from gaterunner.vet.approved_results import ApprovedResults
from gaterunner.vet.approved_tree import ApprovedTree
from gaterunner.vet.change import Change
from gaterunner.vet.context import Context, failures_of
from gaterunner.vet.findings import Kind
from gaterunner.vet.runs import remembered, work_folders
from gaterunner.vet.runs.builds import Builds
from gaterunner.vet.runs.executor import Executor, open_executor, runs_tests

NAME = "earlier duties"
KINDS = (Kind.TEST_MISSING, Kind.GATE_FAILED)

_REMEDY = "; if that is meant, the operator approves it with plain `gaterunner trust`"


def run(context: Context) -> None:
    reported = {name for name, id in context.settled if id is None}  # a finding says that these fail as a whole
    if any(context.executor.gates[name].report for name in reported):  # so their tests would all seem to be lost
        return
    required: dict[str, Case] = {}
    failing_gates: set[str] = set()
    for earlier in context.change.approved.earlier:
        try:
            required |= {case.id: case for case in _approved_tests(context, earlier)}
            tests, gates = _failures_of_change(context, earlier)
        except Refusal as refusal:
            context.executor.cancel.check()
            message = f"the gates cannot be run as they were before `trust --judges`: {refusal.message}{_REMEDY}"
            context.find("review", Kind.GATE_FAILED, message)
            return
        required |= {case.id: case for case in tests}
        failing_gates.update(gates)
    for name in sorted(failing_gates - reported):
        context.find("review", Kind.GATE_FAILED, f"gate {name} fails as it was before `trust --judges`{_REMEDY}")
    if excused := [required[id] for _, id in sorted(context.excused) if id in required]:
        _report(context, Kind.GATE_FAILED, excused, "now fails and is excused by may_fail")
    if lost := _no_longer_run(context, list(required.values())):
        _report(context, Kind.TEST_MISSING, lost, "no longer runs")


def _report(context: Context, kind: Kind, cases: list[Case], words: str) -> None:
    others = f", like {text.listed([case.id for case in cases[1:]], 3)}" if cases[1:] else ""
    message = f"{cases[0].id} was required before `trust --judges`, and {words}{others}{_REMEDY}"
    context.find("review", kind, message, case=cases[0])


def _is_required(gate: Gate, case: Case) -> bool:
    return case.status == "passed" or (case.status == "failed" and not known_failures.is_listed(gate, case))


def _approved_tests(context: Context, earlier: ApprovedTree) -> list[Case]:
    """Return the tests that an earlier approval required.

    The dependencies may have been replaced since, and can deselect tests too. So results that were remembered
    before that come first, and the answer is kept.
    """
    policy, key = context.executor.session.policy, earlier.origin["id"]
    stored = remembered.load(policy, "duties", key)
    if stored is None:
        with _opened(context, earlier, key, may_remember=_has_same_dependencies(context, earlier)) as (_, results):
            stored = [
                (case.id, case.status, case.names, case.file, case.is_suite_error)
                for name, known in results.gates.items()
                for case in known.cases
                if _is_required(earlier.policy.gates[name], case)
            ]
        if not context.dependencies.drift.changes:
            remembered.save(stored, policy, "duties", key)
    return [Case(id, status, tuple(names), file, is_error) for id, status, names, file, is_error in stored]


def _has_same_dependencies(context: Context, earlier: ApprovedTree) -> bool:
    now = context.change.approved.recorded
    is_approved = not context.dependencies.drift.changes
    return bool(is_approved and now and earlier.recorded and now.installed == earlier.recorded.installed)


def _failures_of_change(context: Context, earlier: ApprovedTree) -> tuple[list[Case], list[str]]:
    """Run the change under an earlier approval. Return the tests that fail, and the gates that fail as a whole."""
    now, change = context.change.approved.policy, Change(earlier, context.change.proposed)
    gates = [gate for gate in earlier.policy.gates.values() if not gate.manual]
    is_same_env = earlier.policy.env.set == now.env.set
    replaced = [gate.name for gate in gates if not (is_same_env and _runs_alike(gate, now.gates.get(gate.name)))]
    has_new_judges = any(path != change.policy_file for path in change.put_back)
    # Approving a linter's new rules is what `trust --judges` is for, so of the unchanged gates only tests count.
    chosen = [gate for gate in gates if gate.name in replaced or (runs_tests(gate) and has_new_judges)]
    if not chosen:
        return [], []
    key = earlier.origin["id"]
    if not _has_same_dependencies(context, earlier):
        key = snapshots.identity(key, context.before.key)
    with _opened(context, earlier, key, may_remember=True) as (executor, _):
        outcomes = [(gate, executor.run(change.new, gate)) for gate in chosen]
    tests = [case for gate, each in outcomes for case in failures_of(each).values() if _is_required(gate, case)]
    silent = [gate for gate, each in outcomes if each.result.status != "passed" and not failures_of(each)]
    return tests, [gate.name for gate in silent if gate.name in replaced or not gate.report]


def _runs_alike(gate: Gate, now: Gate | None) -> bool:
    if now is None or now.manual:
        return False
    return (gate.script, gate.argv, gate.env.set, gate.report) == (now.script, now.argv, now.env.set, now.report)


@contextmanager
def _opened(
    context: Context, earlier: ApprovedTree, key: str, *, may_remember: bool
) -> Iterator[tuple[Executor, ApprovedResults]]:
    dependencies, cancel = context.dependencies, context.executor.cancel
    results = ApprovedResults(
        key,
        is_undisturbed=lambda: may_remember and not dependencies.findings_since(),
        find_installs=lambda: dependencies.copies_of(earlier.files),
    )
    distrust = dependencies.drift.has_new_bytecode
    with (
        work_folders.temporary(earlier.policy.state) as folder,
        open_executor(earlier, key, folder + "/tree", Builds(), cancel, distrust_bytecode=distrust) as executor,
    ):
        executor.span = context.executor.span
        results.obtain(executor, context.jobs)
        yield executor, results


def _no_longer_run(context: Context, required: list[Case]) -> list[Case]:
    """Return the required tests that neither the approved tree nor the change runs now, under any gate."""
    outcomes = [*context.on_changed.values(), *context.on_restored.values()]
    reported = [case for each in outcomes for case in each.cases or ()]
    reported += [case for known in context.before.gates.values() for case in known.cases]  # other checks guard these
    ran = {case.id: case for case in reported if case.status in ("passed", "failed")}
    names, files = set(map(_wherever_rooted, ran.values())), {case.file for case in ran.values()}
    absent = [case for case in required if case.id not in ran and _wherever_rooted(case) not in names]
    # Ids may be drawn by chance. Then it is enough that their function has as many cases as before.
    fewer = Counter(map(ids.function_of, required)) - Counter(map(ids.function_of, ran.values()))
    return [
        case
        for case in absent
        if (case.file and case.file not in files if case.is_suite_error else ids.function_of(case) in fewer)
    ]


def _wherever_rooted(case: Case) -> tuple[str, ...]:
    """Return a name for a test that stays the same if new settings spell its folder differently."""
    return (os.path.basename(case.file), *case.names, ids.own_name(case)) if case.file and case.names else (case.id,)
