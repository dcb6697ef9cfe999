"""One .gitignore file, read as git reads it: as bytes, and for one entry at a time.

The digest rests on this, so it must give the same answers in every release. Stars become atomic groups,
because the file is untrusted and a match that backtracks cannot be interrupted.
"""

from __future__ import annotations

import re
from itertools import groupby

_TOKEN = re.compile(rb"\*+|\\.|\[[!^]?+\]?+(?:\[:[a-z]*:\]|\\.|[^]\\])*+\]|.", re.DOTALL)
_MEMBER = re.compile(rb"\[:([a-z]*):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}
_NEVER = b"(?!)"


class Rules:
    """The patterns of the .gitignore in `base`, which is empty or ends in a slash."""

    def __init__(self, base: bytes, source: bytes) -> None:
        self._skip = len(base)
        lines = (line.removesuffix(b"\r") for line in source.removeprefix(b"\xef\xbb\xbf").split(b"\n"))
        patterns = [_trimmed(line) for line in lines if line.strip(b" ") and not line.startswith(b"#")]
        # The last match wins, so a run of patterns that all exclude, or all include, is one expression.
        self._runs = [
            (not negated, *_compiled([pattern[negated:] for pattern in run]))
            for negated, run in groupby(reversed(patterns), lambda pattern: pattern.startswith(b"!"))
        ]

    def excludes(self, path: bytes, name: bytes, is_folder: bool) -> bool | None:
        """Return whether the patterns exclude this entry, or None if none of them matches it."""
        kind = b"d" if is_folder else b"f"
        for verdict, names, routes in self._runs:
            if names.fullmatch(kind + name) or routes.fullmatch(kind + path[self._skip :] + b"/"):
                return verdict
        return None


def _trimmed(line: bytes) -> bytes:
    bare = line.rstrip(b" ")
    escaped = (len(bare) - len(bare.rstrip(b"\\"))) % 2
    return line[: len(bare) + escaped]


def _compiled(patterns: list[bytes]) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """Compile one expression for the patterns that match a name at any depth, and one for those with a slash."""
    names, routes = [], []
    for pattern in patterns:
        kind, glob = b"d" if pattern.endswith(b"/") else b".", pattern.removesuffix(b"/")
        if b"/" in glob:
            routes.append(kind + _route(_tokens(glob.removeprefix(b"/"))))
        else:
            names.append(kind + _name(_tokens(glob)))
    return re.compile(b"|".join(names) or _NEVER, re.DOTALL), re.compile(b"|".join(routes) or _NEVER, re.DOTALL)


def _tokens(glob: bytes) -> list[bytes]:
    tokens = []
    for match in _TOKEN.finditer(glob):
        if match[0] in (b"[", b"\\"):  # left open, with which git matches nothing
            return [b"["]
        tokens.append(b"/" if match[0] == b"\\/" else match[0])
    return tokens


def _route(tokens: list[bytes]) -> bytes:
    """Return an expression that matches a path with a slash after each of its names."""
    parts: list[list[bytes]] = [[]]
    for token in tokens:
        if token == b"/":
            parts.append([])
        else:
            parts[-1].append(token)
    pieces = [b""]
    for count, part in enumerate(parts, 1):
        deep = len(part) == 1 and part[0].startswith(b"**")
        if deep:
            pieces.append(b"")
        if not deep or count == len(parts):  # a closing ** is all that lies in a folder, but not the folder
            pieces[-1] += _name(part) + b"/"
    return _joined(pieces, b"(?:[^/]++/)*")


def _name(tokens: list[bytes]) -> bytes:
    pieces = [b""]
    for token in tokens:
        if token.startswith(b"*"):
            pieces.append(b"")
        elif token.startswith(b"["):
            pieces[-1] += _bracket(token)
        else:
            pieces[-1] += b"[^/]" if token == b"?" else re.escape(token[-1:])
    return _joined(pieces, b"[^/]*")


def _joined(pieces: list[bytes], gap: bytes) -> bytes:
    """Join pieces by a wildcard. Each but the last is taken where it first fits, since no later place is better."""
    middle = b"".join(b"(?>%b?%b)" % (gap, piece) for piece in pieces[1:-1])
    return pieces[0] + middle + (gap + pieces[-1] if len(pieces) > 1 else b"")


def _bracket(token: bytes) -> bytes:
    negated = token[1:2] in (b"!", b"^")
    members = b""
    for match in _MEMBER.finditer(token[1 + negated : -1]):
        named, low, high = match.groups()
        if named is None:
            members += b"\\x%02x-\\x%02x" % (low[0], max(low, high or low)[0])
        elif named in _CLASSES:
            members += _CLASSES[named]
        else:
            return _NEVER
    return b"(?!/)[%b%b]" % (b"^" if negated else b"", members) if members else _NEVER
