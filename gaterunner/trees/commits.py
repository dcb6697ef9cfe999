"""Reading a commit's files, without believing the repository.

A caller can edit anything under .git: refs, replace refs, even the content of an object. So git only hands
objects over. Each is hashed here, and the tree is followed from the commit's id through those hashes.
"""

from __future__ import annotations

import hashlib
import os
import re

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel, Observer
from gaterunner.policy.model import READ_ONLY
from gaterunner.result import Result
from gaterunner.session import git
from gaterunner.session.core import Session
from gaterunner.util import paths, text

from .snapshots import EXECUTABLE, FILE, LINK, Contents, Entry, Files

FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
SUBMODULE = "160000"
_SCRIPT = os.path.join(os.path.dirname(os.path.realpath(__file__)), "commit.sh")
_TREE_ROW = re.compile(rb"([0-7]{5,6}) ([^\0/]+)\0")
_MOST_ENTRIES = 2_000_000  # a few small trees that name each other can spell billions
_MOST_OBJECT_BYTES = 1 << 30  # one is held in memory while it is hashed


class NothingApproved(Refusal):
    """There is nothing to compare a change with. The command line exits 2 for it."""

    def __init__(self, message: str) -> None:
        super().__init__("BAD_REQUEST", message)


def repository_of(workspace: str) -> str:
    """The nearest folder with a .git, which is the workspace unless that is part of a larger repository."""
    for folder in [workspace, *paths.ancestors(workspace)]:
        if os.path.lexists(os.path.join(folder, ".git")):
            return folder
    raise NothingApproved(f"{workspace} is in no git repository, so --against has no commit to name")


def resolve(session: Session, revision: str, cancel: Cancel) -> str:
    """The commit's full id. If that is what was given, git is not asked: a ref can have such a name."""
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
    raise NothingApproved(f"git knows no commit {text.quoted(revision)} in {repository}; fetch it, or name another")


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

    def _file(self, kind: str, content: bytes) -> None:
        hasher = hashlib.new(self._algorithm, f"{kind} {len(content)}\0".encode())
        hasher.update(content)
        if kind == "blob":
            self.blobs[hasher.hexdigest()] = self._contents.add(content)
        else:
            self.others[kind, hasher.hexdigest()] = content


def read(session: Session, commit: str, contents: Contents, cancel: Cancel) -> Files:
    """The commit's files that lie in the workspace, with those of its submodules that are checked out."""
    workspace = session.policy.workspace
    top = repository_of(workspace)
    files: Files = {}
    pending = [("", commit)]
    while pending:
        base, wanted = pending.pop()
        objects = Objects(contents, len(wanted))
        result = git.script(session, _SCRIPT, [os.path.join(top, base), wanted], objects, cancel, read=(top,))
        raise_unless_run(result, cancel)
        if ("commit", wanted) not in objects.others:
            said = text.line(result.stderr.text.strip()[-200:]) or "what git has under that id has another hash"
            raise NothingApproved(f"commit {wanted} cannot be read in {os.path.join(top, base)}: {said}")
        for path, entry in _files(objects, wanted).items():
            if entry.mode != SUBMODULE:
                files[base + path] = entry
            elif os.path.lexists(os.path.join(top, base, path, ".git")):
                pending.append((f"{base}{path}/", entry.digest))
    return within_workspace(files, prefix_of(workspace))


def raise_unless_run(result: Result, cancel: Cancel) -> None:
    cancel.check()
    if result.code:
        raise Refusal(result.code, f"git could not be run: {result.message}")


def prefix_of(workspace: str) -> str:
    """What the repository's paths start with, if they lie in the workspace."""
    top = repository_of(workspace)
    return "" if top == workspace else paths.shown(workspace, top) + "/"


def within_workspace(files: Files, prefix: str) -> Files:
    return {path.removeprefix(prefix): entry for path, entry in files.items() if path.startswith(prefix)}


def is_safe(path: str) -> bool:
    """git itself refuses to check out the others."""
    return not {"", ".", "..", ".git"} & set(path.lower().split("/"))


def file_mode(spelled: str) -> str:
    """Old repositories have modes such as 100664."""
    if spelled in (LINK, SUBMODULE):
        return spelled
    return EXECUTABLE if int(spelled, 8) & 0o100 else FILE


def _files(objects: Objects, commit: str) -> Files:
    """A submodule is an entry whose digest is its commit."""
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
