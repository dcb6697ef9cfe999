"""`gaterunner vet`."""

from __future__ import annotations

import argparse
import json
import os
from typing import Any

from gaterunner.cli import COULD_NOT_RUN, FINDING, OK, USAGE, gate_args, options, outfiles, progress, vet_args
from gaterunner.cli.signals import run_in_thread
from gaterunner.trees.commits import NothingApproved
from gaterunner.vet import render, sarif, workspace
from gaterunner.vet.approved_tree import Setting
from gaterunner.vet.candidates import batch
from gaterunner.vet.candidates.cluster import Cluster
from gaterunner.vet.candidates.merge import Candidate

_OWN: dict[str, dict[str, Any]] = {
    "--against": {"metavar": "REV", "help": "the approved commit; default: the tree at the last `trust`"},
    "--held-out": {"metavar": "DIR", "help": "more tests, laid out as in the workspace, that no gate can read"},
    "--receipt": {"metavar": "F", "type": outfiles.name, "help": "sign the verdict, for `gaterunner verify --vetted`"},
    "--markdown": {"metavar": "F", "type": outfiles.name, "help": "write the verdict for a pull request"},
    "--sarif": {"metavar": "F", "type": outfiles.name, "help": "write the findings as SARIF, each on its line"},
    "--patch": {"metavar": "F", "action": "append", "default": [], "help": "vet this patch onto REV; repeats"},
    "--scheduler": {"metavar": "ADDRESS", "help": "send the candidates to this Dask cluster"},
    "--remote-workspace": {"metavar": "DIR", "help": "where its machines have their clones; default: the same path"},
    "--no-tls": {"action": "store_true", "help": "allow a scheduler that is neither on loopback nor behind TLS"},
}


def main(words: list[str]) -> int:
    chosen = _parse(words)
    setting = vet_args.setting(chosen)
    outputs = [file for file in (chosen.markdown, chosen.receipt, chosen.sarif) if file]
    if not vet_args.clear_outputs(chosen, setting, outputs):
        return USAGE
    try:
        if chosen.branches or chosen.patch:
            return _vet_candidates(setting, chosen)
        return _vet_workspace(setting, chosen, outputs)
    except NothingApproved as refusal:
        return vet_args.nothing_approved(refusal, chosen)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = options.parser("vet", _OWN)
    parser.add_argument("branches", metavar="BRANCH", nargs="*", help="vet these, merged onto REV, not the workspace")
    parser.add_argument(
        "-j", "--jobs", metavar="N", type=gate_args.jobs, help="gates, or candidates, at a time; default: one a core"
    )
    chosen = parser.parse_intermixed_args(words)
    has_candidates = bool(chosen.branches or chosen.patch)
    # An unset shell variable must not turn the question into an easier one.
    if "" in (chosen.against, chosen.held_out, chosen.scheduler, *chosen.branches, *chosen.patch):
        parser.error("an argument is empty")
    if has_candidates and chosen.against is None:
        parser.error("branches and patches need --against REV, the commit to put them onto")
    if has_candidates and chosen.receipt:
        parser.error("a receipt is for the workspace's own files; check the candidate out, and vet that")
    if chosen.scheduler and not has_candidates:
        parser.error("--scheduler is for candidates; name a BRANCH, or give --patch")
    if (chosen.remote_workspace or chosen.no_tls) and not chosen.scheduler:
        parser.error("--remote-workspace and --no-tls go with --scheduler")
    chosen.held_out = chosen.held_out and os.path.abspath(chosen.held_out)
    return chosen


def _vet_workspace(setting: Setting, chosen: argparse.Namespace, outputs: list[str]) -> int:
    question = workspace.Question(
        against=chosen.against,
        held_out=chosen.held_out,
        jobs=chosen.jobs,
        wants_receipt=bool(chosen.receipt),
        outputs=outputs,
    )
    with progress.status("vet", not chosen.json) as show:
        vetted = run_in_thread(lambda cancel: workspace.vet(setting, question, cancel, show))
    verdict = vetted.verdict
    files = {chosen.markdown: render.markdown(verdict), chosen.receipt: json.dumps(vetted.receipt) + "\n"}
    files[chosen.sarif] = sarif.of_one(verdict, setting)
    if not vet_args.report(setting, chosen, verdict.to_dict(), render.terminal(verdict), files):
        return COULD_NOT_RUN
    return OK if verdict.ok else FINDING


def _vet_candidates(setting: Setting, chosen: argparse.Namespace) -> int:
    wanted = batch.Batch(
        against=chosen.against,
        candidates=[
            *(Candidate("branch", name) for name in chosen.branches),
            *(Candidate("patch", name) for name in chosen.patch),
        ],
        held_out=chosen.held_out,
        jobs=chosen.jobs,
        cluster=Cluster(chosen.scheduler, chosen.remote_workspace, chosen.no_tls) if chosen.scheduler else None,
    )
    interruption = None
    with progress.status("vet", not chosen.json) as show:
        tally = batch.Tally(wanted, lambda done, total: show(f"{done} of {total} candidates are done"))
        try:
            run_in_thread(lambda cancel: batch.vet(setting, wanted, tally, cancel))
        except KeyboardInterrupt as ending:  # the candidates that were finished are reported all the same
            interruption = ending
    verdicts = tally.verdicts()
    files = {chosen.markdown: render.markdown_of_many(verdicts), chosen.sarif: sarif.of_many(verdicts, setting)}
    is_written = vet_args.report(setting, chosen, verdicts.to_dict(), render.terminal_of_many(verdicts), files)
    if interruption:
        raise interruption
    if verdicts.unfinished or not is_written:
        return COULD_NOT_RUN
    return OK if verdicts.ok else FINDING
