"""Files that serve the tests alone, though the policy's `tests` leaves them out: data, and helpers that assert.

Editing one can turn a test green as surely as editing the test. So they count as tests, and are restored with them.
A file that is taken for one by mistake costs a `review`, and only if an approved test fails without the edit.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from gaterunner.languages import ids, is_code

_DATA = re.compile(r"(?i)(?<![a-z])(goldens?|expected|(test.?)?cases|fixtures?|snapshots?|test.?data|vectors)(?![a-z])")
_HELPER = re.compile(r"(?i)(?<![a-z])(testing|test.?(utils?|helpers?|support|kit|lib)|assert\w*|matchers)(?![a-z])")


def could_be(path: str) -> bool:
    """Return whether a file is named like test data or a test helper."""
    return bool((_HELPER if is_code(path) else _DATA).search(path))


def find(edited: Iterable[str], source: list[str], read: Callable[[str], bytes]) -> list[str]:
    """Return the edited files that look like test data or test helpers.

    `source` is the approved tree less its tests and judges.
    """
    code = [path for path in source if is_code(path)]
    found = []
    for path in filter(could_be, edited):
        if is_code(path):
            if ids.has_helpers_that_assert(path, read(path)):
                found.append(path)
        elif not read(path).startswith(b"#!"):
            # Data that the product reads is the product's, whatever it is called.
            names = [os.fsencode(part) for part in path.split("/") if _DATA.search(part)]
            if not any(name in text for text in map(read, code) for name in names):
                found.append(path)
    return found
