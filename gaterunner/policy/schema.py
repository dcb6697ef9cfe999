"""The shape of gaterunner.toml. Each checker takes a value and its key, and returns the value normalised."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Iterable
from typing import Any

from gaterunner.util import tables
from gaterunner.util.text import listed, quoted

from . import globs
from .model import GAPS, MODES, PRIVATES, REPORTS, RUNNERS

Checker = Callable[[Any, str], Any]
_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_UNITS |= {"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40}
_MOST = 1 << 50  # more than any host has, and well within the kernel's integers

# Bounds on the work of loading a policy, which a caller may have written. Each is far above any real one.
_MOST_KEY_PARTS = 16  # tomllib takes quadratic time and memory on a.b.c...
_MOST_ITEMS = 60_000
_MOST_PATH_CHARS = 4095
_MOST_PATTERN_COST = 60_000  # see _compile_cost
_STRING_OR_COMMENT = re.compile(
    r"""
      "{3} (?: [^"\\]++ | \\. | "(?!"") )*+ "{0,5}
    | '{3} (?: [^']++ | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n]++ | \\. )*+ "?
    | ' [^'\n]*+ '?
    | \# [^\n]*+
    """,
    re.DOTALL | re.VERBOSE,
)


class Invalid(Exception):
    """The file is not a policy; the text says why."""


def _bad_key(key: str, problem: str) -> Invalid:
    return Invalid(f"{key[:300]}: {problem}")


def suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    choices = list(known)
    close = difflib.get_close_matches(word[:100], choices[:100])
    return f"did you mean {close[0]!r}?" if close else f"use one of: {listed(choices, 100)}"


def _expect(holds: object, value: Any, key: str, wanted: str) -> Any:
    if not holds:
        raise _bad_key(key, f"must be {wanted}, not {quoted(value)}")
    return value


def _text(value: Any, key: str) -> Any:
    return _expect(isinstance(value, str) and "\0" not in value, value, key, "text in quotes, with no NUL")


def _matching(pattern: str, wanted: str) -> Checker:
    return lambda value, key: _expect(re.fullmatch(pattern, _text(value, key)), value, key, wanted)


def _one_of(*choices: str) -> Checker:
    def check(value: Any, key: str) -> Any:
        if _text(value, key) not in choices:
            raise _bad_key(key, f"{quoted(value)} is not known; {suggestion(value, choices)}")
        return value

    return check


def _list_of(item: Checker) -> Checker:
    def check(value: Any, key: str) -> Any:
        _expect(isinstance(value, list), value, key, "a list in square brackets")
        return tuple(item(each, f"{key}[{index}]") for index, each in enumerate(value))

    return check


def _map_of(name: Checker, item: Checker) -> Checker:
    def check(value: Any, key: str) -> Any:
        _expect(isinstance(value, dict), value, key, "a table")
        return {name(each, key): item(value[each], f"{key}.{each}") for each in value}

    return check


def _table(fields: dict[str, Checker], *required: str) -> Checker:
    def check(value: Any, key: str) -> Any:
        _expect(isinstance(value, dict), value, key, "a table")
        prefix = key and key + "."
        for name in value:
            if name not in fields:
                raise _bad_key(prefix + name, f"unknown key; {_home_of(name) or suggestion(name, fields)}")
        for name in required:
            if name not in value:
                raise _bad_key(prefix + name, f'missing; add {name} = "..."')
        return {name: fields[name](value[name], prefix + name) for name in value}

    return check


def _home_of(name: str) -> str | None:
    """TOML puts a key in the last table above it, so a good key is often in the wrong place."""
    if name in _LIMITS:
        return "it belongs under [limits]"
    return "it belongs at the top of the file, above every [table]" if name in _TOP else None


def _flag(value: Any, key: str) -> Any:
    return _expect(isinstance(value, bool), value, key, "true or false, with no quotes")


def _seconds(value: Any, key: str) -> Any:
    _expect(type(value) in (int, float) and 0 < value <= _MOST, value, key, "a number of seconds above 0")
    return float(value)


def _count(least: int) -> Checker:
    wanted = f"a whole number, at least {least}"
    return lambda value, key: _expect(type(value) is int and least <= value <= _MOST, value, key, wanted)


def _size(value: Any, key: str) -> Any:
    count = value
    match = isinstance(value, str) and re.fullmatch(r"(\d{1,16}(?:\.\d+)?) *([a-z]*)", value.lower())
    if match and match[2] in _UNITS:
        count = int(float(match[1]) * _UNITS[match[2]])
    _expect(type(count) is int and 0 < count <= _MOST, value, key, 'bytes above 0, or text such as "512MiB"')
    return count


def _path(value: Any, key: str) -> Any:
    return _expect(0 < len(_text(value, key)) <= _MOST_PATH_CHARS, value, key, "a path")


def _inner_path(value: Any, key: str) -> Any:
    """By its spelling. Whoever uses it must still follow no link."""
    is_inside = _path(value, key)[0] not in "/~" and ".." not in value.split("/")
    return _expect(is_inside, value, key, 'a path from the workspace, with no ".."')


def _one_folder(which: str) -> Checker:
    def check(value: Any, key: str) -> Any:
        parts = os.path.normpath(_inner_path(value, key)).split("/")
        is_folder = not globs.is_glob(value) and parts != ["."] and ".git" not in parts
        return _expect(is_folder, value, key, f"one folder {which}, with no wildcard")

    return check


def _interpreter(value: Any, key: str) -> Any:
    wanted = 'one program, such as "python3", with no flags: the script is always its first argument'
    # Only a path may hold a space, and nothing in it may look like an option.
    words = _text(value, key).split() if isinstance(value, str) else []
    is_program = words and value == value.strip() and (len(words) == 1 or "/" in words[0])
    is_program = is_program and not any(word.startswith("-") for word in words)
    return _expect(is_program, value, key, wanted)


def _syscall(value: Any, key: str) -> Any:
    denied = [name for row in tables.load("syscalls")["deny"] for name in row["names"]]
    if _text(value, key) not in denied:
        import pyseccomp

        if pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, value) == -1:
            raise _bad_key(key, f"{quoted(value)} is not a system call; {suggestion(value, denied)}")
    return value


def _connection(value: Any, key: str) -> Any:
    from . import network

    try:
        return network.normalise(_text(value, key))
    except ValueError as error:
        raise _bad_key(key, str(error)) from None


def _version(value: Any, key: str) -> Any:
    return _expect(type(value) is int and value == 1, value, key, "1 (a later one needs a later gaterunner)")


def _fault(value: Any, key: str) -> Any:
    fault = _FAULT(value, key)
    if ("write" in fault) == ("patch" in fault):
        raise _bad_key(key, "needs either write or patch, and not both")
    return fault


def _gate_env(value: Any, key: str) -> Any:
    """As [env], or plainly NAME = "value"."""
    is_plain = isinstance(value, dict) and not value.keys() & {"pass", "set"}
    return {"set": _VARIABLES(value, key)} if is_plain else _ENV(value, key)


_variable = _matching(r"[^=]+", "a variable's name")
_gate_name = _matching(r"\w[\w.:-]{0,99}", "a name of letters, digits and _ . : -")
_PATHS = _list_of(_path)
_VARIABLES = _map_of(_variable, _text)
_ENV = _table({"pass": _list_of(_variable), "set": _VARIABLES})
_FAULT = _table({"name": _text, "write": _map_of(_path, _text), "patch": _path, "expect": _text}, "name")
_LIMITS = {
    "timeout_s": _seconds,
    "max_timeout_s": _seconds,
    "output_bytes": _size,
    "spill_bytes": _size,
    "memory": _size,
    "processes": _count(1),
    "tmp_bytes": _size,
    "cache_bytes": _size,
    "max_args": _count(0),
    "max_arg_chars": _count(1),
    "output_loop": _one_of("hint", "stop"),
}
_GATE = {
    "script": _path,
    "description": _text,
    "argv": _list_of(_text),
    "allow_args": _list_of(_text),
    "inputs": _PATHS,
    "needs": _list_of(_gate_name),
    "mode": _one_of(*MODES),
    "timeout_s": _seconds,
    "env": _gate_env,
    "faults": _list_of(_fault),
    "report": _one_of(*REPORTS),
    "cache": _flag,
    "outputs": _list_of(_one_folder('of the build\'s own, such as "build"')),
    "connect": _list_of(_connection),
    "keep": _list_of(_inner_path),
    "manual": _flag,
    "may_fail": _list_of(_text),
}
_TOP = {
    "version": _version,
    "mode": _one_of(*MODES),
    "roots": _PATHS,
    "runner": _one_of("auto", *RUNNERS),
    "accept_gaps": _list_of(_one_of(*GAPS)),
    "network": _one_of("none", "host"),
    "scratch": _one_of("auto", "copy"),
    "borrow": _list_of(_one_folder('that gates only read, such as "data"')),
    "read": _PATHS,
    "write": _PATHS,
    "protect": _PATHS,
    "hide": _PATHS,
    "judges": _PATHS,
    "tests": _list_of(_inner_path),
    "require_tests": _flag,
    "connect": _list_of(_connection),
    "private": _list_of(_one_of(*PRIVATES)),
    "allow_syscalls": _list_of(_syscall),
    "interpreters": _map_of(_matching(r"\.[^./]+", 'keyed by extensions such as ".py"'), _interpreter),
    "env": _ENV,
    "limits": _table(_LIMITS),
    "gates": _map_of(_gate_name, _table(_GATE, "script")),
}


def parse(source: bytes) -> dict[str, Any]:
    """The TOML document, in bounded time. Raises Invalid."""
    try:
        text = source.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise Invalid("is not UTF-8 text; save it as UTF-8") from None
    syntax = _STRING_OR_COMMENT.sub("", text)
    if sum(map(syntax.count, "=,.[")) > _MOST_ITEMS:
        raise Invalid(f"has more than {_MOST_ITEMS:,} keys and values; a policy is a short text file")
    if text.count("\\") > _MOST_ITEMS:
        raise Invalid(f"has more than {_MOST_ITEMS:,} backslashes; put a large fault in a patch file")
    if any(piece.count(".") >= _MOST_KEY_PARTS for piece in re.split("[=,\n]", syntax)):
        raise Invalid(f"has a key of more than {_MOST_KEY_PARTS} parts, or text that lacks its quotes")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"is not valid TOML: {str(error)[:300]}{_unseen_cause(syntax)}") from None


def _unseen_cause(syntax: str) -> str:
    """Text that was pasted from a web page, or saved with old line ends, looks right in an editor."""
    if found := re.search(r"[^\0-\x7f]|\r(?!\n)", syntax):
        return f"; it has the character {found[0]!a} outside quotes, so type that place again"
    return ""


def validate(document: dict[str, Any]) -> dict[str, Any]:
    """The document normalised: lists as tuples, sizes as bytes. Raises Invalid."""
    try:
        given: dict[str, Any] = _table(_TOP)(document, "")
    except (ValueError, RecursionError):  # from spelling out a wrong value for the message
        raise Invalid("holds a number that is far too long, or lists nested far too deep") from None
    gates = given.get("gates", {})
    _check_needs({name: gate.get("needs", ()) for name, gate in gates.items()})
    _check_manual(gates)
    _check_patterns(given)
    return given


def _check_manual(gates: dict[str, Any]) -> None:
    for name, gate in gates.items():
        for other in gate.get("needs", ()):
            if gates[other].get("manual") and not gate.get("manual"):
                raise _bad_key(f"gates.{name}.needs", f"{other} is manual, so only a manual gate may need it")


def _check_patterns(given: dict[str, Any]) -> None:
    """Regular expressions must compile, and neither they nor the globs may take long to."""
    expressions: dict[str, str] = {}  # each with its key
    wildcards = [glob for key in ("judges", "tests", "protect", "hide") for glob in given.get(key, ())]
    for name, gate in given.get("gates", {}).items():
        wildcards += gate.get("inputs", ()) + gate.get("keep", ())
        for index, pattern in enumerate(gate.get("allow_args", ())):
            expressions[pattern] = f"gates.{name}.allow_args[{index}]"
        for index, fault in enumerate(gate.get("faults", ())):
            if "expect" in fault:
                expressions[fault["expect"]] = f"gates.{name}.faults[{index}].expect"
    parts = {part for glob in wildcards for part in glob.split("/") if globs.is_glob(part)}
    if sum(map(_compile_cost, [*expressions, *parts])) > _MOST_PATTERN_COST:
        raise Invalid("its patterns and globs are too many or too long together; use fewer, and simpler ones")
    for pattern, key in expressions.items():
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError, ValueError) as error:
            raise _bad_key(key, f"{quoted(pattern)} is not a regular expression ({error})") from None


def _compile_cost(pattern: str) -> int:
    """In units of one plain character. `re` builds a table for each [class], and fills it one letter at a time."""
    wide_ranges = re.findall(r"-(?:[^\0-\xff]|\\[uUN])", pattern) if "[" in pattern else []
    return len(pattern) + 40 * pattern.count("[") + 2000 * len(wide_ranges)


def _check_needs(needs: dict[str, tuple[str, ...]]) -> None:
    import graphlib

    for name, others in needs.items():
        for other in others:
            if other not in needs:
                raise _bad_key(f"gates.{name}.needs", f"no gate is named {other!r}; {suggestion(other, needs)}")
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise _bad_key(f"gates.{cycle[0]}.needs", f"a cycle, {' -> '.join(cycle)}; remove a link") from None
