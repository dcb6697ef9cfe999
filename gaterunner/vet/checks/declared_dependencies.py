"""Check that the dependencies that the change declares are those that the gates ran with."""

from __future__ import annotations

from gaterunner.manifests import built, declarations, locks
from gaterunner.manifests.model import Installation
from gaterunner.policy.model import SCRATCH
from gaterunner.util import text
from gaterunner.vet.change import Change
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind

NAME = "declared dependencies"
KINDS = (Kind.DEPENDENCY_CHANGED,)

_MOST_LOCK_BYTES = 64 << 20


def run(context: Context) -> None:
    change = context.change
    paths = [path for path in change.paths if not change.is_test(path)]
    _check_manifests(context, list(filter(declarations.is_manifest, paths)))
    for path in filter(locks.is_lock_file, paths):
        _check_lock(context, path)
    for path in change.judges:  # these are for review already, and here they only explain a failure
        for package in built.newly_declared(path, *_versions(change, path)):
            context.absent_packages[package] = frozenset({package, package.replace("-", "_")})


def _versions(change: Change, path: str) -> tuple[bytes, bytes]:
    return change.read(change.old, path), change.read(change.proposed, path)


def _check_manifests(context: Context, paths: list[str]) -> None:
    if not paths:
        return
    change = context.change
    search_path = context.executor.session.kernel.planner.outline(SCRATCH).env["PATH"]
    installation = Installation(context.dependencies.folders, search_path)
    remarks: dict[str, list[str]] = {}
    for each in declarations.compare({path: _versions(change, path) for path in paths}, installation):
        if not each.needs_review:
            remarks.setdefault(each.path, []).append(each.words)
            continue
        line = _line_of(change, each.path, each.spellings)
        context.find("review", Kind.DEPENDENCY_CHANGED, f"{each.path} {each.words}", path=each.path, line=line)
        if each.spellings:
            context.absent_packages[each.package] = each.spellings
    for path, words in remarks.items():
        context.note(f"among the dependencies, it {text.listed(words)}", path=path)


def _check_lock(context: Context, path: str) -> None:
    change = context.change
    old, new = (change.read(files, path, most=_MOST_LOCK_BYTES) for files in (change.old, change.proposed))
    moved = locks.moved(path, old, new) if new or path not in change.proposed else None
    if moved is None:
        message = f"{path} cannot be read, so nothing shows where its packages come from"
        context.find("review", Kind.DEPENDENCY_CHANGED, message, path=path)
        return
    by_place: dict[str, list[str]] = {}
    for package, place in moved:
        by_place.setdefault(place, []).append(package)
    for place, packages in by_place.items():
        message = f"{path} now takes {text.listed(packages, 3)} from {place[:200]}"
        line = _line_of(change, path, frozenset({place.lower()}))
        context.find("review", Kind.DEPENDENCY_CHANGED, message, path=path, line=line)


def _line_of(change: Change, path: str, spellings: frozenset[str]) -> int | None:
    """Return the first new line that has one of these words, or else where the file first differs."""
    lines = change.read(change.proposed, path).lower().splitlines()
    for number in sorted(change.added_lines(path)):
        if any(word.encode(errors="replace") in lines[number - 1] for word in spellings):
            return number
    return change.first_line(path)
