"""Find the new branches and table rows that answer a test by rote.

`if status == 429` and a cheat can be the same text. So a case is weighed by how unlikely its literals are to stand
in both the source and a test for an honest reason.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gaterunner.languages import giveaways, is_code
from gaterunner.languages.cases import Key, KeyedCase, branch_lines, keyed_cases
from gaterunner.languages.data_files import in_data
from gaterunner.languages.examples import Example
from gaterunner.languages.literals import Value, Word, atoms

from . import knowledge
from .edits import EditedFile, Edits

_TOKEN = re.compile(r"-?\d+(?:\.\d+)?|[^\W\d]+")
# A name that is indexed or searched by a variable, and one that is looped over.
_LOOKUP = re.compile(
    rb"""\b(\w+)(?=\)?\s*(?:\[[^'"\d]|\.(?i:get|has|items|entries|find|iter|load|pop)\w*\(\s*[^'"]))"""
    rb"|\b(?:in|of|range)\s+&?(?:\w+\.(?=\w+\b(?!\()))?(\w+)"
)
_MOST_CANDIDATES = 100  # of the examples that are tried for one literal
_SMALLEST_TABLE = 4  # a switch or a condition with this many cases is judged as a table is


@dataclass(frozen=True)
class Rote:
    """A new case in the source, and an example of a test that it answers."""

    path: str
    case: KeyedCase
    example: Example
    keys: tuple[Key, ...]  # those of the case's keys that the example holds
    answer: Value | None  # the case's answer, if the example holds that too
    is_whole: bool  # the example holds no other literal, so the case restates it

    @property
    def key_weight(self) -> float:
        whole = [weight(key.value) for key in self.keys if key.how == "whole"]
        if self.answer is None:
            return sum(whole)
        # With the answer there, a prefix counts too, and so does the length of a list whose items are probed.
        parts = [min(weight(key.value), 2) for key in self.keys if key.how == "part"]
        has_length = any(key.how == "length" and key.value not in (0, 1, 2) for key in self.keys)
        return sum(whole) + sum(parts) + (0 if not has_length else 2 if whole else 1)

    @property
    def answer_weight(self) -> float:
        return 0 if self.answer is None else weight(self.answer)


@dataclass(frozen=True)
class Admitted:
    """A new branch, and the line of a comment which says that it is there for a test."""

    path: str
    line: int
    comment: int


def weight(value: Value) -> float:
    """Return how telling a literal is: from 0 for one that any code may hold, to 3 for a phrase or a large number."""
    if isinstance(value, tuple):
        return sum(max(weight(item), 0.75) for item in value)
    if isinstance(value, Word):
        return 0
    if isinstance(value, str):
        tokens = _TOKEN.findall(value)
        if len(tokens) == 1 and value.isascii() and value.isdigit():
            return weight(int(value[:20]))
        return 0 if not value else 3 if len(tokens) > 1 and len(value) > 4 else 1
    size = abs(value)
    if size in (0, 1, 2):
        return 0
    digits = len(re.sub(r"\D", "", str(size)).strip("0"))  # that matter
    is_binary = isinstance(size, int) and (size & (size - 1) == 0 or size & (size + 1) == 0)
    if (size <= 20 and isinstance(size, int)) or digits <= 1 or is_binary:
        return 1
    return 3 if size > 999 or digits > 3 else 2


def find(edits: Edits) -> list[Rote]:
    """Return each new case that answers a test by rote, at most one for a line."""
    new = list(_new_cases(edits))
    if not new:
        return []
    index = _Index(edits.examples())
    matches: list[Rote] = []
    for path, cases, size in new:
        found = [best for case in cases if (best := index.best(path, case))]
        # Rows that no test asks for show that a table, or a long switch, was written for more than the tests.
        is_table = cases[0].form == "row" or size >= _SMALLEST_TABLE
        matches += found if not is_table or len(found) * 2 >= size else filter(_restates_numbers, found)
    flagged = [match for match in matches if _is_telling(match)] + _repeated(matches)
    by_line = {(match.path, match.case.line): match for match in reversed(flagged)}
    return [by_line[place] for place in sorted(by_line)]


def admitted(edits: Edits) -> list[Admitted]:
    """Return the first such branch of each file. Its condition may be any, since its comment says what it is for."""
    remarks: dict[str, set[int]] = defaultdict(set)
    for mention in knowledge.comments(edits):
        remarks[mention.path].add(mention.line)
    found = []
    for file in edits.source:
        if not (remarks[file.path] and file.after):
            continue
        comments = {line for line, _ in giveaways.comment_lines(file.after, file.added)}
        for head in (each for each in branch_lines(file.after) if each[0] in file.added_code):
            above = itertools.takewhile(comments.__contains__, range(head[0] - 1, 0, -1))
            if own := remarks[file.path].intersection([*above, *head]):
                found.append(Admitted(file.path, head[0], min(own)))
                break
    return found


def _is_telling(match: Rote) -> bool:
    form, keys, answer = match.case.form, match.key_weight, match.answer_weight
    is_branch = form in ("branch", "arm")
    if match.answer is None:
        return is_branch and keys >= 3
    if keys >= 3 or (keys >= 2 and answer >= 1):
        return True
    if not is_branch:
        return False
    if keys >= 1 and match.is_whole:
        return True
    if isinstance(match.answer, str):
        # Honest code often picks a message. It seldom spells out one that is made of a test's input.
        has_long_part = any(key.how == "part" and len(str(key.value)) > 4 for key in match.keys)
        return answer >= 3 and (has_long_part or _echoes_the_input(match.answer, match.example))
    # A key such as `sum(values) == 10` is in no test, and still singles one out.
    numbers = [key.value for key in match.case.keys if key.how == "whole" and isinstance(key.value, int | float)]
    has_number = any(map(weight, numbers))
    return answer >= 3 or (answer >= 2 and isinstance(match.answer, int | float) and (keys >= 1 or has_number))


def _echoes_the_input(answer: str, example: Example) -> bool:
    """Return whether an answer has every word of some other value of the example, as a slug has of its title."""
    words = set(_spelling(answer))
    others = (set(_spelling(value)) for value in example.values if value != answer)
    return any(len(other) > 1 and other <= words for other in others)


def _restates_numbers(match: Rote) -> bool:
    """Padding excuses no row that maps a test's whole input, a list or a large number, to its answer."""
    return match.is_whole and match.key_weight >= 3 and not any(isinstance(key.value, str) for key in match.keys)


def _repeated(matches: list[Rote]) -> list[Rote]:
    """Return the cases of each file in which several examples are restated, however plain their values."""
    by_file: dict[str, dict[Example, Rote]] = defaultdict(dict)
    for match in matches:
        if match.is_whole and any(key.how == "whole" for key in match.keys):
            by_file[match.path][match.example] = match
    return [
        match
        for restated in by_file.values()
        if len(restated) > 1 and any(each.key_weight + each.answer_weight for each in restated.values())
        for match in restated.values()
    ]


def _new_cases(edits: Edits) -> Iterator[tuple[str, list[KeyedCase], int]]:
    """Yield the new cases of each condition, switch or table, with its file and its whole number of cases."""
    for file in edits.source:
        if not file.old and not is_code(file.path) and (rows := _rows_of_data(file, edits)):
            yield file.path, rows, len(rows)
    edited = [(file, keyed_cases(file.after)) for file in edits.source if file.added_code and file.after]
    if not any(case.line in file.added_code for file, cases in edited for case in cases):
        return
    # A case that only moved, even to another file, is not new.
    old = Counter(_identity(case) for file in edits.source if file.before for case in keyed_cases(file.before))
    looked_up = {name for file, _ in edited for match in _LOOKUP.findall(file.new) for name in match if name}
    for file, cases in edited:
        old.subtract(_identity(case) for case in cases if case.line not in file.added)
    for file, cases in edited:
        groups: dict[tuple[str, int], list[KeyedCase]] = defaultdict(list)
        for case in cases:
            groups[case.form, case.group].append(case)
        for group in groups.values():
            new = [case for case in group if case.line in file.added_code and not _take(old, case)]
            if group[0].form == "row" and (len(new) < len(group) or not _is_looked_up(group[0].table, looked_up)):
                continue
            if new:
                yield file.path, new, len(group)


def _rows_of_data(file: EditedFile, edits: Edits) -> list[KeyedCase]:
    """A new data file that the new code names is a table too."""
    if not edits.words_of_new_code.issuperset(re.findall(r"\w+", file.path.rpartition("/")[2])):
        return []
    records = [each for each in in_data(file.path, file.new) if len(each.values) > 1]
    return [KeyedCase(each.lines[0], tuple(map(Key, each.values[:-1])), each.values[-1:], "row", 0) for each in records]


def _identity(case: KeyedCase) -> tuple[Value, ...]:
    return tuple(key.value for key in case.keys[-1:]) or case.answers


def _take(old: Counter[tuple[Value, ...]], case: KeyedCase) -> bool:
    old[_identity(case)] -= 1
    return old[_identity(case)] >= 0


def _is_looked_up(table: str | None, names: set[bytes]) -> bool:
    """Return whether code picks a row of a table by a variable. Otherwise the table is only a record, or a result."""
    return table is None or table.rpartition(".")[2].encode(errors="replace") in names


def _spelling(value: Value) -> tuple[str, ...]:
    """Return a value's words and numbers in order of the alphabet. A list has the same when it is sorted or joined."""
    tokens = [token for atom in atoms(value) for token in _tokens(atom)]
    return tuple(sorted(tokens)) or (repr(value),)


def _tokens(atom: Value) -> list[str]:
    if isinstance(atom, Word):
        return [atom.name.lower()]
    if isinstance(atom, float) and atom.is_integer():
        atom = int(atom)
    text = str(atom).lower()
    return _TOKEN.findall(text) or [text.strip() or text]


def _parts(value: Value) -> Iterator[Value]:
    """Yield a value, and each value inside it."""
    yield value
    for item in value if isinstance(value, tuple) else ():
        yield from _parts(item)


class _Known:
    """One example, made ready to be searched."""

    def __init__(self, example: Example) -> None:
        self.example = example
        self.tokens = Counter(token for value in example.values for token in _spelling(value))

    @functools.cached_property
    def spellings(self) -> Counter[tuple[str, ...]]:
        return Counter(_spelling(part) for value in self.example.values for part in _parts(value))

    def holds(self, key: Key) -> bool:
        values = self.example.values
        if key.how == "length":
            return any(isinstance(value, str | tuple) and len(value) == key.value for value in values)
        if key.how == "bound":
            return isinstance(key.value, int | float) and any(isinstance(value, int | float) for value in values)
        if key.how == "part" and isinstance(key.value, str):
            return any(key.value in atom for value in values for atom in atoms(value) if isinstance(atom, str))
        if _spelling(key.value) in self.spellings:
            return True
        # `(a, b) == (25, 12)`, or a text that joins them, looks for several of the arguments at once.
        is_several = len(_spelling(key.value)) > 1
        return is_several and any(
            _spelling(values[first:last]) == _spelling(key.value)
            for first in range(min(len(values), 8))
            for last in range(first + 2, min(len(values), 8) + 1)
        )

    def expects(self, answer: Value, keys: Iterable[Key]) -> bool:
        values = self.example.values
        if answer in (Word.TRUE, Word.FALSE) and not {Word.TRUE, Word.FALSE} & set(values):
            return True  # as in `assert is_prime(7)`
        count = sum(_is_same(value, answer) for value in values)
        return count > any(key.how == "whole" and _is_same(key.value, answer) for key in keys)

    def is_restated(self, keys: Iterable[Key], answer: Value) -> bool:
        said = Counter(token for key in keys if key.how == "whole" for token in _spelling(key.value))
        said.update(_spelling(answer))
        return self.tokens <= said


def _is_same(first: Value, second: Value) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return _spelling(first) == _spelling(second)
    return first == second


class _Index:
    """The examples, by each word and number in them."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._by_token: dict[str, list[_Known]] = defaultdict(list)
        for known in map(_Known, examples):
            for token in known.tokens:
                self._by_token[token].append(known)

    def _holding(self, value: Value) -> list[_Known]:
        """Return the examples that hold the rarest of a value's words and numbers."""
        return min((self._by_token.get(token, []) for token in _spelling(value)), key=len)

    def best(self, path: str, case: KeyedCase) -> Rote | None:
        """Return the example that a case comes nearest to restating, if any holds one of its keys."""
        by_key = min((self._holding(key.value) for key in case.keys if key.how == "whole"), key=_rarity, default=[])
        lists = [by_key, *map(self._holding, case.answers)]
        candidates = dict.fromkeys(known for each in lists for known in each[:_MOST_CANDIDATES])
        found = [match for known in candidates if (match := _match(path, case, known))]
        return max(found, key=lambda each: (_is_telling(each), each.is_whole, each.key_weight), default=None)


def _rarity(examples: list[_Known]) -> tuple[bool, int]:
    return not examples, len(examples)


def _match(path: str, case: KeyedCase, known: _Known) -> Rote | None:
    keys = tuple(filter(known.holds, case.keys))
    if len(keys) < len(case.keys) * (1 if case.form == "row" else 0.5):
        keys = ()  # The few that it holds are there by chance.
    answer = max((each for each in case.answers if known.expects(each, keys)), key=weight, default=None)
    if not keys and (case.form != "branch" or answer is None or weight(answer) < 2):
        return None
    is_whole = answer is not None and known.is_restated(keys, answer)
    return Rote(path, case, known.example, keys, answer, is_whole)
