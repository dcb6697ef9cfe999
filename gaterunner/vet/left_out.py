"""What the workspace holds now, and `vet`'s copy of a tree does not."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cached_property

from gaterunner.trees import approved_store, ignored, snapshots
from gaterunner.trees.tree import Tree
from gaterunner.trees.walk import NoDigest
from gaterunner.util import paths

from .approved_tree import ApprovedTree


class Workspace:
    """The workspace, read only when a check asks. `surveyed` is given if the workspace is the change itself."""

    def __init__(self, approved: ApprovedTree, surveyed: Tree | None, check: Callable[[], None]) -> None:
        self._approved, self._surveyed, self._check = approved, surveyed, check
        self.is_the_change = surveyed is not None

    @cached_property
    def _tree(self) -> Tree | None:
        try:
            return self._surveyed or approved_store.survey(self._approved.policy._replace(judges=()), self._check)
        except NoDigest:
            return None

    @cached_property
    def is_comparable(self) -> bool:
        """Whether a run in the workspace says anything about this `vet`: it holds the change, or the approved tree."""
        if self.is_the_change or not self._tree:
            return self.is_the_change
        files = approved_store.runnable(snapshots.entries(self._tree), self._approved.borrowed)
        return files.items() <= self._approved.files.items()

    @cached_property
    def _listing(self) -> ignored.Listing:
        approved = self._approved
        if not self._tree:
            return ignored.Listing()
        return ignored.listing(approved.policy, self._tree, [*approved.borrowed, *approved.data])

    @property
    def folders(self) -> list[str]:
        """The ignored folders that are too large to store, or that a tool has marked as its own."""
        return [*self._listing.too_large, *self._listing.builds]

    @property
    def files(self) -> list[str]:
        """The ignored files that `trust` has not stored."""
        return sorted(self._listing.files.keys() - self._approved.ignored.keys())

    @property
    def lasting_bytecode(self) -> list[str]:
        """The bytecode that a commit of the change would hold, and that Python would run in place of the source.

        What Python writes by itself names its source's time, and so is void in a fresh clone. Bytecode that goes by
        a hash is not, and has to be asked for. What was approved counts only once it or its source has changed.
        """
        approved, files = self._approved, snapshots.entries(self._surveyed) if self._surveyed else {}
        lasting = []
        for name, digest in approved_store.bytecode_in(files).items():
            source = re.sub(r"__pycache__/([^/.]+)[^/]*$", r"\1.py", name)
            is_approved = approved.bytecode.get(name) == digest and files.get(source) == approved.files.get(source)
            if not is_approved and _goes_by_hash(os.path.join(approved.policy.workspace, name)):
                lasting.append(name)
        return sorted(lasting)

    @property
    def empty_folders(self) -> list[str]:
        """The empty folders that `trust` has not recorded."""
        recorded = self._approved.recorded
        return sorted(set(self._listing.empty).difference(recorded.empty if recorded else ()))


def _goes_by_hash(bytecode: str) -> bool:
    """The fifth byte holds the flags of PEP 552."""
    try:
        with open(paths.open_regular(bytecode), "rb") as file:
            return any(file.read(5)[4:])
    except OSError:
        return False
