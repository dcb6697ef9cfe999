"""What a change is held to: the tree of the last `trust`, or of a commit, with its policy."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import Any

from gaterunner.errors import PolicyError
from gaterunner.kernel import Cancel
from gaterunner.policy import dependencies, grants, judges, load, pins
from gaterunner.policy.model import Env, Policy
from gaterunner.session.core import Session
from gaterunner.trees import approved_store, commits, installed, landmarks, snapshots, stored_secrets
from gaterunner.trees.commits import NothingApproved
from gaterunner.trees.snapshots import LINK, Contents, Files
from gaterunner.util import paths, text


@dataclass(frozen=True)
class Setting:
    """The operator's choices. They hold no policy, since the one in the workspace may be part of the change."""

    workspace: str
    state: str
    named_policy: str | None
    options: dict[str, Any]

    @classmethod
    def of(cls, policy: Policy) -> Setting:
        is_default = policy.file == load.locate(policy.workspace, None)
        return cls(policy.workspace, policy.state, None if is_default else policy.file, policy.options)

    def bare_policy(self) -> Policy:
        """Return the defaults with the operator's options, which is enough to find a pin, and to run git."""
        file = load.locate(self.workspace, self.named_policy)
        return load.assemble(self.workspace, self.state, file, {}, self.options)

    def written_policy(self) -> Policy:
        """Return the workspace's own policy, trusted or not. Raises PolicyError."""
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
    blobs: Files = field(default_factory=dict)  # that commit's files as git stores them, from the repository's top
    lfs_pointers: tuple[str, ...] = ()  # those of its files whose content Git LFS does not have here
    has_edited_policy: bool = False  # the workspace's policy is not this one
    tag: str | None = None  # what `git describe` starts from
    remote: str | None = None
    bytecode: dict[str, str] = field(default_factory=dict)  # digests of its cached bytecode, which no run gets
    earlier: tuple[ApprovedTree, ...] = ()  # those that `trust --judges` has replaced since the last plain `trust`

    @property
    def data(self) -> list[str]:
        """The folders of `borrow` that every run is shown. With a pin, they are those that `trust` recorded."""
        policy = self.policy
        if self.recorded and policy.home in ("", policy.workspace):
            return self.recorded.data_folders
        # A linked worktree may lack them. With no pin, they are taken as they stand.
        names = self.recorded.data_folders if self.recorded else map(os.path.normpath, policy.borrow)
        present = [name for name in names if os.path.isdir(os.path.join(policy.workspace, name))]
        return [name for name in present if not paths.any_within(self.files, name)]

    @property
    def remedy(self) -> str:
        """The end of a message about a changed judge. A commit needs none: merging the change approves it."""
        return "" if self.commit else "; if that is right, the operator approves it with `gaterunner trust --judges`"

    def is_same_policy(self, source: bytes) -> bool:
        """Return whether a policy file says what the approved one does. Comments and order do not count."""
        try:
            edited = self.policy._replace(given=load.validate(self.policy.file, source))
        except PolicyError:
            return False
        return pins.policy_digest(edited) == pins.policy_digest(self.policy)

    def key(self, stamps: installed.Stamps, drift: installed.Drift) -> str:
        """Return a name for all that the approved tree's results and caches depend on.

        `stamps` and `drift` describe the installed dependencies as they are now. Those, and judges outside the
        workspace, cannot be put back. Results found while they differ must never pass for the approved ones.
        """
        name = self.origin["id"]
        if self.commit:
            borrowed = self.recorded.installed | self.recorded.data if self.recorded else stamps
            beside = self.ignored, self.tag, self.remote, self.recorded and (self.recorded.empty, self.recorded.order)
            policy = pins.policy_digest(self.policy)
            name = snapshots.identity(self.files, policy, beside, installed.without_bytecode(borrowed))
        outside = {path: each.digest for path, each in self.files.items() if os.path.isabs(path) and each.mode != LINK}
        now = judges.digests_of(outside, self.policy.workspace)
        if drift.changes or now != outside:
            return snapshots.identity(name, installed.without_bytecode(stamps), now)
        return name


class PolicyChanged(Exception):
    """The workspace's policy is not the pinned one, and the pin has no copy of that. So no gate can be run."""

    def __init__(self, approved: ApprovedTree) -> None:
        self.approved = approved


def of_pin(setting: Setting, own_folder: str) -> ApprovedTree:
    """Return the tree of the last `trust`. New content is kept in `own_folder`. Raises Refusal, and PolicyChanged."""
    bare = setting.bare_policy()
    stored_secrets.remove(setting.state, filter(None, [pins.find(bare)]))
    pin = pins.find(bare)
    if not pin:
        raise NothingApproved(
            f"nothing is approved in {setting.workspace}; run `gaterunner trust` before the change is made, "
            "or name the approved commit with --against REV"
        )
    if not pin.approved:
        raise NothingApproved("the pin stores no approved tree; run `gaterunner trust` again, or use --against REV")
    contents = Contents(own_folder, approved_store.contents(setting.state))
    approved = _of_record(bare, dict(pin.approved), contents)
    try:
        is_pinned = pins.policy_digest(setting.written_policy()) == pin.policy
    except PolicyError:
        is_pinned = False
    if is_pinned:
        policy = load.load(setting.workspace, setting.state, setting.named_policy, setting.options)
    else:
        stored = (
            _stored_policy(bare, approved.files, contents, "the pin") if pin.text is None else _parsed(bare, pin.text)
        )
        if not stored or pins.policy_digest(stored) != pin.policy:
            raise PolicyChanged(approved)
        policy = load.under(pin, stored._replace(trusted=True, pinned=True))
    earlier = [_of_record(_as_before(policy, each["text"]), {"id": each["id"]}, contents) for each in pin.earlier]
    # `trust --judges` lifts no duty, so what was a test before it stays one.
    tests = dict.fromkeys(pattern for each in [policy, *(tree.policy for tree in earlier)] for pattern in each.tests)
    return replace(
        approved, policy=policy._replace(tests=tuple(tests)), has_edited_policy=not is_pinned, earlier=tuple(earlier)
    )


def _of_record(policy: Policy, origin: dict[str, str], contents: Contents) -> ApprovedTree:
    record = approved_store.load(policy.state, origin["id"])
    folders = tuple(record.folders)
    return ApprovedTree(
        policy,
        record.files,
        record.ignored,
        contents,
        origin,
        record,
        folders,
        tag=record.tag,
        remote=record.remote,
        bytecode=record.bytecode,
    )


def _parsed(like: Policy, source: str) -> Policy:
    given = load.validate("the approved policy", source.encode())
    return load.assemble(like.workspace, like.state, like.file, given, like.options)


def _as_before(policy: Policy, source: str) -> Policy:
    """Return the policy with the gates, judges and tests of an earlier one, and no grant that it has given up."""
    earlier, gates = _parsed(policy, source), {}
    for name, gate in earlier.gates.items():
        now = policy.gates.get(name)
        env = Env(now.env.passed if now else (), gate.env.set)
        gates[name] = gate._replace(env=env, connect=now.connect if now else ())
    env = Env(policy.env.passed, earlier.env.set)
    return policy._replace(given=earlier.given, gates=gates, env=env, judges=earlier.judges, tests=earlier.tests)


def of_commit(setting: Setting, revision: str, own_folder: str, cancel: Cancel) -> ApprovedTree:
    """Return the tree of a commit, under that commit's policy. Raises Refusal."""
    contents = Contents(own_folder, approved_store.contents(setting.state))
    with Session(setting.bare_policy(), standby=False, record=False) as session:
        commit = commits.resolve(session, revision, cancel)
        found = commits.read(session, commit, contents, cancel)
    approved = with_pin(_policy_of(setting, found.files, contents, commit, revision), found.files, contents, commit)
    return replace(approved, blobs=found.blobs, lfs_pointers=tuple(found.lacking))


def _policy_of(setting: Setting, files: Files, contents: Contents, commit: str, revision: str) -> Policy:
    bare = setting.bare_policy()
    if not paths.within(bare.file, setting.workspace):  # the operator's own, which no commit has
        return load.load(setting.workspace, setting.state, setting.named_policy, setting.options)
    policy, pin = _stored_policy(bare, files, contents, f"commit {commit[:12]}"), pins.find(bare)
    if not policy:
        raise NothingApproved(
            f"commit {commit[:12]} has no {paths.shown(bare.file, bare.workspace)}, so it approves no gates; "
            "commit the policy, or name one with --policy"
        )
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
    """Add the pin's dependencies and ignored files, if this machine has a pin. A commit has neither."""
    pin = pins.find(policy)
    if pin:
        policy = load.under(pin, policy)
    recorded = approved_store.load(policy.state, pin.approved["id"]) if pin and pin.approved else None
    files, bytecode = approved_store.runnable(files, ()), approved_store.bytecode_in(files)
    tag, remote = landmarks.find(policy, commit)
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
        tag=tag,
        remote=remote,
        bytecode=bytecode,
    )


def _stored_policy(bare: Policy, files: Files, contents: Contents, where: str) -> Policy | None:
    """Return the policy that a tree holds, if it holds one. `where` names the tree in a message."""
    name = paths.shown(bare.file, bare.workspace)
    entry = files.get(name)
    if entry and entry.mode == LINK:
        target = os.fsdecode(contents.read(entry.digest))
        entry = files.get(os.path.normpath(os.path.join(os.path.dirname(name), target)))
    if not entry or entry.mode == LINK:
        return None
    given = load.validate(f"{name} in {where}", contents.read(entry.digest))
    return load.assemble(bare.workspace, bare.state, bare.file, given, bare.options)
