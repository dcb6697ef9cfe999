"""Reading a commit's files, without believing the repository.

A caller can edit anything under .git: refs, replace refs, even the content of an object. So git only hands
objects over. Each is hashed here, and the tree is followed from the commit's id through those hashes.
"""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel, Observer
from gaterunner.policy.model import READ_ONLY
from gaterunner.result import Result
from gaterunner.session import git
from gaterunner.session.core import Session
from gaterunner.util import paths, text

from . import attributes, clones
from .snapshots import EXECUTABLE, FILE, LINK, Contents, Entry, Files

FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
SUBMODULE = "160000"
_SCRIPT = os.path.join(os.path.dirname(os.path.realpath(__file__)), "commit.sh")
_SPARSE_SCRIPT = os.path.join(os.path.dirname(_SCRIPT), "sparse.sh")
_TREE_ROW = re.compile(rb"([0-7]{5,6}) ([^\0/]+)\0")
_MOST_ENTRIES = 2_000_000  # a few small trees that name each other can spell billions
_MOST_OBJECT_BYTES = 1 << 30  # one is held in memory while it is hashed


class NothingApproved(Refusal):
    """There is nothing to compare a change with. The command line exits 2 for it."""

    def __init__(self, message: str) -> None:
        super().__init__("BAD_REQUEST", message)


def repository_of(workspace: str) -> str:
    """Return the nearest folder with a .git: the workspace, unless that is part of a larger repository."""
    for folder in [workspace, *paths.ancestors(workspace)]:
        if os.path.lexists(os.path.join(folder, ".git")):
            return folder
    raise NothingApproved(f"{workspace} is in no git repository, so --against has no commit to name")


def resolve(session: Session, revision: str, cancel: Cancel) -> str:
    """Return the commit's full id. If that was given, git is not asked, since a ref can have such a name."""
    if FULL_ID.fullmatch(revision.lower()):
        return revision.lower()
    repository = repository_of(session.policy.workspace)
    if revision and not revision.startswith("-") and revision.isprintable():
        words = ["-C", repository, "--no-replace-objects", "rev-parse", "--verify", "--quiet", revision + "^{commit}"]
        printed = git.git(session, *words, cancel=cancel, read=(repository,)) or b""
        if FULL_ID.fullmatch(found := printed.decode(errors="replace").strip()):
            return found
    cancel.check()
    session.kernel.rehearse(session.kernel.planner.outline(READ_ONLY))  # which says so, if git had no sandbox
    remedy = clones.if_shallow(repository) or "fetch it, or name another"
    raise NothingApproved(f"git knows no commit {text.quoted(revision)} in {repository}; {remedy}")


class Objects(Observer):
    """Reads what `git cat-file --batch` prints, and files each object under the id that its content really has."""

    name = "reading git's objects"

    def __init__(self, contents: Contents, id_length: int) -> None:
        self.blobs: dict[str, str] = {}  # each one's digest in `contents`
        self.others: dict[tuple[str, str], bytes] = {}  # by kind and id
        self._contents = contents
        self._algorithm = "sha1" if id_length == 40 else "sha256"
        self._unread = bytearray()

    def on_output(self, stream: str, data: bytes) -> None:
        if stream != "stdout":
            return
        self._unread += data
        while (end := self._unread.find(b"\n")) >= 0:
            _, kind, size = [*self._unread[:end].decode(errors="replace").split(), "", "", ""][:3]
            if not size.isdecimal():  # "missing", which shows when the object is looked for
                del self._unread[: end + 1]
            elif int(size) > _MOST_OBJECT_BYTES:
                self._unread.clear()
            elif len(self._unread) > end + 1 + int(size):
                self._file(kind, bytes(self._unread[end + 1 : end + 1 + int(size)]))
                del self._unread[: end + int(size) + 2]
            else:
                return

    def listing(self) -> list[bytes]:
        """Return the fields of the one object of the kind "listing", which our scripts print first."""
        listings = [content for (kind, _), content in self.others.items() if kind == "listing"]
        if len(listings) != 1:
            raise Refusal("INTERNAL", "git did not list the files that it was asked for")
        return listings[0].split(b"\0")[:-1]

    def _file(self, kind: str, content: bytes) -> None:
        hasher = hashlib.new(self._algorithm, f"{kind} {len(content)}\0".encode())
        hasher.update(content)
        if kind == "blob":
            self.blobs[hasher.hexdigest()] = self._contents.add(content)
        else:
            self.others[kind, hasher.hexdigest()] = content


@dataclass(frozen=True)
class Commit:
    files: Files  # those in the workspace, as a checkout has them, with those of the submodules that are checked out
    blobs: Files  # the repository's own, as git stores them, by their paths from its top
    lacking: list[str]  # the files that are left as pointers, since Git LFS does not have their content here


def read(session: Session, commit: str, contents: Contents, cancel: Cancel) -> Commit:
    """Read a commit, and check each object against its id. Raises Refusal."""
    top, prefix = repository_of(session.policy.workspace), prefix_of(session.policy.workspace)
    files: Files = {}
    own_blobs: Files = {}
    lacking = []
    pending = [("", commit)]
    while pending:
        base, wanted = pending.pop()
        checkout = os.path.join(top, base).rstrip("/") or "/"
        blobs = _read_blobs(session, top, checkout, wanted, contents, cancel)
        own_blobs = blobs if not base else own_blobs
        inside = [path for path in blobs if blobs[path].mode != SUBMODULE and (base + path).startswith(prefix)]
        converted, pointers = attributes.checked_out(blobs, inside, checkout, contents, cancel.check)
        files |= {base + path: entry for path, entry in converted.items()}
        lacking += [base + path for path in pointers]
        for path, entry in blobs.items():
            if entry.mode == SUBMODULE and os.path.lexists(os.path.join(checkout, path, ".git")):
                pending.append((f"{base}{path}/", entry.digest))
    return Commit(within_workspace(files, prefix), own_blobs, lacking)


def _read_blobs(session: Session, top: str, checkout: str, commit: str, contents: Contents, cancel: Cancel) -> Files:
    objects = Objects(contents, len(commit))
    result = git.script(session, _SCRIPT, [checkout, commit], objects, cancel, read=(top, checkout))
    raise_unless_run(result, cancel)
    if ("commit", commit) not in objects.others:
        said = text.line(result.stderr.text.strip()[-200:]) or "what git has under that id has another hash"
        why = clones.if_shallow(checkout) or clones.if_partial(checkout) or said
        raise NothingApproved(f"commit {commit} cannot be read in {checkout}: {why}")
    return _files(objects, commit, checkout)


def left_out(session: Session, id_length: int, contents: Contents, cancel: Cancel) -> Files:
    """Return the blobs that the index holds and a sparse checkout leaves out, by their paths from its top."""
    top = repository_of(session.policy.workspace)
    objects = Objects(contents, id_length)
    raise_unless_run(git.script(session, _SPARSE_SCRIPT, [top], objects, cancel, read=(top,)), cancel)
    blobs = {}
    for row in objects.listing():
        facts, _, path = os.fsdecode(row).partition("\t")
        _, mode, blob, _ = facts.split()
        if mode == SUBMODULE or not is_safe(path):
            continue
        if blob not in objects.blobs:
            why = clones.if_partial(top) or "see `git fsck`"
            raise NothingApproved(f"{text.quoted(path)} is neither checked out nor among git's objects: {why}")
        blobs[path] = Entry(file_mode(mode), objects.blobs[blob])
    return blobs


def indexed_modes(session: Session, cancel: Cancel) -> dict[str, str]:
    """Return the mode that the index gives each file, by its path from the repository's top."""
    top = repository_of(session.policy.workspace)
    words = ["-C", top, "-c", "core.fsmonitor=false", "ls-files", "-z", "--stage"]
    printed = git.git(session, *words, cancel=cancel, read=(top,))
    cancel.check()
    if printed is None:
        raise Refusal("INTERNAL", "git could not list its index; see `git status`")
    rows = (os.fsdecode(row).partition("\t") for row in printed.split(b"\0")[:-1])
    return {path: file_mode(facts.split()[0]) for facts, _, path in rows}


def raise_unless_run(result: Result, cancel: Cancel) -> None:
    cancel.check()
    if result.code:
        raise Refusal(result.code, f"git could not be run: {result.message}")


def prefix_of(workspace: str) -> str:
    """Return what the repository's paths start with, if they lie in the workspace."""
    top = repository_of(workspace)
    return "" if top == workspace else paths.shown(workspace, top) + "/"


def within_workspace(files: Files, prefix: str) -> Files:
    return {path.removeprefix(prefix): entry for path, entry in files.items() if path.startswith(prefix)}


def is_safe(path: str) -> bool:
    """Whether git would check out this path. It refuses one that passes `..` or `.git`."""
    return not {"", ".", "..", ".git"} & set(path.lower().split("/"))


def file_mode(spelled: str) -> str:
    """Return a mode as git spells it today. Old repositories have modes such as 100664."""
    if spelled in (LINK, SUBMODULE):
        return spelled
    return EXECUTABLE if int(spelled, 8) & 0o100 else FILE


def _files(objects: Objects, commit: str, checkout: str) -> Files:
    """Return a commit's blobs. A submodule is an entry whose digest is its commit."""
    root = objects.others["commit", commit][len("tree ") :][: len(commit)].decode(errors="replace")
    files: Files = {}
    pending, count = [("", root)], 0
    try:
        while pending:
            base, tree = pending.pop()
            for mode, name, inner in _rows(objects.others["tree", tree], len(commit) // 2):
                count += 1
                if count > _MOST_ENTRIES or not is_safe(name):
                    raise NothingApproved(f"commit {commit} has too many files, or one named {text.quoted(name)}")
                if mode == "40000":
                    pending.append((f"{base}{name}/", inner))
                else:
                    files[base + name] = Entry(file_mode(mode), inner if mode == SUBMODULE else objects.blobs[inner])
    except KeyError:
        if partial := clones.if_partial(checkout):
            raise NothingApproved(f"some files of commit {commit} are not here: {partial}") from None
        raise NothingApproved(
            f"an object of commit {commit} is missing, larger than {text.size(_MOST_OBJECT_BYTES)}, or not what its id "
            "says; see `git fsck`, or use a fresh clone"
        ) from None
    return files


def _rows(tree: bytes, id_bytes: int) -> list[tuple[str, str, str]]:
    rows, at = [], 0
    while match := _TREE_ROW.match(tree, at):
        at = match.end() + id_bytes
        rows.append((match[1].decode().lstrip("0"), os.fsdecode(match[2]), tree[match.end() : at].hex()))
    return rows
