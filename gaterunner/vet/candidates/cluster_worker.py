"""What runs on a machine of a cluster. It plans and confines for itself, with its own clone's dependencies.

Each function here is a task that cluster.py sends. Text as an answer says why the task could not be done.
"""

from __future__ import annotations

import os
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.policy import load
from gaterunner.policy.model import SCRATCH, Policy
from gaterunner.session import builtin
from gaterunner.session.core import Session
from gaterunner.trees import approved_store, commits
from gaterunner.trees.snapshots import Contents, Files
from gaterunner.trees.walk import NoDigest
from gaterunner.util import state
from gaterunner.util.version import VERSION
from gaterunner.vet import approved_tree
from gaterunner.vet.runs import work_folders
from gaterunner.vet.verdict import Verdict

from .local import Machine
from .merge import Delta

_LEASE_S = 60  # a batch that nobody has renewed for this long has lost its client, and its gates are killed


# Plain classes, since Dask looks inside lists and dataclasses for tasks of its own.
class Parcel:
    def __init__(self, contents: list[bytes]) -> None:
        self.contents = contents


class Job(Parcel):
    def __init__(self, name: str, delta: Delta, contents: list[bytes]) -> None:
        super().__init__(contents)
        self.name, self.delta = name, delta


@dataclass(frozen=True)
class Order:
    """A batch, less its candidates."""

    name: str
    version: str
    workspace: str
    policy_file: str
    given: dict[str, Any]  # the approved policy, which the operator's machine has checked
    options: dict[str, Any]
    trusted: bool
    commit: str
    files: Files
    held: Files | None


class _Enrolment:
    """This process's part in one batch."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.renewed_at = time.monotonic()
        self.is_dismissed = threading.Event()
        self.busy = threading.Condition()
        self.tasks = 0  # under way
        self.resources = ExitStack()
        self.cancel = self.resources.enter_context(Cancel())
        self.folder = self.resources.enter_context(work_folders.temporary(state.locate()))
        self.contents = Contents(os.path.join(self.folder, "contents"), approved_store.contents(state.locate()))
        self.machine: Machine | None = None

    def __enter__(self) -> _Enrolment:
        with self.busy:
            if self.is_dismissed.is_set():
                raise Refusal("CANCELLED", "the batch is over")
            self.tasks += 1
        return self

    def __exit__(self, *_: object) -> None:
        with self.busy:
            self.tasks -= 1
            self.busy.notify_all()

    def watch(self) -> None:
        """Wait, in a thread of its own, for the batch to end. Then kill its gates, and clear up."""
        while not self.is_dismissed.wait(1):
            if time.monotonic() - self.renewed_at > _LEASE_S:
                self.is_dismissed.set()
        self.cancel.set()
        with self.busy:
            while self.tasks:
                if self.machine:
                    self.machine.cancel()
                self.busy.wait(0.1)
        try:
            self.resources.close()
        finally:
            del _enrolments[self.order.name]

    def lacking(self) -> list[str]:
        wanted = [*self.order.files.values(), *(self.order.held or {}).values()]
        return sorted({entry.digest for entry in wanted if not self.contents.has(entry.digest)})

    def policy(self) -> Policy:
        order, workspace = self.order, os.path.realpath(self.order.workspace)
        if not os.path.isdir(workspace):
            raise Refusal("BAD_REQUEST", f"it has no clone at {order.workspace}; see --remote-workspace")
        file = os.path.join(workspace, order.policy_file)
        return load.assemble(workspace, state.locate(), file, order.given, order.options)._replace(
            trusted=order.trusted
        )

    def start(self) -> None:
        held_to = approved_tree.with_pin(self.policy(), self.order.files, self.contents, self.order.commit)
        self.machine = Machine(held_to, self.order.held, self.folder)
        self.resources.callback(self.machine.close)


_enrolments: dict[str, _Enrolment] = {}


def enrol(order: Order) -> list[str] | str:
    """Join a batch. Returns the digests of the contents that this machine lacks; with none, it is ready."""
    if order.version != VERSION:
        return f"it has gaterunner {VERSION}, not {order.version}"
    _enrolments[order.name] = enrolment = _Enrolment(order)
    threading.Thread(target=enrolment.watch, daemon=True).start()
    try:
        with enrolment, Session(builtin.on_copies(enrolment.policy()), standby=False, record=False) as session:
            session.kernel.rehearse(session.kernel.planner.outline(SCRATCH))
            _take_from_clone(enrolment, session)
            if not (lacking := enrolment.lacking()):
                enrolment.start()
    except Refusal as refusal:
        return refusal.message
    return lacking


def _take_from_clone(enrolment: _Enrolment, session: Session) -> None:
    """Contents are named by their digests, so whatever the clone holds can do no harm."""
    for path, entry in enrolment.order.files.items():
        if not enrolment.contents.has(entry.digest):
            with suppress(OSError, NoDigest):
                enrolment.contents.add_file(os.path.join(session.policy.workspace, path), enrolment.cancel.check)
    if enrolment.lacking():
        with suppress(commits.NothingApproved):
            commits.read(session, enrolment.order.commit, enrolment.contents, enrolment.cancel)


def supply(name: str, parcel: Parcel) -> list[str] | str:
    try:
        with _enrolments[name] as enrolment:
            for content in parcel.contents:
                enrolment.contents.add(content)
            enrolment.start()
    except Refusal as refusal:
        return refusal.message
    return []


def vet(name: str, job: Job) -> Verdict | str:
    try:
        with _enrolments[name] as enrolment:
            assert enrolment.machine
            for content in job.contents:
                enrolment.contents.add(content)
            with enrolment.machine.executor() as executor:
                return enrolment.machine.vet(executor, job.name, job.delta)
    except Refusal as refusal:
        return refusal.message


def renew(name: str) -> None:
    if enrolment := _enrolments.get(name):
        enrolment.renewed_at = time.monotonic()


def dismiss(name: str) -> bool:
    """End this machine's part in a batch. Returns whether nothing of it is left here."""
    if enrolment := _enrolments.get(name):
        enrolment.is_dismissed.set()
    return enrolment is None
