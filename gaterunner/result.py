"""The result of a call: the same from the command line, the library and MCP."""

from __future__ import annotations

from gaterunner.util.record import Record
from gaterunner.util.text import line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal


class Sandbox(Record):
    """How the gate was confined. `enforcement` is "none" if it ran unconfined, or did not run."""

    mode: str
    runner: str | None
    enforcement: Literal["full", "partial", "none"]
    gaps: list[str]


class Output(Record):
    """One stream. `text` is capped and safe to print; `spill` names the file that has every byte."""

    text: str = ""
    bytes: int = 0
    truncated: bool = False
    spill: str | None = None


class Usage(Record):
    """Processor time of the whole tree, and the peak of its largest process."""

    cpu_s: float = 0.0
    max_rss_bytes: int = 0


class Change(Record):
    """A write that scratch mode dropped."""

    path: str
    kind: Literal["added", "modified", "deleted"]


class Result(Record):
    """What became of one call. Later releases may add fields and codes."""

    schema: int
    run_id: str
    status: Literal["passed", "failed", "stopped", "error", "refused"]
    code: str | None
    message: str | None
    gate: str | None
    script: str | None
    argv: list[str]
    hints: list[str]
    exit_code: int | None = None
    signal: str | None = None
    duration_s: float = 0.0
    sandbox: Sandbox | None = None
    stdout: Output = Output()
    stderr: Output = Output()
    usage: Usage = Usage()
    changes: list[Change] | None = None
    changes_omitted: int = 0

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON's types, in the shape of result.schema.json."""
        return {name: _plain(value) for name, value in vars(self).items()}


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return {name: _plain(field) for name, field in vars(value).items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def headline(result: Result) -> str:
    """One line that opens with the status."""
    if result.code:
        opening = f"{result.status}: {result.code}: {result.message}"
    else:
        opening = f"{result.status}: {result.signal or f'exit {result.exit_code}'} in {result.duration_s:.2f} s"
    if (sandbox := result.sandbox) and result.status != "error":
        gaps = f", gaps: {', '.join(sandbox.gaps)}" if sandbox.gaps else ""
        opening += f" ({sandbox.mode}, {sandbox.runner or 'no sandbox'}{gaps})"
    return line(opening)


def notes(result: Result, most_changes: int = 20) -> list[str]:
    """The hints, and the writes that scratch mode dropped."""
    rows = [f"hint: {hint}" for hint in result.hints]
    changes = result.changes or []
    rows += [f"dropped: {change.kind} {change.path}" for change in changes[:most_changes]]
    if rest := len(changes[most_changes:]) + result.changes_omitted:
        rows.append(f"dropped: {rest} more")
    return list(map(line, rows))
