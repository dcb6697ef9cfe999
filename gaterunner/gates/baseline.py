"""Recorded verdicts, and how today's compare with them. docs/gates.md has the file's format."""

from __future__ import annotations

import hashlib
import json
import os
import time
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.policy import judges
from gaterunner.policy.model import Policy
from gaterunner.result import Result, headline
from gaterunner.session.core import Session
from gaterunner.testresults.model import Case
from gaterunner.util import state, text

from . import changes
from .report import Report

VERSION = 1
Entry = dict[str, Any]
_FIELDS: dict[str, Any] = {"status": str, "recorded": str, "commit": str | None, "settings": str, "judges": dict}
_VERDICTS = ("passed", "failed", "stopped")
_NEWLY = {"failed": "regressed", "passed": "fixed"}


class Damaged(Refusal):
    """The file is no baseline. One from a later version is not damaged, and is never replaced."""


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def locate(policy: Policy) -> str:
    key = os.fsencode(f"{policy.workspace}\0{policy.file}")
    return os.path.join(policy.state, "baselines", _sha256(key) + ".json")


def read(policy: Policy) -> dict[str, Entry] | None:
    """Each gate's entry, or None if there is no baseline. Raises Refusal."""
    path = locate(policy)
    try:
        with open(path, "rb") as file:
            document = json.load(file)
        if document["version"] > VERSION:
            raise Refusal("BAD_BASELINE", f"the baseline {path} is from a later gaterunner and was left alone; upgrade")
        entries: dict[str, Entry] = document["gates"]
        if document["version"] == VERSION and all(map(_is_sound, entries.values())):
            return entries
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise Damaged("BAD_BASELINE", f"the baseline {path} is damaged; record a new one with `gaterunner baseline`")


def _is_sound(entry: Entry) -> bool:
    has_fields = all(isinstance(entry[name], kind) for name, kind in _FIELDS.items())
    has_tests = all(isinstance(status, str) for status in entry.get("tests", {}).values())
    return has_fields and has_tests and entry["status"] in _VERDICTS


def write(policy: Policy, entries: dict[str, Entry]) -> None:
    document = {"version": VERSION, "workspace": policy.workspace, "file": policy.file, "gates": entries}
    state.make(policy.state, "baselines")
    state.write(locate(policy), json.dumps(document, indent=1).encode() + b"\n")


def position(session: Session) -> dict[str, Any]:
    """The commit, and whether the workspace differs from it. Each is None if git cannot tell."""
    commit = changes.commit(session)
    differing = changes.differing(session, commit) if commit else None
    return {"commit": commit, "dirty": None if differing is None else bool(differing)}


def standards(policy: Policy) -> dict[str, Entry]:
    """What each gate measures by. Another gate's script, or a fault's patch, is no part of it."""

    def digests(part: Policy) -> dict[str, str]:
        return judges.digests(part, judges.find(part))

    shared, found = digests(policy._replace(gates={})), {}
    for name, gate in policy.gates.items():
        interpreter = policy.interpreters.get(os.path.splitext(gate.script)[1])
        settings = [gate.script, interpreter, gate.argv, policy.env.set | gate.env.set]
        own = digests(policy._replace(judges=(), gates={name: gate._replace(faults=())}))
        found[name] = {"settings": _sha256(json.dumps(settings, sort_keys=True).encode()), "judges": shared | own}
    return found


def has_verdict(result: Result) -> bool:
    return result.status in _VERDICTS and result.code != "CANCELLED"


def entries(report: Report, standard: dict[str, Entry], where: dict[str, Any]) -> dict[str, Entry]:
    """An entry for each gate that reached a verdict."""
    stamp = {"recorded": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), **where}
    fresh = {
        name: {"status": result.status, "code": result.code, "run_id": result.run_id, **stamp, **standard[name]}
        for name, result in report.gates.items()
        if has_verdict(result)
    }
    for name in fresh.keys() & report.cases.keys():
        fresh[name]["tests"] = _statuses(report.cases[name])
    return fresh


def _statuses(cases: list[Case]) -> dict[str, str]:
    return {case.id: case.status for case in cases}


def compare(before: dict[str, Entry], report: Report, standard: dict[str, Entry]) -> dict[str, dict[str, Any]]:
    """A verdict for each gate in the report, and for each in `before` that the policy no longer has."""
    names = [name for name in standard if name in report.gates or name in report.skipped]
    rows = {}
    for name in names + [name for name in before if name not in standard]:
        entry, result = before.get(name), report.gates.get(name)
        word, kind, reason = _weigh(entry, result, standard.get(name), report.skipped.get(name))
        rows[name] = {
            "verdict": word,
            "kind": kind,
            "reason": reason,
            "baseline": entry and {key: entry.get(key) for key in ("status", "run_id", "recorded", "commit", "dirty")},
            "result": result and result.to_dict(),
            "tests": None,
        }
        if entry and "tests" in entry and name in report.cases:
            rows[name]["tests"] = _changed_tests(entry["tests"], _statuses(report.cases[name]))
    return rows


def _changed_tests(before: dict[str, str], now: dict[str, str]) -> dict[str, list[str]]:
    """The ids of the tests whose outcome is not what it was, by how it changed."""
    changed: dict[str, list[str]] = {kind: [] for kind in ("regressed", "fixed", "skipped", "added", "removed")}
    for test, status in now.items():
        if test not in before:
            changed["added"].append(test)
        elif status != before[test]:
            changed[_NEWLY.get(status, "skipped")].append(test)
    changed["removed"] = [test for test in before if test not in now]
    return changed


def _weigh(
    entry: Entry | None, result: Result | None, standard: Entry | None, skipped: str | None
) -> tuple[str, str, str]:
    if standard is None:
        return "NOT_COMPARED", "removed", "removed: the policy no longer names it"
    if entry is None:
        return "NOT_COMPARED", "new", "new: the baseline has no verdict for it"
    changed = judges.differences(entry["judges"], standard["judges"])
    if entry["settings"] != standard["settings"]:
        changed.append("the gate's script, argv or env in the policy")
    if changed:
        return "NOT_COMPARED", "judge-changed", f"its judge changed: {text.listed(changed)}"
    if not (result and has_verdict(result)):
        return "NOT_COMPARED", "could-not-run", f"could not run: {headline(result) if result else skipped}"
    when = commit_words(entry) if entry["commit"] else entry["recorded"]
    story = f"{entry['status']} at {when}, {result.status} now"
    if result.code:
        story += f" ({result.code})"
    if (entry["status"] == "passed") == (result.status == "passed"):
        return "AGREE", "same", story
    kind = "fixed" if result.status == "passed" else "regressed"
    return "DIVERGE", kind, f"{kind}: {story}"


def commit_words(entry: Entry) -> str:
    return f"{entry['commit'][:12]}{' with uncommitted changes' if entry.get('dirty') else ''}"
