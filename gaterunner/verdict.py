"""A result in words."""

from __future__ import annotations

from .result import Result
from .text import line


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
