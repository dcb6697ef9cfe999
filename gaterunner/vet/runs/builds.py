"""What the gates were seen to build and to read on the approved tree.

An ignored file may be the operator's data, which tests need, or an old build, which must not stand in for changed
source. No name tells them apart. So the approved tree is run as a fresh clone, and an ignored file that the gates
then make by themselves is a build product. `fresh_clone.py` does those runs.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from gaterunner.policy.model import Policy

from . import remembered


@dataclass
class Builds:
    """All executors of one approved tree share this. Paths are from the workspace."""

    # Ignored files that every run goes without, because the gates build them,
    products: list[str] = field(default_factory=list)
    # or because they hold code that the gates open but do not need, as a runner that scans every folder does.
    unneeded: list[str] = field(default_factory=list)
    # The files and whole folders that the gates make, whether or not the workspace had them at `trust`.
    built: list[str] = field(default_factory=list)
    # The folders of installed packages that look like copies of the project, each with its real path.
    installs: dict[str, str] = field(default_factory=dict)
    # What each gate opened with empty caches. A gate is absent if the host could not tell.
    opened: dict[str, list[str]] = field(default_factory=dict)
    # The gates that may run on several trees at once.
    side_by_side: list[str] = field(default_factory=list)

    def take(self, other: Builds) -> None:
        vars(self).update(vars(other))


def load(policy: Policy, key: str) -> Builds | None:
    """Return what `save` stored for the approved tree with this key, if anything."""
    try:
        return Builds(**remembered.load(_at_home(policy), "builds", key))
    except TypeError:
        return None


def save(policy: Policy, key: str, builds: Builds) -> None:
    remembered.save(vars(builds), _at_home(policy), "builds", key)


def _at_home(policy: Policy) -> Policy:
    """Linked worktrees share this with the checkout that was approved, as they share the snapshot of its caches."""
    return policy._replace(workspace=policy.home or policy.workspace)
