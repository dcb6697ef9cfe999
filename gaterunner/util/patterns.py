"""Matching a policy's regular expressions in bounded time, from any thread.

`re` backtracks, so a short pattern can take years on a short text, and outside the main thread nothing can
interrupt it. So we first work out, from the pattern's shape, the most steps that it could take. If those are few,
it is matched here. If not, the same `re` matches it in a child process, which Linux ends at a limit on its CPU
time and which a cancel kills. The answers are the same either way; the child costs about as much as starting Python.

The `regex` package would not do: its time-out does not cover compiling, and it reads `x{e}` as a fuzzy match, which
admits any argument.
"""

from __future__ import annotations

import os
import re
import sys
from re import _parser  # type: ignore[attr-defined]  # the only way to see a pattern as `re` sees it

from . import work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_MOST_STEPS = 20_000_000  # for matching in this process
_MATCH_CPU_S = 1
_SEARCH_BYTES_A_SECOND = 8 << 20  # a search of a long output gets a second more for each so many

# Prints the index of the first text that no pattern matches.
_CHILD = """
import marshal, re, resource, sys
method, flags, patterns, texts, seconds, memory = marshal.load(sys.stdin.buffer)
for kind, most in (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_AS, memory):
    hard = resource.getrlimit(kind)[1]
    if hard == resource.RLIM_INFINITY or hard > most:
        resource.setrlimit(kind, (most, most))
tests = [getattr(re.compile(pattern, flags), method) for pattern in patterns]
print(next((index for index, text in enumerate(texts) if not any(test(text) for test in tests)), ""))
"""


class TooSlow(Exception):
    """There is no answer; the text says why."""


def first_unmatched(patterns: Sequence[str], texts: Sequence[str]) -> str | None:
    """Return the first text that none of the patterns matches whole. Raises TooSlow."""
    longest = max(map(len, texts), default=0)
    steps = [_steps(pattern, longest) * len(texts) for pattern in patterns]
    if sum(steps) > _MOST_STEPS:
        # The quick patterns may settle it, and spare the child.
        quick = [pattern for pattern, each in zip(patterns, steps, strict=True) if each * len(steps) <= _MOST_STEPS]
        left = [text for text in texts if not any(re.fullmatch(pattern, text) for pattern in quick)]
        index = _in_a_child("fullmatch", 0, patterns, left, _MATCH_CPU_S) if left else None
        return None if index is None else left[index]
    return next((text for text in texts if not any(re.fullmatch(pattern, text) for pattern in patterns)), None)


def search(pattern: str, text: str) -> bool:
    """Whether the pattern is found anywhere, with ^ and $ matching at each line. Raises TooSlow."""
    if _steps(pattern, len(text)) * (len(text) + 1) <= _MOST_STEPS:
        return bool(re.search(pattern, text, re.MULTILINE))
    seconds = _MATCH_CPU_S + len(text) // _SEARCH_BYTES_A_SECOND
    return _in_a_child("search", re.MULTILINE.value, [pattern], [text], seconds) is None


def _steps(pattern: str, length: int) -> int:
    try:
        return _ways(_parser.parse(pattern), length) * (len(pattern) + 1)
    except RecursionError:
        return _MOST_STEPS + 1


def _ways(nodes: Any, length: int) -> int:
    """Return an upper bound on the ways to try a parsed pattern on a text. It stops counting past the limit."""
    ways = 1
    for operator, operand in nodes:
        match str(operator):
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN" | "AT" | "FAILURE":
                choices = 1
            case "BRANCH":
                choices = sum(_ways(branch, length) for branch in operand[1])
            case "SUBPATTERN" | "ASSERT" | "ASSERT_NOT":
                choices = _ways(operand[-1], length)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = operand
                times = min(most, least + length + 1)
                choices = (times + 1) * _ways(body, length) ** min(times, _MOST_STEPS.bit_length())
            case _:
                choices = _MOST_STEPS
        ways = min(ways * choices, _MOST_STEPS + 1)
    return ways


def _in_a_child(method: str, flags: int, patterns: Sequence[str], texts: Sequence[str], seconds: int) -> int | None:
    import marshal
    import subprocess
    import tempfile

    # Not a virtual environment's Python, whose pyvenv.cfg may lie in the workspace.
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    memory = (512 << 20) + 8 * sum(map(len, texts))
    with tempfile.TemporaryFile() as question:
        # marshal takes no subclass of str, such as an enum's member.
        marshal.dump((method, flags, list(patterns), list(map("".join, texts)), seconds, memory), question)
        question.seek(0)
        command = [python, "-I", "-S", "-c", _CHILD]
        with subprocess.Popen(command, stdin=question, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            try:
                while True:
                    work.check()
                    try:
                        answer = child.communicate(timeout=0.05)[0].strip()
                        break
                    except subprocess.TimeoutExpired:
                        pass
            finally:
                child.kill()
    if child.returncode:
        raise TooSlow(
            f"matching was given up after {seconds} s of CPU time, or for lack of memory; "
            "a repeat inside a repeat, as in (\\w+/?)+, can take years, so write the pattern without one"
        )
    return int(answer) if answer else None
