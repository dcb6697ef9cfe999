"""Find, before any work begins, the gates that test an old build or an installed copy in place of the source."""

from __future__ import annotations

import os
from collections.abc import Collection

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.languages import is_code
from gaterunner.policy.model import Policy
from gaterunner.trees import approved_store, ignored, installed, snapshots
from gaterunner.trees.snapshots import Contents
from gaterunner.trees.walk import NoDigest

from .approved_tree import ApprovedTree
from .change import Change
from .old_builds import OldBuilds, is_compiled_file, is_left_to_the_tests
from .runs import stand_ins, work_folders
from .runs.tracing import Trace
from .vetter import Vetter

_MOST_SOURCES = 300  # a project that is set up like this shows it in its first few files


def find(policy: Policy, names: Collection[str], cancel: Cancel) -> dict[str, str]:
    """Return those of these gates that load a stand-in for a source file, each with what to do. Raises Refusal."""
    names = [name for name in names if not policy.gates[name].manual]
    if not (names and _holds_a_suspect(policy, cancel)):
        return {}
    with work_folders.temporary(policy.state) as folder:
        tree = _as_if_approved(policy, folder, cancel)
        vetter, kinds = Vetter(tree, folder, cancel), Change(tree, tree.files)
        sources = [path for path in tree.files if is_code(path) and not (kinds.is_test(path) or kinds.is_judge(path))]
        with vetter.executor(cancel) as executor, executor.session.span("old builds", trial=True) as executor.span:
            vetter.warm_up(executor)
            found = {}
            for name in executor.builds.opened.keys() & names:
                opened = frozenset(executor.builds.opened[name])
                old = OldBuilds(executor, name, Trace(opened))
                for path in [path for path in sources if path not in opened][:_MOST_SOURCES]:
                    if not is_left_to_the_tests(executor, name, path) and (product := old.standing_in_for(path)):
                        found[name] = old.explain(path, product)
                        break
            return found


def _as_if_approved(policy: Policy, folder: str, cancel: Cancel) -> ApprovedTree:
    """Take the workspace as `trust` would. That approves nothing, since no pin names it."""
    try:
        taken = approved_store.take(policy, cancel.check)[0]
    except (NoDigest, OSError) as error:
        raise Refusal("INTERNAL", f"the workspace could not be read: {error}") from None
    contents = Contents(os.path.join(folder, "contents"), approved_store.contents(policy.state))
    origin = {"id": snapshots.identity(vars(taken))}
    return ApprovedTree(policy, taken.files, taken.ignored, contents, origin, taken, tuple(taken.folders))


def _holds_a_suspect(policy: Policy, cancel: Cancel) -> bool:
    """Return whether the workspace has any ignored code or installed copy. If not, no gate need run."""
    try:
        tree = approved_store.survey(policy, cancel.check)
    except NoDigest:
        return False
    folders = installed.folders(policy)
    files = ignored.listing(policy, tree, [*folders, *map(os.path.normpath, policy.borrow)]).files
    if any(is_code(name) or is_compiled_file(name, os.path.join(policy.workspace, name)) for name in files):
        return True
    return bool(stand_ins.installs(snapshots.entries(tree), dict.fromkeys(installed.stamps(folders, cancel.check))))
