"""Tell the harmless edits of tests inside source files from the rest.

Such a test cannot be restored and run as it was approved. So the only edits that pass are those that cannot change
its outcome: a move, a new name, and added assertions.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from . import inline
from .base import InlineTest

Tokens = tuple[str, ...]

_ASSERTION = re.compile(r"(debug_)?assert\w*")
_ADDED_ASSERTIONS = re.compile(r"(?:assert\w*!\([^;{}]*\);)+")  # in a doctest, whose words are joined
# A definition takes effect in its whole block, even above itself.
_DEFINES = {"fn", "use", "const", "static", "struct", "enum", "impl", "trait", "type", "mod", "extern", "macro_rules"}
_HAS_EFFECT = _DEFINES | {"{", "=", "mut", "return", "?"}
_EXPECTS_FAILURE = re.compile(r"should_panic|compile_fail")
_ENDINGS = (("Ok", "(", "(", ")", ")", "}"), ("}",))


@dataclass(frozen=True)
class Heir:
    """Where a test went that has moved or has a new name."""

    path: str
    name: str  # its own, without its modules
    old_name: str


def heirs(old: Mapping[str, bytes], new: Mapping[str, bytes], passing: Collection[str]) -> dict[str, list[Heir]]:
    """Return the files whose tests were edited only harmlessly, each with where its moved or renamed tests went.

    `passing` names the tests that passed. Only those may be renamed, since two helpers could swap their names.
    """
    before = [(path, test) for path, content in old.items() for test in inline.tests(path, content)]
    after = [(path, test) for path, content in new.items() for test in inline.tests(path, content)]
    found: dict[str, list[Heir]] = {path: [] for path in old}
    for step in ("same", "extended", "moved", "renamed"):
        waiting: dict[object, list[tuple[str, InlineTest]]] = defaultdict(list)
        for path, test in after:
            waiting[_key(step, path, test)].append((path, test))
        lost = []
        for path, test in before:
            others = waiting[_key(step, path, test)] if step != "renamed" or _own_name(test) in passing else []
            heir = next((other for other in others if step != "extended" or _extends(other[1], test)), None)
            if heir is None:
                lost.append((path, test))
                continue
            others.remove(heir)
            if step in ("moved", "renamed"):
                found[path].append(Heir(heir[0], _own_name(heir[1]), _own_name(test)))
        before, after = lost, [each for others in waiting.values() for each in others]
    edited = {path for path, _ in before}
    return {path: moved for path, moved in found.items() if path not in edited}


def _key(step: str, path: str, test: InlineTest) -> object:
    if step == "same":
        return path, test.content
    if step == "extended":
        return path, re.sub(r"\d+$", "", test.name) if " " in test.name else test.name  # a doctest's line may move
    if step == "moved":
        return test.content
    name = _own_name(test)
    return tuple(token for token in test.content if token not in (name, f'"{name}"'))


def _own_name(test: InlineTest) -> str:
    return test.name.rpartition("::")[2]


def _extends(new: InlineTest, old: InlineTest) -> bool:
    """Say whether a test has only gained assertions, or statements after all that it did before."""
    if _EXPECTS_FAILURE.search(" ".join(old.content)):
        return False
    if "fn" not in old.content:
        is_prefix = new.content[:-1] == old.content[:-1] and new.content[-1].startswith(old.content[-1])
        return is_prefix and bool(_ADDED_ASSERTIONS.fullmatch(new.content[-1].removeprefix(old.content[-1])))
    if "test" not in old.content:
        return False
    (before, used_before), (after, used_after) = _split(old.content), _split(new.content)
    if used_before != used_after & set(before):  # a name in it now means another definition
        return False
    kept, pieces = list(_pieces(before)), list(_pieces(after))
    ending = _ENDINGS[0] if before[-len(_ENDINGS[0]) :] == _ENDINGS[0] else _ENDINGS[1]
    if after[-len(ending) :] != ending:
        return False
    at, body = 0, len(kept) - len(ending)
    ends_in_assertion = len(kept[body - 1]) > 1  # or else what follows could continue its last expression
    for piece in pieces[: -len(ending)]:
        if at < body and piece == kept[at]:
            at += 1
        elif not (_DEFINES.isdisjoint(piece) if at == body and ends_in_assertion else _is_plain_assertion(piece)):
            return False
    return at == body


def _split(content: Tokens) -> tuple[Tokens, set[str]]:
    """Return a test's code, and the names after it, which are those of the test items that it uses."""
    end = len(content) - content[::-1].index("}") if "}" in content else len(content)
    return content[:end], set(content[end:])


def _is_plain_assertion(piece: Tokens) -> bool:
    return len(piece) > 1 and _HAS_EFFECT.isdisjoint(piece)


def _pieces(tokens: Tokens) -> Iterator[Tokens]:
    """Yield each assertion as one piece, and each other token alone."""
    at = 0
    while at < len(tokens):
        end, depth = at + 1, 0
        if _ASSERTION.fullmatch(tokens[at]) and tokens[at + 1 : at + 3] == ("!", "("):
            end, depth = at + 3, 1
        while depth and end < len(tokens):
            depth += (tokens[end] == "(") - (tokens[end] == ")")
            end += 1
        yield tokens[at:end]
        at = end
