"""The dependencies that Python's manifests declare, and those that the gates' environment holds."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Iterator
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from . import ranges
from .model import Declared, Installation

_POETRY_PLACES = ("git", "url", "path", "file", "source", "branch", "tag", "rev", "subdirectory")
_POETRY_CONDITIONS = ("python", "platform", "markers", "optional")
# pip's options that choose no source, and the project itself. One line may have several options.
_PLAIN_OPTIONS = re.compile(
    r"(?<!\S)(--(pre|require-hashes|prefer-binary)|--(hash|no-binary|only-binary)[\s=]+\S+"
    r"|(-e\s*|--editable[\s=]+)?\./?(\[[\w\s,.-]*\])?)(?!\S)"
)
_INCLUDE = re.compile(r"(?:-[rc]\s*|--(?:requirement|constraint)[\s=]+)([^\s:]+)")
# Below a prefix. The last two are for the shims of pyenv and asdf, which stand for one of several installations.
_INSTALLATIONS = ("", "local/", "versions/*/", "installs/python/*/")
# Well-known packages whose module is named quite differently.
_MODULES = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "opencv-python": "cv2",
    "pillow": "pil",
    "protobuf": "google",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
}


def declared(key: tuple[str, ...], value: Any) -> Iterator[Declared]:
    if key[:2] == ("tool", "poetry"):
        yield from _of_poetry(key, value)
        return
    if isinstance(value, str):
        value = re.sub(r"(?m)^([^#\n]*)\\\r?\n", r"\1", value).splitlines()  # a backslash continues a line
    for line in value if isinstance(value, list) else []:
        if isinstance(line, str) and (found := _of_line(line)):
            yield found


def included(line: str) -> str | None:
    """Return the file that a line such as "-r base.txt" names."""
    return found[1] if (found := _INCLUDE.fullmatch(line)) else None


def _of_line(line: str) -> Declared | None:
    """Read one line as pip or tox would."""
    line = re.split(r"(?:^|\s)#", line)[0].strip().removesuffix("\\").strip()
    factors = re.match(r"([\w{},!.-]+):\s+", line)  # tox's condition, as in "py311: pytest"
    line = _PLAIN_OPTIONS.sub("", line[factors.end() :] if factors else line).strip()
    if not line or line.startswith("{"):
        return None
    try:
        wanted = Requirement(line)
    except (InvalidRequirement, RecursionError):  # a URL, a path, or an option such as --index-url
        return Declared(line, place=line)
    condition = factors[1] if factors else str(wanted.marker or "")
    return Declared(canonicalize_name(wanted.name), str(wanted.specifier), wanted.url or "", condition)


def with_whole_tables(values: dict[tuple[str, ...], Any]) -> dict[tuple[str, ...], Any]:
    """Return a manifest's keys, with those of each of Poetry's packages gathered into one table."""
    gathered: dict[tuple[str, ...], Any] = {}
    for key, value in values.items():
        if key[:2] == ("tool", "poetry") and len(below := _below_dependencies(key)) > 1:
            gathered.setdefault(key[: 1 - len(below)], {})[below[1]] = value
        else:
            gathered[key] = value
    return gathered


def _below_dependencies(key: tuple[str, ...]) -> tuple[str, ...]:
    return next((key[index + 1 :] for index, part in enumerate(key) if part.endswith("dependencies")), ())


def _of_poetry(key: tuple[str, ...], value: Any) -> Iterator[Declared]:
    """Poetry gives each package a key, whose value is a range, a table, or a list of tables."""
    below = _below_dependencies(key)
    if not below or below[0] == "python":
        return
    choices = value if isinstance(value, list) else [value if isinstance(value, dict) else {"version": value}]
    for choice in choices:
        if isinstance(choice, dict):
            yield Declared(
                canonicalize_name(below[0]),
                versions=str(choice.get("version", "")),
                place=" ".join(str(choice[name]) for name in _POETRY_PLACES if name in choice),
                condition=" ".join(str(choice[name]) for name in _POETRY_CONDITIONS if choice.get(name)),
            )


def allows(versions: str, version: str) -> bool:
    try:
        return SpecifierSet(versions).contains(Version(version), prereleases=True)
    except (InvalidSpecifier, InvalidVersion):
        return ranges.allows(versions, version)


def installed(name: str, folder: str, installation: Installation) -> list[str]:
    """Look in the workspace's virtual environments, and in that of the first python3 on the gates' PATH."""
    prefixes = list(installation.folders.values())
    if program := shutil.which("python3", path=installation.search_path):
        prefixes.append(os.path.dirname(os.path.realpath(os.path.dirname(program))))
    versions = set()
    for prefix in prefixes:
        for below in _INSTALLATIONS:
            for record in glob.glob(f"{below}lib/python3*/*-packages/*.*-info", root_dir=prefix):
                package, version, *_ = [*os.path.basename(record).rpartition(".")[0].split("-"), "0"]
                if canonicalize_name(package) == name:
                    versions.add(version)
    return sorted(versions)


def spellings(name: str) -> set[str]:
    bare = re.sub(r"^(python-|py-?|types-)|-(python|py|binary)$", "", name)
    names = {name, bare, _MODULES.get(name, name)}
    return {each.replace("-", mark) for each in names if each for mark in "-_."}
