"""Hints for variables that the operator has and the gate lacks. They give a variable's name, and never its value."""

from __future__ import annotations

import json
import os
import re

from gaterunner.policy import secrets
from gaterunner.util import paths, tables, text

from . import denials
from .scene import Scene

_NAME = re.compile(r"(?<![\w/-])[A-Z][A-Z0-9_]{1,80}(?![\w/-])")
_MOST = 4
_MOST_PLACES = 20
_LINES_BEFORE = 4  # with the line that failed


def dropped(lines: list[str], scene: Scene) -> list[str]:
    """For those that the output names as missing, and those whose absence is known to give such a failure."""
    table = tables.load("hints")["variables"]
    names = [name for line in filter(re.compile(table["cue"]).search, lines) for name in _NAME.findall(line)]
    for name, symptom in table["symptoms"].items():
        if _is_dropped(name, scene):
            wanted = [match.groupdict().get("name") for line in lines if (match := re.search(symptom, line))]
            if any(_may_lead_to(each, scene.environ[name], scene) for each in wanted):
                names.append(name)
    return _hints(names, scene)


def read_by_the_source(output: str, scene: Scene) -> list[str]:
    """A last resort: those that are read where the output says the gate failed, or anywhere in a silent script."""
    table = tables.load("hints")["variables"]
    source = [] if output.strip() else [paths.peek(scene.plan.call.script)]
    places = dict.fromkeys(re.findall(table["place"], output)) if re.search(table["no_value"], output) else {}
    for name, number in list(places)[:_MOST_PLACES]:
        if file := denials.own_file(name, scene):
            source += paths.peek(file).split("\n")[: int(number)][-_LINES_BEFORE:]
    return _hints(re.findall(table["read"], "\n".join(source)), scene)


def in_hidden_files(lines: list[str], scene: Scene) -> list[str]:
    """Name the hidden .env files, if the gate misses a variable. The usual loaders pass over such a file in silence.

    No such file is read here, or a gate could use the hints to ask which variables it sets.
    """
    plan, cue = scene.plan, re.compile(tables.load("hints")["variables"]["cue"])
    missed = [name for line in filter(cue.search, lines) for name in _NAME.findall(line) if "_" in name]
    hidden = [path for path in plan.guards.hidden if secrets.is_named(path)]
    if not (hidden and set(missed).difference(plan.env)):
        return []
    hidden = [path for path in secrets.in_workspace(plan.policy) if path in hidden][:_MOST]
    names = [paths.shown(path, plan.policy.workspace) for path in hidden]
    line = f"read = {json.dumps([*plan.policy.read, *names], ensure_ascii=False)}"
    hint = f"if this gate takes variables from {' or '.join(names)}, which is hidden, {line} in the policy shows it"
    return [text.line(hint)] if names else []


def _is_dropped(name: str, scene: Scene) -> bool:
    is_harmless = name in tables.load("hints")["variables"]["never_the_cause"]
    return bool(scene.environ.get(name)) and name not in scene.plan.env and not is_harmless


def _may_lead_to(wanted: str | None, search_path: str, scene: Scene) -> bool:
    """False if the path stays in the workspace, and what was wanted is not on it."""
    workspace = scene.plan.access.workspace
    folders = [paths.absolute(folder, workspace) for folder in search_path.split(":")]
    if not wanted or not all(paths.within(folder, workspace) for folder in folders):
        return True
    inside = [folder for folder in folders if paths.within(os.path.realpath(folder), workspace)]
    names = (entry.name for folder in inside for entry in paths.listing(folder))
    return any(name == wanted or name.startswith(wanted + ".") for name in names)


def _hints(names: list[str], scene: Scene) -> list[str]:
    missed = [name for name in dict.fromkeys(names) if _is_dropped(name, scene)][:_MOST]
    if not missed:
        return []
    line = f"env.pass = {json.dumps([*scene.plan.policy.env.passed, *missed])}"
    return [f"a gate's environment starts empty, so it lacks {text.listed(missed)}; {line} in the policy passes it on"]
