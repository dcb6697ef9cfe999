"""Checking that a gate's outputs are folders that hold only what is built."""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.policy import globs, judges
from gaterunner.policy.access import protected_names
from gaterunner.policy.caches import Output
from gaterunner.policy.model import Policy
from gaterunner.util import paths
from gaterunner.util.text import quoted


def check(policy: Policy, outputs: tuple[Output, ...], tracked: list[str]) -> None:
    """An output stands in for the workspace's folder, so it must hide nothing that counts. Raises Refusal.

    `tracked` are the files in them that git tracks.
    """
    workspace = policy.workspace
    protected = protected_names(policy._replace(judges=()), None)
    starts = [globs.base(pattern, workspace)[0] for pattern in (*policy.judges, *policy.tests)]
    for output in outputs:
        folder = os.path.join(workspace, output.path)
        found = [path for path in (*protected, *starts) if paths.within(path, folder)]
        found += [os.path.join(workspace, name) for name in tracked if paths.within(name, output.path)]
        if paths.within_any(folder, protected) or _is_covered(policy, output.path):
            found.append(folder)
        if not found and os.path.lexists(folder):
            matched = (*judges.find(policy).files, *judges.find_tests(policy).files)
            found = [path for path in matched if paths.within(path, folder)]
        if found:
            raise Refusal(
                "BAD_POLICY",
                f"gates.{output.owner}.outputs: {quoted(output.path)} would stand in for "
                f"{quoted(paths.shown(found[0], workspace))}, which is tracked by git, a test, a judge or protected; "
                "list a folder that holds only what the gate builds",
            )


def _is_covered(policy: Policy, path: str) -> bool:
    return any(globs.covers(pattern, path, policy.workspace) for pattern in (*policy.judges, *policy.tests))
