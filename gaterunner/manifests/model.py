"""One declared dependency, and what an ecosystem's module must offer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Declared:
    """One mention of a package in a manifest."""

    name: str  # in the form in which its ecosystem compares names
    versions: str = ""  # the range that it allows, as written
    place: str = ""  # where it comes from, unless that is the usual registry
    condition: str = ""  # when it applies, unless it always does
    key: str = ""  # the manifest's key that holds it
    is_runtime: bool = False


@dataclass(frozen=True)
class Installation:
    """Where the gates find their packages."""

    folders: Mapping[str, str]  # each dependency folder's path from the workspace, with the real folder
    search_path: str  # the gates' PATH


class Ecosystem(Protocol):
    def declared(self, key: tuple[str, ...], value: Any) -> Iterator[Declared]:
        """Yield the packages that one key's value names. A value of the wrong type names none."""

    def allows(self, versions: str, version: str) -> bool:
        """Return whether a range admits a version. A range that cannot be read admits none."""

    def installed(self, name: str, folder: str, installation: Installation) -> list[str]:
        """Return the installed versions of a package, as seen from this folder of the workspace."""

    def spellings(self, name: str) -> set[str]:
        """Return the names by which an error message may call this package, in lower case."""
