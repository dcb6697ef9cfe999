"""Compare the installed dependencies, and the data that `borrow` lists, with the approved ones."""

from __future__ import annotations

import os
from collections.abc import Callable

from gaterunner.policy import dependencies
from gaterunner.trees import installed
from gaterunner.trees.snapshots import Files
from gaterunner.util import paths, text

from .approved_tree import ApprovedTree
from .findings import Kind
from .runs import stand_ins
from .verdict import Finding

_REMEDY = "if that is right, the operator approves it with `gaterunner trust --judges`"


class Dependencies:
    """The folders that every run borrows from the workspace, as they are when `vet` begins."""

    def __init__(self, approved: ApprovedTree, check: Callable[[], None]) -> None:
        self.folders = dependencies.folders(approved.policy)
        self._check = check
        self._policy = approved.policy
        real = {name: os.path.join(approved.policy.workspace, name) for name in approved.data}
        self._data = {name: path for name, path in real.items() if not paths.Route(path).links}
        self._data_names = list(real)
        self._digests: dict[str, str] = {}
        if approved.recorded:
            data = {name: each for name, each in approved.recorded.data.items() if paths.within_any(name, real)}
            before = approved.recorded.installed | data
            now = installed.record(installed.folders(approved.policy) | self._data, before, check)
            self._digests = {name: digest for name, (_, digest) in now.items()}
            self.stamps = {name: stamp for name, (stamp, _) in now.items()}
            self.drift = installed.drift(before, now)
        else:
            self.stamps = installed.stamps(installed.folders(approved.policy) | self._data, check)
            self.drift = installed.Drift([], has_new_bytecode=False)

    def findings(self) -> list[Finding]:
        changes = self.drift.changes
        data = [each for each in changes if paths.within_any(each.rpartition(" (")[0], self._data_names)]
        messages = {
            f"the installed dependencies are not the approved ones: {{}}; {_REMEDY}": sorted(set(changes) - set(data)),
            "the borrowed data is not as approved: {}; if that is right, `gaterunner trust` approves it": data,
        }
        return [_environment(message, names) for message, names in messages.items() if names]

    def copies_of(self, files: Files) -> dict[str, str]:
        """Return the folders of the installed packages that look like copies of this tree, with their real paths.

        So are the folders of borrowed data that hold code, since a build may have been listed by mistake.
        """
        found = stand_ins.installs(files, {name: self._digests.get(name) for name in self.stamps})
        data = [name for name in self.stamps if paths.within_any(name, self._data)]
        found += {os.path.dirname(name) for name in data if stand_ins.is_named_as_code(name)}
        return {
            name: paths.moved(name, folder, real)
            for name in found
            for folder, real in (self.folders | self._data).items()
            if paths.within(name, folder)
        }

    def findings_since(self) -> list[Finding]:
        """Report edits made since `vet` began. Stamps show them, even if the files were put back."""
        now = installed.stamps(installed.folders(self._policy) | self._data, self._check)
        changed = sorted(name for name in now | self.stamps if now.get(name) != self.stamps.get(name))
        if not changed:
            return []
        return [_environment("the installed dependencies changed while they were in use: {}; vet again", changed)]


def _environment(message: str, changes: list[str]) -> Finding:
    path = text.line(changes[0].rpartition(" (")[0] or changes[0])
    return Finding(Kind.ENVIRONMENT_CHANGED, "review", message.format(text.listed(changes, 5)), path=path)
