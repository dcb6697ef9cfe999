"""Step 5: tests that the caller has never seen pass too.

The code under test can read them, so nothing of their run may get out but one number: how many failed.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable

from gaterunner.errors import Refusal
from gaterunner.languages import ids
from gaterunner.policy import access
from gaterunner.policy.model import DANGER, MODES, Policy
from gaterunner.policy.plan import Planner
from gaterunner.testresults.model import Case
from gaterunner.trees import approved_store, snapshots
from gaterunner.trees.snapshots import Contents, Files
from gaterunner.trees.walk import NoDigest
from gaterunner.util import paths, text
from gaterunner.vet.context import Context, tests_of

_MOST_FILES = 100_000


def refuse_if_readable(policy: Policy, folder: str) -> None:
    """Raises Refusal unless `folder` is a folder that no caller's gate can read any of."""
    if not os.path.isdir(folder):
        raise Refusal("BAD_REQUEST", f"--held-out needs a folder of tests, and {text.quoted(folder)} is not one")
    route, tools = paths.Route(folder), Planner(policy, os.environ).tools()
    gates = [None, *policy.gates.values()]
    views = [access.make_access(policy, MODES[0], tools, gate) for gate in gates]
    shown = {root for view in views for root in (view.workspace, policy.home, *view.readable, *view.writable)}
    is_open = any(paths.within(route.real, root) or paths.within(root, route.real) for root in shown)
    is_unconfined = DANGER in (policy.mode, *(gate.mode for gate in policy.gates.values()))
    if is_open or is_unconfined or route.has_link_in([policy.workspace]):
        raise Refusal(
            "BAD_REQUEST",
            f"gates can read {text.line(folder)}, so its tests are not held out; keep them outside the workspace "
            "and all that the policy lets gates see",
        )


def read(folder: str, contents: Contents, check: Callable[[], None]) -> Files:
    """Each file by its path from `folder`, which is also where it goes in the workspace. Raises Refusal."""
    files: Files = {}
    pending = [""]
    try:
        while pending:
            base = pending.pop()
            with os.scandir(os.path.join(folder, base)) as scan:
                for entry in scan:
                    if entry.name == ".git" or len(files) > _MOST_FILES:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{base}{entry.name}/")
                    else:
                        files[base + entry.name] = contents.add_file(os.path.realpath(entry.path), check)
    except (OSError, NoDigest) as error:
        raise Refusal("BAD_REQUEST", f"the held-out tests cannot be read: {error}") from None
    files = approved_store.runnable(files, ())
    if not 0 < len(files) <= _MOST_FILES:
        raise Refusal("BAD_REQUEST", f"--held-out needs a folder with 1 to {_MOST_FILES} files")
    return files


def take(context: Context, held: Files) -> None:
    executor, change = context.executor, context.change
    files = snapshots.overlay(change.with_tests_restored(), held)
    reporting = [gate for gate in executor.gates.values() if gate.report]
    if not reporting:
        if any(executor.run_in_secret(files, gate).result.status != "passed" for gate in executor.gates.values()):
            context.find("rejected", "held-out-failed", "a gate fails with the held-out tests")
        context.note("step 5: no gate has `report`, so nothing shows that the held-out tests ran")
        return
    failed, cases, has_crashed = 0, [], False
    for gate in reporting:
        outcome = executor.run_in_secret(files, gate)
        # Which ids to expect, as far as the approved code can load them.
        expected = executor.run_in_secret(snapshots.overlay(change.old, held), gate)
        ordinary, now = tests_of(context.on_restored[gate.name]), tests_of(outcome)
        approved_ids = context.before.gates[gate.name].tests

        def is_held(case: Case) -> bool:
            return case.file in held or not (case.id in ordinary or case.id in approved_ids)  # noqa: B023

        for case in now.values():
            if is_held(case):
                failed += case.status != "passed"
            elif case.status == "failed" and case.id in ordinary and ordinary[case.id].status == "passed":
                failed += 1  # by a held-out fixture
        absent = [case for case in tests_of(expected).values() if is_held(case) and case.id not in now]
        # An approved test may take its ids from the code, or from chance. Then only their number must hold.
        lost = Counter(map(ids.function_of, tests_of(expected).values())) - Counter(map(ids.function_of, now.values()))
        absent = [case for case in absent if case.file in held or ids.function_of(case) in lost]
        failed += len(absent)
        cases += [case for case in now.values() if is_held(case)] + absent
        has_crashed = has_crashed or len(now) < len(outcome.cases or ()) or not now
    reported = ids.reported_names(cases)
    failed += sum(len(ids.defined(path, change.read(held, path), plainly=False) - reported) for path in held)
    if not failed and (has_crashed or not (cases or held.keys() <= change.old.keys())):
        failed = 1
    if failed:
        count = "1 held-out test" if failed == 1 else f"{failed} held-out tests"
        context.find("rejected", "held-out-failed", f"{count} failed; one that is skipped or not collected has failed")
