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


def inert(words: str) -> str:
    return _AT_LINE_START.sub(r"\1\\u003a:", _BRACKETED.sub(r"\1\\u005b", words))


class InertStream:
    """A text stream that passes each write through `inert`."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, words: str) -> int:
        self._stream.write(inert(words))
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
    sys.stdout, sys.stderr = (stream if _is_a_file(stream) else InertStream(stream) for stream in before)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = before
