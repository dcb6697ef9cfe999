"""Show live progress on a terminal. It leaves nothing on the screen."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gaterunner.gates.check import Progress
from gaterunner.result import Result
from gaterunner.util.text import line


@contextmanager
def shown(wanted: bool) -> Iterator[Progress | None]:
    """Show a line for each gate that has started."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
    )
    terminal = console.Console(stderr=True)
    with progress.Progress(*columns, console=terminal, transient=True, redirect_stdout=False) as display:
        tasks: dict[str, progress.TaskID] = {}

        def update(name: str, event: Result | str | None) -> None:
            if event is None or name not in tasks:
                tasks[name] = display.add_task(line(name), total=1)
            if event is not None:
                outcome = "skipped" if isinstance(event, str) else event.status
                display.update(tasks[name], description=f"{line(name)}: {outcome}", completed=1)

        yield update


@contextmanager
def status(command: str, wanted: bool) -> Iterator[Callable[[str], None]]:
    """Show one line that says what a command is doing."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda words: None
        return
    from rich.console import Console

    with Console(stderr=True).status(command) as shown:
        yield lambda words: shown.update(f"{command}: {words}")
