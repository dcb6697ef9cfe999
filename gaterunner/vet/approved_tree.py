"""What a change is held to: the tree of the last `trust`, or of a commit, with its policy."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from gaterunner.errors import PolicyError
from gaterunner.kernel import Cancel
from gaterunner.policy import dependencies, grants, load, pins
from gaterunner.policy.model import Policy
from gaterunner.session.core import Session
from gaterunner.trees import approved_store, commits, installed, snapshots
from gaterunner.trees.commits import NothingApproved
from gaterunner.trees.snapshots import LINK, Contents, Files
from gaterunner.util import paths, text


@dataclass(frozen=True)
class Setting:
    """The operator's choices, before any policy is read: the one in the workspace may be the very thing changed."""

    workspace: str
    state: str
    named_policy: str | None
    options: dict[str, Any]

    @classmethod
    def of(cls, policy: Policy) -> Setting:
        is_default = policy.file == load.locate(policy.workspace, None)
        return cls(policy.workspace, policy.state, None if is_default else policy.file, policy.options)

    def bare_policy(self) -> Policy:
        """The defaults and the operator's options: enough to find a pin, and to run git."""
        file = load.locate(self.workspace, self.named_policy)
        return load.assemble(self.workspace, self.state, file, {}, self.options)

    def written_policy(self) -> Policy:
        """The workspace's own, trusted or not. Raises PolicyError."""
        return load.parse(self.workspace, self.state, self.named_policy, self.options)


@dataclass(frozen=True)
class ApprovedTree:
    policy: Policy
    files: Files
    ignored: Files  # laid under every tree that is run
    contents: Contents
    origin: dict[str, str]  # for a receipt: the approved tree's "id", and its "commit" if it is one
    recorded: approved_store.Approved | None  # by a pin: the dependencies are held to it
    borrowed: tuple[str, ...]  # the dependency folders
    commit: str | None = None

    def key(self, stamps: installed.Stamps) -> str:
        """Names all that the approved tree's results and caches depend on. `stamps` are the dependencies' now."""
        if not self.commit:
            return self.origin["id"]
        borrowed = self.recorded.installed if self.recorded else stamps
        return snapshots.identity(
            self.files, pins.policy_digest(self.policy), self.ignored, installed.without_bytecode(borrowed)
        )


class PolicyChanged(Exception):
    """The workspace's policy is not the pinned one, so not even the gates' names can be believed."""

    def __init__(self, approved: ApprovedTree) -> None:
        self.approved = approved


def of_pin(setting: Setting, own_folder: str) -> ApprovedTree:
    """`own_folder` is for the content of files that are not approved. Raises Refusal, and PolicyChanged."""
    bare = setting.bare_policy()
    pin = pins.find(bare)
    if not pin:
        raise NothingApproved(
            f"nothing is approved in {setting.workspace}; run `gaterunner trust` before the change is made, "
            "or name the approved commit with --against REV"
        )
    if not pin.approved:
        raise NothingApproved("the pin stores no approved tree; run `gaterunner trust` again, or use --against REV")
    recorded = approved_store.load(setting.state, pin.approved["id"])

    def approved(policy: Policy) -> ApprovedTree:
        contents = Contents(own_folder, approved_store.contents(setting.state))
        origin = dict(pin.approved or {})
        return ApprovedTree(
            policy, recorded.files, recorded.ignored, contents, origin, recorded, tuple(recorded.folders)
        )

    try:
        is_pinned = pins.policy_digest(setting.written_policy()) == pin.policy
    except PolicyError:
        is_pinned = False
    if not is_pinned:
        raise PolicyChanged(approved(bare))
    return approved(load.load(setting.workspace, setting.state, setting.named_policy, setting.options))


def of_commit(setting: Setting, revision: str, own_folder: str, cancel: Cancel) -> ApprovedTree:
    """Raises Refusal."""
    contents = Contents(own_folder, approved_store.contents(setting.state))
    with Session(setting.bare_policy(), standby=False, record=False) as session:
        commit = commits.resolve(session, revision, cancel)
        files = commits.read(session, commit, contents, cancel)
    return with_pin(_policy_of(setting, files, contents, commit, revision), files, contents, commit)


def _policy_of(setting: Setting, files: Files, contents: Contents, commit: str, revision: str) -> Policy:
    bare = setting.bare_policy()
    if not paths.within(bare.file, setting.workspace):  # the operator's own, which no commit has
        return load.load(setting.workspace, setting.state, setting.named_policy, setting.options)
    policy, pin = _committed_policy(bare, files, contents, commit), pins.find(bare)
    is_pinned = bool(pin and pin.policy == pins.policy_digest(policy))
    is_trusted = is_pinned or revision.lower() == commit  # a full id, which no caller can have chosen
    if not is_trusted and (beyond := grants.beyond_defaults(policy)):
        raise PolicyError(
            "POLICY_UNTRUSTED",
            f"a caller can move a ref, and the policy there grants more than the defaults: {text.listed(beyond)}; "
            "review that commit and name it by its full id, or run `gaterunner trust`",
        )
    load.check_timeouts(policy)
    return policy._replace(trusted=is_trusted, pinned=is_pinned)


def with_pin(policy: Policy, files: Files, contents: Contents, commit: str) -> ApprovedTree:
    """A commit has neither dependencies nor ignored files. If this machine has a pin, those are the pin's."""
    pin = pins.find(policy)
    if pin:
        policy = policy._replace(home=pin.workspace, unsearched=tuple(pin.unsearched))
    recorded = approved_store.load(policy.state, pin.approved["id"]) if pin and pin.approved else None
    files = approved_store.runnable(files, ())
    origin = {"id": snapshots.identity(files), "commit": commit}
    return ApprovedTree(
        policy,
        files,
        recorded.ignored if recorded else {},
        contents,
        origin,
        recorded,
        tuple(dependencies.folders(policy)),
        commit,
    )


def _committed_policy(bare: Policy, files: Files, contents: Contents, commit: str) -> Policy:
    name = paths.shown(bare.file, bare.workspace)
    entry = files.get(name)
    if entry and entry.mode == LINK:
        target = os.fsdecode(contents.read(entry.digest))
        entry = files.get(os.path.normpath(os.path.join(os.path.dirname(name), target)))
    if not entry or entry.mode == LINK:
        raise NothingApproved(
            f"commit {commit[:12]} has no {name}, so it approves no gates; commit the policy, or name one with --policy"
        )
    given = load.validate(f"{name} in commit {commit[:12]}", contents.read(entry.digest))
    return load.assemble(bare.workspace, bare.state, bare.file, given, bare.options)
