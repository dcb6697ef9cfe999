"""Match a version against a range as npm and Poetry write them, such as "^1.2 || >=3 <4"."""

from __future__ import annotations

import re

_VERSION = r"v?(\d{1,18}|[*xX])(?:\.(\d{1,18}|[*xX]))?(?:\.(\d{1,18}|[*xX]))?[\w.+-]*"
_BOUND = re.compile(rf"\s*(\^|~>?|[<>!=]?=|[<>])?\s*{_VERSION}\s*,?")

Numbers = tuple[int, ...]


def allows(versions: str, version: str) -> bool:
    """Return whether the range admits the version. A pre-release counts as its release."""
    found = re.match(_VERSION, version)
    if not found:
        return False
    return any(_admits(choice, _padded(_numbers(found.groups()))) for choice in versions.split("||"))


def _admits(choice: str, version: Numbers) -> bool:
    lowest, dash, highest = choice.partition(" - ")
    rest = (f">={lowest} <={highest}" if dash else choice).strip()
    while rest:
        bound = _BOUND.match(rest)
        if not bound or not _holds(bound[1] or "=", _numbers(bound.groups()[1:]), version):
            return False
        rest = rest[bound.end() :]
    return True


def _holds(operator: str, bound: Numbers, version: Numbers) -> bool:
    """`bound` may be short: "<=1.2" admits every 1.2.x."""
    if operator == "^":  # it fixes the numbers up to the first that is not zero
        fixed = next((index + 1 for index, number in enumerate(bound) if number), len(bound))
        return version >= bound and version[:fixed] == bound[:fixed]
    if operator.startswith("~"):
        return version >= bound and version[: min(len(bound), 2)] == bound[:2]
    head = version[: len(bound)]
    comparisons = {"<": head < bound, "<=": head <= bound, ">": head > bound, ">=": head >= bound, "!=": head != bound}
    return comparisons.get(operator, head == bound)


def _numbers(parts: tuple[str | None, ...]) -> Numbers:
    """Return the numbers before the first wildcard."""
    numbers = []
    for part in parts:
        if not (part and part.isdecimal()):
            break
        numbers.append(int(part))
    return tuple(numbers)


def _padded(numbers: Numbers) -> Numbers:
    return (*numbers, 0, 0, 0)[:3]
