"""Write verdicts as SARIF 2.1.0, from which a code host puts each finding on its line."""

from __future__ import annotations

import json
import os
import re
from typing import Any
from urllib.parse import quote

from gaterunner.policy import git_layout, load
from gaterunner.util import paths, text
from gaterunner.util.version import VERSION

from .approved_tree import Setting
from .findings import Kind
from .verdict import Verdict, Verdicts

Json = dict[str, Any]
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"rejected": "error", "review": "warning"}
_MEANINGS = {str(kind): kind.meaning for kind in Kind} | {"note": "A remark that decides nothing."}


def of_one(verdict: Verdict, setting: Setting) -> str:
    return _log([_run(verdict, setting)])


def of_many(verdicts: Verdicts, setting: Setting) -> str:
    """Each candidate is a run. One without a verdict is a run that failed, so that it cannot pass for a clean one."""
    runs = {name: _run(verdict, setting) for name, verdict in verdicts.candidates.items()}
    for name, why in verdicts.unfinished.items():
        failure = {"executionSuccessful": False, "toolExecutionNotifications": [{"message": _message(why)}]}
        runs[name] = {"tool": _tool([]), "invocations": [failure]}
    if len(runs) > 1:  # a code host takes several runs of one tool only if each has an id of its own
        for name, run in runs.items():
            run["automationDetails"] = {"id": f"{text.line(name)}/"}
    return _log(list(runs.values()))


def _log(runs: list[Json]) -> str:
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": runs}, indent=1) + "\n"


def _run(verdict: Verdict, setting: Setting) -> Json:
    said = [(each.kind, _LEVELS[each.verdict], each.message, each.path, each.line) for each in verdict.findings]
    said += [("note", "note", each.note, each.path, each.line) for each in verdict.note_places]
    kinds = list(dict.fromkeys(kind for kind, *_ in said))
    results = [
        {
            "ruleId": kind,
            "ruleIndex": kinds.index(kind),
            "level": level,
            "message": _message(words),
            "locations": [_location(path, line, setting)],
        }
        for kind, level, words, path, line in said
    ]
    return {
        "tool": _tool(kinds),
        "invocations": [{"executionSuccessful": True}],
        "results": results,
        "properties": {"verdict": verdict.verdict},
    }


def _tool(kinds: list[str]) -> Json:
    rules = [{"id": kind, "shortDescription": {"text": _MEANINGS.get(kind, kind)}} for kind in kinds]
    return {"driver": {"name": "gaterunner", "version": VERSION, "rules": rules}}


def _message(words: str) -> Json:
    """SARIF reads [text](target) as a link and {0} as a placeholder, and a caller may have chosen these words."""
    if "](" in words:
        words = re.sub(r"[\\\[\]]", r"\\\g<0>", words)
    if re.search(r"\{\d+\}", words):
        words = words.replace("{", "{{").replace("}", "}}")
    return {"text": words}


def _location(path: str | None, line: int | None, setting: Setting) -> Json:
    """GitHub needs a file and a line for each result, so one about no file of the project is put on the policy."""
    file = os.path.normpath(os.path.join(setting.workspace, path or "/"))
    if not paths.within(file, setting.workspace):
        file, line = load.locate(setting.workspace, None), None
    top = [*git_layout.checkouts_around(setting.workspace), setting.workspace][0]
    return {
        "physicalLocation": {
            "artifactLocation": {"uri": quote(os.fsencode(paths.shown(file, top))), "uriBaseId": "%SRCROOT%"},
            "region": {"startLine": max(line or 1, 1)},
        }
    }
