"""Pick the arguments that make a gate run some of its tests again.

Each runner's reader offers a few ways to say it. They are tried in turn, the narrowest first, until one is found
that the gate's `allow_args` accept and that its script lets through.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from gaterunner.policy import admit
from gaterunner.policy.model import Gate, Policy

from . import readers
from . import script as scripts
from .model import Case
from .readers.base import Rerun, unique
from .script import Script


def argv(policy: Policy, gate: Gate, cases: Sequence[Case]) -> list[str] | None:
    """Return extra arguments that run these tests under the same ids, perhaps with others. None if there are none."""
    script = scripts.read(policy, gate)
    rerun = _rerun(gate, script, cases)
    if rerun is None:
        return None
    files = [] if any(map(_is_numbered_across_files, cases)) else _files(cases, script)
    forms = [*rerun.forms(cases, script, files), files if rerun.takes_files else []]
    return _first_accepted(policy, gate, forms)


def alone(policy: Policy, gate: Gate, script: Script, case: Case) -> list[str] | None:
    """Return extra arguments that run this test, and not the rest of its file. None if there are none."""
    rerun = _rerun(gate, script, [case])
    if rerun is None:
        return None
    return _first_accepted(policy, gate, rerun.forms([case], script, _files([case], script)))


def stopping_early(policy: Policy, gate: Gate, cases: Sequence[Case], chosen: list[str]) -> list[str]:
    """Return the `chosen` arguments with the option that stops at the first failure, if the gate takes one.

    `cases` are from a run of the gate, and say which runner it has.
    """
    rerun = _rerun(gate, scripts.read(policy, gate), [case for case in cases if case.runner])
    if not (rerun and rerun.stop_early):
        return chosen
    return _first_accepted(policy, gate, [[rerun.stop_early, *chosen]]) or chosen


def with_siblings(case: Case) -> Case:
    """Return a case that, given to `argv`, selects all that this one's function or loop makes, whatever their ids."""
    return readers.rerun_for(case.runner).with_siblings(case) if case.runner else case


def _rerun(gate: Gate, script: Script, cases: Sequence[Case]) -> Rerun | None:
    runners = {case.runner for case in cases}
    runner = runners.pop() if len(runners) == 1 else None
    if runner is None or not (script.passes_arguments and gate.allow_args):
        return None
    return readers.rerun_for(runner)


def _is_numbered_across_files(case: Case) -> bool:
    """Tests that share an id are numbered in the report's order, so each keeps its id only if all of them run."""
    return case.has_namesake and os.path.basename(case.file or "") not in case.id


def _first_accepted(policy: Policy, gate: Gate, forms: Iterable[list[str]]) -> list[str] | None:
    room = policy.limits.max_args - len(gate.argv)
    for form in filter(None, forms):
        if len(form) <= room and max(map(len, form)) <= policy.limits.max_arg_chars and admit.accepts(gate, form):
            return form
    return None


def _files(cases: Sequence[Case], script: Script) -> list[str]:
    """Return the cases' files as the runner takes them, or nothing if one is unknown or the script names its own."""
    if script.names_tests_before or script.names_tests_after or not all(case.file for case in cases):
        return []
    files = (os.path.relpath(f"/{case.file}", f"/{script.folder}") for case in cases)
    return unique(f"./{file}" if file.startswith(("-", "@")) else file for file in files)
