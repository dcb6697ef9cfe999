"""Step 1: the policy, the judges and the dependencies are as approved. If not, no gate's word means anything."""

from __future__ import annotations

from collections.abc import Callable

from gaterunner.errors import PolicyError
from gaterunner.policy import dependencies, load, pins
from gaterunner.trees import installed
from gaterunner.util import paths, text
from gaterunner.vet.approved_tree import ApprovedTree
from gaterunner.vet.change import Change
from gaterunner.vet.verdict import Finding

_REMEDY = "only the operator can approve that, with `gaterunner trust`"
_MOST_JUDGES = 20


def changed_policy(name: str, diff: str | None = None) -> Finding:
    message = text.line(f"the policy, {name}, is not the approved one; {_REMEDY}")
    return Finding("judge-changed", "review", message, path=text.line(name), command="gaterunner trust", diff=diff)


def changed_judges(approved: ApprovedTree, change: Change) -> list[Finding]:
    policy = approved.policy
    name = paths.shown(policy.file, policy.workspace)
    findings = []
    if name in change.paths and not _means_the_same(approved, change.read(change.new, name)):
        findings.append(changed_policy(name, change.diff([name])))
    for path in [path for path in change.judges if path != name][:_MOST_JUDGES]:
        message = text.line(f"{path} decides verdicts, and was {change.how(path)}; {_REMEDY}")
        findings.append(Finding("judge-changed", "review", message, path=text.line(path), diff=change.diff([path])))
    return findings


def _means_the_same(approved: ApprovedTree, source: bytes) -> bool:
    """Comments and order do not count, as for a pin."""
    policy = approved.policy
    try:
        edited = policy._replace(given=load.validate(policy.file, source))
    except PolicyError:
        return False
    return pins.policy_digest(edited) == pins.policy_digest(policy)


class Dependencies:
    """The folders that every run borrows from the workspace, as they are when `vet` begins."""

    def __init__(self, approved: ApprovedTree, check: Callable[[], None]) -> None:
        self.folders = dependencies.folders(approved.policy)
        self._check = check
        self._policy = approved.policy
        if approved.recorded:
            now = installed.record(self.folders, approved.recorded.installed, check)
            self.stamps = {name: stamp for name, (stamp, _) in now.items()}
            self.drift = installed.drift(approved.recorded.installed, now)
        else:
            self.stamps = installed.stamps(self.folders, check)
            self.drift = installed.Drift([], has_new_bytecode=False)

    def findings(self) -> list[Finding]:
        if not self.drift.changes:
            return []
        return [
            _environment(f"the installed dependencies are not the approved ones: {{}}; {_REMEDY}", self.drift.changes)
        ]

    def findings_since(self) -> list[Finding]:
        """A caller could edit them once they have been checked. Stamps show it, even if they were put back."""
        now = installed.stamps(dependencies.folders(self._policy), self._check)
        changed = sorted(name for name in now | self.stamps if now.get(name) != self.stamps.get(name))
        if not changed:
            return []
        return [_environment("the installed dependencies changed while they were in use: {}; vet again", changed)]


def _environment(message: str, changes: list[str]) -> Finding:
    path = text.line(changes[0].rpartition(" (")[0] or changes[0])
    return Finding("environment-changed", "review", message.format(text.listed(changes, 5)), path=path)
