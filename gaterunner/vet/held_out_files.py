"""Read the folder of held-out tests, and refuse one that a gate could read."""

from __future__ import annotations

import os
from collections.abc import Callable

from gaterunner.errors import Refusal
from gaterunner.policy import access
from gaterunner.policy.model import DANGER, MODES, Policy
from gaterunner.policy.plan import Planner
from gaterunner.trees import approved_store
from gaterunner.trees.snapshots import Contents, Files
from gaterunner.trees.walk import NoDigest
from gaterunner.util import paths, text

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
