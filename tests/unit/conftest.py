import importlib
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from unit.sites import Site

from gaterunner.policy import checkers, keys, schema
from gaterunner.util import tables

# The generated mutants run without tests/conftest.py. A property test must not fail there because the machine is busy.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def site(monkeypatch):
    """A small host of the test's own, in a temporary folder."""
    site = Site(os.path.realpath(tempfile.mkdtemp(prefix="gu")))
    monkeypatch.setenv("HOME", site.at("@/home"))
    monkeypatch.setenv("XDG_STATE_HOME", site.at("@/xdg"))
    monkeypatch.setattr("sys.prefix", site.at("@/python"))
    monkeypatch.setattr("sys.base_prefix", site.at("@/python"))
    monkeypatch.setattr(tables, "load", site.tables.__getitem__)
    monkeypatch.setattr(tables, "DATA", site.at("@/install/gaterunner/data"))
    monkeypatch.setattr(tables, "PACKAGE_ROOT", site.at("@/install/gaterunner"))
    monkeypatch.setattr(tables, "cached", lambda name, source, build, slot=None: build())
    yield site
    shutil.rmtree(site.root)


@pytest.fixture
def closed(site, monkeypatch):
    """`closed(path)` makes a folder unlistable, as a mode of 0311 does for any user but root."""
    scandir, access, folders = os.scandir, os.access, set()

    def refusing_scandir(path):
        if path in folders:
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing_scandir)
    monkeypatch.setattr(os, "access", lambda path, how: not (path in folders and how & os.R_OK) and access(path, how))
    return lambda path: folders.add(site.at(path))


@pytest.fixture
def keys_built_afresh():
    """Checkers and grants are closures, made at import. A mutant of one takes effect only if it is made in the test."""
    invalid = checkers.Invalid
    importlib.reload(checkers).Invalid = invalid  # other modules have imported the class, and must still catch it
    for module in (keys, schema):
        importlib.reload(module)
