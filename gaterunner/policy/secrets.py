"""The workspace's secret files, which gates cannot read unless the policy names them."""

from __future__ import annotations

import os

from gaterunner.util import paths, tables

from . import globs


def is_named(entry: str, workspace: str) -> bool:
    """Return whether a path in the policy has the name of a secret file."""
    folder, name = os.path.split(paths.absolute(entry, workspace))
    return folder == workspace and globs.matches_any(name, tables.load("paths")["hidden"])
