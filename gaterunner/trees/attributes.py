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
State = tuple[bytes, bytes | bool | None]  # a name with a value; True if set, False if unset, and None if unspecified
Attributes = dict[bytes, bytes | bool | None]

_USED = (b"text", b"crlf", b"eol", b"ident", b"working-tree-encoding", b"filter")
_LINE = re.compile(rb'[ \t\r]*(?:"((?:[^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*)"|([^# \t\r][^ \t\r]*))(.*)')
_WORD = re.compile(rb"[^ \t\r]+")
_STATE = re.compile(rb"([-!]?)([\w.][\w.-]*)(?:=(.*))?")
# Those that git's iconv and Python both know. Python has others, such as unicode_escape, that no checkout applies.
_ENCODING = re.compile(
    rb"(?i)UTF-?(8|16|32)|UTF-(16|32)[LB]E|UTF-16[LB]E-BOM|(US-)?ASCII|LATIN(-1|[1-9])|ISO-?8859-([1-9]|1[013-6])"
    rb"|(CP|WINDOWS-)125[0-8]|CP(437|850|852|866|932|936|949|950)|SHIFT[-_]JIS|SJIS|EUC-(JP|KR)|GB(K|2312|18030)"
    rb"|BIG5|KOI8-[RU]"
)
_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize (\d{1,15})\n?")
_LONGEST_POINTER = 1024
_LONGEST_LINE = 2048  # git ignores a longer one
_UNPRINTABLE = bytes([*range(0x08), 0x0B, *range(0x0E, 0x1B), *range(0x1C, 0x20), 0x7F])


class _Rules:
    """All of a tree's .gitattributes files."""

    def __init__(self, blobs: Files, contents: Contents) -> None:
        self._macros: dict[bytes, list[State]] = {b"binary": [(b"text", False)]}
        self._lines: list[tuple[bytes, Rules, list[State]]] = []  # each with its folder. A later line wins
        files = [path for path in blobs if os.path.basename(path) == NAME and blobs[path].mode in (FILE, EXECUTABLE)]
        for path in sorted(files, key=len):
            self._add(os.fsencode(path.removesuffix(NAME)), contents.read(blobs[path].digest))
        said = [*(states for _, _, states in self._lines), *self._macros.values()]
        self.may_convert = any(_converts(dict([state])) for states in said for state in states)

    def _add(self, folder: bytes, source: bytes) -> None:
        lines = list(_parse(source))
        if not folder:
            self._macros |= {name[len(b"[attr]") :]: states for name, states in lines if name.startswith(b"[attr]")}
        said = [
            (pattern, [state for state in states if state[0] in _USED or state[0] in self._macros])
            for pattern, states in lines
            if not pattern.startswith((b"[attr]", b"!")) and b"\n" not in pattern
        ]
        # Neighbours that say the same are matched as one, as Git LFS may have written a line for each file.
        for states, alike in groupby(said, key=lambda line: line[1]):
            work.check()
            if states:
                patterns = b"".join(b"\n" + pattern for pattern, _ in alike)  # so that Rules strips no BOM
                self._lines.append((folder, Rules(folder, patterns), states))

    def of(self, spelled: str) -> Attributes:
        """As in git, the last word on a name holds, and a macro is expanded only if that word sets it."""
        path = os.fsencode(spelled)
        pending: list[State] = []
        for folder, rules, states in self._lines if self.may_convert else ():
            if path.startswith(folder) and rules.excludes(path, os.path.basename(path), False):
                pending += states
        found: Attributes = {}
        while pending:
            name, value = pending.pop()
            if name not in found:
                found[name] = value
                pending += self._macros.get(name, []) if value is True else []
        return found


def _converts(given: Attributes) -> bool:
    is_rewritten = given.get(b"ident") or given.get(b"working-tree-encoding")
    return bool(is_rewritten) or given.get(b"eol") == b"crlf" or given.get(b"filter") == b"lfs"


def _parse(source: bytes) -> Iterator[tuple[bytes, list[State]]]:
    """Yield each pattern with what it is given. git stops at a NUL, and ignores a line with a word that is no name."""
    for line in source.partition(b"\0")[0].split(b"\n"):
        if len(line) < _LONGEST_LINE and (match := _LINE.match(line)):
            words = [_STATE.fullmatch(word) for word in _WORD.findall(match[3])]
            if all(words):
                yield match[2] or codecs.escape_decode(match[1])[0], [_state(word) for word in words if word]


def _state(word: re.Match[bytes]) -> State:
    sign, name, value = word.groups()
    return name, {b"-": False, b"!": None}.get(sign, True if value is None else value)


def unknown_encodings(source: bytes) -> set[str]:
    """Return the encodings that a .gitattributes file names, and that are not applied here, though git might."""
    named = {value for _, states in _parse(source) for name, value in states if name == b"working-tree-encoding"}
    return {os.fsdecode(name) for name in named if name and isinstance(name, bytes) and not _ENCODING.fullmatch(name)}


def with_line_endings(files: Files, wanted: Iterable[str], contents: Contents, check: Callable[[], None]) -> Files:
    """Return the `wanted` files of a checkout with the CRs that `eol=crlf` would add, once they were committed."""
    rules = _Rules(files, contents)
    found = {}
    for path in wanted:
        check()
        found[path], given = files[path], rules.of(path)
        is_as_stored = not (given.get(b"working-tree-encoding") or given.get(b"filter"))
        if given.get(b"eol") == b"crlf" and is_as_stored and files[path].mode in (FILE, EXECUTABLE):
            found[path] = files[path]._replace(digest=contents.add(_with_crs(contents.read(files[path].digest), given)))
    return found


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
        if entry.mode not in (FILE, EXECUTABLE) or not _converts(given := rules.of(path)):
            continue
        is_small = contents.size(entry.digest) < _LONGEST_POINTER
        if given.get(b"filter") == b"lfs" and is_small and b"oid sha256:" in (blob := contents.read(entry.digest)):
            pointer = _POINTER.fullmatch(blob)  # of other spellings, Git LFS follows some and not others
            if pointer and _take_from_lfs(checkout, path, pointer[1].decode(), int(pointer[2]), contents, check):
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
    content = _with_crs(content, given)
    encoding = given.get(b"working-tree-encoding")
    if isinstance(encoding, bytes) and _ENCODING.fullmatch(encoding) and content:
        with suppress(ValueError):  # git leaves a file that it cannot convert as it is
            name = encoding.upper()
            mark = "\ufeff" if name.endswith(b"-BOM") else ""
            content = (mark + content.decode()).encode(name.removesuffix(b"-BOM").decode())
    return content


def _with_crs(content: bytes, given: Attributes) -> bytes:
    said = (given.get(b"text"), given.get(b"crlf"))  # the second is its old name
    text = next((value for value in said if value in (True, False, b"auto", b"input")), None)
    if given.get(b"eol") == b"crlf" and text is not False and (text != b"auto" or _is_plain_text(content)):
        return re.sub(rb"(?<!\r)\n", b"\r\n", content)
    return content


def _is_plain_text(content: bytes) -> bool:
    """With `text=auto`, git leaves alone a file that looks binary, or that has a CR already."""
    unprintable = len(content) - len(content.removesuffix(b"\x1a").translate(None, _UNPRINTABLE))
    printable = len(content) - unprintable - content.count(b"\n")
    return b"\0" not in content and b"\r" not in content and unprintable - content.endswith(b"\x1a") <= printable >> 7
