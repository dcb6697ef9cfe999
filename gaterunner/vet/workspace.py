"""Vetting the workspace as it stands, and signing the verdict."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.ledger import chain
from gaterunner.receipts import envelope, keys, statement
from gaterunner.trees import tree
from gaterunner.util import paths

from . import approved_tree, checkout, held_out_files
from .approved_tree import ApprovedTree, PolicyChanged, Setting
from .checks import judges
from .runs import work_folders
from .verdict import conclude
from .vetter import Progress, Vetted, Vetter


@dataclass(frozen=True)
class Question:
    against: str | None = None
    held_out: str | None = None
    dispute: str | None = None
    jobs: int | None = None
    wants_receipt: bool = False
    spares_held_out: bool = False  # the held-out tests are left out if the change is rejected without them
    outputs: Iterable[str] = ()  # the files that the operator will write afterwards, which the digest leaves out


def vet(setting: Setting, question: Question, cancel: Cancel, progress: Progress = lambda step: None) -> Vetted:
    """Vet the workspace against its pin, or against a commit. Raises Refusal."""
    with work_folders.temporary(setting.state) as folder:
        progress("reading the trees")
        try:
            approved = load_approved(setting, question.against, folder, cancel)
        except PolicyChanged as change:
            approved = change.approved
            finding = judges.changed_policy(paths.shown(approved.policy.file, setting.workspace), approved.remedy)
            vetted = Vetted(conclude([finding], ["no gate was run, since this pin has no copy of its policy"]))
            surveyed = checkout.take(approved, cancel)[0] if question.wants_receipt else None
        else:
            vetted, surveyed = _vet(approved, question, folder, cancel, progress)
        if not (question.wants_receipt and surveyed):
            return vetted
        return replace(vetted, receipt=_sign(approved, surveyed, vetted, question))


def load_approved(setting: Setting, against: str | None, folder: str, cancel: Cancel) -> ApprovedTree:
    """Load the tree of that commit, or else of the pin, into a work folder. Raises Refusal, and PolicyChanged."""
    own = os.path.join(folder, "contents")
    if against is None:
        return approved_tree.of_pin(setting, own)
    return approved_tree.of_commit(setting, against, own, cancel)


def _vet(
    approved: ApprovedTree, question: Question, folder: str, cancel: Cancel, progress: Progress
) -> tuple[Vetted, tree.Tree]:
    held = None
    if question.held_out is not None:
        held_out_files.refuse_if_readable(approved.policy, question.held_out)
        held = held_out_files.read(question.held_out, approved.contents, cancel.check)
    surveyed, files = checkout.take(approved, cancel)
    if question.wants_receipt:
        surveyed = checkout.for_receipt(approved, surveyed, cancel)
    for output in tree.inside(approved.policy.workspace, question.outputs):
        if os.fsdecode(output) not in approved.files:
            files.pop(os.fsdecode(output), None)
    if approved.commit:
        approved = replace(approved, files=checkout.as_checked_out(approved.files, files, approved.contents))
    vetter = Vetter(approved, folder, cancel, held, surveyed)
    with vetter.executor(cancel) as executor, executor.session.span("vet", trial=True) as span:
        return vetter.vet(
            executor,
            files,
            span,
            jobs=question.jobs,
            dispute=question.dispute,
            progress=progress,
            spares_held_out=question.spares_held_out,
        ), surveyed


def _sign(approved: ApprovedTree, surveyed: tree.Tree, vetted: Vetted, question: Question) -> dict[str, Any]:
    policy, verdict = approved.policy, vetted.verdict
    left_out = [path for path in tree.inside(policy.workspace, question.outputs) if path not in surveyed.judges]
    claims: dict[str, Any] = {
        "verdict": verdict.verdict,
        "approved": approved.origin,
        "held_out": question.held_out is not None,
        "findings": [
            {"kind": each.kind, "gate": each.gate, "test": each.test, "path": each.path} for each in verdict.findings
        ],
        "notes": verdict.notes,
    }
    if verdict.faults is not None:
        claims["faults"] = verdict.faults
    said = statement.build(policy, surveyed, left_out, vetted.results, {}, chain.head(policy.state), vet=claims)
    try:
        sealed = envelope.seal(said, keys.obtain(policy.state))
    except keys.BadKey as error:
        raise Refusal("BAD_KEY", str(error)) from None
    return sealed
