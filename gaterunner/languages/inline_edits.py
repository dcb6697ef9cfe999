"""Tell the harmless edits of tests inside source files from the rest.

Such a test cannot be restored and run as it was approved. So the only edits that pass are those that cannot change
its outcome: a move, a new name or layout, and added assertions.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile

from . import inline
from .base import InlineTest

Tokens = tuple[str, ...]

_MOST_CANDIDATES = 40
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\w+|\S""")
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
    id_ending: str  # how the id of its case must end. It is empty for a helper, or for a doctest with no name


@dataclass(frozen=True)
class _Found:
    path: str
    test: InlineTest
    text: str

    @property
    def name(self) -> str:
        """Its name, without a line number, which moves with every edit above it."""
        return re.sub(r" \d+$", "", self.test.name)

    @property
    def own_name(self) -> str:
        return self.name.rpartition("::")[2]


def heirs(old: Mapping[str, bytes], new: Mapping[str, bytes], passing: Collection[str]) -> dict[str, list[Heir]]:
    """Return the files whose tests were edited only harmlessly, each with where its moved or renamed tests went.

    `passing` names the tests that passed. Only those may be renamed, since two helpers could swap their names.
    """
    before, after = _tests(old), _tests(new)
    found: dict[str, list[Heir]] = {path: [] for path in old}
    for key in (_unchanged, _place, _content, _all_but_name):
        waiting: dict[object, list[_Found]] = defaultdict(list)
        for each in after:
            waiting[key(each)].append(each)
        lost = []
        for each in before:
            others = waiting[key(each)] if key is not _all_but_name or each.own_name in passing else []
            fitting = (
                other for other in others[:_MOST_CANDIDATES] if key is not _place or _extends(other.test, each.test)
            )
            if (heir := next(fitting, None)) is None:
                lost.append(each)
                continue
            others.remove(heir)
            if (heir.path, heir.name) != (each.path, each.name):
                doctest = re.fullmatch(r"doctest of ([\w.]+)", heir.name)
                ending = heir.own_name if each.own_name in passing else doctest[1] if doctest else ""
                found[each.path].append(Heir(heir.path, ending))
        before, after = lost, [each for others in waiting.values() for each in others]
    edited = {each.path for each in before}
    return {path: moved for path, moved in found.items() if path not in edited}


def _tests(files: Mapping[str, bytes]) -> list[_Found]:
    found = []
    for path, content in files.items():
        text = content.decode(errors="surrogateescape")
        found += [_Found(path, test, text[test.start : test.end]) for test in inline.tests(path, content)]
    return found


def _place(found: _Found) -> object:
    return found.path, found.name


def _unchanged(found: _Found) -> object:
    return _place(found), _content(found)


def _content(found: _Found) -> object:
    """Return what a test says. The code of a `>>>` example may be laid out anew, and its output may not."""
    rows = [row.strip() for row in found.text.strip().split("\n")]
    if not rows[0].startswith(">>>"):
        return found.test.content
    count = 1 + len(list(takewhile(lambda row: row.startswith("..."), rows[1:])))
    context = found.test.content[len(found.text.split()) :]  # the earlier examples that bind its names
    return _code(" ".join(row[3:] for row in rows[:count])), tuple(rows[count:]), _code(" ".join(context))


def _code(text: str) -> Tokens:
    return tuple(token.replace('"', "'") for token in _TOKEN.findall(re.sub(r",\s*(?=[)\]}])", "", text)))


def _all_but_name(found: _Found) -> object:
    return tuple(token for token in found.test.content if token not in (found.own_name, f'"{found.own_name}"'))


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
