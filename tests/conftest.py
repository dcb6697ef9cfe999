import contextlib
import io
import json
import os
import shutil
import signal
import sqlite3
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import HealthCheck, settings

from gaterunner.cli import dispatch, options
from gaterunner.kernel.launcher import folders
from gaterunner.kernel.launcher.linux import landlock_abi
from harness import RUNNERS, Box

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A background job inherits these as ignored, and so would every gaterunner that a test interrupts.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


def _needs(present, what):
    """In CI, a test that cannot run fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture
def needs():
    """`needs("node")` for a program, or `needs(condition, "what")`."""
    return lambda present, what=None: _needs(present if what else shutil.which(present), what or present)


@pytest.fixture(params=RUNNERS)
def runner(request):
    _needs(shutil.which("bwrap") if request.param == "bwrap" else landlock_abi(), request.param)
    return request.param


@pytest.fixture
def box(monkeypatch):
    """A workspace with a state folder of its own. The test must leave no process, descriptor or run's folder."""
    root = Path(tempfile.mkdtemp(prefix="gt", dir="/tmp")).resolve()  # short, as it holds TMPDIR
    (root / "tmp").mkdir()
    monkeypatch.setenv("XDG_STATE_HOME", str(root / "state"))
    monkeypatch.setenv("TMPDIR", str(root / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    # This Python first: a version manager's shim would add a quarter of a second to every gate.
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=":")
    children, descriptors = set(psutil.Process().children()), _descriptors()
    try:
        yield Box(root)
        assert set(psutil.Process().children()) <= children
        assert _descriptors() <= descriptors
        assert not list((root / "tmp").glob("gate-*"))
    finally:
        folders.remove(str(root))


def _descriptors():
    links = {path: os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()}
    return {(path.name, target) for path, target in links.items() if os.path.lexists(path)}


@pytest.fixture
def cli(box, monkeypatch):
    """The command line, in this process and from the workspace: a Python start-up would cost more than the gates."""
    monkeypatch.chdir(box.workspace)
    monkeypatch.setattr(sys, "stdin", io.StringIO())

    def call(command, *words):
        out, err = io.StringIO(), io.StringIO()
        policy = ["--policy", box.policy_file] if box.policy_file and "--policy" in options.common(command) else []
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


@pytest.fixture
def issue(box, cli):
    """Run a check, and return the path of its receipt, which lies outside the workspace."""

    def check(*words):
        receipt = box.outside / "receipt.json"
        done = cli("check", "--receipt", receipt, *words)
        assert receipt.exists(), done.out + done.err
        return receipt

    return check


@pytest.fixture
def failures(cli):
    """The conditions that `verify` says a receipt fails, each with its problems as one text."""

    def verify(*words):
        done = cli("verify", "--json", *words)
        failed = {name: "\n".join(problems) for name, problems in done.json["failed"].items()}
        assert (done.status, done.json["ok"]) == ((1, False) if failed else (0, True))
        return failed

    return verify


@pytest.fixture
def ledger(box):
    return box.state / "ledger.sqlite"


@pytest.fixture
def sql(ledger):
    """Run statements on the ledger, behind gaterunner's back. Returns the rows of the last."""

    def execute(*statements):
        with contextlib.closing(sqlite3.connect(ledger, isolation_level=None)) as db:
            return [db.execute(statement).fetchall() for statement in statements][-1]

    return execute
