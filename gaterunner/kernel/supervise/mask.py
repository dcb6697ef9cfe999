"""Masking secrets, in a stream and in a result. No I/O.

Colour codes are dropped before text is shown, which would join up a secret that they had split (`grep --color` does
that). So secrets are looked for in the text as it will be shown, and replaced in the text as it is.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from functools import lru_cache

from gaterunner.result import Result
from gaterunner.util import text

MARK = b"[masked]"
_COLOUR = re.compile(text.COLOUR.encode())
_UNFINISHED_COLOUR = re.compile(rb"\x1b(\[[0-9;:]{0,64})?\Z")
_MOST_HELD = 1 << 16


class Mask:
    """Replaces secrets in a stream, however it is split into reads."""

    def __init__(self, secrets: tuple[str, ...]) -> None:
        # As it is; as a message spells it; and with the line ends that a terminal gives it.
        forms = {form for secret in secrets for form in (secret, text.line(secret), secret.replace("\n", "\r\n"))}
        self._secrets = {_COLOUR.sub(b"", os.fsencode(form)) for form in forms} - {b""} or {MARK}
        # In reverse order, a secret comes before any that is only its start.
        self._pattern = re.compile(b"|".join(map(re.escape, sorted(self._secrets, reverse=True))))
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """What is safe to pass on. An end that could begin a secret, or a colour code, is held back."""
        data = self._held + data
        unfinished = _UNFINISHED_COLOUR.search(data, max(len(data) - 70, 0))
        shown = _Shown(data[: unfinished.start()] if unfinished else data)
        safe = self._safe_length(shown.text)
        cut = shown.place(safe)
        self._held = data[cut:]
        if len(self._held) > _MOST_HELD:  # nearly all colour codes, which can go
            self._held = _COLOUR.sub(b"", self._held)
        return self.whole(data[:cut])

    def _safe_length(self, shown: bytes) -> int:
        starts = range(max(0, len(shown) - max(map(len, self._secrets))), len(shown))
        safe = next((at for at in starts if any(s.startswith(shown[at:]) for s in self._secrets)), len(shown))
        for match in self._pattern.finditer(shown):
            if safe < match.end():
                return min(safe, match.start())
        return safe

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self.whole(held)

    def whole(self, data: bytes) -> bytes:
        shown, pieces, done = _Shown(data), [], 0
        for match in self._pattern.finditer(shown.text):
            pieces += [data[done : shown.place(match.start())], MARK]
            done = shown.place(match.end() - 1) + 1
        return b"".join([*pieces, data[done:]])

    def words(self, words: str) -> str:
        try:
            data = os.fsencode(words)
        except UnicodeEncodeError:  # a caller's lone surrogate
            data = words.encode(errors="backslashreplace")
        return os.fsdecode(self.whole(data))

    def result(self, result: Result) -> Result:
        """Mask every field that a gate can put words into. Its output too, since a service has rearranged that."""
        stdout, stderr = (each._replace(text=self.words(each.text)) for each in (result.stdout, result.stderr))
        result = result._replace(stdout=stdout, stderr=stderr)
        changes, tests = result.changes, result.tests
        if changes:
            changes = [change._replace(path=self.words(change.path)) for change in changes]
        if tests:
            failures = [
                failure._replace(
                    id=self.words(failure.id),
                    file=failure.file and self.words(failure.file),
                    message=failure.message and self.words(failure.message),
                    # With a mask in them, the arguments would run no test.
                    argv=failure.argv if all(self.words(word) == word for word in failure.argv or ()) else None,
                )
                for failure in tests.failures
            ]
            tests = tests._replace(failures=failures)
        message = result.message and self.words(result.message)
        return result._replace(message=message, hints=list(map(self.words, result.hints)), changes=changes, tests=tests)


@lru_cache(maxsize=4)
def for_text(secrets: tuple[str, ...]) -> Mask:
    """A mask that callers share, and so do not `feed`."""
    return Mask(secrets)


class _Shown:
    """Some bytes without their colour codes, and the place that each had among them."""

    def __init__(self, data: bytes) -> None:
        self.text = _COLOUR.sub(b"", data)
        self._data = data
        self._code_places: list[int] = []  # in `text`
        self._dropped = [0]  # how many bytes the first N codes take

    def place(self, at: int) -> int:
        if at == len(self.text):
            return len(self._data)
        if not self._code_places and len(self.text) < len(self._data):  # most reads hold no secret, and never need this
            for code in _COLOUR.finditer(self._data):
                self._code_places.append(code.start() - self._dropped[-1])
                self._dropped.append(self._dropped[-1] + len(code[0]))
        return at + self._dropped[bisect_right(self._code_places, at)]
