"""Tell whether a file that the tests load was made from a given source file, in any language.

No table knows every build. But whatever compiles, bundles, generates or installs a file leaves something of it in the
product: its name, or the names that it defines and uses.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from gaterunner.languages import is_code
from gaterunner.trees.snapshots import LINK, Contents, Entry, Files, digest_of
from gaterunner.util import tables

START_BYTES = 16  # enough to tell compiled code
_WORD = re.compile(rb"[A-Za-z][A-Za-z0-9_]{3,}")
_COMPOUND = re.compile(rb"[A-Za-z0-9]_[A-Za-z0-9]|[a-z][A-Z]")  # parse_row, parseRow: seldom in two files by chance
_MOST_WORDS = 48  # of each sort. Each costs a search of the product
_FEWEST_COMPOUNDS = 4
_HEADER_BYTES = 1000
# The share of a source file's words that a product must hold.
_SHARE_IF_NAMED_ALIKE = 0.25
_SHARE_OF_COMPOUNDS_IF_COMPILED, _SHARE_OF_COMPOUNDS = 0.3, 0.5  # a compiler drops the local names
_SHARE_OF_ALL_WORDS = 0.8
_EMPTY = digest_of(b"")


def is_compiled(path: str, content: bytes) -> bool:
    """Return whether a file holds compiled code."""
    table = tables.load("builds")["compiled"]
    return path.endswith(tuple(table["endings"])) or content.startswith(tuple(map(bytes.fromhex, table["starts"])))


def is_named_as_code(path: str) -> bool:
    return is_code(path) or is_compiled(path, b"")


def is_in_build_folder(path: str) -> bool:
    return not set(tables.load("builds")["tracked"]["folders"]).isdisjoint(path.split("/")[:-1])


def is_stored_compiled(path: str, entry: Entry, contents: Contents) -> bool:
    if entry.mode == LINK:
        return False
    with open(contents.path(entry.digest), "rb") as file:
        return is_compiled(path, file.read(START_BYTES))


def holds_code(path: str, entry: Entry, contents: Contents) -> bool:
    """Return whether a stored file is code, as text or compiled, and so could run in place of a source file."""
    return is_code(path) or is_stored_compiled(path, entry, contents)


class Source:
    """A source file, with the words by which it can be recognised in a product."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path, self._name, self._is_code = path, os.fsencode(os.path.basename(path)), is_code(path)
        words = list(dict.fromkeys(_WORD.findall(content)))
        self._words, self._compounds = _sample(words), _sample([word for word in words if _COMPOUND.search(word)])

    def is_named_like(self, product: str) -> bool:
        return _stem(self.path) in (_stem(product), *re.split(r"[_-]", _stem(product)))

    def is_wholly_in(self, product: str, content: bytes) -> bool:
        """A stricter `is_in`, for a product that git tracks, and that may therefore be source itself."""
        needed = _SHARE_OF_COMPOUNDS if self.is_named_like(product) else _SHARE_OF_ALL_WORDS
        return self._is_code and len(self._words) > 1 and _share(self._words, content) >= needed

    def is_in(self, product: str, content: bytes) -> bool:
        """Return whether the file `product`, with this content, seems to have been built or copied from this one."""
        compiled, is_named_alike = is_compiled(product, content), self.is_named_like(product)
        if not (compiled or is_code(product)):  # data, which seldom comes from a source file
            return is_named_alike and len(self._words) > 1 and _share(self._words, content) >= _SHARE_OF_ALL_WORDS
        # Debugging data and a bundler's comments name the code. A generator names its input in the first lines.
        if b"." in self._name and _mentions(content if self._is_code else content[:_HEADER_BYTES], self._name):
            return True
        if is_named_alike and self._is_code and (compiled or not self._words):
            return True
        if is_named_alike:
            # Plain words are mostly keywords, which any two files named index share.
            telling = self._compounds if len(self._compounds) >= _FEWEST_COMPOUNDS else self._words
            return _share(telling, content) >= _SHARE_IF_NAMED_ALIKE
        if not self._is_code:
            return False
        if len(self._compounds) >= _FEWEST_COMPOUNDS:
            needed = _SHARE_OF_COMPOUNDS_IF_COMPILED if compiled else _SHARE_OF_COMPOUNDS
            return _share(self._compounds, content) >= needed
        return len(self._words) > 1 and not compiled and _share(self._words, content) >= _SHARE_OF_ALL_WORDS


def _mentions(content: bytes, name: bytes) -> bool:
    """Return whether the name stands in the content as a whole, and not inside a longer one."""
    return bool(re.search(rb"%b(?!\w)(?<![\w.-].{%d})" % (re.escape(name), len(name)), content))


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0].strip("_").lower()


def _sample(words: Sequence[bytes]) -> Sequence[bytes]:
    return words[:: len(words) // _MOST_WORDS + 1]


def _share(words: Sequence[bytes], content: bytes) -> float:
    return sum(word in content for word in words) / len(words) if words else 0.0


def installs(files: Files, installed: Mapping[str, str | None]) -> list[str]:
    """Return the folders of the installed packages that may be copies of this project.

    `installed` has each installed file's name, with its digest where that is known. A package counts if it has a code
    file or a manifest that the project has too: with the same content, or at the same place under the package's name.
    """
    roots, manifests = (tables.load("builds")["installed"][key] for key in ("roots", "manifests"))
    by_stem: dict[str, list[str]] = defaultdict(list)
    for path in files:
        if is_code(path) or os.path.basename(path) in manifests:
            by_stem[_stem(path)].append(path)
    packages = set()
    for name, digest in installed.items():
        if own := by_stem.get(_stem(name)):
            package, inside = _split_at_package(name, roots)
            place = "/" + os.path.join(os.path.dirname(inside), _stem(inside))
            for path in own:
                is_in_same_place = ("/" + os.path.join(os.path.dirname(path), _stem(path))).endswith(place)
                if package and (is_in_same_place or files[path].digest == digest != _EMPTY):
                    packages.add(package)
    folders = set()
    for name in installed if packages else ():
        if _split_at_package(name, roots)[0] in packages:
            folders.add(os.path.dirname(name))
    return sorted(folders)


def _split_at_package(name: str, roots: Sequence[str]) -> tuple[str, str]:
    """Return the path of the installed package that holds a file, and the file's path from beside that package."""
    parts = name.split("/")
    start = max((at + 1 for at, part in enumerate(parts[:-1]) if part in roots), default=0)
    if not start:
        return "", ""
    if parts[start].startswith("@") and len(parts) > start + 2:  # a scope, which holds packages
        start += 1
    return "/".join(parts[: start + 1]), "/".join(parts[start:])
