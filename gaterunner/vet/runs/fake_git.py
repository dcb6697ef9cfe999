"""A git repository of one commit that holds exactly a given tree, made without running git.

Tests and linters often ask git which files there are. The real .git cannot be shown to them: a caller can
write it, and `git status` would single out a twin. Against this one, every tree that `vet` runs is clean.
"""

from __future__ import annotations

import hashlib
import os
import struct
import zlib
from itertools import accumulate

from gaterunner.trees.snapshots import Contents, Files

_KINDS = {"commit": 1, "tree": 2, "blob": 3, "tag": 4}  # as a pack numbers them
_AUTHOR = b"gate <gate@localhost> 1000000000 +0000"
# The pack is written for every run. Past this it leaves out the files' contents, which `git status` does not need.
_MOST_PACKED_BYTES = 16 << 20


class FakeGit:
    """Makes the repository for one tree after another. The commit carries `tag`, and `remote` is its origin."""

    def __init__(self, contents: Contents, tag: str | None, remote: str | None) -> None:
        self._contents, self._tag = contents, tag
        self._settings = b"[core]\nrepositoryformatversion = 0\n"
        if remote:
            self._settings += b'[remote "origin"]\nurl = %b\n' % remote.encode()
        self._ids: dict[str, bytes] = {}  # git's id for each content, by our digest
        self._packed: dict[str, bytes] = {}

    def files(self, tree: Files) -> dict[str, bytes]:
        """Return the files of this tree's .git, each with its content."""
        digests = {entry.digest for entry in tree.values()}
        # The contents of earlier trees are forgotten, so that memory does not grow with the number of candidates.
        self._ids = {digest: self._ids.get(digest) or self._blob_id(digest) for digest in digests}
        sizes = {digest: self._contents.size(digest) for digest in digests}
        if sum(sizes.values()) > _MOST_PACKED_BYTES:
            digests = set()
        self._packed = {
            digest: self._packed.get(digest) or _packed("blob", self._contents.read(digest)) for digest in digests
        }
        objects = {self._ids[digest]: packed for digest, packed in self._packed.items()}
        rows = sorted((os.fsencode(path), entry.mode, entry.digest) for path, entry in tree.items())
        root = _add_trees([(path, mode, self._ids[digest]) for path, mode, digest in rows], objects)
        body = b"tree %b\nauthor %b\ncommitter %b\n\nThe tree under test\n" % (root.hex().encode(), _AUTHOR, _AUTHOR)
        commit = _add("commit", body, objects)
        refs = {"refs/heads/main": commit}
        if self._tag:
            head = b"object %b\ntype commit\ntag %b\n" % (commit.hex().encode(), self._tag.encode())
            refs[f"refs/tags/{self._tag}"] = _add("tag", head + b"tagger %b\n\nMade up\n" % _AUTHOR, objects)
        pack, pack_index = _pack(objects)
        return {
            **{ref: name.hex().encode() + b"\n" for ref, name in refs.items()},
            "HEAD": b"ref: refs/heads/main\n",
            "config": self._settings,
            "index": _index([(path, mode, self._ids[digest], sizes[digest]) for path, mode, digest in rows]),
            "objects/pack/pack-all.idx": pack_index,
            "objects/pack/pack-all.pack": pack,
        }

    def _blob_id(self, digest: str) -> bytes:
        header = b"blob %d\0" % self._contents.size(digest)
        with open(self._contents.path(digest), "rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha1(header)).digest()


def _add(kind: str, content: bytes, objects: dict[bytes, bytes]) -> bytes:
    name = hashlib.sha1(b"%b %d\0%b" % (kind.encode(), len(content), content)).digest()
    objects[name] = _packed(kind, content)
    return name


def _add_trees(rows: list[tuple[bytes, str, bytes]], objects: dict[bytes, bytes]) -> bytes:
    """Add a tree object for each folder, and return the id of the root."""
    folders: dict[bytes, list[tuple[bytes, bytes]]] = {b"": []}  # each one's rows, with what git sorts them by
    for path, mode, blob in rows:
        folder, _, name = path.rpartition(b"/")
        folders.setdefault(folder, []).append((name, b"%b %b\0%b" % (mode.encode(), name, blob)))
        while folder and (folder := folder.rpartition(b"/")[0]) not in folders:
            folders[folder] = []
    for folder in sorted(folders, key=len, reverse=True):  # each before the one that it lies in, and the root last
        tree = _add("tree", b"".join(row for _, row in sorted(folders[folder])), objects)
        parent, _, name = folder.rpartition(b"/")
        folders[parent].append((name + b"/", b"40000 %b\0%b" % (name, tree)))
    return tree


def _packed(kind: str, content: bytes) -> bytes:
    """Encode one object for a pack. Its header has the kind and four bits of the size, then seven bits a byte."""
    header, size = [_KINDS[kind] << 4 | len(content) & 0x0F], len(content) >> 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header) + zlib.compress(content, 1)


def _sealed(content: bytes) -> bytes:
    return content + hashlib.sha1(content).digest()


def _pack(objects: dict[bytes, bytes]) -> tuple[bytes, bytes]:
    """Return the pack and its index. Version 1 of that has counts by first byte, then each object's offset and id."""
    names = sorted(objects)
    pack = _sealed(struct.pack(">4sII", b"PACK", 2, len(names)) + b"".join(objects[name] for name in names))
    counts = [0] * 256
    for name in names:
        counts[name[0]] += 1
    offsets = accumulate((len(objects[name]) for name in names), initial=12)
    rows = b"".join(struct.pack(">I", offset) + name for name, offset in zip(names, offsets, strict=False))
    return pack, _sealed(struct.pack(">256I", *accumulate(counts)) + rows + pack[-20:])


def _index(rows: list[tuple[bytes, str, bytes, int]]) -> bytes:
    """Encode git's index, in version 2. It has no times or inodes, so git compares each file's content."""
    parts = [struct.pack(">4sII", b"DIRC", 2, len(rows))]
    for path, mode, blob, size in rows:
        row = struct.pack(">24xI8xI20sH", int(mode, 8), size & 0xFFFFFFFF, blob, min(len(path), 0xFFF)) + path
        parts.append(row + bytes(8 - len(row) % 8))
    return _sealed(b"".join(parts))
