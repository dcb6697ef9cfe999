"""Which files the digest covers. Paths are bytes, from the workspace, as git has them.

The walk reads .gitignore files as git does, and leaves out what they exclude. A file that git tracks counts
whatever they say, so git's index is read, but only once something has been excluded. A repository inside the
workspace has its own patterns and its own index.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass

from gaterunner.policy import access, judges
from gaterunner.policy.model import Policy
from gaterunner.util import paths, text

from . import split_index
from .ignore import Rules

_MAX_IGNORE_BYTES = 1 << 18  # fifty times a long one; it is compiled in one piece


class NoDigest(Exception):
    """The tree's content cannot be told; the text says why."""


@dataclass(frozen=True)
class Folder:
    found: os.stat_result
    entries: frozenset[tuple[bytes, int]]  # every name with its inode, ignored or not


class _Repository:
    def __init__(self, root: bytes, base: bytes) -> None:
        self._root, self._base = root, base
        self._paths: set[bytes] | None = None

    def tracks(self, path: bytes) -> bool:
        """Return whether the index lists a file, or for a path with a closing slash, anything in that folder."""
        if self._paths is None:
            self._paths = self._read()
        return path[len(self._base) :] in self._paths

    def _read(self) -> set[bytes]:
        try:
            files = set(map(os.fsencode, split_index.all_paths(os.fsdecode(self._root + self._base))))
        except (OSError, ValueError):
            raise NoDigest(
                f"the index of {text.line(os.fsdecode(self._base))}.git could not be read, so ignored files cannot be "
                "told from tracked ones; see that `git status` works there"
            ) from None
        folders = set()
        for path in files:
            while (path := path.rpartition(b"/")[0]) and path + b"/" not in folders:
                folders.add(path + b"/")
        return files | folders


class Walk:
    """Lists the covered files. It follows no link. Raises NoDigest and OSError.

    `tick` is told how many entries each folder has.
    """

    def __init__(self, policy: Policy, tick: Callable[[int], None]) -> None:
        self.files: dict[bytes, os.stat_result] = {}
        self.folders: dict[bytes, Folder] = {}
        self.ignored_folders: list[bytes] = []  # those that were not entered
        self._rules: dict[bytes, tuple[Rules, ...] | None] = {}  # for each folder that was
        self._policy, self._tick = policy, tick
        self._root = os.fsencode(os.path.join(policy.workspace, ""))
        # Leave hidden files such as .env out: they cannot affect a result, a fresh clone lacks them, and the hash
        # could help someone to guess a secret.
        hidden = {name: paths.Route(name) for name in access.hidden_names(policy)}
        # A folder is also hidden if it cannot be listed. That one must fail the walk, and not drop out of it.
        closed = {name for name in hidden if os.path.isdir(name) and not os.access(name, os.R_OK)}
        self.hidden = {self._named(name) for name in hidden if not (os.path.islink(name) or name in closed)}
        self._state = self._named(policy.state)
        # Rules are None in an excluded folder, where no pattern can include a file again.
        self._pending: list[tuple[bytes, tuple[Rules, ...] | None, tuple[_Repository, ...]]] = [(b"", (), ())]
        while self._pending:
            self._visit(*self._pending.pop())
        for name, route in hidden.items():
            if route.has_link_in([policy.workspace]):
                self._check_target(name, route.real)

    def would_ignore(self, folder: bytes) -> bool:
        """Return whether a folder at this path is ignored and holds no tracked file, or would be so if it were made."""
        if folder + b"/" in self.folders:
            return False
        base, rules = b"", self._rules[b""]
        for name in folder.split(b"/"):
            rules = self._rules.get(base, rules)
            if rules is None or _excludes(rules, base + name, name, is_folder=True):
                return True
            base += name + b"/"
        return False

    def _named(self, path: str) -> bytes:
        return os.fsencode(paths.shown(path, self._policy.workspace))

    def _check_target(self, link: str, target: str) -> None:
        """Refuse a hidden link to a covered file. A caller could keep the file from gates, and unlink it later."""
        covered = self._named(target)
        if any(path == covered or path.startswith(covered + b"/") for path in self.files):
            names = [text.line(paths.shown(path, self._policy.workspace)) for path in (link, target)]
            raise NoDigest(
                f"the hidden path {names[0]} is a link to {names[1]}, so gates do not see all that would be signed; "
                "replace the link with a copy"
            )

    def _visit(self, base: bytes, rules: tuple[Rules, ...] | None, repositories: tuple[_Repository, ...]) -> None:
        folder = self._root + base
        found = os.lstat(folder[:-1] or folder)
        if not stat.S_ISDIR(found.st_mode):
            raise NoDigest(f"{text.line(os.fsdecode(base))} changed while it was read")
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
        self._tick(len(entries))
        self.folders[base] = Folder(found, frozenset((name, entry.inode()) for name, entry in entries.items()))
        if entries.pop(b".git", None) and (rules is not None or any(each.tracks(base[:-1]) for each in repositories)):
            # As in git, the patterns of an outer repository stop at an inner one.
            rules, repositories = (), (*repositories, _Repository(self._root, base))
        if rules is not None and (own := entries.get(b".gitignore")) and own.is_file(follow_symlinks=False):
            rules = self._with_own(base, rules, bool(repositories))
        self._rules[base] = rules
        for name, entry in entries.items():
            self._tick(0)  # under a very long .gitignore, one folder is too long to wait for a cancellation
            path, is_folder = base + name, entry.is_dir(follow_symlinks=False)
            excluded = rules is None or path in self.hidden or _excludes(rules, path, name, is_folder)
            if excluded and not any(each.tracks(path) or each.tracks(path + b"/") for each in repositories):
                if is_folder:
                    self.ignored_folders.append(path)
                continue
            if is_folder and path != self._state:
                self._pending.append((path + b"/", None if excluded else rules, repositories))
            elif entry.is_symlink() or entry.is_file(follow_symlinks=False):
                self.files[path] = entry.stat(follow_symlinks=False)

    def _with_own(self, base: bytes, rules: tuple[Rules, ...], in_repository: bool) -> tuple[Rules, ...]:
        path = base + b".gitignore"
        with open(open_file(self._root + path), "rb") as file:
            source = file.read(_MAX_IGNORE_BYTES + 1)
        if len(source) > _MAX_IGNORE_BYTES:
            raise NoDigest(f"{text.line(os.fsdecode(path))} is larger than {text.size(_MAX_IGNORE_BYTES)}; shorten it")
        both = (Rules(base, source), *rules)
        if in_repository or not _excludes(both, path, b".gitignore", False):
            return both
        # It would take files out of the digest and leave no trace, with no index to put them back.
        # Tools mark their own folders in just this way.
        folder = os.fsdecode(self._root + base[:-1])
        return both if base == b".venv/" or judges.cache_of(folder, self._policy.workspace) else rules


def open_file(path: bytes) -> int:
    """Open a file that was a regular one when it was listed, but may be a link or a FIFO by now."""
    return paths.open_regular(path, os.O_NOFOLLOW)


def _excludes(rules: tuple[Rules, ...], path: bytes, name: bytes, is_folder: bool) -> bool:
    for each in rules:  # nearest first
        if (verdict := each.excludes(path, name, is_folder)) is not None:
            return verdict
    return False
