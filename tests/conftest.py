import os
import shutil
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, settings

from gaterunner.launcher import folders
from gaterunner.launcher.linux import landlock_abi
from harness import RUNNERS, Box

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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
