"""A project's own files, as `init` reads them. Nothing in a project is ever run here."""

from __future__ import annotations

import configparser
import fnmatch
import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gaterunner.trees.ignore import Rules
from gaterunner.util import paths, tables

_MAX_IGNORE_CHARS = 1 << 18


@dataclass(frozen=True)
class Project:
    """The workspace, or one package of a monorepo. Every path that goes in or out starts from `folder`."""

    workspace: str
    folder: str  # from the workspace; empty for the workspace itself
    files: tuple[str, ...]  # shallowest first

    @classmethod
    def scan(cls, workspace: str) -> Project:
        return cls(workspace, "", tuple(sorted(_own_files(workspace), key=lambda file: (file.count("/"), file))))

    def inside(self, folder: str) -> Project:
        if not folder:
            return self
        files = tuple(file[len(folder) + 1 :] for file in self.files if file.startswith(folder + "/"))
        return Project(self.workspace, self.from_workspace(folder), files)

    def without(self, folders: Iterable[str]) -> Project:
        prefixes = tuple(folder + "/" for folder in folders)
        return Project(self.workspace, self.folder, tuple(f for f in self.files if not f.startswith(prefixes)))

    def from_workspace(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, path))

    def absolute(self, path: str) -> str:
        return os.path.join(self.workspace, self.from_workspace(path))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for file in self.files:
            index.setdefault(os.path.basename(file), []).append(file)
        return index

    @cached_property
    def folders(self) -> frozenset[str]:
        """Return the folders that hold a file of the project, at any depth."""
        found = set()
        for path in self.files:
            while (path := os.path.dirname(path)) and path not in found:
                found.add(path)
        return frozenset(found)

    def has(self, file: str) -> bool:
        return file in self._by_name.get(os.path.basename(file), ())

    def named(self, *names: str) -> list[str]:
        """Return the files, at any depth, whose name matches one of these shell patterns. Shallow ones come first."""
        matched = {name for pattern in names for name in fnmatch.filter(self._by_name, pattern)}
        return sorted((file for name in matched for file in self._by_name[name]), key=lambda f: (f.count("/"), f))

    def at(self, *patterns: str) -> list[str]:
        """Return the files that match one of these shell patterns, in which `*` stays within a name."""
        return [
            file
            for pattern in patterns
            for file in self.named(os.path.basename(pattern))
            if file.count("/") == pattern.count("/") and fnmatch.fnmatchcase(file, pattern)
        ]

    def packages(self, *manifests: str) -> list[str]:
        """Return the folders that hold one of these files, except examples, fixtures and other people's code."""
        table = tables.load("starters")
        aside = re.compile("|".join([table["aside"], table["test_folders"]]))
        folders = dict.fromkeys(map(os.path.dirname, self.named(*manifests)))
        return [folder for folder in folders if not any(map(aside.fullmatch, folder.split("/")))]

    def read(self, file: str) -> str:
        """Return the start of a text file, or "" if there is none."""
        return paths.peek(self.absolute(file)).removeprefix("\ufeff").replace("\r\n", "\n")

    def search(self, expression: str, *patterns: str) -> re.Match[str] | None:
        """Return the first match of a regular expression in the files that `at` finds."""
        matches = (re.search(expression, self.read(file), re.MULTILINE) for file in self.at(*patterns))
        return next(filter(None, matches), None)

    def shows(self, signs: dict[str, str]) -> bool:
        return any(self.search(expression, pattern) for pattern, expression in signs.items())

    def section(self, file: str, name: str = "") -> dict[str, Any] | None:
        """Return a table of a TOML or JSON file, or a section of an INI file."""
        source = self.read(file)
        try:
            if not file.endswith((".toml", ".json")):
                parser = configparser.RawConfigParser(strict=False)
                parser.read_string(source)
                return dict(parser[name])
            table = tomllib.loads(source) if file.endswith(".toml") else json.loads(source)
            for key in filter(None, name.split(".")):
                table = table[key]
        except (ValueError, KeyError, TypeError, RecursionError, configparser.Error):
            return None  # absent, or for the tool itself to complain of
        return table if isinstance(table, dict) else None

    def ignores(self, path: str) -> bool:
        """Whether a .gitignore would exclude this file, which need not exist."""
        names = self.from_workspace(path).split("/")
        rules: list[Rules] = []
        for depth, name in enumerate(names):
            base = "".join(f"{folder}/" for folder in names[:depth])
            rules.insert(0, _rules(self.workspace, base))
            if _excludes(rules, base, name, is_folder=depth < len(names) - 1):
                return True
        return False


def words(value: object) -> list[str]:
    """Return the items of a setting that tools take either as a list or as text."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, str)]
    return re.findall(r"[^\s,]+", value) if isinstance(value, str) else []


def _rules(workspace: str, base: str) -> Rules:
    source = paths.peek(os.path.join(workspace, base, ".gitignore"))[:_MAX_IGNORE_CHARS]
    return Rules(os.fsencode(base), os.fsencode(source))


def _excludes(rules: Iterable[Rules], base: str, name: str, is_folder: bool) -> bool:
    """Whether the first of these files that has a rule for the entry excludes it."""
    verdicts = (each.excludes(os.fsencode(base + name), os.fsencode(name), is_folder) for each in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _own_files(workspace: str) -> Iterator[str]:
    """Yield the files that git would not ignore, and that no package manager or build has made. No link is followed."""
    table = tables.load("starters")
    pending: list[tuple[str, tuple[Rules, ...]]] = [("", ())]
    while pending:
        base, rules = pending.pop()
        entries = {entry.name: entry for entry in paths.listing(os.path.join(workspace, base))}
        if base and not entries.keys().isdisjoint(table["made_folder_markers"]):
            continue
        if ".gitignore" in entries:
            rules = (_rules(workspace, base), *rules)
        for name, entry in entries.items():
            is_folder = entry.is_dir(follow_symlinks=False)
            # A name that cannot be printed could not be written into a policy either.
            if not name.isprintable() or name in table["made_folders"]:
                continue
            if _excludes(rules, base, name, is_folder):
                continue
            if is_folder:
                pending.append((f"{base}{name}/", rules))
            else:
                yield base + name
