"""Turn a gate's `allow_args` into examples, since a caller reads those more easily than regular expressions."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Sequence
from re import _parser  # type: ignore[attr-defined]  # the only way to see a pattern as `re` sees it
from typing import Any

from gaterunner.util import patterns, text

_MOST_SHOWN = 12
_MOST_TRIED = 60  # for each pattern, and each part of one
_LONGEST = 60
_FILLERS = ("path/or/name", "name", "1", "NAME")  # tried in turn for a part that takes almost anything


def advice(allow_args: Sequence[str], refusal: str) -> str:
    """Return the end of a refusal's message. The examples that are most like the argument that it quotes come first."""
    try:
        found = list(dict.fromkeys(example for pattern in allow_args for example in examples(pattern)))
    except (patterns.TooSlow, RecursionError):
        found = []
    if not found:
        return f"each must match one of: {text.listed(list(allow_args))}"
    alike = difflib.get_close_matches(refusal.partition("'")[2].rstrip("'")[:_LONGEST], found, 3)
    return "it takes arguments such as " + text.listed(list(map(repr, dict.fromkeys(alike + found))), _MOST_SHOWN)


def examples(pattern: str) -> list[str]:
    """Return texts that the pattern matches, about one for each of its alternatives. Raises TooSlow."""
    guesses = [guess for guess in dict.fromkeys(_spellings(_parser.parse(pattern), True)) if 0 < len(guess) <= _LONGEST]
    if patterns.first_unmatched([pattern], guesses) is None:
        return guesses
    # A look-ahead forbids some. Each try of a slow pattern would start a process, so only a few are made.
    return [guess for guess in guesses[:_MOST_SHOWN] if patterns.first_unmatched([pattern], [guess]) is None]


def _spellings(nodes: Any, is_first: bool = False) -> list[str]:
    """Guess at the texts that a parsed pattern matches. Conditions such as look-aheads are ignored."""
    found = [""]
    for operator, operand in nodes:
        joined = map("".join, itertools.product(found, _choices(str(operator), operand, is_first and found == [""])))
        found = [each[: _LONGEST + 1] for each in itertools.islice(joined, _MOST_TRIED)]
    return found


def _choices(operator: str, operand: Any, is_first: bool) -> list[str]:
    """Return the spellings of one part of a pattern. `is_first` says that no character comes before it."""
    match operator:
        case "LITERAL":
            return [chr(operand)]
        case "ANY" | "NOT_LITERAL":
            return ["a"]
        case "IN":
            return _members(operand)
        case "BRANCH":
            return [each for branch in operand[1] for each in _spellings(branch)]
        case "SUBPATTERN":
            return _spellings(operand[-1])
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least, most, body = operand
            if most > len(_FILLERS[0]) and (filler := _filler(body, is_first)):
                return [filler]
            return [each * min(least, _LONGEST) for each in _spellings(body)] if least else [""]
    return [""]


def _members(items: Any) -> list[str]:
    """Return each letter of a class such as [qvx], or one member of a wider one."""
    if all(str(kind) == "LITERAL" for kind, _ in items):
        return [chr(value) for _, value in items]
    return [next((each for each in "a1A-_. " if _admits(items, each)), "a")]


def _filler(body: Any, is_first: bool) -> str | None:
    """Return a word to stand for a repeat of one wide class, such as \\w+ or .*."""
    if len(body) != 1:
        return None
    operator, operand = str(body[0][0]), body[0][1]
    if operator in ("ANY", "NOT_LITERAL"):
        return _FILLERS[0] if is_first else "name"
    if operator == "IN":
        return next((word for word in _FILLERS if all(_admits(operand, each) for each in word)), None)
    return None


def _admits(items: Any, character: str) -> bool:
    classes = {"CATEGORY_DIGIT": r"\d", "CATEGORY_WORD": r"\w", "CATEGORY_SPACE": r"\s", "CATEGORY_NOT_SPACE": r"\S"}
    is_member = any(
        (str(kind) == "LITERAL" and value == ord(character))
        or (str(kind) == "RANGE" and value[0] <= ord(character) <= value[1])
        or (str(kind) == "CATEGORY" and re.fullmatch(classes.get(str(value), "(?!)"), character))
        for kind, value in items
    )
    return is_member != (str(items[0][0]) == "NEGATE")
