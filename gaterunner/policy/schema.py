"""Parse gaterunner.toml in bounded time, and check its tables. keys.py says which keys each table may hold."""

from __future__ import annotations

import re
import tomllib
from typing import TYPE_CHECKING, Any

from gaterunner.util.text import quoted

from . import checkers, globs, keys
from .checkers import Invalid, bad_key, suggestion

if TYPE_CHECKING:
    from .checkers import Checker

# Bounds on the work of loading a policy, which a caller may have written. Each is far above any real one.
_MOST_KEY_PARTS = 16  # tomllib takes quadratic time and memory on a.b.c...
_MOST_ITEMS = 60_000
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


def _table(table: dict[str, keys.Key], *required: str, **others: Checker) -> Checker:
    """Return the checker of a table. `others` are the checkers of its entries that are no keys, such as subtables."""
    fields = {name: key.check for name, key in table.items()} | others

    def check(value: Any, key: str) -> Any:
        checkers.expect(isinstance(value, dict), value, key, "a table")
        prefix = key and key + "."
        for name in value:
            if name not in fields:
                raise bad_key(prefix + name, f"unknown key; {_home_of(name) or suggestion(name, fields)}")
        for name in required:
            if name not in value:
                raise bad_key(prefix + name, f'missing; add {name} = "..."')
        return {name: fields[name](value[name], prefix + name) for name in value}

    return check


def _home_of(name: str) -> str | None:
    """Say where a misplaced key belongs. TOML puts a key in the last table above it, so this happens often."""
    if name in keys.LIMITS:
        return "it belongs under [limits]"
    if name in keys.POLICY or name in _OTHERS:
        return "it belongs at the top of the file, above every [table]"
    return None


def _fault(value: Any, key: str) -> Any:
    fault = _FAULT(value, key)
    if ("write" in fault) == ("patch" in fault):
        raise bad_key(key, "needs either write or patch, and not both")
    return fault


def _gate_env(value: Any, key: str) -> Any:
    """Check a gate's `env`, which is written like [env], or as a plain table of variables."""
    is_plain = isinstance(value, dict) and not value.keys() & {"pass", "set"}
    return {"set": checkers.variables(value, key)} if is_plain else _ENV(value, key)


_ENV = _table(keys.ENV)
_FAULT = _table(keys.FAULT, "name")
_GATE = _table(keys.GATE, "script", env=_gate_env, faults=checkers.list_of(_fault))
_OTHERS = {
    "version": checkers.version,
    "env": _ENV,
    "limits": _table(keys.LIMITS),
    "gates": checkers.map_of(checkers.gate_name, _GATE),
}
_POLICY = _table(keys.POLICY, **_OTHERS)


def parse(source: bytes) -> dict[str, Any]:
    """Parse the TOML document, in bounded time. Raises Invalid."""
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
    """Check the document, and return it with lists as tuples and sizes as bytes. Raises Invalid."""
    try:
        given: dict[str, Any] = _POLICY(document, "")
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
                raise bad_key(f"gates.{name}.needs", f"{other} is manual, so only a manual gate may need it")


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
            raise bad_key(key, f"{quoted(pattern)} is not a regular expression ({error})") from None


def _compile_cost(pattern: str) -> int:
    """Estimate the work of compiling a pattern, in plain characters. `re` fills a table for each [class]."""
    wide_ranges = re.findall(r"-(?:[^\0-\xff]|\\[uUN])", pattern) if "[" in pattern else []
    return len(pattern) + 40 * pattern.count("[") + 2000 * len(wide_ranges)


def _check_needs(needs: dict[str, tuple[str, ...]]) -> None:
    import graphlib

    for name, others in needs.items():
        for other in others:
            if other not in needs:
                raise bad_key(f"gates.{name}.needs", f"no gate is named {other!r}; {suggestion(other, needs)}")
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise bad_key(f"gates.{cycle[0]}.needs", f"a cycle, {' -> '.join(cycle)}; remove a link") from None
