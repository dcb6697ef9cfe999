"""Collapsing redrawn lines to their last state, much as a terminal would. No I/O.

A progress bar draws itself a thousand times, and would fill the output cap with frames. So we keep the last lines
where a cursor can still reach them, obey the sequences that move it or erase, and pass a line on once it is out of
reach. Unlike a terminal, we let text that is written from the start of a line replace all of that line: "Done" over
"Downloading" is "Done", and not "Doneloading".
"""

from __future__ import annotations

import re

_ROWS = 200  # how far up a cursor can go
_LONGEST_LINE = 1 << 16  # the start of a longer one is passed on, so that memory stays flat
_CONTROL = re.compile(rb"(\r(?!\n)|\x08+|\x1b\[(?:[0-9]{0,4}[ABDEFGK]|0?J|\?(?:25|2026)[hl]))")
_UNFINISHED = re.compile(rb"(?:\r|\x1b(?:\[\??[0-9]{0,4})?)\Z")  # the next read decides what these are
_ONLY_COLOURS = re.compile(rb"(?:\x1b\[[0-9;:]*m)*\r*")


class Screen:
    def __init__(self) -> None:
        self.overwrote = False  # whether any text has been lost
        self._lines = [bytearray()]
        self._row = 0
        self._at_start = True  # whether the cursor is in the first column, and not after the line's text
        self._held = b""
        self._done: list[bytes] = []

    def feed(self, data: bytes) -> bytes:
        """Returns the text that can no longer change."""
        data = self._held + data
        unfinished = _UNFINISHED.search(data, max(len(data) - 8, 0))
        self._held = unfinished[0] if unfinished else b""
        self._draw(data.removesuffix(self._held))
        done, self._done = self._done, []
        return b"".join(done)

    def flush(self) -> bytes:
        """Returns the rest."""
        self._draw(self._held)
        while len(self._lines) > self._row + 1 and not self._lines[-1]:
            self._lines.pop()
        return b"".join(self._done) + b"\n".join(self._lines)

    def _draw(self, data: bytes) -> None:
        for index, piece in enumerate(_CONTROL.split(re.sub(rb"\r\r+", b"\r", data))):
            if index % 2:
                self._obey(piece)
            elif piece:
                self._write(piece)

    def _write(self, words: bytes) -> None:
        while self._row < len(self._lines) - 1 and b"\n" in words:  # over the lines of an earlier frame
            part, _, words = words.partition(b"\n")
            self._put(part)
            self._row += 1
            self._at_start = True
        first, newline, rest = words.partition(b"\n")
        self._put(first)
        if newline:
            self._lines += map(bytearray, rest.rsplit(b"\n", _ROWS))  # the first may be many, and scrolls off whole
            self._done += [bytes(line) + b"\n" for line in self._lines[:-_ROWS]]
            del self._lines[:-_ROWS]
            self._row = len(self._lines) - 1
            self._at_start = not self._lines[-1]
        if len(self._lines[self._row]) > _LONGEST_LINE:
            self._done.append(b"\n".join(self._lines[: self._row + 1]))
            self._lines[: self._row + 1] = [bytearray()]
            self._row = 0

    def _put(self, words: bytes) -> None:
        if self._at_start and not _ONLY_COLOURS.fullmatch(words):
            self._erase_line()
            self._at_start = False
        self._lines[self._row] += words

    def _obey(self, control: bytes) -> None:
        if control.startswith(b"\r"):
            self._at_start = True
        elif control.startswith(b"\b"):
            self._back(len(control))
        elif not control.startswith(b"\x1b[?"):  # hiding the cursor, or drawing in one step, changes no text
            self._obey_sequence(control[-1:], int(control[2:-1] or 0))

    def _obey_sequence(self, letter: bytes, number: int) -> None:
        steps = max(number, 1)
        if letter in b"AF":  # up
            self._row = max(self._row - steps, 0)
            self._at_start = True
        elif letter in b"BE":  # down
            self._row = min(self._row + steps, len(self._lines) - 1)
            self._at_start = True
        elif letter == b"D":  # left
            self._back(steps)
        elif letter == b"G":  # to a column
            self._at_start = steps == 1
        elif letter == b"K":  # erase to the line's end, or with a number, from its start
            if number or self._at_start:
                self._erase_line()
        else:  # erase to the screen's end
            self.overwrote |= any(self._lines[self._row + 1 :])
            del self._lines[self._row + 1 :]
            if self._at_start:
                self._erase_line()

    def _back(self, characters: int) -> None:
        line = self._lines[self._row]
        if self._at_start or characters >= len(line):
            self._at_start = True
            return
        for _ in range(characters):
            while line and line.pop() >> 6 == 0b10:  # a UTF-8 character ends in such bytes
                pass
        self.overwrote = True

    def _erase_line(self) -> None:
        if not _ONLY_COLOURS.fullmatch(self._lines[self._row]):
            self.overwrote = True
            self._lines[self._row].clear()
