"""Hints: what a result's output suggests about the sandbox. They never change a verdict."""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.kernel import Observer, Run, Strategy
from gaterunner.kernel.supervise.output import Capture
from gaterunner.policy import environment, pins
from gaterunner.policy.plan import Plan
from gaterunner.result import Result
from gaterunner.util import paths, tables, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .denials import Denial

MOST = 4  # more would bury the likeliest
_READ_BYTES = 1 << 14  # of each end of each stream
_LONGEST_LINE = 600


class Hints(Observer):
    name = "the search for hints"

    def on_end(self, run: Run | None, result: Result) -> list[str]:
        if run is None or (result.exit_code is None and result.signal is None):  # the gate never ran
            return []
        hints = explain(result, run.plan, run.strategy, run.output)
        if advice := pins.advice(run.plan.policy):
            hints.append(advice)
        return hints


def explain(result: Result, plan: Plan, strategy: Strategy, capture: Capture) -> list[str]:
    hints = [f"{s.name} could not be spilled: {s.problem}" for s in capture.streams if s.problem]
    if result.code != "OUTPUT_LOOP" and capture.is_looping():
        hints.append("the output ends in the same few lines, over and over: the gate may be stuck in a loop")
    if plan.call.script.endswith(".sh"):
        script = paths.peek(plan.call.script)
        if "\r\n" in script:
            hints.append(
                "the script has CRLF line endings, which the shell takes as part of each command; save it with LF"
            )
        if script.startswith("\ufeff"):
            hints.append(
                "the script starts with a byte order mark (BOM), which the shell takes as a command; save it without"
            )
    if not strategy.runner:
        return hints
    found = list(_settings_above(plan, strategy))
    if result.status != "passed":
        ends = [end for s in reversed(capture.streams) for end in (s.head[:_READ_BYTES], bytes(s.tail[-_READ_BYTES:]))]
        found += _from_output(text.decode(b"\n".join(ends)), result, plan, strategy)
    return hints + list(dict.fromkeys(found))[:MOST]


def rows(plan: Plan, strategy: Strategy) -> Iterator[dict[str, Any]]:
    """The table's rows that could apply to this run."""
    access = plan.access
    holds = {
        "offline": access.network == "none",
        "no-unix": not strategy.unix_sockets,
        "no-shm": not access.can_write("/dev/shm"),
        "no-tmp": not access.can_write("/tmp"),
        "not-owner": os.geteuid() == 0 and strategy.workspace != "copy" and os.stat(access.workspace).st_uid != 0,
    }
    true = {strategy.runner, strategy.workspace, access.mode, *(name for name, value in holds.items() if value)}
    return (row for row in tables.load("hints")["hint"] if true.issuperset(row["when"]))


def _repository(workspace: str) -> str | None:
    """The larger repository of which the workspace is only a part."""
    if os.path.lexists(workspace + "/.git"):
        return None
    return next((folder for folder in paths.ancestors(workspace) if os.path.lexists(folder + "/.git")), None)


def _only_a_part(repository: str) -> str:
    return text.line(
        f"the workspace is part of the repository at {repository}, whose other files and settings gates cannot see; "
        f'add read = ["{repository}"] to the policy, or make that the workspace'
    )


def _settings_above(plan: Plan, strategy: Strategy) -> Iterator[str]:
    """A tool that misses its settings falls back on its defaults without a word, so even a pass gets this hint."""
    workspace = plan.access.workspace
    if not (repository := _repository(workspace)):
        return
    for folder in (folder for folder in paths.ancestors(workspace) if paths.within(folder, repository)):
        for name, marks in tables.load("hints")["inherited"].items():
            if not (theirs := paths.peek(file := os.path.join(folder, name))):
                continue
            ours = paths.peek(os.path.join(workspace, name))
            if not any(mark in theirs and not (ours and mark in ours) for mark in marks):
                continue
            if (strategy.runner, strategy.workspace) == ("landlock", "copy"):
                yield text.line(
                    f"on Landlock, scratch mode runs in a copy elsewhere, so tools do not find {file}; "
                    f"install bwrap, or make {repository} the workspace"
                )
            elif not plan.access.shows(file):
                yield _only_a_part(repository)


def _from_output(output: str, result: Result, plan: Plan, strategy: Strategy) -> list[str]:
    import re

    access, table = plan.access, tables.load("hints")
    if not os.path.isdir(access.workspace):
        return ["the workspace was deleted while the gate ran"]
    if result.signal == "SIGSYS":
        return ["the gate made a system call of another architecture, such as a 32-bit program's; none is allowed"]
    output = re.sub(table["continued"], ": ", re.sub(table["quoted_source"], "", output))
    matching = [row for row in rows(plan, strategy) if re.search(row["pattern"], output)]
    found = [row["text"] for row in matching if not row.get("last_resort")]
    repository = _repository(access.workspace)
    if repository and not access.shows(repository) and re.search(table["beyond_workspace"], output):
        found.append(_only_a_part(repository))
    lines = list(dict.fromkeys(line[-_LONGEST_LINE:] for line in reversed(output.splitlines())))
    for name in dict.fromkeys(re.findall(table["missing_program"], "\n".join(lines))):
        found += _missing_program(name, plan)
    by_remedy: dict[object, str] = {}  # one hint for each, however many paths it would allow
    for denial in _denials(lines, plan, strategy):
        in_repository = repository and denial.key == "read" and paths.within(denial.value, repository)
        hint = _only_a_part(repository) if repository and in_repository else str(denial)
        by_remedy.setdefault((denial.key, denial.value or hint), hint)
    return [*found, *by_remedy.values()] or [row["text"] for row in matching[:1]]


def _denials(lines: list[str], plan: Plan, strategy: Strategy) -> Iterator[Denial]:
    """For each path that a line of the output says was refused or missing, the sandbox's part in that."""
    import re

    from .denials import diagnose, locate

    table = tables.load("hints")
    for kind, writing in (("write", True), ("denied", None), ("missing", False)):
        error = f"(?:{table['errors'][kind]})"
        forms = table["forms"]["refused"] + table["forms"]["missing"] * (kind == "missing")
        for line in filter(re.compile(error).search, lines):
            named = next(filter(None, (re.search(form.replace("{error}", error), line) for form in forms)), None)
            path = named and locate(named[1], plan, strategy)
            # Only a top-level name is looked up on the host: see `diagnose`.
            if not (path and os.path.lexists("/" + path.split("/")[1])):
                continue
            if writing is None and re.search(table["not_executable"], line) and plan.access.shows(path):
                continue
            if denial := diagnose(path, writing, plan, strategy):
                yield denial


def _missing_program(name: str, plan: Plan) -> Iterator[str]:
    try:
        environment.find_interpreter(name, plan.env["PATH"], plan.access)
    except Refusal as refusal:
        if "read = " in refusal.message:
            yield refusal.message.removeprefix("the interpreter ")
