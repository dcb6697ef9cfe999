"""The digest of a workspace's content. docs/evidence.md gives the method, which is part of the receipt's format."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import sha256

from gaterunner.errors import Refusal
from gaterunner.policy import judges, secrets
from gaterunner.policy.model import Policy
from gaterunner.session.core import Session
from gaterunner.util import paths, text, work

from .walk import Folder, NoDigest, Walk

MAX_ENTRIES = 2_000_000
MAX_BYTES = 16 << 30
# A fingerprint is a by-product of a call, and must stay a small part of its time.
FINGERPRINT_ENTRIES = 5000
FINGERPRINT_BYTES = 32 << 20


@dataclass(frozen=True)
class Tree:
    """Paths are from the workspace, but for judges outside it, which are absolute."""

    contents: dict[bytes, bytes]  # each file's mode and SHA-256
    files: dict[bytes, os.stat_result]
    folders: dict[bytes, Folder]
    judges: frozenset[bytes]

    def digest(self, without: Iterable[bytes] = ()) -> str:
        """Return the digest of all files but those in `without`. No judge is ever left out."""
        kept = self.contents.keys() - (set(without) - self.judges)
        # Where an outside judge lies differs from one machine to the next.
        rows = [(b"../" + os.path.basename(path) if path[:1] == b"/" else path, self.contents[path]) for path in kept]
        return sha256(b"".join(b"%b %b\0" % (content, path) for path, content in sorted(rows))).hexdigest()


class Meter:
    """Counts the work of a survey, so that it can be given up or cancelled. `bounded` is for a fingerprint."""

    def __init__(self, check: Callable[[], None] | None = None, *, bounded: bool = False) -> None:
        self.check = check
        self._most = (FINGERPRINT_ENTRIES, FINGERPRINT_BYTES) if bounded else (MAX_ENTRIES, MAX_BYTES)
        self._entries = self._bytes = 0

    def count(self, entries: int, size: int = 0) -> None:
        work.check()
        self._entries += entries
        self._bytes += size
        most_entries, most_bytes = self._most
        if self._entries > most_entries or self._bytes > most_bytes:
            raise NoDigest(
                f"the tree is too large, at over {most_entries:,} entries or {text.size(most_bytes)}; "
                "list in .gitignore what is no part of the project"
            )


def survey(policy: Policy, meter: Meter) -> Tree:
    """Read every covered file. Raises NoDigest: one that cannot be read is never passed over."""
    try:
        with work.cancellable(meter.check):
            return _survey(policy, meter)
    except OSError as error:
        name = paths.shown(os.fsdecode(error.filename or policy.workspace), policy.workspace)
        raise NoDigest(f"{text.line(name)} could not be read: {error.strerror}") from None
    except Refusal as refusal:
        if refusal.code == "CANCELLED":
            raise
        raise NoDigest(refusal.message) from None


def _survey(policy: Policy, meter: Meter) -> Tree:
    root = os.fsencode(policy.workspace)
    walk = Walk(policy, meter.count)
    deciding = {os.fsencode(paths.shown(path, policy.workspace)): path for path in judges.find(policy).files}
    # An untracked secret is never read, even where a glob makes it a judge.
    unread = {name for name in walk.hidden.difference(walk.files) if secrets.is_named(os.fsdecode(name))}
    deciding = {name: path for name, path in deciding.items() if name not in unread}
    extra = {name: os.lstat(path) for name, path in deciding.items() if name not in walk.files}
    files = walk.files | extra
    meter.count(len(extra), sum(found.st_size for found in files.values()))
    contents = {path: _content(os.path.join(root, path), found) for path, found in files.items()}
    return Tree(contents=contents, files=files, folders=walk.folders, judges=frozenset(deciding))


def _content(path: bytes, found: os.stat_result) -> bytes:
    if stat.S_ISLNK(found.st_mode):
        return b"120000 " + sha256(os.readlink(path)).hexdigest().encode()
    mode = b"100755 " if found.st_mode & stat.S_IXUSR else b"100644 "
    return mode + paths.digest(path, os.O_NOFOLLOW).encode()


def fingerprint(session: Session) -> str | None:
    """Return the digest that a receipt would have, for the ledger. None if the tree is large or cannot be read."""
    try:
        return survey(session.policy, Meter(bounded=True)).digest()
    except NoDigest:
        return None


def inside(workspace: str, files: Iterable[str]) -> list[bytes]:
    """Return those of these files that really lie in the workspace, as a Tree names them."""
    real = {os.path.realpath(file) for file in files}
    return sorted(os.fsencode(paths.shown(file, workspace)) for file in real if paths.within(file, workspace))


def changes(before: Tree, after: Tree, *, gates_wrote: bool) -> list[str]:
    """List what was written between two surveys. Stamps show it even where the content was put back."""

    def facts(tree: Tree) -> dict[str, object]:
        return {os.fsdecode(path): (tree.contents[path], paths.stamp_of(found)) for path, found in tree.files.items()}

    changed = judges.differences(facts(before), facts(after))
    for path in sorted(before.folders.keys() & after.folders.keys()):
        old, new, name = before.folders[path], after.folders[path], os.fsdecode(path) or "./"
        if paths.stamp_of(old.found) == paths.stamp_of(new.found) or old.entries != new.entries:
            continue
        if old.found.st_mtime_ns == new.found.st_mtime_ns:
            changed.append(f"{name} (moved, or its mode changed)")
        elif not gates_wrote:  # a gate's passing file may have been an ignored one, and nothing says which
            changed.append(f"{name} (a file in this folder was created and deleted during the check)")
    return changed
