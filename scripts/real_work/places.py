"""Running one shell script bare, and as a gate in each mode on each runner."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

GATE = "gate.sh"
TIMEOUT_S = 600


class Place(NamedTuple):
    mode: str | None  # None: bare, without gaterunner
    runner: str | None = None

    def __str__(self) -> str:
        return ", ".join(filter(None, self)) or "bare"

    @property
    def gaps(self) -> list[str]:
        """Those that the runner declares in this mode. No others are accepted."""
        return ["protected-paths", "hidden-paths"] if self == ("workspace-write", "landlock") else []


class Outcome(NamedTuple):
    status: str
    output: str
    hints: list[str]


BARE = Place(None)
MODES = ("read-only", "scratch", "workspace-write")
CONFINED = [Place(mode, runner) for mode in MODES for runner in ("bwrap", "landlock")]
PLACES = [BARE, *CONFINED, Place("danger-full-access")]


def run(place: Place, workspace: Path, env: Mapping[str, str], policy: Path | None = None) -> Outcome:
    """Run the workspace's GATE. Bare, it gets the shell of an operator who has activated the workspace's .venv."""
    how = {"cwd": workspace, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "check": False}
    if place == BARE:
        activated = {**env, "PATH": f"{workspace}/.venv/bin:{env['PATH']}"}
        done = subprocess.run(["bash", GATE], env=activated, timeout=TIMEOUT_S, **how)
        return Outcome("failed" if done.returncode else "passed", done.stdout + done.stderr, [])
    flags = [f"--workspace={workspace}", f"--mode={place.mode}", f"--timeout={TIMEOUT_S}"]
    flags += [f"--runner={place.runner}"] * bool(place.runner) + [f"--policy={policy}"] * bool(policy)
    flags += [f"--accept-gap={gap}" for gap in place.gaps]
    done = subprocess.run([sys.executable, "-P", "-m", "gaterunner", "run", "--json", *flags, GATE], env=env, **how)
    if not done.stdout:
        return Outcome("no result", done.stderr, [])
    result = json.loads(done.stdout)
    output = result["stdout"]["text"] + result["stderr"]["text"] + (result["message"] or "")
    sandbox = result["sandbox"]
    if sandbox and (sandbox["mode"], sandbox["runner"]) != place:
        return Outcome("misplaced", f"it ran as {sandbox}", [])
    return Outcome(result["status"], output, result["hints"])


def markdown(rows: list[list[str]]) -> list[str]:
    """A table's lines. The first row is its head."""
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return [head, "|---" * len(rows[0]) + "|", *body]
