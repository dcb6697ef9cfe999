"""Hints: what a result suggests about the sandbox. They never change a verdict.

A hint is true, or it is not given. It also tells the caller nothing about the host: a gate can print any path, so
none that it names outside the workspace is looked up. This module has the few hints that any run may get. Those for
a failed run are read from its output, by failure.py, which a run that passes does not pay for.
"""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.kernel import Kernel, Observer, Run
from gaterunner.policy import environment, git_layout
from gaterunner.result import Result
from gaterunner.util import paths, tables, text

from . import old_pins
from .scene import MOVED, Scene

TYPE_CHECKING = False  # importing typing would cost `gaterunner run` 2.6 ms
if TYPE_CHECKING:
    from collections.abc import Iterator

MOST = 4  # more would bury the likeliest
_READ_BYTES = 1 << 14  # of each end of each stream


class Hints(Observer):
    name = "the search for hints"

    def __init__(self, kernel: Kernel | None = None) -> None:
        self._kernel = kernel
        self._script: list[str] = []
        self._settings: list[str] = []
        self._standing: list[str] = []  # true of every run, until the operator acts

    def on_start(self, run: Run, so_far: Result) -> None:
        """These do not depend on what the gate does."""
        self._script = list(_about_the_script(run.plan.call.script))
        if run.strategy.runner:
            scene = Scene.of(run, self._kernel)
            self._settings = list(_settings_above(scene))
            self._standing += [*_about_borrowed_links(scene), *_about_an_unseen_python(scene)]
        if advice := old_pins.advice(run.plan.policy):
            self._standing.append(advice)

    def on_end(self, run: Run | None, result: Result) -> list[str]:
        if run is None or (result.exit_code is None and result.signal is None):  # the gate never ran
            return []
        of_sandbox = self._settings
        if run.strategy.runner and result.status != "passed":
            of_sandbox = of_sandbox + _about_the_failure(run, result, Scene.of(run, self._kernel))
        found = [*_about_the_output(run, result), *self._script, *_likeliest(of_sandbox), *self._standing]
        return list(dict.fromkeys(found))


def _about_the_output(run: Run, result: Result) -> Iterator[str]:
    for stream in run.output.streams:
        if stream.problem:
            yield f"{stream.name} could not be spilled: {stream.problem}"
    if result.code != "OUTPUT_LOOP" and run.output.is_looping():
        yield "the output ends in the same few lines, over and over: the gate may be stuck in a loop"


def _about_the_script(path: str) -> Iterator[str]:
    script = paths.peek(path) if path.endswith(".sh") else ""
    if "\r\n" in script:
        yield "the script has CRLF line endings, which the shell takes as part of each command; save it with LF"
    if script.startswith("\ufeff"):
        yield "the script starts with a byte order mark (BOM), which the shell takes as a command; save it without"


def _about_borrowed_links(scene: Scene) -> Iterator[str]:
    """A gate that finds no files may well pass, so even a pass gets this hint."""
    if scene.is_moved and (folders := scene.borrowed()):
        yield text.line(
            f"on Landlock a borrowed folder is a link ({', '.join(folders)}), so `find` sees none of its files and "
            "git lists it as untracked; if that matters to this gate, take it out of the policy's `borrow`"
        )


def _about_an_unseen_python(scene: Scene) -> Iterator[str]:
    """A shell takes the next python3 on PATH without a word, so even a pass gets this hint."""
    access = scene.plan.access
    try:
        environment.find_interpreter("python3", access.workspace + "/.venv/bin", access)
    except Refusal as refusal:
        if "read = " in refusal.message:
            yield refusal.message.removeprefix("the interpreter ")


def _about_the_failure(run: Run, result: Result, scene: Scene) -> list[str]:
    from . import failure

    streams = reversed(run.output.streams)
    ends = [end for stream in streams for end in (stream.head[:_READ_BYTES], bytes(stream.tail[-_READ_BYTES:]))]
    said = text.decode(b"\n".join(ends))
    return [*_about_lent_objects(said, scene), *failure.hints(said, result, scene)]


def _about_lent_objects(said: str, scene: Scene) -> Iterator[str]:
    """A clone made with --shared or --reference names the folder itself, so only the operator can let gates read it."""
    access = scene.plan.access
    if "alternate" in said and (
        lent := [path for path in git_layout.alternates(access.workspace) if not access.shows(path)]
    ):
        yield text.line(
            f"this clone borrows git's objects from {text.listed(lent)}; gates may read there once the operator "
            "has run `gaterunner trust`"
        )


def _likeliest(found: list[str]) -> list[str]:
    # However many paths the move broke, the cause and the remedy are one.
    found = list(dict.fromkeys(found))
    repeats = [hint for hint in found if hint.startswith(MOVED)][1:]
    return [hint for hint in found if hint not in repeats][:MOST]


def _settings_above(scene: Scene) -> Iterator[str]:
    """A tool that misses its settings falls back on its defaults without a word, so even a pass gets this hint."""
    access = scene.plan.access
    if not (repository := scene.repository()):
        return
    for folder in (folder for folder in paths.ancestors(access.workspace) if paths.within(folder, repository)):
        for name, marks in tables.load("hints")["inherited"].items():
            if not (theirs := paths.peek(file := os.path.join(folder, name))):
                continue
            ours = paths.peek(os.path.join(access.workspace, name))
            if not any(mark in theirs and not (ours and mark in ours) for mark in marks):
                continue
            if scene.is_moved:
                yield text.line(
                    f"{MOVED}, so tools do not find {file}; install bwrap, or make {repository} the workspace"
                )
            elif not access.shows(file):
                yield scene.only_a_part()
