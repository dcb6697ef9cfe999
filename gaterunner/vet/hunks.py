"""Find the stretches of lines in which two versions of a file differ."""

from __future__ import annotations

import bisect
import difflib
from collections import Counter
from dataclasses import dataclass

# difflib's time can grow with the square of a stretch's length, so a longer one counts as changed throughout.
_MOST_COMPARED_PAIRS = 250_000


@dataclass(frozen=True)
class Hunk:
    """The lines `old` of one version became the lines `new` of the other. Both count from 1, and one may be empty."""

    old: range
    new: range


def between(old: bytes, new: bytes) -> list[Hunk]:
    """Return the hunks in order. Lines that stand once in each version split the files into short stretches first."""
    before, after = old.splitlines(), new.splitlines()
    found: list[Hunk] = []
    old_start = new_start = 0
    for old_end, new_end in [*_anchors(before, after), (len(before), len(after))]:
        for lost, gained in _differences(before[old_start:old_end], after[new_start:new_end]):
            found.append(Hunk(_numbered(lost, old_start), _numbered(gained, new_start)))
        old_start, new_start = old_end + 1, new_end + 1
    return found


def _numbered(indexes: range, offset: int) -> range:
    return range(indexes.start + offset + 1, indexes.stop + offset + 1)


def _differences(before: list[bytes], after: list[bytes]) -> list[tuple[range, range]]:
    if before == after:
        return []
    if len(before) * len(after) > _MOST_COMPARED_PAIRS:
        return [(range(len(before)), range(len(after)))]
    steps = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [(range(a, b), range(c, d)) for step, a, b, c, d in steps if step != "equal"]


def _anchors(before: list[bytes], after: list[bytes]) -> list[tuple[int, int]]:
    """Return the indexes of the longest series of lines that stand once in each version, and in the same order."""
    old_counts, new_counts = Counter(before), Counter(after)
    new_index = {line: index for index, line in enumerate(after) if new_counts[line] == old_counts[line] == 1}
    pairs = [(index, new_index[line]) for index, line in enumerate(before) if line in new_index]
    # This is patience sorting: ends[n] is the pair that ends the best series of length n + 1.
    ends: list[tuple[int, int]] = []
    previous: dict[tuple[int, int], tuple[int, int]] = {}
    for pair in pairs:
        length = bisect.bisect_left(ends, pair[1], key=lambda end: end[1])
        if length:
            previous[pair] = ends[length - 1]
        ends[length : length + 1] = [pair]
    series = ends[-1:]
    while series and series[-1] in previous:
        series.append(previous[series[-1]])
    return series[::-1]
