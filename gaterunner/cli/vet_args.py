"""What `vet` and `falsify --changed` share: the operator's setting, and the writing of their answers."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from gaterunner.policy import load, workspace
from gaterunner.session import backups
from gaterunner.trees.commits import NothingApproved
from gaterunner.util import state
from gaterunner.util.text import line
from gaterunner.vet.approved_tree import Setting

from . import USAGE, options, outfiles


def setting(chosen: argparse.Namespace) -> Setting:
    """Find the workspace, and settle a fixer's writes that a crash left half done there."""
    state_folder = state.locate()
    found = Setting(
        workspace=workspace.find(chosen.workspace, state_folder),
        state=state_folder,
        named_policy=options.from_shell(chosen.policy),
        options=load.options(chosen.mode, chosen.runner, chosen.accept_gap),
    )
    for hint in backups.recover(state_folder, found.workspace):
        print(f"gaterunner: {hint}", file=sys.stderr)
    return found


def clear_outputs(chosen: argparse.Namespace, setting: Setting, outputs: list[str]) -> bool:
    """Remove these files, so that an earlier answer cannot pass for this one. Return False if one must stay."""
    if outputs and (clash := outfiles.clash(chosen, outputs)):
        print(line(f"gaterunner: {clash}; name another file"), file=sys.stderr)
        return False
    for file in outputs:
        outfiles.discard(file, setting.workspace)
    return True


def nothing_approved(refusal: NothingApproved, chosen: argparse.Namespace) -> int:
    if chosen.json:
        options.print_json({"ok": False, "code": refusal.code, "message": refusal.message})
    print(line(f"gaterunner: {refusal.message}"), file=sys.stderr)
    return USAGE


def report(
    setting: Setting, chosen: argparse.Namespace, answer: dict[str, Any], words: str, files: dict[str | None, str]
) -> bool:
    """Print the answer, and write the files that were asked for. Return whether each one was written."""
    problems = [why for file in files if file and (why := outfiles.save(file, files[file], setting.workspace))]
    if chosen.json:
        options.print_json(answer)
    else:
        print(words, flush=True)
    for problem in problems:
        print(line(f"gaterunner: {problem}"), file=sys.stderr)
    return not problems
