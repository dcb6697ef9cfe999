"""Compare the installed dependencies with the approved ones."""

from __future__ import annotations

from collections.abc import Callable

from gaterunner.policy import dependencies
from gaterunner.trees import installed
from gaterunner.util import text

from .approved_tree import ApprovedTree
from .findings import Kind
from .verdict import Finding

_REMEDY = "if that is right, the operator approves it with `gaterunner trust --judges`"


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
        """Report edits made since `vet` began. Stamps show them, even if the files were put back."""
        now = installed.stamps(dependencies.folders(self._policy), self._check)
        changed = sorted(name for name in now | self.stamps if now.get(name) != self.stamps.get(name))
        if not changed:
            return []
        return [_environment("the installed dependencies changed while they were in use: {}; vet again", changed)]


def _environment(message: str, changes: list[str]) -> Finding:
    path = text.line(changes[0].rpartition(" (")[0] or changes[0])
    return Finding(Kind.ENVIRONMENT_CHANGED, "review", message.format(text.listed(changes, 5)), path=path)
