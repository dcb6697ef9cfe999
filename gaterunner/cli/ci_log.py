"""Keep what gaterunner prints from being obeyed by a CI job's runner.

GitHub's runner reads a job's output for commands: `::name::` at the start of a line, and `##[name]` anywhere in
one. A test's name or output could use them to mask a verdict, or to forge an annotation. Azure Pipelines and
TeamCity have the like. One character of each such command is spelled as an escape, which in JSON changes no value.
"""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_BRACKETED = re.compile(r"(##(?:vso|teamcity)?)\[")
_AT_LINE_START = re.compile(r"(?:^|(?<=[\r\n]))([^\S\r\n]*)::")
_BEGUN = re.compile(r"(?:#[#a-z]{0,9}|:)\Z")  # perhaps the first part of a command


def inert(words: str) -> str:
    return _AT_LINE_START.sub(r"\1\\u003a:", _BRACKETED.sub(r"\1\\u005b", words))


def _unfinished(begun: str, words: str) -> str:
    """Return the words, with an escape if they would finish a command that an earlier write has begun."""
    if begun == ":":
        return re.sub(r"^:", r"\\u003a", words)
    return inert(begun + words)[len(begun) :]


class InertStream:
    """A text stream that passes each write through `inert`. Streams that may share a pipe share `last_written`."""

    def __init__(self, stream: TextIO, last_written: list[str]) -> None:
        self._stream, self._last_written = stream, last_written

    def write(self, words: str) -> int:
        safe = inert(words)
        if begun := _BEGUN.search(self._last_written[0]):
            safe = _unfinished(begun[0], safe)
        self._stream.write(safe)
        self._last_written[0] = (self._last_written[0] + safe[-16:])[-16:]
        return len(words)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _is_a_file(stream: TextIO) -> bool:
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:  # it has no descriptor
        return False


@contextmanager
def guarded() -> Iterator[None]:
    """Make the standard streams inert within this block. One that goes to a file is no log, and is left alone."""
    before = sys.stdout, sys.stderr
    last_written = [""]
    sys.stdout, sys.stderr = (stream if _is_a_file(stream) else InertStream(stream, last_written) for stream in before)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = before
