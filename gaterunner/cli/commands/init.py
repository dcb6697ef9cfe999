"""`gaterunner init`."""

from __future__ import annotations

import os
from typing import Any

from gaterunner.cli import OK, options
from gaterunner.errors import Refusal
from gaterunner.gates import report
from gaterunner.onboard import policy_text, starter, unguarded
from gaterunner.onboard.project import Project
from gaterunner.policy import admit, load, workspace
from gaterunner.policy.model import SCRATCH
from gaterunner.util import paths, state
from gaterunner.util.text import line


def main(words: list[str]) -> int:
    chosen = options.parser("init").parse_args(words)
    folder = workspace.find(chosen.workspace, state.locate())
    file = load.locate(folder, options.from_shell(chosen.policy))
    done: dict[str, Any] = {"ok": True, "workspace": folder, "gates": [], "written": [], "kept": [], "notes": []}
    if os.path.lexists(file):
        done["kept"].append(paths.shown(file, folder))
        done["notes"].append("there is a policy already, so nothing was written")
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


def _create(path: str, content: str, folder: str) -> bool:
    """False if something is there already."""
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
