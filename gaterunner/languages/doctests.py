"""Find the `>>>` examples in any text, such as a docstring or a README."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gaterunner.languages.base import InlineTest

_DOCTEST = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*(?!>>>)\S.*)*", re.MULTILINE)
# What an example binds or patches: `total = ...`, `prices.total = ...`, `... as total`, `import total`, `def total`.
_BINDS = re.compile(r">>> +(?:\w+\.)*(\w+) *=(?!=)|\b(?:as|import|def|class) +(\w+)")


def doctests(name: str, text: str, offset: int = 0) -> Iterator[InlineTest]:
    """Yield the examples in some text. Each includes the earlier ones that bind a name which it uses."""
    binders: dict[str, tuple[str, ...]] = {}
    for example in _DOCTEST.finditer(text):
        words = tuple(example[0].split())
        used = dict.fromkeys(re.findall(r"\w+", example[0]))
        before = [word for each in used for word in binders.get(each, ())]
        yield InlineTest(name, offset + example.start(), offset + example.end(), (*words, *before))
        binders.update({"".join(groups): words for groups in _BINDS.findall(example[0])})
