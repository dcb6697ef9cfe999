"""Hints for a module or library that was not found because the way to it leads out of the sandbox."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from gaterunner.policy import globs
from gaterunner.util import paths, tables

from . import denials
from .denials import Denial
from .scene import Scene

_MOST = 8  # names that are followed up


def unseen(output: str, scene: Scene) -> Iterator[Denial]:
    table, workspace = tables.load("hints"), scene.plan.access.workspace
    for row in table["missing"]:
        for name in list(dict.fromkeys(re.findall(row["pattern"], output)))[:_MOST]:
            places = [f"{workspace}/{place.replace('{name}', name)}" for place in row["places"]]
            linked = list(filter(None, (denials.through_a_link(place, scene) for place in places)))
            yield from linked
            if not linked:
                yield from _on_a_search_path(name, row["variable"], scene)
            if not linked and row["variable"] == "PYTHONPATH":
                yield from _installed_as_editable(name, scene)


def _on_a_search_path(name: str, variable: str, scene: Scene) -> Iterator[Denial]:
    """The policy passed the variable on, but did not grant the folders that it names."""
    for folder in scene.plan.env.get(variable, "").split(":"):
        if os.path.isabs(folder) and not scene.plan.access.shows(folder):
            yield Denial(f"{name} may lie in {folder}, which {variable} names and gates cannot see", "read", folder)


def _installed_as_editable(name: str, scene: Scene) -> Iterator[Denial]:
    """An editable install is a file in .venv that names a folder: a .pth file lists it, and a finder quotes it."""
    access = scene.plan.access
    if denials.way_out(access.workspace + "/.venv", scene):
        return
    installs: dict[str, str] = {}
    for pattern in ("*.pth", "*.egg-link", "_*editable*.py"):
        for file in globs.expand(f".venv/lib/*/site-packages/{pattern}", access.workspace):
            if not os.path.islink(file):
                folders = re.findall(r"(?m)(?:^|')(/[^'\r\n]{1,300})", paths.peek(file))
                installs |= {os.path.normpath(folder): os.path.basename(file) for folder in folders}
    outside = [folder for folder in installs if not access.shows(folder)]
    named = [folder for folder in outside if name.lower() in f"{folder} {installs[folder]}".lower().replace("-", "_")]
    for folder in named or outside:
        yield Denial(f"{name} may lie in {folder}, an editable install that gates cannot see", "read", folder)
