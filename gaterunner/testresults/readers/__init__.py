"""One module for each tool. A module offers whichever of these fit it; `base.py` defines them.

FORMAT    if a gate's `report` can name the module. Its row is in `REPORTS`, in policy/model.py.
DIALECT   if the tool writes JUnit XML. Its row is in `DIALECTS`, in junit.py.
RERUN     if its cases name the module as their `runner`.

Every pattern here meets text that a caller wrote, so each is anchored or bounded, to take linear time.
"""

from __future__ import annotations

import importlib

from .base import Format, Rerun


def format_named(name: str) -> Format:
    """Return a format by its name in the policy. Only its own reader is imported, since `gaterunner run` waits."""
    found: Format = importlib.import_module(f"{__name__}.{name}").FORMAT
    return found


def rerun_for(runner: str) -> Rerun:
    """Return the ways in which a runner selects tests."""
    found: Rerun = importlib.import_module(f"{__name__}.{runner}").RERUN
    return found
