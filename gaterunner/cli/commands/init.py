"""`gaterunner init`."""

from __future__ import annotations

import os
import sys
from typing import Any

from gaterunner.cli import OK, options
from gaterunner.errors import Refusal
from gaterunner.gates import report
from gaterunner.onboard import policy_text, starter, unguarded, update
from gaterunner.onboard.project import Project
from gaterunner.policy import admit, load, workspace
from gaterunner.policy.model import SCRATCH
from gaterunner.util import paths, state
from gaterunner.util.text import line

_OPTIONS = {"--update": {"action": "store_true", "help": "write nothing; print what the policy lacks, as a diff"}}


def main(words: list[str]) -> int:
    chosen = options.parser("init", _OPTIONS).parse_args(words)
    folder = workspace.find(chosen.workspace, state.locate())
    file = load.locate(folder, options.from_shell(chosen.policy))
    if chosen.update:
        return _update(folder, file, chosen)
    done: dict[str, Any] = {"ok": True, "workspace": folder, "gates": [], "written": [], "kept": [], "notes": []}
    if os.path.lexists(file):
        done["kept"].append(paths.shown(file, folder))
        done["notes"].append("there is a policy already, so nothing was written; `init --update` shows what it lacks")
    else:
        project = Project.scan(folder)
        proposal = starter.propose(project)
        # The policy comes last, so that an interrupted init can be run again.
        files = {paths.absolute(name, folder): script for name, script in proposal.scripts.items()}
        for path, content in (files | {file: policy_text.whole(proposal, chosen.mode or SCRATCH)}).items():
            done["written" if _create(path, content, folder) else "kept"].append(paths.shown(path, folder))
        done |= {"gates": list(proposal.gates), "notes": _notes(proposal, project, chosen)}
    if chosen.json:
        options.print_json(done)
    else:
        rows = [f"workspace: {folder}", *(f"wrote {name}" for name in done["written"])]
        print(*map(line, [*rows, *(f"kept {name} as it was" for name in done["kept"]), *done["notes"]]), sep="\n")
    return OK


def _update(folder: str, file: str, chosen: Any) -> int:
    if not os.path.lexists(file):
        raise Refusal("BAD_REQUEST", f"there is no {line(file)} to update; `gaterunner init` writes one")
    policy = load.parse(folder, state.locate(), options.from_shell(chosen.policy), {})  # trusted or not
    proposal = update.propose(policy, Project.scan(folder))
    notes = proposal.notes
    if not proposal.diff:
        notes.append("init has nothing to add to the policy")
    else:
        trust = report.command(policy, "trust")
        notes.append(f"nothing was written; review the diff, give it to `git apply` in {folder}, and run `{trust}`")
    if chosen.json:
        options.print_json(
            {"ok": True, "workspace": folder, "gates": proposal.gates, "diff": proposal.diff, "notes": notes}
        )
        return OK
    # The diff quotes the workspace's files. A terminal must not obey them, and `git apply` needs them exactly.
    shown = "\n".join(map(line, proposal.diff.split("\n"))) if sys.stdout.isatty() else proposal.diff
    print(shown, end="", flush=True)
    print(*map(line, notes), sep="\n", file=sys.stderr)
    return OK


def _create(path: str, content: str, folder: str) -> bool:
    """Write a new file. Returns False if something is there already."""
    if not admit.resolve(os.path.dirname(path), folder):
        raise Refusal("OUTSIDE_ROOTS", f"{os.path.dirname(path)} is a link out of the workspace; make it a folder")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if content.startswith("#!") else 0o666)
    except FileExistsError:
        return False
    try:
        with open(fd, "w", encoding="utf-8") as file:
            file.write(content)
    except BaseException:
        os.unlink(path)  # or the next init would keep half a file
        raise
    return True


def _notes(proposal: starter.Starter, project: Project, chosen: Any) -> list[str]:
    if not proposal.gates:
        return ["found no test runner or linter that init knows; name your gates in the policy"]
    notes = proposal.notes
    try:
        policy = options.policy(chosen)._replace(options={})
    except Refusal as refusal:
        return [*notes, refusal.message]
    check, falsify, trust = (report.command(policy, name) for name in ("check", "falsify", "trust"))
    return [*notes, *unguarded.warnings(policy, project), f"next: `{check}`, `{falsify}`, then `{trust}`"]
