"""Turn a commit's blobs into the bytes that a checkout would give, by the commit's own .gitattributes files.

git would ask the repository's settings which filters to run, and a caller can edit those. So its built-in
conversions are done here (`ident`, `eol` and `working-tree-encoding`), and of the filters only Git LFS.
"""

from __future__ import annotations

import codecs
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from gaterunner.policy import git_layout
from gaterunner.util import work

from .ignore import Rules
from .snapshots import EXECUTABLE, FILE, Contents, Files

NAME = ".gitattributes"
Attributes = dict[bytes, bytes | bool | None]  # a value; True if set, False if unset, and None if unspecified

_USED = (b"text", b"crlf", b"eol", b"ident", b"working-tree-encoding", b"filter")
_LINE = re.compile(rb'[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^#\s]\S*))(.*)')
_POINTER = re.compile(rb"version https://(?:git-lfs|hawser)\S*\noid sha256:([0-9a-f]{64})\nsize (\d{1,15})\n?")
_LONGEST_POINTER = 1024
_LONGEST_LINE = 2048  # git ignores a longer one
_UNPRINTABLE = bytes([*range(0x08), 0x0B, *range(0x0E, 0x1B), *range(0x1C, 0x20), 0x7F])


class _Rules:
    """All of a tree's .gitattributes files."""

    def __init__(self, blobs: Files, contents: Contents) -> None:
        self._macros: dict[bytes, Attributes] = {b"binary": {b"text": False}}
        self._lines: list[tuple[bytes, Rules, Attributes]] = []  # each with its folder. A later line wins
        files = [path for path in blobs if os.path.basename(path) == NAME and blobs[path].mode in (FILE, EXECUTABLE)]
        for path in sorted(files, key=len):
            self._add(os.fsencode(path.removesuffix(NAME)), contents.read(blobs[path].digest))
        self.may_convert = any(_converts(given) for _, _, given in self._lines)

    def _add(self, folder: bytes, source: bytes) -> None:
        lines = list(_parse(source))
        macros = [(name, words) for name, words in lines if name.startswith(b"[attr]") and not folder]
        for name, words in macros * 2:  # twice, since a macro may use one that is defined after it
            self._macros[name.removeprefix(b"[attr]")] = self._expanded(words)
        said = [
            (pattern, self._expanded(words)) for pattern, words in lines if not pattern.startswith((b"[attr]", b"!"))
        ]
        # Neighbours that say the same are matched as one, as Git LFS may have written a line for each file.
        for given, alike in groupby(said, key=lambda line: line[1]):
            work.check()
            if given:
                self._lines.append((folder, Rules(folder, b"\n".join(pattern for pattern, _ in alike)), given))

    def _expanded(self, words: list[bytes]) -> Attributes:
        given: Attributes = {}
        for word in words:
            name, equals, value = word.partition(b"=")
            if name.startswith((b"-", b"!")):
                given[name[1:]] = False if name.startswith(b"-") else None
            elif equals:
                given[name] = value
            else:
                given |= {name: True} | self._macros.get(name, {})
        return {name: value for name, value in given.items() if name in _USED}

    def of(self, spelled: str) -> Attributes:
        path = os.fsencode(spelled)
        found: Attributes = {}
        for folder, rules, given in self._lines:
            if path.startswith(folder) and rules.excludes(path, os.path.basename(path), False):
                found |= given
        return found


def _converts(given: Attributes) -> bool:
    is_rewritten = given.get(b"ident") or given.get(b"working-tree-encoding")
    return bool(is_rewritten) or given.get(b"eol") == b"crlf" or given.get(b"filter") == b"lfs"


def _parse(source: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
    for line in source.removeprefix(codecs.BOM_UTF8).splitlines():
        if len(line) < _LONGEST_LINE and (match := _LINE.match(line)):
            with suppress(ValueError):
                yield match[2] or codecs.escape_decode(match[1])[0], match[3].split()


def checked_out(
    blobs: Files, wanted: Iterable[str], checkout: str, contents: Contents, check: Callable[[], None]
) -> tuple[Files, list[str]]:
    """Return the `wanted` files of one repository's tree as a checkout has them, and those that Git LFS lacks.

    `checkout` is that repository's folder. A file whose content Git LFS lacks stays a pointer.
    """
    rules = _Rules(blobs, contents)
    files, lacking = {}, []
    for path in wanted:
        check()
        files[path] = entry = blobs[path]
        if entry.mode not in (FILE, EXECUTABLE) or not (rules.may_convert and _converts(given := rules.of(path))):
            continue
        is_small = contents.size(entry.digest) < _LONGEST_POINTER
        if given.get(b"filter") == b"lfs" and is_small and (pointer := _POINTER.fullmatch(contents.read(entry.digest))):
            if _take_from_lfs(checkout, path, pointer[1].decode(), int(pointer[2]), contents, check):
                files[path] = entry._replace(digest=pointer[1].decode())
            else:
                lacking.append(path)
        else:
            files[path] = entry._replace(digest=contents.add(_converted(contents.read(entry.digest), given)))
    return files, lacking


def _take_from_lfs(
    checkout: str, path: str, digest: str, size: int, contents: Contents, check: Callable[[], None]
) -> bool:
    """Find the content that has this digest, in the clone's store or its files. Returns whether it was found."""
    git_folder = git_layout.common(git_layout.folder(checkout))
    stores = [git_folder, *map(os.path.dirname, git_layout.alternates(checkout))]
    places = [os.path.join(store, "lfs", "objects", digest[:2], digest[2:4], digest) for store in stores]
    for place in [*places, os.path.join(checkout, path)]:
        with suppress(OSError):
            if not contents.has(digest) and os.lstat(place).st_size == size:
                contents.add_file(place, check)  # which files it under the digest that it really has
    return contents.has(digest)


def _converted(blob: bytes, given: Attributes) -> bytes:
    content = blob
    if given.get(b"ident") is True:
        name = hashlib.sha1(b"blob %d\0%b" % (len(blob), blob)).hexdigest().encode()
        content = re.sub(rb"\$Id(?:: ?[^$\n ]*+ ?)?\$", b"$Id: %b $" % name, content)
    text = given.get(b"text") if given.get(b"text") is not None else given.get(b"crlf")  # `crlf` is its old name
    if given.get(b"eol") == b"crlf" and text is not False and (text != b"auto" or _is_plain_text(content)):
        content = re.sub(rb"(?<!\r)\n", b"\r\n", content)
    if isinstance(encoding := given.get(b"working-tree-encoding"), bytes) and content:
        with suppress(LookupError, ValueError):  # git leaves a file that it cannot convert as it is
            name = encoding.upper()
            mark = "\ufeff" if name.endswith(b"-BOM") else ""
            content = (mark + content.decode()).encode(name.removesuffix(b"-BOM").decode())
    return content


def _is_plain_text(content: bytes) -> bool:
    """With `text=auto`, git leaves alone a file that looks binary, or that has a CR already."""
    unprintable = len(content) - len(content.removesuffix(b"\x1a").translate(None, _UNPRINTABLE))
    printable = len(content) - unprintable - content.count(b"\n")
    return b"\0" not in content and b"\r" not in content and unprintable - content.endswith(b"\x1a") <= printable >> 7
