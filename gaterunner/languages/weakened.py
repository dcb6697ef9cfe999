"""Compare two versions of some test files, and say which tests were removed, skipped, or check less than they did.

Each claim of an approved test must be found again: in the same test, or in whatever the change added. So a test
may be moved, renamed, split, merged or folded into a table.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Literal

from . import ids
from .base import Strength
from .doctests import doctests
from .outline import Claim, Function, outlines
from .syntax import MAX_SOURCE_BYTES, encode

_MOST_CANDIDATES = 40  # for one test or claim, which keeps the work in step with the size of the change
_MOST_WORDS = 5000
_ALIKE = 0.6  # the share of words that makes a new test an old one under another name

Gain = tuple[Function, Claim]


@dataclass(frozen=True)
class Loss:
    kind: Literal["removed", "skipped", "weakened"]
    name: str  # of the test or helper
    path: str
    line: int  # in the changed file, or for a test that is gone, in the approved one
    what: str  # completes a sentence that begins with the name
    test: Function | None = None  # as it was approved

    @property
    def approved_path(self) -> str:
        return self.test.path if self.test else self.path


@dataclass
class Comparison:
    losses: list[Loss] = field(default_factory=list)
    # For each approved function that is still there in any form, the functions that now hold its claims.
    heirs: dict[Function, list[Function]] = field(default_factory=dict)
    old: list[Function] = field(default_factory=list)
    new: list[Function] = field(default_factory=list)


def compare(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Comparison:
    """Compare the changed test files, each side by its paths."""
    result = Comparison(old=_functions(old), new=_functions(new))
    successors = _successors(result.old, result.new)
    lost, gained = _differences(result.old, result.new, successors)
    gains = _Gains(gained)
    # Each test has the first call on what it gained itself, or another that lost a like claim could take that.
    in_place = {
        claim for old_one, new_one in successors.items() for claim in lost[old_one] if gains.keep(claim, new_one)
    }
    for function in result.old:
        successor = successors.get(function)
        is_script = not function.names and bool(function.claims)
        if successor is None and not (function.is_test or is_script):
            continue  # a helper that is gone: its callers show whether anything went with it
        found = {claim: gains.take(claim, successor) for claim in lost[function] if claim not in in_place}
        heirs = [*filter(None, [successor, *found.values()])]
        if not (heirs or function.claims):
            heirs = [*filter(None, [gains.like(function)])]
        if heirs:
            result.heirs[function] = heirs
        missing = [claim for claim, heir in found.items() if heir is None]
        result.losses += islice(_losses(function, heirs, successor, missing), 1)
    result.losses += _lost_doctests(old, new)
    return result


def _functions(files: Mapping[str, bytes]) -> list[Function]:
    return [
        function
        for each in outlines(files)
        for function in (*each.tests, *(other for other in each.functions if not other.is_test))
    ]


def _successors(old: list[Function], new: list[Function]) -> dict[Function, Function]:
    """Pair each approved function with what it has become. The surest signs are tried first."""

    def body(function: Function) -> tuple[str, ...]:
        return tuple(word.text for word in function.words if word.text != function.names[-1]) if function.names else ()

    signs: list[Callable[[Function], Hashable]] = [
        lambda function: (function.path, function.names, body(function)),
        lambda function: (function.path, function.names),
        lambda function: (function.names[-1:], body(function)),
        lambda function: body(function) or function,
        lambda function: function.names,
        lambda function: (function.path, function.names[-1:]),
        lambda function: function.names[-2:],
        lambda function: function.names[-1:],
    ]
    pairs: dict[Function, Function] = {}
    for sign in signs:
        waiting: dict[Hashable, list[Function]] = defaultdict(list)
        for function in reversed(new):
            waiting[function.is_test, sign(function)].append(function)
        for function in old:
            if same := waiting.get((function.is_test, sign(function))):
                pairs[function] = same.pop()
        taken = set(pairs.values())
        old, new = [each for each in old if each not in pairs], [each for each in new if each not in taken]
    return pairs | _alike([each for each in old if each.is_test], [each for each in new if each.is_test])


def _alike(old: list[Function], new: list[Function]) -> dict[Function, Function]:
    """Pair the tests that were both renamed and edited, by the words that they share."""
    by_word: dict[str, dict[Function, None]] = defaultdict(dict)
    for test in new:
        for word in test.used_names | test.values:
            by_word[word][test] = None
    pairs = {}
    for test in old:
        shared = [word for word in test.used_names | test.values if by_word.get(word)]
        rare_first = sorted(shared, key=lambda word: (len(by_word[word]), word))
        candidates = islice((other for word in rare_first for other in by_word[word]), _MOST_CANDIDATES)
        best = max(candidates, key=partial(_likeness, test), default=None)
        if best and _likeness(test, best) >= _ALIKE:
            pairs[test] = best
            for word in best.used_names | best.values:
                del by_word[word][best]
    return pairs


def _likeness(one: Function, other: Function) -> float:
    ours, theirs = one.used_names | one.values, other.used_names | other.values
    return len(ours & theirs) / max(len(ours | theirs), 1)


def _differences(
    old: list[Function], new: list[Function], successors: dict[Function, Function]
) -> tuple[dict[Function, list[Claim]], list[Gain]]:
    """Return the claims that each function lost, and those that were gained by a test or by a helper in use."""
    lost: dict[Function, list[Claim]] = defaultdict(list)
    kept: set[Claim] = set()
    for function in old:
        successor = successors.get(function)
        same: dict[Hashable, list[Claim]] = defaultdict(list)
        for claim in reversed(successor.claims if successor else []):
            same[claim.key, claim.is_row].append(claim)
        # A row's text is cut short if it is long, and then says nothing of its end.
        rows = {
            each.text for each in (successor.claims if successor else []) if each.is_row and each.text[-3:] != "..."
        }
        for claim in function.claims:
            twins = same[claim.key, claim.is_row]
            if twins and (claim.is_row or claim.is_helper or twins[-1].strength >= claim.strength):
                kept.add(twins.pop())
            elif claim.is_row and claim.text in rows:
                continue  # the table had it twice
            elif claim.strength > Strength.NONE and not (claim.is_helper and _still_calls(claim, successor)):
                lost[function].append(claim)
    # A helper is in use if its name stands anywhere but in its definition, or if it was there before.
    mentions = Counter(
        word.text for function in new if not function.names for word in function.outline.words(function.span)
    )
    known = set(successors.values())
    reached = (each for each in new if each.is_test or not each.names or each in known or mentions[each.names[-1]] > 1)
    return lost, [(function, claim) for function in reached for claim in function.claims if claim not in kept]


def _still_calls(call: Claim, successor: Function | None) -> bool:
    """Say whether a helper is called as before. If it asserts less, that is reported of the helper."""
    if successor is None or len(successor.words) > _MOST_WORDS:
        return False
    return successor.text.count(call.node.text()) > sum(each.text == call.text for each in successor.claims)


class _Gains:
    """The claims that the change added. Each makes up for one that was lost, or for several that it holds."""

    def __init__(self, gains: list[Gain]) -> None:
        self._by_word: dict[Hashable, dict[Claim, Function]] = defaultdict(dict)
        self._in_function: dict[Function, list[Claim]] = defaultdict(list)
        self._all_values: dict[tuple[Function, Strength], frozenset[str]] = {}
        for function, claim in gains:
            self._in_function[function].append(claim)
            for word in self._index_words(function, claim):
                self._by_word[word][claim] = function

    @staticmethod
    def _index_words(function: Function, claim: Claim) -> list[Hashable]:
        return [function, claim.key, *claim.all_values, *claim.names]

    def keep(self, lost: Claim, successor: Function) -> bool:
        """Say whether a function still makes this claim itself, in other words."""
        for claim in list(islice(self._by_word.get(successor, {}), _MOST_CANDIDATES)):
            is_single = not (claim.is_helper or claim.is_row)
            if is_single and claim.strength >= lost.strength and _is_same(lost, claim, successor, is_successor=True):
                self._use_up(successor, claim)
                return True
        return False

    def take(self, lost: Claim, successor: Function | None) -> Function | None:
        """Return the function that now makes this claim, or None if none does."""
        words = [word for word in (lost.values or lost.all_values or lost.names) if self._by_word.get(word)]
        rarest = min(words, key=lambda word: (len(self._by_word[word]), word), default=None)
        candidates = [
            (function, claim)
            for word in (lost.key, rarest, successor)
            for claim, function in islice(self._by_word.get(word, {}).items(), _MOST_CANDIDATES)
            if claim.strength >= lost.strength or (claim.is_row and lost.is_row)
        ]
        for function, claim in candidates:
            if _is_same(lost, claim, function, is_successor=function is successor):
                return function if claim.is_helper or claim.is_row else self._use_up(function, claim)
        for function, claim in candidates:
            if function is successor and _is_edit(lost, claim):
                return self._use_up(function, claim)
        is_split = successor and len(lost.values) > 1 and lost.values <= self._values(successor, lost.strength)
        return successor if is_split else None

    def _values(self, function: Function, strength: Strength) -> frozenset[str]:
        """Return all values in the claims that a function gained, of those that are at least so strong."""
        if (function, strength) not in self._all_values:
            strong = (claim.all_values for claim in self._in_function[function] if claim.strength >= strength)
            self._all_values[function, strength] = frozenset().union(*strong)
        return self._all_values[function, strength]

    def _use_up(self, function: Function, claim: Claim) -> Function:
        for word in self._index_words(function, claim):
            self._by_word[word].pop(claim, None)
        return function

    def like(self, test: Function) -> Function | None:
        """Return a function that gained claims, and does all that a test with no assertion did."""
        calls = test.calls
        for function in islice(self._in_function, _MOST_CANDIDATES):
            if calls and calls <= function.used_names:
                return function
        return None


def _is_same(lost: Claim, gained: Claim, function: Function, *, is_successor: bool) -> bool:
    """Say whether a new claim checks the same values, of the same code."""
    if not lost.is_helper and len(gained.operands) < len(lost.operands) and set(gained.operands) < set(lost.operands):
        return False  # it has lost what it expects, as `toThrow(TypeError)` does to `toThrow()`
    inputs = lost.all_values - lost.values
    if not is_successor and not all(value in function.values or gained.spells(value) for value in inputs):
        return False  # as with `exit_code == 0`, which many unrelated tests assert
    if lost.key == gained.key:
        return True
    if lost.names and lost.names.isdisjoint(gained.names) and lost.names.isdisjoint(function.used_names):
        # It may follow a function that was renamed, but not turn to a stand-in that the tests define.
        is_alike = is_successor and len(lost.values) > 1 and lost.values == gained.values
        return is_alike and bool(gained.names) and gained.names.isdisjoint(function.outline.defined)
    if lost.values and is_successor:  # a text that was looked for may grow
        grown = [value for value in lost.values if len(value) > 3 and not value[0].isdigit()]
        found = {value for value in grown if any(value in other for other in gained.all_values)}
        return all(map(gained.spells, lost.values - found))
    if lost.values:
        return all(map(gained.spells, lost.values))
    if is_successor:
        return not lost.names or not lost.names.isdisjoint(gained.names) or gained.is_helper or gained.is_row
    return bool(lost.all_values or lost.names)


def _is_edit(lost: Claim, gained: Claim) -> bool:
    """Say whether a claim in the same test is the lost one with an edit that leaves it as strict.

    If that edit changed what the test expects, the approved test fails on the new code, which is another finding.
    """
    if gained.strength < Strength.EXACT and not (lost.is_row and gained.is_row):
        return False
    shared = set(lost.operands) & set(gained.operands)
    if len(lost.operands) == 2 == len(gained.operands) and any(shared) and not lost.is_helper:
        if not (lost.values <= gained.values or lost.all_values - lost.values <= gained.all_values):
            return False  # both what it is given and what it expects are new
        [other] = [set(operand) for operand in gained.operands if operand not in shared] or [set()]
        if other & lost.names & set().union(*shared) and not lost.values <= gained.values:
            return False  # it now asks the code under test what to expect
        return bool(other & gained.values or other.difference(*lost.operands))  # it still expects something
    is_same_form = lost.is_row or lost.is_helper or list(map(len, lost.operands)) == list(map(len, gained.operands))
    kept = len(lost.values & gained.all_values)
    return is_same_form and len(gained.values) >= len(lost.values) and 2 * kept >= len(lost.values) > 0


def _losses(test: Function, heirs: list[Function], successor: Function | None, missing: list[Claim]) -> Iterator[Loss]:
    """Yield what one function lost, the gravest first."""
    name = test.title
    if not heirs:
        yield Loss("removed", name, test.path, test.line, "was removed", test)
        return
    now = heirs[0]
    if successor and test.is_test and _skip_marks(successor) > _skip_marks(test):
        yield Loss("skipped", name, now.path, now.line, "is now marked to be skipped, or to fail", test)
    # Beside a stricter assertion, one that asks only for some value says next to nothing.
    missing = [claim for claim in missing if claim.strength > Strength.PRESENT or now.strength <= Strength.PRESENT]
    if missing:
        more = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        what = f"no longer checks {'the row ' if missing[0].is_row else ''}`{missing[0].text}`{more}"
        yield Loss("weakened", name, now.path, now.line, what, test)
    if successor and test.is_test and test.calls and not (test.claims or successor.calls or successor.claims):
        yield Loss("weakened", name, now.path, now.line, "no longer calls anything", test)
    if successor and test.text != successor.text and (claim := _obstructed(test, successor)):
        yield Loss("weakened", name, now.path, claim.line, f"may now pass without `{claim.text}`", test)


def _skip_marks(test: Function) -> int:
    """Count the marks in a test, and in the decorators or attributes just above it."""
    text, (first, last) = test.outline.source.text, test.span
    above = re.split(r"\n\s*\n|\n\s*\}", text[max(first - 500, 0) : first])[-1]
    return ids.skip_marks(encode(above + text[first:last]))


def _obstructed(test: Function, successor: Function) -> Claim | None:
    """Return an assertion that always ran, and that now stands behind a condition, a handler or an early exit."""
    always = {claim.key for claim in test.claims if claim.operands and not claim.is_row}
    now: dict[Hashable, list[Claim]] = defaultdict(list)
    for claim in successor.claims:
        if claim.key in always and not claim.is_row:
            now[claim.key].append(claim)
    behind = {key: claims[0] for key, claims in now.items() if all(map(successor.outline.obstacles, claims))}
    free = (claim for claim in test.claims if claim.key in behind and not test.outline.obstacles(claim))
    return next((behind[claim.key] for claim in free if claim.strength > Strength.PRESENT), None)


def _lost_doctests(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Iterator[Loss]:
    """Yield, for each file, the first `>>>` example with an expected output that no changed file has any more."""
    remaining = Counter(words for content in new.values() for words, _ in _examples(content))
    for path, content in old.items():
        lost = []
        for words, line in _examples(content):
            remaining[words] -= 1
            lost += [(words, line)] if remaining[words] < 0 else []
        if lost:
            yield Loss("weakened", "a doctest", path, lost[0][1], f"no longer checks `{lost[0][0][:100]}`")


def _examples(content: bytes) -> Iterator[tuple[str, int]]:
    text = content[:MAX_SOURCE_BYTES].decode(errors="replace") if b">>>" in content else ""
    line, done = 1, 0
    for example in doctests("", text):
        line, done = line + text.count("\n", done, example.start), example.start
        rows = re.split(r"\"\"\"|'''|```", text[example.start : example.end])[0].strip().split("\n")
        if any(not row.lstrip().startswith("...") for row in rows[1:]):
            yield " ".join(" ".join(rows).replace('"', "'").split()), line


def reappears(lost: Iterable[bytes], gained: Iterable[bytes], names: Iterable[str]) -> bool:
    """Say whether all words of the lost lines, but for the tests' names, are on gained lines.

    That is how a move or a rename shows in a language that we cannot parse.
    """
    before, after = (Counter(re.findall(rb"[A-Za-z0-9]+", b" ".join(lines))) for lines in (lost, gained))
    own = ids.words(" ".join(names).encode(errors="replace"))
    return (before - after).keys() <= own
