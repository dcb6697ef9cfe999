"""Checkers for the values in gaterunner.toml.

Each takes a value and the name of its key, and returns the value normalised, or raises Invalid. Every call imports
this module by way of keys.py, and few calls check anything. So what is slow to import is imported where it is used.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from gaterunner.util import tables
from gaterunner.util.text import listed, quoted

from . import globs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Checker = Callable[[Any, str], Any]

_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_UNITS |= {"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40}
_MOST = 1 << 50  # more than any host has, and well within Linux's integers
_MOST_PATH_CHARS = 4095


class Invalid(Exception):
    """The file is not a policy; the text says why."""


def bad_key(key: str, problem: str) -> Invalid:
    return Invalid(f"{key[:300]}: {problem}")


def suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    choices = list(known)
    close = difflib.get_close_matches(word[:100], choices[:100])
    return f"did you mean {close[0]!r}?" if close else f"use one of: {listed(choices, 100)}"


def expect(holds: object, value: Any, key: str, wanted: str) -> Any:
    if not holds:
        raise bad_key(key, f"must be {wanted}, not {quoted(value)}")
    return value


def text(value: Any, key: str) -> Any:
    return expect(isinstance(value, str) and "\0" not in value, value, key, "text in quotes, with no NUL")


def matching(pattern: str, wanted: str) -> Checker:
    def check(value: Any, key: str) -> Any:
        import re

        return expect(re.fullmatch(pattern, text(value, key)), value, key, wanted)

    return check


def one_of(*choices: str) -> Checker:
    def check(value: Any, key: str) -> Any:
        if text(value, key) not in choices:
            raise bad_key(key, f"{quoted(value)} is not known; {suggestion(value, choices)}")
        return value

    return check


def list_of(item: Checker) -> Checker:
    def check(value: Any, key: str) -> Any:
        expect(isinstance(value, list), value, key, "a list in square brackets")
        return tuple(item(each, f"{key}[{index}]") for index, each in enumerate(value))

    return check


def map_of(name: Checker, item: Checker) -> Checker:
    def check(value: Any, key: str) -> Any:
        expect(isinstance(value, dict), value, key, "a table")
        return {name(each, key): item(value[each], f"{key}.{each}") for each in value}

    return check


def flag(value: Any, key: str) -> Any:
    return expect(isinstance(value, bool), value, key, "true or false, with no quotes")


def seconds(value: Any, key: str) -> Any:
    expect(type(value) in (int, float) and 0 < value <= _MOST, value, key, "a number of seconds above 0")
    return float(value)


def count(least: int) -> Checker:
    wanted = f"a whole number, at least {least}"
    return lambda value, key: expect(type(value) is int and least <= value <= _MOST, value, key, wanted)


def size(value: Any, key: str) -> Any:
    import re

    total = value
    match = isinstance(value, str) and re.fullmatch(r"(\d{1,16}(?:\.\d+)?) *([a-z]*)", value.lower())
    if match and match[2] in _UNITS:
        total = int(float(match[1]) * _UNITS[match[2]])
    expect(type(total) is int and 0 < total <= _MOST, value, key, 'bytes above 0, or text such as "512MiB"')
    return total


def path(value: Any, key: str) -> Any:
    return expect(0 < len(text(value, key)) <= _MOST_PATH_CHARS, value, key, "a path")


def inner_path(value: Any, key: str) -> Any:
    """Check that a path stays in the workspace, as it is spelled. Whoever uses it must still follow no link."""
    is_inside = path(value, key)[0] not in "/~" and ".." not in value.split("/")
    return expect(is_inside, value, key, 'a path from the workspace, with no ".."')


def one_folder(which: str) -> Checker:
    def check(value: Any, key: str) -> Any:
        parts = os.path.normpath(inner_path(value, key)).split("/")
        is_folder = not globs.is_glob(value) and parts != ["."] and ".git" not in parts
        return expect(is_folder, value, key, f"one folder {which}, with no wildcard")

    return check


def interpreter(value: Any, key: str) -> Any:
    wanted = 'one program, such as "python3", with no flags: the script is always its first argument'
    # Only a path may hold a space, and nothing in it may look like an option.
    words = text(value, key).split() if isinstance(value, str) else []
    is_program = words and value == value.strip() and (len(words) == 1 or "/" in words[0])
    is_program = is_program and not any(word.startswith("-") for word in words)
    return expect(is_program, value, key, wanted)


def syscall(value: Any, key: str) -> Any:
    denied = [name for row in tables.load("syscalls")["deny"] for name in row["names"]]
    if text(value, key) not in denied:
        import pyseccomp

        if pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, value) == -1:
            raise bad_key(key, f"{quoted(value)} is not a system call; {suggestion(value, denied)}")
    return value


def connection(value: Any, key: str) -> Any:
    from . import network

    try:
        return network.normalise(text(value, key))
    except ValueError as error:
        raise bad_key(key, str(error)) from None


def version(value: Any, key: str) -> Any:
    return expect(type(value) is int and value == 1, value, key, "1 (a later one needs a later gaterunner)")


variable = matching(r"[^=]+", "a variable's name")
gate_name = matching(r"\w[\w.:-]{0,99}", "a name of letters, digits and _ . : -")
extension = matching(r"\.[^./]+", 'keyed by extensions such as ".py"')
texts = list_of(text)
paths = list_of(path)
variables = map_of(variable, text)
