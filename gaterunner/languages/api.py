"""The older names of what `locate`, `twins` and `inline` offer."""

from __future__ import annotations

import re

from .base import Location
from .inline import edited as edited_inline_tests
from .inline import spans as inline_tests
from .locate import locate, tests_in
from .syntax import find, parse, start
from .syntax import language_name as language_of
from .twins import make

__all__ = ["Location", "edited_inline_tests", "inline_tests", "language_of", "literals", "locate", "make"]

_COMMON = {"127", "128", "255", "256", "365", "512", "1024", "2048", "4096", "8192", "65535", "65536"}


def literals(path: str, source: bytes, location: Location | None = None) -> set[str]:
    """The numbers and strings of a file, or of one test, that are unlikely to be written twice by chance."""
    parsed = parse(path, source)
    if parsed is None:
        return set()
    scope = parsed.root
    if location:
        test = next((test for test in tests_in(parsed) if start(test.node) == location.offset), None)
        if test is None:
            return set()
        # A Python test's table of cases lies in its decorators.
        parent = test.node.parent()
        scope = parent if parent and parent.kind() == "decorated_definition" else test.node
    numbers = {node.text().replace("_", "") for node in find(scope, *parsed.rules["numbers"])}
    strings = {
        re.sub(r"""^\w*#*['"`]+|['"`]{1,3}#*$""", "", node.text()) for node in find(scope, *parsed.rules["strings"])
    }
    # It takes three digits that matter: neither 10 nor 1000.0 tells us anything.
    telling = {text for text in numbers if len(re.sub(r"\D", "", text).strip("0")) >= 3} - _COMMON
    return telling | {text for text in strings if 5 <= len(text) <= 200 and len(set(text)) > 2}
