"""The dependencies that package.json declares, and those that node_modules holds."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from gaterunner.util import paths

from . import ranges
from .model import Declared, Installation

_NAME = re.compile(r"(@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*")
# These leave the choice of version to the project's own workspace.
_OWN_PROTOCOLS = ("workspace:", "catalog:")


def declared(key: tuple[str, ...], value: Any) -> Iterator[Declared]:
    for name, wanted in value.items() if isinstance(value, dict) else ():
        if not isinstance(wanted, str):
            continue
        if wanted.startswith(_OWN_PROTOCOLS) or wanted == "latest":
            yield Declared(name)
        elif re.search(r"[:/]|\.(tgz|tar|gz)$|^\.", wanted):  # a URL, an alias, a repository or a path
            yield Declared(name, place=wanted)
        else:
            yield Declared(name, versions=wanted)


def allows(versions: str, version: str) -> bool:
    return ranges.allows(versions, version)


def installed(name: str, folder: str, installation: Installation) -> list[str]:
    """Look in the nearest node_modules that has the package, as Node does."""
    if not _NAME.fullmatch(name):  # it must not lead out of that folder
        return []
    parts = folder.split("/") if folder else []
    for depth in range(len(parts), -1, -1):
        real = installation.folders.get("/".join([*parts[:depth], "node_modules"]))
        if real and (source := paths.peek(os.path.join(real, name, "package.json"))):
            try:
                return [str(json.loads(source).get("version", "0"))]
            except (ValueError, AttributeError, RecursionError):
                return []
    return []


def spellings(name: str) -> set[str]:
    return {name.lower(), name.lower().removeprefix("@types/")}
