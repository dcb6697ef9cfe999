"""Name the packages that a change declares in a manifest from which the build takes its dependencies."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from gaterunner.policy import settings


def newly_declared(path: str, old: bytes, new: bytes) -> set[str]:
    """Return the packages whose declarations are new or edited. Other manifests, and broken ones, give none."""
    reader = _READERS.get(os.path.basename(path))
    if not reader:
        return set()
    before, after = (set(reader(settings.read(path, content) or {})) for content in (old, new))
    return {package for package, _ in after - before}


def _of_go(values: settings.Values) -> Iterator[tuple[str, str]]:
    for key, version in values.items():
        if key[0] == "require":
            yield key[-1], version


def _of_cargo(values: settings.Values) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        for table, package in itertools.pairwise(key):
            if table.endswith("dependencies"):
                yield package, repr((key, value))


def _of_maven(values: settings.Values) -> Iterator[tuple[str, str]]:
    dependencies: list[Any] = values.get(("dependencies",), ("", []))[1]
    for tag, element in dependencies:
        for name, child in element[1] if tag == "dependency" else ():
            if name in ("groupId", "artifactId") and re.fullmatch(r"[\w.-]+", child[0]):
                yield child[0], repr(element)


_READERS = {"go.mod": _of_go, "Cargo.toml": _of_cargo, "pom.xml": _of_maven}
