"""Try faults in the lines by which the workspace differs from the approved tree, or from a commit."""

from __future__ import annotations

from dataclasses import replace

from gaterunner.errors import PolicyError
from gaterunner.kernel import Cancel
from gaterunner.vet import checkout, workspace
from gaterunner.vet.approved_tree import PolicyChanged, Setting
from gaterunner.vet.change import Change
from gaterunner.vet.runs import work_folders
from gaterunner.vet.vetter import Vetter

from .faults.outcome import Falsification
from .faults.trials import Progress, Trials


def falsify(
    setting: Setting,
    cancel: Cancel,
    *,
    against: str | None = None,
    jobs: int | None = None,
    budget_s: float | None = None,
    progress: Progress = lambda words: None,
) -> Falsification:
    """The gates, and their settings, are the approved ones, as under `vet`. Raises Refusal."""
    with work_folders.temporary(setting.state) as folder:
        progress("reading the trees")
        try:
            approved = workspace.load_approved(setting, against, folder, cancel)
        except PolicyChanged:
            raise PolicyError(
                "POLICY_UNTRUSTED", "the policy is not the approved one; run `gaterunner trust --judges`"
            ) from None
        surveyed, files = checkout.take(approved, cancel)
        if approved.commit:
            approved = replace(approved, files=checkout.as_checked_out(approved.files, files, approved.contents))
        vetter = Vetter(approved, folder, cancel, surveyed=surveyed)
        with vetter.executor(cancel) as executor, executor.session.span("falsify", trial=True) as executor.span:
            progress("running the gates on the approved tree")
            vetter.warm_up(executor)
            trials = Trials(Change(approved, files), vetter.approved_results, executor, vetter.executor, progress)
            return trials.run({}, jobs, budget_s)
