"""How a gate's script starts its test runner, as far as can be told by reading it.

The same arguments do different things in different scripts. `pytest "$@"` runs the one test that it is given,
`pytest tests "$@"` runs them all, and `pytest` alone never sees the arguments. Nothing here bears on confinement or
on a verdict: a wrong guess only makes a rerun take in more tests, or none be offered.
"""

from __future__ import annotations

import itertools
import os
import re
import shlex
from dataclasses import dataclass

from gaterunner.policy.model import Gate, Policy
from gaterunner.util import paths

_MOST_CHARS = 1 << 14
_ARGUMENTS = re.compile(r"\$\{?[@*1]")
_CD = re.compile(r"""(?:^|[;&(])[ \t]*cd[ \t]+(?:"([^"$`\n]+)"|'([^'\n]+)'|([^\s;&|$`"')]+))""", re.MULTILINE)
_SEPARATORS = frozenset({";", "&&", "||", "|", "&", "(", ")"})
# The word after one of these is its value, and no path of tests.
_TAKES_A_PATH = re.compile(
    r"-[copmkrst]|[<>]+|--(config|root|rootdir|rootDir|cov|cov-config|ignore|deselect|confcutdir|basetemp|import"
    r"|require|loader|env-file|test-reporter|dir|project|test-dir|manifest-path|directory|prefix|source)"
)
_PROGRAMS = frozenset({"pytest", "py.test", "unittest", "--test", "jest", "vitest", "mocha", "test"})


@dataclass(frozen=True)
class Script:
    text: str = ""  # without its comments
    folder: str = ""  # the folder to which it changes
    passes_arguments: bool = True
    before: tuple[str, ...] = ()  # the runner's words ahead of a caller's arguments
    names_tests_before: bool = False  # one of those is a file or a folder of tests
    names_tests_after: bool = False


def read(policy: Policy, gate: Gate, root: str | None = None) -> Script:
    """Read a gate's script. `root` is the folder that holds the files, if the workspace does not."""
    root = root or policy.workspace
    source = paths.peek(paths.absolute(gate.script, root))[:_MOST_CHARS].replace("\\\n", " ")
    lines = [line for line in source.splitlines() if not line.lstrip().startswith("#")]
    text = "\n".join(lines)
    folder, before = "", list(gate.argv)
    after: list[str] = []
    if gate.script.endswith((".sh", ".bash")):
        passing = [line for line in lines if _ARGUMENTS.search(line)]
        if moved := _CD.search(text):
            folder = os.path.normpath(moved[1] or moved[2] or moved[3])
        if passing:
            ahead, after = _around_arguments(passing[-1])
            before = ahead + before
    else:
        passing = [line for line in lines if "argv" in line or "pytest.main()" in line or "unittest.main(" in line]
    if folder == "." or folder.startswith(("/", "..")):
        folder = ""
    start = os.path.join(root, folder)
    return Script(
        text=text,
        folder=folder,
        passes_arguments=bool(passing),
        before=tuple(before),
        names_tests_before=_names_tests(before, start),
        names_tests_after=_names_tests(after, start),
    )


def _around_arguments(line: str) -> tuple[list[str], list[str]]:
    """Return the words that the runner gets before "$@", and after it."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:  # a quotation that began on an earlier line
        return [], []
    for _, group in itertools.groupby(words, key=_SEPARATORS.__contains__):
        command = list(group)
        at = next((at for at, word in enumerate(command) if _ARGUMENTS.search(word)), None)
        program = next((n for n, word in enumerate(command[:at]) if os.path.basename(word) in _PROGRAMS), None)
        if at is not None and program is not None:
            return command[program + 1 : at], command[at + 1 :]
    return [], []


def _names_tests(words: list[str], start: str) -> bool:
    for previous, word in itertools.pairwise(["", *words]):
        if word.startswith(("-", "$")) or _TAKES_A_PATH.fullmatch(previous) or not word:
            continue
        if "*" in word or os.path.lexists(os.path.join(start, word)):
            return True
    return False
