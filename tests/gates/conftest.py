import contextlib
import io
import json
import sys
from types import SimpleNamespace

import pytest

from gaterunner.cli import dispatch


@pytest.fixture
def cli(box, monkeypatch):
    """The command line, in this process and from the workspace: a Python start-up would cost more than the gates."""
    monkeypatch.chdir(box.workspace)
    monkeypatch.setattr(sys, "stdin", io.StringIO())

    def call(command, *words):
        out, err = io.StringIO(), io.StringIO()
        policy = ["--policy", box.policy_file] if box.policy_file else []
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                status = dispatch([command, *map(str, [*policy, *words])])
            except SystemExit as ending:
                status = ending.code
        answer = json.loads(out.getvalue()) if "--json" in words else None
        return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue(), json=answer)

    return call


@pytest.fixture
def define(box):
    """Write a policy in the workspace. Each gate is a shell script, or one with the rest of its table."""

    def write(top="", **gates):
        rows = [top]
        for name, gate in gates.items():
            script, rest = (gate, "") if isinstance(gate, str) else gate
            box.write(f"gates/{name}.sh", script + "\n")
            rows += [f"[gates.{name}]", f'script = "gates/{name}.sh"', rest]
        return box.write("gaterunner.toml", "\n".join(rows).encode())

    return write
