"""`gaterunner falsify --changed`."""

from __future__ import annotations

import argparse

from gaterunner.session.aio import cancellable
from gaterunner.trees.commits import NothingApproved
from gaterunner.vet.falsify import falsify
from gaterunner.vet.faults import render

from . import COULD_NOT_RUN, FINDING, OK, USAGE, progress, vet_args
from .signals import run_async


def main(chosen: argparse.Namespace) -> int:
    setting = vet_args.setting(chosen)
    if chosen.markdown and not vet_args.clear_outputs(chosen, setting, [chosen.markdown]):
        return USAGE
    against = None if chosen.changed is True else chosen.changed
    try:
        with progress.status("falsify", not chosen.json) as show:
            found = run_async(
                cancellable,
                lambda cancel: falsify(
                    setting, cancel, against=against, jobs=chosen.jobs, budget_s=chosen.budget, progress=show
                ),
            )
    except NothingApproved as refusal:
        return vet_args.nothing_approved(refusal, chosen)
    files = {chosen.markdown: render.markdown(found)}
    if not vet_args.report(setting, chosen, found.to_dict(), render.terminal(found), files):
        return COULD_NOT_RUN
    return OK if found.ok else FINDING
