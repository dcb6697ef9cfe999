"""What `trust` shows the operator: everything the first time, and after that only what has changed."""

from __future__ import annotations

import difflib
import os
import re
from collections import Counter
from dataclasses import dataclass

from gaterunner.errors import Refusal
from gaterunner.policy import admit, grants, judges, pins
from gaterunner.policy.model import Gate, Policy
from gaterunner.session.new_grants import added
from gaterunner.trees import approved_store, installed
from gaterunner.trees.approvals import Proposal, Standing
from gaterunner.trees.approved_store import Approved
from gaterunner.util import paths

_MOST_FILES = 20  # of one kind; more would scroll the grants off the screen
_MOST_DIFFED_BYTES, _MOST_DIFFED_LINES = 1 << 20, 5000  # difflib's time can grow with the square of a file's length
_MOST_DIFFS = 200
# The package that an installed file belongs to.
_PACKAGE = re.compile(r".*(?:site-packages|node_modules)/(?:@[^/]+/)?[^/]+")


@dataclass(frozen=True)
class Changes:
    """How a proposal differs from the approval in force. Each file is named as in "a.py (added)"."""

    grants: list[str]
    policy: list[str]
    judges: list[str]
    tests: list[str]
    source: list[str]
    dependencies: list[str]


def granted(policy: Policy) -> list[str]:
    """Return all that trusting a policy lets gates do."""
    return grants.every(policy) + _readable(policy.tracked or ()) + _lent(policy.alternates)


def _lent(folders: tuple[str, ...] | list[str]) -> list[str]:
    return [f"gates may read {folder}, whose git objects this clone borrows" for folder in folders]


def _readable(names: tuple[str, ...] | list[str]) -> list[str]:
    return [f"gates may read {name}, which git tracks" for name in names]


def changes(before: Standing, proposal: Proposal) -> Changes:
    pin, policy = before.pin, proposal.policy
    new_grants = added(before.policy, policy) if before.policy else grants.every(policy)
    new_grants += _lent([folder for folder in policy.alternates if folder not in pin.alternates])
    of_policy = [f"{name}/ (no longer searched)" for name in policy.unsearched if name not in pin.unsearched]
    own = paths.shown(policy.file, policy.workspace)
    if pin.policy != pins.policy_digest(policy):
        of_policy.insert(0, f"{own} (changed)")
    source, dependencies = [], []
    if before.tree and proposal.tree:
        shown = {own, *pin.judges, *pin.tests, *proposal.judges, *proposal.tests}
        source = judges.differences(_source(before.tree, shown), _source(proposal.tree, shown))
        dependencies = installed.drift(before.tree.installed, proposal.tree.installed).changes
        dependencies += installed.drift(before.tree.data, proposal.tree.data).changes
    return Changes(
        grants=new_grants + _readable([name for name in policy.tracked or () if name not in (pin.tracked or ())]),
        policy=of_policy,
        judges=_differences(pin.judges, proposal.judges, policy),
        tests=_differences(pin.tests, proposal.tests, policy),
        source=source,
        dependencies=dependencies,
    )


def _source(tree: Approved, shown: set[str]) -> dict[str, object]:
    return {name: entry for name, entry in (tree.ignored | tree.files).items() if name not in shown}


def _differences(old: dict[str, str], new: dict[str, str], policy: Policy) -> list[str]:
    """List the changes, and tell a file that was deleted from one that the policy no longer names."""
    return [
        f"{name} (no longer listed)" if how == "deleted)" and os.path.lexists(f"{policy.workspace}/{name}") else change
        for change in judges.differences({**old}, {**new})
        for name, _, how in [change.rpartition(" (")]
    ]


def changed_rows(before: Standing, proposal: Proposal, found: Changes) -> list[str]:
    if not any(vars(found).values()):
        rows = ["nothing has changed since the last trust" if not proposal.keeps else "no judge has changed"]
    else:
        rows = _section("new grants", found.grants) if found.grants else []
        rows += _policy_rows(before, proposal, found.policy)
        rows += _diff_rows("judges", found.judges, before, proposal)
        rows += _diff_rows("tests", found.tests, before, proposal)
        rows += _section("source", found.source) if found.source else []
        rows += _section("installed dependencies", _by_package(found.dependencies)) if found.dependencies else []
    if proposal.keeps:
        rows.append("the approved source and tests stay as they were")
    elif not before.tree:
        rows.append("the last pin holds no tree, so changes to the source cannot be listed")
    elif before.pin.earlier:
        rows.append("any test that `trust --judges` deselected or excused will no longer be required")
    return rows


def _policy_rows(before: Standing, proposal: Proposal, changed: list[str]) -> list[str]:
    rows = _section("policy", changed) if changed else []
    if before.pin.policy != pins.policy_digest(proposal.policy):
        rows += _diff((before.text or "").encode(), proposal.text.encode())
    return rows


def _diff_rows(title: str, changed: list[str], before: Standing, proposal: Proposal) -> list[str]:
    """List these files, each with its diff. One that is only newly listed is compared with its approved content."""
    state = proposal.policy.state
    old = {name: entry.digest for name, entry in before.tree.files.items()} if before.tree else {}
    old |= before.pin.tests | before.pin.judges
    new = proposal.tests | proposal.judges
    rows = [f"{title}:"] if changed else []
    for number, change in enumerate(changed):
        name, _, how = change.rpartition(" (")
        rows.append(f"  {change}")
        if number == _MOST_DIFFS:
            rows.append(f"    only the first {_MOST_DIFFS} diffs are shown")
        elif number < _MOST_DIFFS and how != "no longer listed)" and old.get(name) != new.get(name):
            rows += _diff(_content(state, old.get(name)), _content(state, new.get(name)))
    return rows


def _content(state: str, digest: str | None) -> bytes | None:
    """Return the content that a pin's digest stands for. None if that is not stored, or is too large to show."""
    if digest is None or digest.startswith("link:"):
        return os.fsencode(digest or "")
    contents = approved_store.contents(state)
    try:
        return contents.read(digest) if contents.size(digest) <= _MOST_DIFFED_BYTES else None
    except Refusal:
        return None


def _diff(old: bytes | None, new: bytes | None) -> list[str]:
    if old is None or new is None or max(old.count(b"\n"), new.count(b"\n")) > _MOST_DIFFED_LINES:
        return ["    no diff: the file is too large, or was not stored"]
    if b"\0" in old + new:
        return ["    no diff: the file is not text"]
    before, after = ([row.decode(errors="backslashreplace") for row in each.splitlines()] for each in (old, new))
    if before == after and old != new:
        return ["    only its line endings differ"]
    return [f"    {row}" for row in difflib.unified_diff(before, after, lineterm="")][2:]


def _by_package(changed: list[str]) -> list[str]:
    """Sum up the changed files, since one install brings thousands."""
    counts: Counter[tuple[str, str]] = Counter()
    for change in changed:
        name, _, how = change.removesuffix(")").rpartition(" (")
        package = _PACKAGE.match(name)
        counts[package[0] if package else name, how] += 1
    rows = [f"{name} ({how})" if n == 1 else f"{name} ({n} files {how})" for (name, how), n in counts.items()]
    return _first(rows)


def first_rows(proposal: Proposal, environments: list[str]) -> list[str]:
    policy = proposal.policy
    absent = "" if os.path.lexists(policy.file) else " (absent, so the defaults hold)"
    rows = [f"workspace: {policy.workspace}", f"policy: {policy.file}{absent}"]
    rows += [f"mode: {policy.mode}", f"roots: {list(policy.roots)!r}"]
    if policy.env.set:
        rows.append(f"env.set: {policy.env.set!r}")
    rows += _section("gates", [_gate(policy, gate) for gate in policy.gates.values()])
    rows += _section("judges", _first(list(proposal.judges)))
    if policy.tests:
        rows += _section("tests, approved as they stand", _first(list(proposal.tests)))
    if environments:
        rows += _section("installed dependencies, approved as they stand", _first(environments))
    if policy.unsearched:
        rows += _section("ignored folders that ** will not search", _first(list(policy.unsearched)))
    # These come last, so that no length of the lists above can push them out of sight.
    return rows + _section("grants beyond the defaults", granted(policy))


def _section(title: str, rows: list[str]) -> list[str]:
    return [f"{title}:", *(f"  {row}" for row in rows)] if rows else [f"{title}: none"]


def _first(names: list[str]) -> list[str]:
    if len(names) <= _MOST_FILES:
        return names
    return [*names[:_MOST_FILES], f"and {len(names) - _MOST_FILES} more; --json lists them all"]


def _gate(policy: Policy, gate: Gate) -> str:
    extras = {
        "argv": list(gate.argv),
        "allow_args": list(gate.allow_args),
        "env": gate.env.set,
        "outputs": list(gate.outputs),
        "may_fail": list(gate.may_fail),
    }
    settings = "".join(f", {key} = {value!r}" for key, value in extras.items() if value)
    manual = ", manual" if gate.manual else ""
    return f"{gate.name}: {gate.script} ({admit.ceiling(policy, gate)}{manual}){settings}"
