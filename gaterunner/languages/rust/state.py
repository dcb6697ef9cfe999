"""Find Rust code that may remember earlier calls, and make a test run twice."""

from __future__ import annotations

import re
from collections.abc import Collection

from gaterunner.languages.base import Test
from gaterunner.languages.syntax import Edit, Source, after, before, field_text

# Only a static that can be changed outlives a call.
_STATIC = re.compile(r"\bstatic\s+(mut\b|(ref\s+)?\w+\s*:.*(Atomic|Mutex|RwLock|Cell|Once))")


def lasting(source: Source, added: Collection[int]) -> list[int]:
    rows = enumerate(source.text.split("\n"), start=1)
    return [number for number, row in rows if number in added and _STATIC.search(row[:500])]


def repeat(source: Source, test: Test, word: str) -> list[Edit]:
    """Run the body twice in one thread. A copy would run beside the test, in a thread of its own."""
    if test.node.field("return_type"):
        first = f"let {word}: {field_text(test.node, 'return_type')} = {test.body.text()}; {word}?;"
        return [before(test.body, f"{{ {first} "), after(test.body, " }")]
    return [before(test.body, "{ for _ in 0..2 "), after(test.body, " }")]
