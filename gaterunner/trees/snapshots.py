"""Snapshots: a tree as a table of paths, with each file's content kept apart under its SHA-256.

A snapshot cannot change once it is taken, whatever happens to the folder that it was taken from.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from gaterunner.errors import Refusal
from gaterunner.util import paths, text

from .tree import Tree
from .walk import NoDigest

# As git spells them.
FILE, EXECUTABLE, LINK = "100644", "100755", "120000"
MOST_BYTES = 4 << 30  # of one tree
_BLOCK = 1 << 18
_FLUSHED_TOGETHER = 16


class Entry(NamedTuple):
    mode: str
    digest: str  # of the content, or of a link's target


Files = dict[str, Entry]  # by path from the workspace


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def identity(*parts: object) -> str:
    """Return a name for some JSON values, such as snapshots."""
    return digest_of(json.dumps(parts, sort_keys=True).encode())


class Contents:
    """A folder of files, each named by its digest. What it lacks is looked for in `shared`.

    A power cut can leave a stored file empty, and an approved test that is empty demands nothing. So no content is
    handed out before it has been checked against its name.
    """

    def __init__(self, folder: str, shared: Contents | None = None) -> None:
        self.folder = folder
        self._shared = shared
        self._whole: set[str] = set()  # the digests that have been checked, or were written through this object
        os.makedirs(folder, 0o700, exist_ok=True)

    def _holder(self, digest: str) -> Contents:
        if self._shared and not os.path.exists(os.path.join(self.folder, digest)):
            return self._shared._holder(digest)
        return self

    def has(self, digest: str) -> bool:
        """Return whether this content is stored, and undamaged."""
        holder = self._holder(digest)
        if digest not in holder._whole:
            try:
                if paths.digest(os.path.join(holder.folder, digest)) != digest:
                    return False
            except OSError:
                return False
            holder._whole.add(digest)
        return True

    def path(self, digest: str) -> str:
        """Return the file that holds this content. Raises Refusal if it is gone or damaged."""
        path = os.path.join(self._holder(digest).folder, digest)
        if not self.has(digest):
            raise Refusal(
                "POLICY_UNTRUSTED",
                f"a stored file of the approved tree, {path}, is gone or damaged; "
                "put the workspace back as it was approved, and run `gaterunner trust` again",
            )
        return path

    def size(self, digest: str) -> int:
        return os.path.getsize(self.path(digest))

    def read(self, digest: str) -> bytes:
        with open(self.path(digest), "rb") as file:
            return file.read()

    def add(self, content: bytes) -> str:
        digest = digest_of(content)
        return digest if self.has(digest) else self.add_blocks([content])

    def flush(self, digests: Iterable[str]) -> None:
        """Wait until these contents are on the disk. Linux merges flushes that are asked for together."""
        with ThreadPoolExecutor(_FLUSHED_TOGETHER) as threads:
            list(threads.map(flush, (os.path.join(self.folder, digest) for digest in set(digests))))
        flush(self.folder)

    def add_blocks(self, blocks: Iterable[bytes]) -> str:
        """Store a content that may be too large to hold in memory."""
        draft, hasher = os.path.join(self.folder, os.urandom(8).hex() + ".part"), hashlib.sha256()
        try:
            with open(draft, "xb") as file:
                for block in blocks:
                    hasher.update(block)
                    file.write(block)
            os.replace(draft, os.path.join(self.folder, hasher.hexdigest()))
        finally:
            if os.path.exists(draft):
                os.unlink(draft)
        self._whole.add(hasher.hexdigest())
        return hasher.hexdigest()

    def add_file(self, path: str, check: Callable[[], None]) -> Entry:
        """Take in a file or a link, following none. `check` is called often, and may raise to give up."""
        if os.path.islink(path):
            return Entry(LINK, self.add(os.readlink(os.fsencode(path))))
        fd = paths.open_regular(path, os.O_NOFOLLOW)
        try:
            mode = EXECUTABLE if os.fstat(fd).st_mode & 0o100 else FILE
            return Entry(mode, self.add_blocks(_blocks(fd, check)))
        finally:
            os.close(fd)


def flush(path: str) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def _blocks(fd: int, check: Callable[[], None]) -> Iterator[bytes]:
    total = 0
    while block := os.read(fd, _BLOCK):
        check()
        total += len(block)
        if total > MOST_BYTES:
            raise NoDigest(f"a file is larger than {text.size(MOST_BYTES)}")
        yield block


def entries(tree: Tree) -> Files:
    """Return the files that a survey found. Judges outside the workspace keep their absolute paths."""
    return {os.fsdecode(path): Entry(*content.decode().split()) for path, content in tree.contents.items()}


def keep(workspace: str, files: Files, contents: Contents, check: Callable[[], None]) -> None:
    """Store the surveyed files that are missing or damaged. Raises NoDigest if one has changed since the survey."""
    total = 0
    for name, entry in files.items():
        if contents.has(entry.digest):
            continue
        try:
            total += os.lstat(os.path.join(workspace, name)).st_size
            if total > MOST_BYTES:
                raise NoDigest(f"the tree is larger than {text.size(MOST_BYTES)}; list what is built in .gitignore")
            found = contents.add_file(os.path.join(workspace, name), check)
        except FileNotFoundError:
            found = None
        if found != entry:
            raise NoDigest(f"{text.line(name)} changed while it was read; try again when nothing writes there")


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders above a path from the workspace, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def overlay(base: Mapping[str, Entry], top: Mapping[str, Entry]) -> Files:
    """Lay `top` over `base`. Where one has a folder and the other a file or a link of that name, `top` wins."""
    needed = {folder for path in top for folder in folders_above(path)}
    kept = {
        path: entry
        for path, entry in base.items()
        if path not in needed and not any(folder in top for folder in folders_above(path))
    }
    return kept | dict(top)
