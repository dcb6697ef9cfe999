"""Every key of gaterunner.toml: its checker, its default, whether it needs trust, and whether it holds on copies.

A key that nobody thought about must not become a way out of the sandbox. So the last two have no default, and the
schema, the list of grants and the policy for copies are all made from these tables. To add a key, add its row here
and a field of the same name in model.py.
"""

from __future__ import annotations

from collections.abc import Callable

from gaterunner.util import paths
from gaterunner.util.record import Record

from . import checkers as check
from . import secrets
from .model import GAPS, MODES, PRIVATES, READ_ONLY, REPORTS, RUNNERS, SCRATCH, wider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # Takes a value and the workspace, and returns as much of the value as is a grant. A false answer means none.
    Grant = Callable[[Any, str], object]

# What a grant does until the policy is trusted: it refuses every call, or the calls that use it, or it is ignored.
EVERY_CALL, ITS_CALLS, NO_CALL = "every call", "its calls", "no call"
_FIELDS = {"pass": "passed"}  # where Python does not allow the key's own name


class Key(Record):
    check: check.Checker
    default: Any
    needs_trust: Grant  # it is asked only about a value other than the default
    on_copies: bool  # if not, `vet` and `falsify` run their gates with the default in its place
    refuses: str = EVERY_CALL


def never(value: Any, workspace: str) -> object:
    return None


def always(value: Any, workspace: str) -> object:
    return value


def _above(ceiling: float) -> Grant:
    return lambda value, workspace: value > ceiling and value


def _wider_than_scratch(mode: str, workspace: str) -> object:
    return wider(mode, SCRATCH) and mode


def _if_outside(path: str, workspace: str) -> object:
    return not paths.within(paths.absolute(path, workspace), workspace) and path


def _those_outside(entries: tuple[str, ...], workspace: str) -> object:
    return [entry for entry in entries if _if_outside(entry, workspace)]


def _those_outside_or_hidden(entries: tuple[str, ...], workspace: str) -> object:
    hidden = [entry for entry in entries if secrets.is_named(paths.absolute(entry, workspace))]
    return [entry for entry in entries if entry in hidden or _if_outside(entry, workspace)]


def _those_named_by_path(interpreters: dict[str, str], workspace: str) -> object:
    """Return the interpreters whose own folders a trusted policy shows to its gates."""
    return {extension: program for extension, program in interpreters.items() if "/" in program}


def _limit(checker: check.Checker, default: float) -> Key:
    return Key(checker, default, needs_trust=_above(default), on_copies=True)


_LONGEST_S = 600
_CONNECTIONS = check.list_of(check.connection)
_INNER_PATHS = check.list_of(check.inner_path)
_BORROWED = check.list_of(check.one_folder('that gates only read, such as "data"'))
_OUTPUTS = check.list_of(check.one_folder('of the build\'s own, such as "build"'))
_INTERPRETERS = {".py": "python3", ".js": "node", ".mjs": "node", ".sh": "bash"}

POLICY = {
    "mode": Key(check.one_of(*MODES), READ_ONLY, needs_trust=_wider_than_scratch, on_copies=False),
    "roots": Key(check.paths, ("workspace",), needs_trust=_those_outside, on_copies=True),
    "runner": Key(check.one_of("auto", *RUNNERS), "auto", needs_trust=never, on_copies=True),
    "accept_gaps": Key(check.list_of(check.one_of(*GAPS)), (), needs_trust=always, on_copies=True),
    "network": Key(check.one_of("none", "host"), "none", needs_trust=always, on_copies=True),
    "scratch": Key(check.one_of("auto", "copy"), "auto", needs_trust=never, on_copies=True),
    "borrow": Key(_BORROWED, (), needs_trust=never, on_copies=False),
    "read": Key(check.paths, (), needs_trust=_those_outside_or_hidden, on_copies=True),
    "write": Key(check.paths, (), needs_trust=always, on_copies=False),
    "protect": Key(check.paths, (), needs_trust=never, on_copies=True),
    "hide": Key(check.paths, (), needs_trust=never, on_copies=True),
    "judges": Key(check.paths, (), needs_trust=_those_outside, on_copies=True),
    "tests": Key(_INNER_PATHS, (), needs_trust=never, on_copies=True),
    "require_tests": Key(check.flag, False, needs_trust=never, on_copies=True),
    "connect": Key(_CONNECTIONS, (), needs_trust=always, on_copies=True, refuses=ITS_CALLS),
    "private": Key(check.list_of(check.one_of(*PRIVATES)), (), needs_trust=never, on_copies=True),
    "allow_syscalls": Key(check.list_of(check.syscall), (), needs_trust=always, on_copies=True),
    "interpreters": Key(
        check.map_of(check.extension, check.interpreter),
        _INTERPRETERS,
        needs_trust=_those_named_by_path,
        on_copies=True,
        refuses=NO_CALL,
    ),
}

# [env], and a gate's own `env`.
ENV = {
    "pass": Key(check.list_of(check.variable), (), needs_trust=always, on_copies=True),
    "set": Key(check.variables, {}, needs_trust=never, on_copies=True),
}

LIMITS = {
    "timeout_s": Key(check.seconds, 120, needs_trust=_above(_LONGEST_S), on_copies=True),
    "max_timeout_s": _limit(check.seconds, _LONGEST_S),
    "output_bytes": _limit(check.size, 16 << 10),  # about 4,000 tokens of a model's context
    "spill_bytes": _limit(check.size, 256 << 20),
    "memory": _limit(check.size, 4 << 30),
    "processes": _limit(check.count(1), 512),
    "tmp_bytes": _limit(check.size, 2 << 30),
    "cache_bytes": _limit(check.size, 5 << 30),
    "max_args": _limit(check.count(0), 1024),
    "max_arg_chars": _limit(check.count(1), 4096),
    "output_loop": Key(check.one_of("hint", "stop"), "hint", needs_trust=never, on_copies=True),
}

GATE = {
    "script": Key(check.path, None, needs_trust=_if_outside, on_copies=True),
    "description": Key(check.text, "", needs_trust=never, on_copies=True),
    "argv": Key(check.texts, (), needs_trust=never, on_copies=True),
    "allow_args": Key(check.texts, (), needs_trust=never, on_copies=True),
    "inputs": Key(check.paths, None, needs_trust=never, on_copies=True),
    "needs": Key(check.list_of(check.gate_name), (), needs_trust=never, on_copies=True),
    "mode": Key(check.one_of(*MODES), None, needs_trust=_wider_than_scratch, on_copies=False),
    "timeout_s": Key(check.seconds, None, needs_trust=_above(_LONGEST_S), on_copies=True),
    "report": Key(check.one_of(*REPORTS), None, needs_trust=never, on_copies=True),
    "cache": Key(check.flag, False, needs_trust=never, on_copies=True),
    "outputs": Key(_OUTPUTS, (), needs_trust=never, on_copies=True),
    "connect": Key(_CONNECTIONS, (), needs_trust=always, on_copies=True, refuses=ITS_CALLS),
    "keep": Key(_INNER_PATHS, (), needs_trust=always, on_copies=False, refuses=ITS_CALLS),
    "manual": Key(check.flag, False, needs_trust=never, on_copies=True),
    "may_fail": Key(check.texts, (), needs_trust=never, on_copies=True),
}

# Each of a gate's `faults`.
FAULT = {
    "name": Key(check.text, None, needs_trust=never, on_copies=True),
    "write": Key(check.map_of(check.path, check.text), None, needs_trust=never, on_copies=True),
    "patch": Key(check.path, None, needs_trust=_if_outside, on_copies=True),
    "expect": Key(check.text, None, needs_trust=never, on_copies=True),
}


def field(name: str) -> str:
    """Return the name that a key has in model.py."""
    return _FIELDS.get(name, name)


def fields(table: dict[str, Key], given: dict[str, Any]) -> dict[str, Any]:
    """Return the model's fields for a table: the given value of each key, or else its default."""
    return {field(name): given.get(name, key.default) for name, key in table.items()}
