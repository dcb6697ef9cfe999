"""Make the approved tree that `trust` pins: the whole workspace, or the last approved tree with new judges.

A proposal is stored before the operator is asked. So what is shown is what gets approved, whatever a caller writes
in the meantime.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from gaterunner.errors import PolicyError, Refusal
from gaterunner.languages import is_code
from gaterunner.policy import dependencies, git_layout, globs, judges, load, pins, secrets
from gaterunner.policy.model import Policy
from gaterunner.session.core import Session
from gaterunner.session.git import git
from gaterunner.util import paths, text

from . import approved_store, landmarks, pinning, snapshots, unsearched
from .approved_store import Approved
from .snapshots import LINK, Files
from .tree import Tree
from .walk import NoDigest

_KEPT_UNPINNED_S = 86400  # a `trust` may be waiting for its answer, or a `vet` be reading the pin before


@dataclass(frozen=True)
class Standing:
    """The approval that is in force."""

    pin: pins.Pin
    tree: Approved | None  # None if the pin stores none, or it is damaged
    text: str | None  # of the policy; None if the pin is too old to know it
    policy: Policy | None


@dataclass(frozen=True)
class Proposal:
    """All that a new pin would hold."""

    policy: Policy
    text: str
    judges: dict[str, str]
    tests: dict[str, str]
    tree: Approved | None
    digest: str | None  # that a receipt of the tree would have
    problem: str | None = None  # why there is no tree
    keeps: Standing | None = None  # the approval whose source and tests stay approved


def standing(pin: pins.Pin, policy: Policy, source: str) -> Standing:
    """Read what a pin approved. `policy` is the workspace's own now, and `source` is its text."""
    tree, texts = None, [pin.text, source, None if pin.present else ""]
    try:
        if pin.approved:
            tree = approved_store.load(policy.state, pin.approved["id"])
            if entry := tree.files.get(paths.shown(pin.file, pin.workspace)):
                texts.append(approved_store.contents(policy.state).read(entry.digest).decode(errors="replace"))
    except Refusal:
        pass  # trusting again is the remedy for a damaged store, so it must work without one
    for each in texts:
        with suppress(PolicyError):
            if approved := load.approved(pin._replace(text=each), policy):
                return Standing(pin, tree, each, approved)
    return Standing(pin, tree, None, None)


def whole(policy: Policy, source: str) -> Proposal:
    """Propose the workspace as it stands. Raises Refusal."""
    policy = policy._replace(tracked=secrets.tracked_now(policy))
    policy = policy._replace(alternates=tuple(git_layout.alternates(policy.workspace)))
    policy = policy._replace(unsearched=unsearched.choose(policy))
    judged, tests = _digests(policy, judges.find(policy)), _digests(policy, judges.find_tests(policy))
    try:
        tree, digest = approved_store.take(policy)
    except (NoDigest, OSError) as error:
        return Proposal(policy, source, judged, tests, None, None, f"the tree could not be stored: {error}")
    _check_steady(policy, source, judged | tests, tree.files)
    return Proposal(policy, source, judged, tests, tree, digest)


def judges_only(policy: Policy, source: str, before: Standing) -> Proposal:
    """Propose the approved tree with the workspace's policy, judges and dependencies. Raises Refusal."""
    pin, old = before.pin, before.tree
    if pin.approved and not (old and before.policy):
        raise PolicyError(
            "POLICY_UNTRUSTED",
            "the approved tree or policy cannot be read from the pin, so --judges could not keep what they demand; "
            "review the whole workspace, and run `gaterunner trust`",
        )
    policy = policy._replace(tracked=secrets.tracked_now(policy) if pin.tracked is None else tuple(pin.tracked))
    policy = policy._replace(alternates=tuple(pin.alternates))
    # .gitignore is source, and stays unapproved. So it alone must not take another folder out of the search.
    outputs = [os.path.normpath(output) for gate in policy.gates.values() for output in gate.outputs]
    approvable = {*dependencies.folders(policy), *outputs}.intersection(unsearched.choose(policy))
    policy = policy._replace(unsearched=tuple(sorted(approvable.union(pin.unsearched))))
    judged = _digests(policy, judges.find(policy))
    if not old:
        return Proposal(policy, source, judged, pin.tests, None, None, keeps=before)
    try:
        tree = _with_judges(policy, judged, pin, old)
    except (NoDigest, OSError) as error:
        raise Refusal("INTERNAL", f"the judges could not be stored: {error}") from None
    _check_steady(policy, source, judged, tree.files)
    covered = {
        name: entry.digest for name, entry in tree.files.items() if entry.mode != LINK and _is_test(policy, name)
    }
    tests = {name: digest for name, digest in (covered | pin.tests).items() if name not in judged}
    contents = {os.fsencode(name): " ".join(entry).encode() for name, entry in tree.files.items()}
    return Proposal(policy, source, judged, tests, tree, Tree(contents, {}, {}, frozenset()).digest(), keeps=before)


def _with_judges(policy: Policy, judged: dict[str, str], pin: pins.Pin, old: Approved) -> Approved:
    folders, installed = approved_store.installed_now(policy, _unstoppable)
    now = approved_store.runnable(snapshots.entries(approved_store.survey(policy, _unstoppable)), folders)
    own = {paths.shown(file, policy.workspace) for file in (policy.file, os.path.realpath(policy.file))}
    taken = {name: entry for name, entry in now.items() if name in judged or name in own}
    gone = {name for name in (*pin.judges, *own) if name not in now}
    files = snapshots.overlay({name: entry for name, entry in old.files.items() if name not in gone}, taken)

    # A link, or a wider glob in the new policy, can make a judge of any file.
    replaced = [name for name, entry in old.files.items() if files.get(name) != entry and name not in pin.judges]
    if smuggled := [name for name in replaced if name in pin.tests or is_code(name)]:
        raise PolicyError(
            "POLICY_UNTRUSTED",
            f"--judges approves no source and no test, but these were edited and now count as judges: "
            f"{text.listed(smuggled)}; restore them, or review the whole workspace and run `gaterunner trust`",
        )
    # Whatever the workspace still has as it was approved can mend a damaged copy.
    unchanged = {name: entry for name, entry in now.items() if files.get(name) == entry}
    snapshots.keep(policy.workspace, unchanged, approved_store.contents(policy.state), _unstoppable)
    order = {name: rank for name, rank in old.order.items() if files.get(name) == old.files.get(name)}
    return replace(old, files=files, folders=folders, installed=installed, order=order)


def _unstoppable() -> None:
    """Stand in for a check for cancellation. An interrupt ends `trust` by itself."""


def _is_test(policy: Policy, name: str) -> bool:
    return any(globs.covers(pattern, name) for pattern in policy.tests)


def _digests(policy: Policy, found: judges.Judges) -> dict[str, str]:
    digests = judges.digests(policy, found)
    if large := [name for name, digest in digests.items() if digest == judges.TOO_LARGE]:
        raise PolicyError(
            "BAD_POLICY",
            f"the judges, and the tests, may each hold {text.size(judges.MAX_BYTES)} in all; "
            f"narrow `judges` or `tests` to leave out {text.listed(large)}",
        )
    return digests


def _check_steady(policy: Policy, source: str, digests: dict[str, str], files: Files) -> None:
    """Refuse if the pin and the tree, which were read one after the other, disagree about a file."""
    digests = digests | {paths.shown(policy.file, policy.workspace): snapshots.digest_of(source.encode())}
    for name, digest in digests.items():
        if name in files and files[name].mode != LINK and files[name].digest != digest:
            raise Refusal(
                "INTERNAL", f"{text.line(name)} changed while it was read; try again when nothing writes there"
            )


def pin(proposal: Proposal) -> None:
    """Put a proposal in force. Raises Refusal."""
    policy, before = proposal.policy, proposal.keeps
    try:
        approved = _saved(proposal)
        earlier = list(before.pin.earlier) if before else []
        if before and before.pin.approved and approved:
            replaced = {"id": before.pin.approved["id"], "text": before.text}
            if replaced not in [*earlier, {"id": approved["id"], "text": proposal.text}]:
                earlier.append(replaced)
        fields = {"tests": proposal.tests, "text": proposal.text, "tracked": policy.tracked}
        pinning.write(policy, proposal.judges, approved=approved, earlier=earlier, **fields)
    except OSError as error:
        raise Refusal("INTERNAL", f"the pin could not be written in {policy.state}: {error.strerror}") from None
    approved_store.prune(policy.state, _KEPT_UNPINNED_S)


def _saved(proposal: Proposal) -> dict[str, Any] | None:
    """Write the tree's record, and return what the pin says of it."""
    policy, tree = proposal.policy, proposal.tree
    if not tree:
        return None
    if proposal.keeps:
        said = dict(proposal.keeps.pin.approved or {})
    else:
        # git runs only now, since it gets some of the policy's grants, and the operator had not agreed to them.
        tag, remote = landmarks.find(policy)
        tree = replace(tree, tag=tag, remote=remote)
        said = _head(policy)
    return said | {"id": approved_store.save(policy.state, tree), "tree": proposal.digest}


def _head(policy: Policy) -> dict[str, str]:
    if not git_layout.checkouts_around(policy.workspace):
        return {}
    with Session(policy, standby=False, record=False) as session:
        printed = git(session, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")
    return {"head": os.fsdecode(printed).strip()} if printed else {}
