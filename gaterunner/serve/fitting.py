"""Fit an answer within a size, for the long answers and the brief ones alike."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def richest(levels: Sequence[T], size: Callable[[T], int], most: int) -> T:
    """Return the last of `levels` at which the answer's size is within `most`, or else the first.

    The levels run from the least detail to the most, so that the size never falls from one to the next.
    """
    return levels[bisect_left(levels, True, lo=1, key=lambda level: size(level) > most) - 1]
