"""Make tests run twice in one process, which shows up code that answers by how often it has been called."""

from __future__ import annotations

from collections.abc import Collection
from random import Random

from . import language_of, values
from .base import Location
from .locate import tests_in
from .syntax import Edit, Source, end, is_broken, parse, start


def lasting(source: Source, added: Collection[int]) -> list[int]:
    """Return those of the added lines that may write state which outlives a call, the likeliest first."""
    state = language_of(source.path).state
    return state.lasting(source, added) if state else []


def repeated(path: str, content: bytes, places: Collection[Location], random: Random) -> bytes:
    """Return a file in which the code of each of these tests runs once more before the test is reported."""
    source, state = parse(path, content), language_of(path).state
    if source is None or state is None:
        return content
    offsets, done = {place.offset for place in places}, 0
    edits: list[Edit] = []
    for test in sorted(tests_in(source), key=lambda test: start(test.node)):
        if start(test.node) in offsets and start(test.node) >= done and not is_broken(test.node):
            edits += state.repeat(source, test, values.word(random))
            done = end(test.node)
    return source.edited(edits)
