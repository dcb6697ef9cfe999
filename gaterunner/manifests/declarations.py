"""Compare the dependencies that two versions of some manifests declare."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from gaterunner.policy import settings

from . import npm, python
from .model import Declared, Ecosystem, Installation

_ECOSYSTEMS: dict[str, Ecosystem] = {"npm": npm, "python": python}
_REQUIREMENTS_FILE = re.compile(r"(^|/)([\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt$")
_CONSTRAINTS_FILE = re.compile(r"(^|/)[\w.-]*constraints[\w.-]*\.txt$")

_Mentions = dict[str, list[tuple[str, Declared]]]  # by package: each manifest's path, with what it says


@dataclass(frozen=True)
class Difference:
    """What became of one package."""

    path: str
    package: str
    words: str  # these follow the manifest's name in a sentence
    needs_review: bool = False
    # If the gates ran without the package as it is now declared, the names by which their output may mention it.
    spellings: frozenset[str] = frozenset()


def is_manifest(path: str) -> bool:
    return bool(_ecosystem_of(path))


def _ecosystem_of(path: str) -> str:
    if _REQUIREMENTS_FILE.search(path) or _CONSTRAINTS_FILE.search(path):
        return "python"
    return str(settings.row_of(path).get("ecosystem", ""))


def compare(manifests: Mapping[str, tuple[bytes, bytes]], installation: Installation) -> Iterator[Difference]:
    """Yield each difference. `manifests` has the old and the new content of each, which is empty if it is absent.

    The manifests of one folder are read together, so that a package may move from one to another.
    """
    groups: dict[tuple[str, str], tuple[_Mentions, _Mentions]] = {}
    for path, versions in manifests.items():
        old, new = (_declared(path, content) for content in versions)
        if old is None or new is None:  # the file is then guarded as a whole, or is no judge and no gate's concern
            continue
        group = groups.setdefault((_ecosystem_of(path), os.path.dirname(path)), (defaultdict(list), defaultdict(list)))
        own_name = _own_name(path, versions[0] or versions[1])
        for mentions, found in zip(group, (old, new), strict=True):
            for each in found:
                if not _includes_a_manifest(path, each) and (each.place or each.name not in own_name):
                    mentions[each.name].append((path, each))
    for (name, folder), (before, after) in groups.items():
        for package in sorted(before.keys() | after.keys()):
            if {each for _, each in before[package]} != {each for _, each in after[package]}:
                installed = _ECOSYSTEMS[name].installed(package, folder, installation)
                if folder and _is_for_another(_ECOSYSTEMS[name], before[package], installed):
                    installed = []
                yield _difference(_ECOSYSTEMS[name], package, before[package], after[package], installed)


def _includes_a_manifest(path: str, each: Declared) -> bool:
    """Such a file is compared in its own right. Any other could name packages unseen, so it counts as a place."""
    file = python.included(each.place)
    return bool(file and is_manifest(os.path.normpath(os.path.join(os.path.dirname(path), file))))


def _is_for_another(ecosystem: Ecosystem, before: list[tuple[str, Declared]], installed: list[str]) -> bool:
    """Return whether the approved manifest ruled out what is installed, as one in docs/ that no gate installs may."""
    fits = (ecosystem.allows(each.versions, version) for _, each in before for version in installed)
    return bool(before) and not any(fits)


def _declared(path: str, content: bytes) -> list[Declared] | None:
    ecosystem, row = _ECOSYSTEMS[_ecosystem_of(path)], settings.row_of(path)
    if not row:
        is_runtime = path == "requirements.txt"
        lines = content.decode("utf-8-sig", errors="replace")
        return [replace(each, is_runtime=is_runtime) for each in ecosystem.declared((), lines)]
    values = settings.read(path, content) if content else {}
    if values is None:
        return None
    return [
        replace(each, key=".".join(key), is_runtime=group == "runtime")
        for key, value in python.with_whole_tables(values).items()
        for group in ("runtime", "development")
        if settings.is_among(key, row.get(group, []))
        for each in ecosystem.declared(key, value)
    ]


def _own_name(path: str, content: bytes) -> list[str]:
    """An extra may require the project itself, as in "shop[test]"."""
    name = (settings.read(path, content) or {}).get(("project", "name"))
    return [each.name for each in python.declared((), name) if not each.place]


def _difference(
    ecosystem: Ecosystem,
    package: str,
    before: list[tuple[str, Declared]],
    after: list[tuple[str, Declared]],
    installed: list[str],
) -> Difference:
    old, new = [each for _, each in before], [each for _, each in after]
    edited = [(path, each) for path, each in after if each not in old]
    path = (edited or after or before)[0][0]
    spellings = frozenset(ecosystem.spellings(package))
    for manifest, each in edited:
        if each.place and each.place not in {earlier.place for earlier in old}:
            words = f"adds {each.place}" if package == each.place else f"takes {package} from {each.place}"
            return Difference(manifest, package, words, needs_review=True, spellings=spellings)
    if not old and not installed and not all(_CONSTRAINTS_FILE.search(manifest) for manifest, _ in after):
        words = f"adds {package}, which is not installed, so the gates ran without it"
        return Difference(path, package, words, needs_review=True, spellings=spellings)
    if _need(new) < _need(old):
        holder = next(manifest for manifest, each in before if each.is_runtime)
        words = f"no longer {'always ' if _need(new) else ''}needs {package} at run time"
        return Difference(holder, package, words + ", and no gate can show that this is safe", needs_review=True)
    for manifest, each in edited if installed else ():
        # Of several with conditions, as for two versions of Python, one that fits is enough.
        rivals = [other for other in new if other.key == each.key and other.condition] if each.condition else [each]
        is_new_range = each.versions not in {earlier.versions for earlier in old}
        if is_new_range and not any(ecosystem.allows(one.versions, version) for one in rivals for version in installed):
            words = f"asks for {package} {each.versions}, but the gates ran with {installed[0]}"
            return Difference(manifest, package, words, needs_review=True, spellings=spellings)
    return Difference(path, package, f"{'adds' if not old else 'changes' if new else 'drops'} {package}")


def _need(mentions: list[Declared]) -> int:
    """Return 2 if the project always needs the package at run time, 1 if it does on a condition, and otherwise 0."""
    runtime = [each for each in mentions if each.is_runtime]
    if len({each.condition for each in runtime}) > 1:  # conditions that choose between ranges
        return 2
    return max((1 if each.condition else 2 for each in runtime), default=0)
