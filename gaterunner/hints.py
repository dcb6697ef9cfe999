"""Hints: what a result's output suggests about the sandbox. They never change a verdict."""

from __future__ import annotations

import os

from . import paths, state, text
from .errors import Refusal
from .policy import environment
from .policy.plan import Plan
from .result import Result
from .sandbox.choose import Way
from .supervise.output import Capture

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

MOST = 4  # more would bury the likeliest
_READ_BYTES = 1 << 14  # of each end of each stream
_LONGEST_LINE = 600
_QUOTED = r"""['"`‘]([^'"`‘’\n]{1,300})['"`’]"""  # noqa: RUF001
_BETWEEN_COLONS = r"(?:^|: |(?:create|file|open|to) )([^:'\"`\s][^:'\"`]{0,300}): (?=[A-Z])"
_ABSOLUTE = r"(?<![\w.:/~-])(/[^\s:'\"`,;)]{1,300})"


def explain(result: Result, plan: Plan, way: Way, capture: Capture) -> list[str]:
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
    if result.status != "passed" and way.runner:
        ends = [end for s in reversed(capture.streams) for end in (bytes(s.tail[-_READ_BYTES:]), s.head[:_READ_BYTES])]
        hints += list(dict.fromkeys(_from_output(text.decode(b"\n".join(ends)), result, plan, way)))[:MOST]
    return hints


def rows(plan: Plan, way: Way) -> Iterator[dict[str, Any]]:
    """The table's rows that could apply to this run, with their text filled in."""
    view = plan.view
    repository = next((path for path in paths.ancestors(view.workspace) if os.path.lexists(path + "/.git")), "")
    holds = {
        "offline": view.network == "none",
        "no-unix": not way.unix_sockets,
        "no-shm": not view.can_write("/dev/shm"),
        "not-owner": os.geteuid() == 0 and way.workspace != "copy" and os.stat(view.workspace).st_uid != 0,
        "in-larger-repository": repository
        and not (view.shows(repository) or os.path.lexists(view.workspace + "/.git")),
    }
    true = {way.runner, way.workspace, *(name for name, value in holds.items() if value)}
    for row in state.table("hints")["hint"]:
        if true.issuperset(row["when"]):
            yield row | {"text": text.line(row["text"].replace("{repository}", repository))}


def _from_output(output: str, result: Result, plan: Plan, way: Way) -> Iterator[str]:
    import re

    from .denials import diagnose

    if not os.path.isdir(plan.view.workspace):
        yield "the workspace was deleted while the gate ran"
        return
    if result.signal == "SIGSYS":
        yield "the gate made a system call of another architecture, such as a 32-bit program's; none is allowed"
    yield from (row["text"] for row in rows(plan, way) if re.search(row["pattern"], output))
    table = state.table("hints")
    kinds = [(table["write_errors"], True), (table["denied_errors"], None), (table["missing_errors"], False)]
    for row in dict.fromkeys(reversed(output.splitlines())):
        row = row[:_LONGEST_LINE]
        if missing := re.search(r"([\w.+-]+): (?:command )?not found", row):
            yield from _missing_program(missing[1], plan)
        for pattern, writing in kinds:
            if re.search(pattern, row):
                names = re.findall(_QUOTED, row) or re.findall(_BETWEEN_COLONS, row)[-1:]
                for name in names + re.findall(_ABSOLUTE, row) * (not names):
                    path = os.path.normpath(os.path.join(plan.call.cwd, name))
                    # Only a top-level name is looked up on the host: see `diagnose`.
                    if os.path.lexists("/" + path.split("/")[1]) and (denial := diagnose(path, writing, plan, way)):
                        yield str(denial)
                if writing and not names and plan.view.mode == "read-only":
                    yield 'the workspace is read-only; mode = "scratch" lets a gate write, and drops the writes'
                break


def _missing_program(name: str, plan: Plan) -> Iterator[str]:
    try:
        environment.find_interpreter(name, plan.env["PATH"], plan.view)
    except Refusal as refusal:
        if "read = " in refusal.message:
            yield refusal.message.removeprefix("the interpreter ")
